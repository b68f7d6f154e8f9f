package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/prompt"
)

// maxAttempts bounds the attempts at one request. Those that a crash cut short count too.
const maxAttempts = 10

var errInterrupted = errors.New("a message has interrupted the request")

// request makes one attempt at a model request, and journals what comes of it. A first attempt counts as a turn.
func (l *Loop) request(ctx context.Context, a *agent.Agent, before *agentsv1.AgentState) error {
	description, describeErr := l.describe(ctx, a, before)
	if errs.IsTransient(describeErr) {
		return describeErr // Going on would tell the model that it has no capabilities.
	}
	if before.GetRequest() == nil {
		if allowed, err := l.Agents.TakeTurn(ctx, a, before); !allowed || err != nil {
			return err
		}
	}
	binding, bindingErr := l.Models.Binding(before.GetConfig().GetBinding(), before.GetConfig().GetModel())
	name := before.GetConfig().GetModel()
	if bindingErr == nil {
		name = cmp.Or(name, binding.Model)
	}
	if err := start(ctx, a, description, name); err != nil {
		return err
	}
	state := a.State()
	switch {
	case bindingErr != nil:
		return endTurn(ctx, a, nil, journal.Say(journal.Notice, sentence(bindingErr)))
	case errs.Is(describeErr, errs.NotFound):
		return fail(ctx, a, state, &model.Failure{Err: errs.From(describeErr).Prefixf("the agent's context is gone")})
	case state.GetRequest().GetAttempt() > maxAttempts:
		return fail(ctx, a, state, &model.Failure{Err: errs.Unavailable.Errorf("the server stopped during the request, again and again")})
	}

	asking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if a.Until(asking, time.Time{}, journal.Interrupting) {
			stop(errInterrupted)
		}
	}()
	reply, err := attempt{loop: l, agent: a, binding: binding, model: name}.nextReply(asking, state, before.GetRequest().GetFailed().GetOverflowed())
	if failure, ok := errors.AsType[*model.Failure](err); ok {
		return fail(ctx, a, state, failure)
	}
	if errors.Is(err, errInterrupted) {
		return nil // The next step journals the cancellation.
	}
	if err != nil {
		return err
	}
	return complete(ctx, a, state, reply)
}

// describe returns what the model is to be told of its context. It is "" when there is no new input, because
// the results of its scripts must then be the last thing that the model reads.
func (l *Loop) describe(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) (string, error) {
	if len(state.GetInbox()) == 0 {
		return "", nil
	}
	description, err := l.Registry.Describe(a.As(ctx), &registryv1.DescribeRequest{Ref: a.Scope().GetContext()})
	return prompt.Describe(description), err
}

// start journals an attempt, which gives the model all the input so far.
func start(ctx context.Context, a *agent.Agent, description, name string) error {
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := journal.Commit()
		if description != "" && description != state.GetDescribed() {
			commit.Events = append(commit.Events, processor.Event(journal.CapabilitiesDescribed, &agentsv1.CapabilitiesDescribed{Text: description}))
		}
		commit.Events = append(commit.Events, processor.Event(journal.RequestStarted, &agentsv1.LlmRequestStarted{Attempt: state.GetRequest().GetAttempt() + 1, Model: name}))
		if inbox := state.GetInbox(); len(inbox) > 0 {
			commit.Events = append(commit.Events, journal.ClearWait(state, inbox[len(inbox)-1].GetOffset())...)
		}
		return commit
	})
}

// An attempt asks one model for an agent's next reply.
type attempt struct {
	loop    *Loop
	agent   *agent.Agent
	binding *model.Binding
	model   string
}

// nextReply asks for the reply. It first compacts a history that has overflowed the window, or is about to.
func (t attempt) nextReply(ctx context.Context, state *agentsv1.AgentState, overflowed bool) (*model.Reply, error) {
	window := int64(cmp.Or(state.GetConfig().GetContextTokens(), t.binding.ContextTokens))
	system := prompt.System(t.agent.Path, state, window)
	if size := prompt.Tokens(system, state); overflowed || size > window*3/4 {
		if err := t.compact(ctx, state.GetHistory(), min(window, size)); err != nil {
			return nil, err
		}
		state = t.agent.State()
		system = prompt.System(t.agent.Path, state, window)
	}
	deltas := startDeltas(ctx, t.loop.Journal, t.agent, state.GetRequest().GetOffset())
	defer deltas.close()
	return t.ask(ctx, &model.Request{System: system, Entries: state.GetHistory(), WithTool: true}, deltas.add)
}

