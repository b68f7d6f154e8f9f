package loop

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/prompt"
)

// An attempt asks one model for an agent's next reply.
type attempt struct {
	loop  *Loop
	agent *agent.Agent
	model string
	// call has what all its requests share.
	call ai.Call
}

// nextReply asks for the reply, and journals it. It first compacts a history that has overflowed the window, or is
// about to. With an error it returns what the model had said.
func (t attempt) nextReply(ctx context.Context, state *agentsv1.AgentState, overflowed bool) (said string, _ error) {
	window, system, history := t.call.Window, prompt.System(state), state.GetHistory()
	if least := prompt.Estimate(system, history[prompt.NewMessages(history):]...); least > window {
		failure := model.ErrTooLong(least, window)
		failure.Final = true
		return "", failure
	}
	if size := prompt.Tokens(system, state); overflowed || size > window*3/4 {
		if err := t.compact(ctx, history, min(window, size)); err != nil {
			return "", err
		}
		state = t.agent.State()
		system = prompt.System(state)
	}
	messages, scope, err := prompt.Messages(ctx, t.call.Binding.Name+"/"+t.model, system, state.GetHistory(), t.agent.Attachment)
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	deltas := startDeltas(ctx, t.loop.Journal, t.agent, state.GetRequest().GetOffset())
	closeDeltas := sync.OnceFunc(deltas.close)
	defer closeDeltas()
	t.agent.Draft.Reset(state.GetRequest().GetOffset())
	defer t.agent.Draft.Reset(0)
	t.call.Tokens = prompt.Tokens(system, state)
	t.call.OnDelta = func(code bool, text string) {
		deltas.add(code, text)
		if !code {
			t.agent.Draft.Add(text)
		}
	}
	reply, err := t.ask(ctx, &model.Request{System: system, Messages: messages, WithTool: true}, func(reply *model.Reply) error {
		closeDeltas()
		return complete(ctx, t.agent, reply, scope)
	})
	if reply != nil {
		said = reply.Text()
	}
	return said, err
}

// compact replaces the older part of a history by the model's summary of it. tokens is the most that a prompt may have.
func (t attempt) compact(ctx context.Context, history []*agentsv1.Entry, tokens int64) error {
	room := int(tokens) * model.BytesPerToken
	older := history[:prompt.Cut(history, room)]
	if len(older) == 0 {
		return nil
	}
	record := func(summary string, usage *agentsv1.Usage) error {
		if strings.TrimSpace(summary) == "" { // The agent must be able to go on even with no summary from the model.
			summary = prompt.Transcript(older, room/8)
		}
		return t.agent.Record(ctx, processor.Event(journal.HistoryCompacted, &agentsv1.HistoryCompacted{
			Entries: int32(len(older)), Summary: summary, Usage: usage, //nolint:gosec // The window bounds a history.
		}))
	}
	_, err := t.ask(ctx, prompt.Summarize(older, room), func(reply *model.Reply) error {
		if model.IsDeclined(reply.FinishReason()) {
			return record("", reply.Usage)
		}
		return record(journal.Clip(reply.Text(), room/8), reply.Usage)
	})
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.Overflowed {
		return record("", nil)
	}
	return err
}

func (t attempt) ask(ctx context.Context, request *model.Request, record func(*model.Reply) error) (*model.Reply, error) {
	request.Model, request.User = t.model, t.agent.Scope().GetContext()
	t.call.Request, t.call.Record = request, record
	return t.loop.Models.Ask(ctx, t.call)
}
