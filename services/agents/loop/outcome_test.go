package loop

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/answer"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/spending"
)

func ends(text, reason string) turn {
	return func(_ context.Context, _ *model.Request, reply *model.Reply) error {
		reply.AddText(text)
		reply.End(reason)
		return nil
	}
}

func reasonOf(answer *agentsv1.AwaitAnswerResponse) string {
	return string(errs.ReasonOf(errs.Parse(answer.GetError())))
}

func TestAReplyThatWasCutOffIsContinuedOnlySoOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, ends("one, t", model.Length), says("wo"), ends("on ", model.Length))
		assert.Equal(t, "one, two", f.answer(f.message("a", false)).GetText())
		assert.Equal(t, "model-length", reasonOf(f.answer(f.message("b", false))))
		assert.Len(t, f.prompts, 2+1+maxContinuations)
	})
}

func TestAReplyThatIsNoAnswerIsReportedAsWhatItIs(t *testing.T) {
	for reason, want := range map[string]string{model.Refusal: "model-refusal", model.Filtered: "model-content-filter", "": "model-empty"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, func(_ context.Context, _ *model.Request, reply *model.Reply) error {
				if reason != "" {
					reply.AddText("Sure, ")
					reply.AddCall(0, "a", model.ToolName, `{"code":"harm"}`)
				}
				reply.End(reason)
				return nil
			}, says("done"))
			assert.Equal(t, want, reasonOf(f.answer(f.message("bad", false))))
			assert.Equal(t, "done", f.answer(f.message("good", false)).GetText())
			assert.Equal(t, map[bool]string{true: "bad|good", false: "[This was refused, and is left out.]|good"}[reason == ""], f.prompts[1])
		})
	}
}

func TestEachMessageWithASchemaHasATurnOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, says("plain"), says("seven"), says("```json\n7\n```"), says("true"), says("never"))
		var offsets []int64
		for _, schema := range []string{"", `{"type":"integer"}`, `{"type":"boolean"}`, `{"type":"array"}`} {
			offset, err := f.agent.Message(t.Context(), &agentsv1.MessageRequest{Text: "q", Schema: schema})
			require.NoError(t, err)
			offsets = append(offsets, offset)
		}
		for i, want := range []string{"plain", "7", "true"} {
			assert.Equal(t, want, f.answer(offsets[i]).GetText())
		}
		assert.Equal(t, "schema-mismatch", reasonOf(f.answer(offsets[3])))
		assert.Contains(t, f.prompts[2], "not accepted: it is not valid JSON")
		assert.Len(t, f.prompts, 4+1+answer.MaxCorrections)
	})
}

func TestStopEndsTheTurnAndAnswersNothingThatWaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(ctx context.Context, _ *model.Request, reply *model.Reply) error {
			reply.AddText("half")
			<-ctx.Done()
			return ctx.Err()
		}, says("done"))
		require.NoError(t, f.agent.Stop(t.Context()), "an idle agent has nothing to stop")
		first := f.message("a", false)
		time.Sleep(time.Second)
		queued := f.message("b", false)
		require.NoError(t, f.agent.Stop(t.Context()))
		assert.Equal(t, []string{"stopped", "stopped"}, []string{reasonOf(f.answer(first)), reasonOf(f.answer(queued))})
		time.Sleep(time.Minute)
		assert.Len(t, f.prompts, 1)
		assert.Equal(t, "done", f.answer(f.message("c", false)).GetText())
		assert.Regexp(t, `^a\|half\|.*\|b\|\[You were stopped.*\|c$`, f.prompts[1])
	})
}

func TestAMessageThatCanNeverFitFailsAndLeavesTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, says("done"))
		require.NoError(t, f.agent.Configure(t.Context(), &agentsv1.AgentConfig{ContextTokens: new(int32(4096))}, nil))
		assert.Contains(t, f.answer(f.message(strings.Repeat("long ", 4000), false)).GetError(), "context window holds 4096")
		assert.Equal(t, "done", f.answer(f.message("short", false)).GetText())
		assert.Equal(t, []string{"[This was too long for you to read, and is left out.]|short"}, f.prompts)
	})
}

func TestAnAgentThatABudgetPausedGoesOnAfterItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(_ context.Context, _ *model.Request, reply *model.Reply) error {
			reply.AddText("done")
			reply.Usage.InputTokens = 4000
			return nil
		})
		_, _, err := f.books.Set(t.Context(), f.agent.Scope(), &agentsv1.Budget{Tokens: new(int64(6000)), WindowMs: time.Hour.Milliseconds()})
		require.NoError(t, err)
		f.answer(f.message("a", false))
		second := f.message("b", false)
		_, err = f.agent.AwaitAnswer(t.Context(), second)
		assert.Equal(t, spending.Reason, errs.ReasonOf(err))
		time.Sleep(time.Hour + time.Minute)
		assert.Equal(t, "done", f.answer(second).GetText())
		assert.Len(t, f.prompts, 2, "the refused request was not sent")
	})
}