// compact replaces the older part of a history by the model's summary of it. tokens is the most that a prompt may have.
func (t attempt) compact(ctx context.Context, history []*agentsv1.Entry, tokens int64) error {
	room := int(tokens) * model.BytesPerToken
	older := history[:prompt.Cut(history, room)]
	if len(older) == 0 {
		return nil
	}
	done := &agentsv1.HistoryCompacted{Entries: int32(len(older))} //nolint:gosec // The window bounds a history.
	reply, err := t.ask(ctx, prompt.Summarize(older, room), nil)
	if failure, ok := errors.AsType[*model.Failure](err); err != nil && (!ok || !failure.Overflowed) {
		return err
	}
	if err == nil {
		done.Summary, done.Usage = journal.Clip(reply.Text(), room/8), reply.Usage
	}
	if strings.TrimSpace(done.GetSummary()) == "" { // The agent must be able to go on even with no summary from the model.
		done.Summary = prompt.Transcript(older, room/8)
	}
	return t.agent.Record(ctx, processor.Event(journal.HistoryCompacted, done))
}

// ask makes a request, and charges it to the agents that spawned this one. The caller journals the agent's own use.
func (t attempt) ask(ctx context.Context, request *model.Request, onDelta func(code bool, text string)) (*model.Reply, error) {
	a, birth := t.agent, t.agent.Birth()
	request.Model, request.User = t.model, birth.GetScope().GetContext()
	reply, err := t.binding.Ask(ctx, request, onDelta)
	if err != nil {
		return nil, err
	}
	used := &agentsv1.ModelUsed{Binding: t.binding.Name, Model: t.model, Usage: reply.Usage, Context: request.User, Agent: a.Path}
	t.loop.Background.Go(func() { t.loop.Models.Account(ctx, a.Project, used) })
	return reply, t.loop.Agents.Charge(ctx, a.Project, a.Path, birth.GetSpawnedBy(), reply.Usage)
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// isPlain reports whether every provider takes a text as the id or the name of a call.
func isPlain(name string) bool { return len(name) <= 64 && plainName.MatchString(name) }

// complete journals a reply. One that calls no tool is the answer, and ends the turn.
func complete(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState, reply *model.Reply) error {
	completed := &agentsv1.LlmRequestCompleted{
		RequestOffset: state.GetRequest().GetOffset(), Text: reply.Text(), Calls: reply.Calls(), Usage: reply.Usage, Reasoning: string(reply.Reasoning),
	}
	if strings.TrimSpace(completed.GetText()) == "" {
		completed.Text = ""
	}
	taken := map[string]bool{}
	for _, call := range completed.GetCalls() {
		if !isPlain(call.GetId()) || taken[call.GetId()] {
			call.Id = ident.New("call_")
		}
		if !isPlain(call.GetName()) {
			call.Name = "unknown"
		}
		taken[call.GetId()] = true
		if call.GetCode() != "" {
			call.ExecutionId = ident.New("run_agent_")
		}
	}
	events := []*streamsv1.EventInput{processor.Event(journal.RequestCompleted, completed)}
	if len(completed.GetCalls()) > 0 {
		return a.Record(ctx, events...)
	}
	if completed.GetText() != "" {
		events = append(events, journal.Say(journal.Answer, completed.GetText()))
	}
	if reply.Truncated && completed.GetText() == "" {
		events = append(events, journal.Say(journal.Notice, "The model ran out of tokens before it had said anything."))
	}
	return endTurn(ctx, a, nil, events...)
}

// endTurn commits events, and with them the end of the turn.
func endTurn(ctx context.Context, a *agent.Agent, failure *errs.Error, events ...*streamsv1.EventInput) error {
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		if len(state.GetAwaits()) > 0 && state.GetSummary().GetWaitingFor() == "" {
			events = append(events, journal.WaitFor(journal.ExternalEvent))
		}
		ended := &agentsv1.TurnEnded{ThroughOffset: state.GetThroughOffset()}
		if failure != nil {
			ended.Error = string(failure.JSON())
		}
		return journal.Commit(append(events, processor.Event(journal.TurnEnded, ended))...)
	})
}

// fail journals an attempt that got no reply. After the last attempt the agent says why, and its turn ends.
func fail(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState, failure *model.Failure) error {
	attempt := state.GetRequest().GetAttempt()
	outcome := &agentsv1.LlmRequestFailed{Error: string(failure.Err.JSON()), Overflowed: failure.Overflowed}
	switch {
	case attempt < maxAttempts && failure.Retryable:
		outcome.RetryAt = agent.RetryAt(attempt, failure.RetryAfter)
	case attempt < maxAttempts && failure.Overflowed && len(state.GetHistory()) > 1:
		outcome.RetryAt = timestamppb.Now()
	default:
		a.Warn("an agent's model request failed", "attempts", attempt, "error", failure)
		text := fmt.Sprintf("I could not get an answer: %s. Send another message to try again.", strings.TrimSuffix(failure.Error(), "."))
		return endTurn(ctx, a, failure.Err.Because("model-failed"), processor.Event(journal.RequestFailed, outcome), journal.Say(journal.Notice, text))
	}
	return a.Record(ctx, processor.Event(journal.RequestFailed, outcome))
}

// sentence returns an error's message as a sentence.
func sentence(err error) string {
	text := errs.From(err).Message
	return strings.ToUpper(text[:1]) + text[1:] + "."
}
