package agents

import (
	"context"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
)

const (
	defaultDebounce = 100 * time.Millisecond
	// maxDebounces bounds, as a multiple of the debounce, how long a steady flow of input can put off a request.
	maxDebounces = 10
)

// step does the next thing that the state calls for.
func (a *agent) step(ctx context.Context, state *agentsv1.AgentState) error {
	open := state.GetRequest()
	switch {
	case len(state.GetCalls()) > 0:
		return a.runCall(ctx, state)
	case open != nil && interrupting(state):
		return a.record(ctx, event(requestCancelled, &agentsv1.LlmRequestCancelled{RequestOffset: open.GetOffset()}))
	case open != nil:
		// It failed, or its holder stopped while it was open.
		if at := open.GetFailed().GetRetryAt(); at != nil && a.until(ctx, at.AsTime(), interrupting) || ctx.Err() != nil {
			return ctx.Err()
		}
		return a.request(ctx, a.state())
	case working(state):
		if at := debounced(state); time.Now().Before(at) {
			a.until(ctx, at, func(now *agentsv1.AgentState) bool { return !debounced(now).Equal(at) })
			return nil
		}
		return a.request(ctx, state)
	}
	return a.idle(ctx, state)
}

// debounced returns when the next request is due. Neither a script's result nor an interruption is kept waiting.
func debounced(state *agentsv1.AgentState) time.Time {
	inbox, debounce := state.GetInbox(), defaultDebounce
	if config := state.GetConfig(); config.DebounceMs != nil {
		debounce = time.Duration(config.GetDebounceMs()) * time.Millisecond
	}
	if state.GetUnseenResults() > 0 || debounce == 0 || interrupting(state) {
		return time.Time{}
	}
	due, latest := inbox[len(inbox)-1].GetAt().AsTime().Add(debounce), inbox[0].GetAt().AsTime().Add(maxDebounces*debounce)
	if latest.Before(due) {
		return latest
	}
	return due
}

// idle waits for work, and after a while without any lets the agent rest.
func (a *agent) idle(ctx context.Context, state *agentsv1.AgentState) error {
	// An approval may have been settled before the agent began to listen for it.
	for _, id := range state.GetAwaits() {
		if err := a.hearOf(ctx, id); err != nil {
			return err
		}
	}
	done := func(state *agentsv1.AgentState) bool {
		return !working(state) && len(state.GetOutbox())+len(state.GetMarks()) == 0
	}
	a.until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool { return working(state) || done(state) })
	if a.until(ctx, time.Now().Add(restAfter), working) {
		return nil
	}
	return a.rest(ctx, done)
}
