package loop

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/spending"
	"github.com/itx/itx/services/streams/streamstest"
)

// A turn is what the model does with one request.
type turn func(ctx context.Context, request *model.Request, reply *model.Reply) error

func says(text string) turn {
	return func(_ context.Context, _ *model.Request, reply *model.Reply) error {
		reply.AddText(text)
		return nil
	}
}

func fails(status int, body string) turn {
	return func(context.Context, *model.Request, *model.Reply) error { return model.Refused(status, nil, body) }
}

// A fixture is an agent, and also its model, its tools and its registry.
type fixture struct {
	t       *testing.T
	agent   *agent.Agent
	books   *spending.Books
	turns   []turn
	prompts []string // the entries of each request
}

func newFixture(t *testing.T, turns ...turn) *fixture {
	f, node := &fixture{t: t, turns: turns}, streamstest.Start(t)
	l := &Loop{Tools: f, Registry: f, Journal: node.Journal}
	replica := agenttest.Start(t, node, l.Step)
	binding := &model.Binding{Provider: f, Model: "m", ContextTokens: 1 << 17, IdleTimeout: time.Minute, Timeout: time.Hour}
	f.books = spending.New(replica.Shards, replica.Journal, 1<<30)
	l.Agents, l.Models = replica.Set, &ai.Models{
		Settings: ai.Settings{Bindings: map[string]*model.Binding{ai.DefaultBinding: binding}}, Agents: replica.Set, Books: f.books,
		Journal: node.Journal, Tokens: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "t"}, []string{"binding", "direction"}), Log: replica.Log,
	}
	f.agent = replica.Agent(t, "/agents/a", `{"config":{},"scope":{"project":"p","context":"c","base":"/agents/a","lineage":["p","c"]}}`)
	return f
}

func (f *fixture) Stream(ctx context.Context, request *model.Request, reply *model.Reply) error {
	var texts []string
	for _, entry := range request.Messages {
		texts = append(texts, entry.Text)
	}
	f.prompts = append(f.prompts, strings.Join(texts, "|"))
	return f.turns[min(len(f.prompts), len(f.turns))-1](ctx, request, reply)
}

func (f *fixture) Run(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	call := state.GetCalls()[0]
	return a.Record(ctx, processor.Event(journal.ScriptSettled, &agentsv1.ScriptSettled{CallId: call.GetId(), State: journal.Succeeded, Output: "ran " + call.GetCode()}))
}

func (f *fixture) CheckApproval(context.Context, *agent.Agent, string) error { return nil }

func (f *fixture) CheckRun(context.Context, *agent.Agent, string) error { return nil }

func (f *fixture) CancelWaiting(context.Context, *agent.Agent, *agentsv1.AgentState) error {
	return nil
}

func (f *fixture) Describe(context.Context, *registryv1.DescribeRequest, ...grpc.CallOption) (*registryv1.DescribeResponse, error) {
	return new(registryv1.DescribeResponse), nil
}

func (f *fixture) message(text string, interrupt bool) int64 {
	offset, err := f.agent.Message(f.t.Context(), &agentsv1.MessageRequest{Text: text, Interrupt: interrupt})
	require.NoError(f.t, err)
	return offset
}

func (f *fixture) answer(message int64) *agentsv1.AwaitAnswerResponse {
	answer, err := f.agent.AwaitAnswer(f.t.Context(), message)
	require.NoError(f.t, err)
	return answer
}

func TestATurnRunsEachCallAndThenAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, func(_ context.Context, _ *model.Request, reply *model.Reply) error {
			reply.AddCall(0, "same", model.ToolName, `{"code":"1"}`)
			reply.AddCall(1, "same", model.ToolName, `{"code":"2"}`)
			return nil
		}, says("done"))
		first := f.message("a", false)
		f.message("b", false)
		assert.Equal(t, "done", f.answer(first).GetText())
		assert.Equal(t, []string{"a|b", "a|b||ran 1|ran 2"}, f.prompts, "messages that come together share a request")
	})
}

func TestOnlyATemporaryFailureIsTriedAgain(t *testing.T) {
	for status, attempts := range map[int]int{http.StatusUnauthorized: 1, http.StatusServiceUnavailable: maxAttempts} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, fails(status, "no"))
			answer := f.answer(f.message("a", false))
			assert.Contains(t, answer.GetText(), "I could not get an answer")
			assert.EqualValues(t, "model-failed", errs.ReasonOf(errs.Parse(answer.GetError())))
			assert.Len(t, f.prompts, attempts)
		})
	}
}

func TestAnInterruptionCancelsTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := make(chan struct{})
		f := newFixture(t, func(ctx context.Context, _ *model.Request, reply *model.Reply) error {
			reply.AddText("half")
			close(asked)
			<-ctx.Done()
			assert.ErrorIs(t, context.Cause(ctx), errInterrupted)
			return ctx.Err()
		}, says("done"))
		first := f.message("a", false)
		<-asked
		f.message("b", true)
		assert.Equal(t, "done", f.answer(first).GetText())
		assert.Equal(t, []string{"a", "a|half|[Your reply was interrupted there.]|b"}, f.prompts)
	})
}

func TestAnOverflowCompactsTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, says(strings.Repeat("long ", 100)), fails(http.StatusBadRequest, "prompt is too long"), says("the gist"), says("done"))
		f.answer(f.message("a", false))
		assert.Equal(t, "done", f.answer(f.message("b", false)).GetText())
		assert.Equal(t, "[A summary of the conversation so far]\nthe gist|b", f.prompts[3])
	})
}
