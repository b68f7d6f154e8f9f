package loop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/prompt"
	"github.com/itx/itx/services/agents/spending"
)

const (
	// maxAttempts bounds the attempts at one request. Those that a crash cut short count too.
	maxAttempts = 10
	// describedEntries is how many capabilities, and then how many more mounts, an agent's prompt may name.
	describedEntries = 100
)

var errInterrupted = errors.New("the request has been interrupted")

// request makes one attempt at a model request, and journals what comes of it. A first attempt counts as a turn.
func (l *Loop) request(ctx context.Context, a *agent.Agent) error {
	refused := cmp.Or(a.CheckSource(ctx), a.FollowTemplate(ctx))
	before := a.State()
	described, err := l.describe(ctx, a, before)
	if refused = cmp.Or(refused, err); errs.IsTransient(refused) {
		return refused // Going on would tell the model that it has no capabilities.
	}
	if before.GetRequest() == nil && refused == nil {
		if allowed, err := l.Agents.TakeTurn(ctx, a, before); !allowed || err != nil {
			return err
		}
	}
	binding, bindingErr := l.Models.Binding(before.GetConfig().GetBinding(), before.GetConfig().GetModel())
	name := before.GetConfig().GetModel()
	if bindingErr == nil {
		name = cmp.Or(name, binding.Model)
	}
	if err := start(ctx, a, described, name); err != nil {
		return err
	}
	state := a.State()
	switch {
	case state.GetStopOffset() > 0:
		return nil // It was stopped first.
	case refused != nil:
		return endTurn(ctx, a, errs.From(refused), journal.Say(journal.Notice, "I am no longer in service."))
	case bindingErr != nil:
		return endUnconfigured(ctx, a, errs.From(bindingErr))
	case state.GetRequest().GetAttempt() > maxAttempts:
		return fail(ctx, a, &model.Failure{Err: errs.Unavailable.Errorf("the server stopped during the request, again and again")})
	}
	payer, err := l.Agents.PayerOf(ctx, auth.At(auth.From(a.As(ctx)), a.Scope()))
	if err != nil {
		return err
	}

	asking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if a.Until(asking, time.Time{}, journal.Interrupting) {
			stop(errInterrupted)
		}
	}()
	t := attempt{loop: l, agent: a, model: name, call: ai.Call{
		Binding: binding, Payer: payer, Agent: a.Path, Window: binding.Window(asking, name, state.GetConfig().GetContextTokens()),
	}}
	said, err := t.nextReply(asking, state, before.GetRequest().GetFailed().GetOverflowed())
	return l.settle(ctx, a, said, err)
}

// settle journals an attempt that ended with an error, after the model had said something.
func (l *Loop) settle(ctx context.Context, a *agent.Agent, said string, err error) error {
	if failure, ok := errors.AsType[*model.Failure](err); ok {
		return fail(ctx, a, failure)
	}
	if over, ok := errors.AsType[*spending.Exceeded](err); ok {
		if err := l.Agents.PauseAt(ctx, a, over); err != nil || over.Budget == nil {
			return err
		}
		return l.Models.Books.NotePaused(ctx, a.Project, over.Budget.GetContext(), a.Path)
	}
	if errors.Is(err, errInterrupted) {
		return cancel(ctx, a, said)
	}
	return err
}

// cancel journals the end of the open request, with what the model had said.
func cancel(ctx context.Context, a *agent.Agent, said string) error {
	if strings.TrimSpace(said) == "" {
		said = ""
	}
	return a.Record(ctx, processor.Event(journal.RequestCancelled, &agentsv1.LlmRequestCancelled{RequestOffset: a.State().GetRequest().GetOffset(), Text: said}))
}

// describe returns what the model is to be told of its context. It is "" when there is no new input, because
// the results of its scripts must then be the last thing that the model reads.
func (l *Loop) describe(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) (string, error) {
	if journal.Takeable(state) == 0 {
		return "", nil
	}
	request := &registryv1.DescribeRequest{Ref: a.Scope().GetContext(), Limit: describedEntries}
	page, err := l.Registry.Describe(a.As(ctx), request)
	entries := page.GetCapabilities()
	if err == nil && page.GetNext() != "" {
		// However many entries there are, each mount is named.
		var mounts *registryv1.DescribeResponse
		mounts, err = l.Registry.Describe(a.As(ctx), &registryv1.DescribeRequest{Ref: request.GetRef(), Limit: describedEntries, Mounts: true})
		entries = slices.Concat(mounts.GetCapabilities(), slices.DeleteFunc(entries, func(e *registryv1.Entry) bool {
			return slices.ContainsFunc(mounts.GetCapabilities(), func(mount *registryv1.Entry) bool { return mount.GetName() == e.GetName() })
		}))
	}
	return prompt.Describe(entries, page.GetGuards(), page.GetNext() != ""), err
}

// start journals an attempt, which gives the model the input that it can take, unless the agent has been stopped.
func start(ctx context.Context, a *agent.Agent, described, name string) error {
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		if state.GetStopOffset() > 0 {
			return nil
		}
		commit, inbox, taken := journal.Commit(), state.GetInbox(), journal.Takeable(state)
		if changes := prompt.Changes(state, described, time.Now()); described != "" && changes != nil {
			commit.Events = append(commit.Events, processor.Event(journal.CapabilitiesDescribed, changes))
		}
		commit.Events = append(commit.Events, processor.Event(journal.RequestStarted, &agentsv1.LlmRequestStarted{
			Attempt: state.GetRequest().GetAttempt() + 1, Model: name, Deferred: int32(len(inbox) - taken), //nolint:gosec // An inbox is bounded.
		}))
		if taken > 0 && len(state.GetWaitingRuns()) == 0 {
			commit.Events = append(commit.Events, journal.ClearWait(state, inbox[taken-1].GetOffset())...)
		}
		return commit
	})
}
