// Package loop takes an agent's turns: it asks the model, has the model's calls run, and asks again until the
// model answers. Each step does the one thing that the state calls for and journals the outcome, so after a crash
// the loop simply starts again.
package loop

import (
	"context"
	"time"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/journal"
)

const (
	defaultDebounce = 100 * time.Millisecond
	// maxDebounces bounds, as a multiple of the debounce, how long a steady flow of input can put off a request.
	maxDebounces = 10
	// sleepAfter is how long an idle agent stays awake, which spares a busy one two writes for each turn.
	sleepAfter = time.Second
)

// Tools carries out a model's tool calls.
type Tools interface {
	// Run journals the result of the state's first open call, and of any later ones that it skips.
	Run(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error
	// CheckRun gives the agent the end of a run that it waits for, if that has come.
	CheckRun(ctx context.Context, a *agent.Agent, id string) error
	// CancelWaiting cancels the runs that the agent waits for.
	CancelWaiting(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error
	// CheckApproval gives the agent the outcome of an approval that it waits for, if there is one yet.
	CheckApproval(ctx context.Context, a *agent.Agent, id string) error
}

// A Describer says what capabilities a context has.
type Describer interface {
	Describe(context.Context, *registryv1.DescribeRequest, ...grpc.CallOption) (*registryv1.DescribeResponse, error)
}

// A Loop drives any number of agents. All that it knows of one is in that agent's state.
type Loop struct {
	Agents   *agent.Set
	Models   *ai.Models
	Tools    Tools
	Registry Describer
	Journal  streamsv1.JournalServiceClient
}

// Step is the [agent.Step] of the loop.
func (l *Loop) Step(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	open := state.GetRequest()
	switch {
	case len(state.GetCalls()) > 0:
		return l.Tools.Run(ctx, a, state)
	case open != nil && journal.Interrupting(state):
		return cancel(ctx, a, "")
	case state.GetStopOffset() > 0:
		return l.finishStop(ctx, a, state)
	case open != nil:
		// The last attempt failed, or its replica stopped during it.
		at := open.GetFailed().GetRetryAt()
		interruptedWait := at != nil && a.Until(ctx, at.AsTime(), journal.Interrupting)
		if interruptedWait || ctx.Err() != nil {
			return ctx.Err()
		}
		return l.request(ctx, a)
	case journal.Working(state):
		if at := debounced(state); time.Now().Before(at) {
			a.Until(ctx, at, func(now *agentsv1.AgentState) bool { return !debounced(now).Equal(at) })
			return nil
		}
		return l.request(ctx, a)
	}
	return l.idle(ctx, a, state)
}

// debounced returns when the next request is due. After a script's result or an interruption, that is at once.
func debounced(state *agentsv1.AgentState) time.Time {
	inbox, debounce := state.GetInbox(), defaultDebounce
	if config := state.GetConfig(); config.DebounceMs != nil {
		debounce = time.Duration(config.GetDebounceMs()) * time.Millisecond
	}
	if state.GetUnseenResults() > 0 || debounce == 0 || journal.Interrupting(state) {
		return time.Time{}
	}
	due, latest := inbox[len(inbox)-1].GetAt().AsTime().Add(debounce), inbox[0].GetAt().AsTime().Add(maxDebounces*debounce)
	if latest.Before(due) {
		return latest
	}
	return due
}

// idle waits for work, and after a while without any puts the agent to sleep.
func (l *Loop) idle(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	// An approval or a run may have been settled before the agent began to listen for it.
	for _, run := range state.GetWaitingRuns() {
		if err := l.Tools.CheckRun(ctx, a, run.GetExecutionId()); err != nil {
			return err
		}
	}
	for _, id := range state.GetAwaits() {
		if err := l.Tools.CheckApproval(ctx, a, id); err != nil {
			return err
		}
	}
	done := func(state *agentsv1.AgentState) bool {
		return !journal.Working(state) && len(state.GetOutbox())+len(state.GetMarks()) == 0
	}
	a.Until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool { return journal.Working(state) || done(state) })
	if a.Until(ctx, time.Now().Add(sleepAfter), journal.Working) {
		return nil
	}
	return a.Sleep(ctx, done)
}
