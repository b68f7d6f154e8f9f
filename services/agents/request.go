package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/model"
)

const (
	// maxAttempts bounds the attempts at one request. Those that a crash cut short count too.
	maxAttempts = 10
	// The wait before another attempt doubles from firstRetry to longestRetry. A provider may ask for up to longestAsked.
	firstRetry, longestRetry, longestAsked = 500 * time.Millisecond, 30 * time.Second, 5 * time.Minute
)

var errInterrupted = errors.New("a message has interrupted the request")

// request makes one attempt at a model request, and journals what comes of it. A first attempt takes a turn.
func (a *agent) request(ctx context.Context, before *agentsv1.AgentState) error {
	description, refusal := a.describe(ctx, before)
	if errs.IsPassing(refusal) {
		return refusal // The model would be told that it has nothing.
	}
	if before.GetRequest() == nil {
		if stopped, err := a.takeTurn(ctx, before); stopped || err != nil {
			return err
		}
	}
	binding, unbound := a.binding(before.GetConfig().GetBinding(), before.GetConfig().GetModel())
	name := before.GetConfig().GetModel()
	if unbound == nil {
		name = cmp.Or(name, binding.Model)
	}
	if err := a.start(ctx, description, name); err != nil {
		return err
	}
	state := a.state()
	switch {
	case unbound != nil:
		return a.endTurn(ctx, nil, say(notice, sentence(unbound)))
	case errs.Is(refusal, errs.NotFound):
		return a.fail(ctx, state, &model.Failure{Err: errs.From(refusal).Prefixf("the agent's context is gone")})
	case state.GetRequest().GetAttempt() > maxAttempts:
		return a.fail(ctx, state, &model.Failure{Err: errs.Unavailable.Errorf("the server stopped during the request, again and again")})
	}

	asking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if a.until(asking, time.Time{}, interrupting) {
			stop(errInterrupted)
		}
	}()
	ask := asker{agent: a, binding: binding, model: name}
	reply, err := ask.next(asking, state, before.GetRequest().GetFailed().GetOverflowed())
	if failure, ok := errors.AsType[*model.Failure](err); ok {
		return a.fail(ctx, state, failure)
	}
	if errors.Is(err, errInterrupted) {
		return nil // The next step journals that.
	}
	if err != nil {
		return err
	}
	return a.complete(ctx, state, reply)
}

// start journals an attempt, which gives the model all the input so far.
func (a *agent) start(ctx context.Context, description, name string) error {
	_, err := a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := commitOf()
		if description != "" && description != state.GetDescribed() {
			commit.Events = append(commit.Events, event(described, &agentsv1.CapabilitiesDescribed{Text: description}))
		}
		commit.Events = append(commit.Events, event(requestStarted, &agentsv1.LlmRequestStarted{Attempt: state.GetRequest().GetAttempt() + 1, Model: name}))
		if inbox := state.GetInbox(); len(inbox) > 0 {
			commit.Events = append(commit.Events, clearWait(state, inbox[len(inbox)-1].GetOffset())...)
		}
		return commit, nil
	})
	return err
}

// An asker makes an agent's requests of one model.
type asker struct {
	*agent
	binding *model.Binding
	model   string
}

// next asks for the agent's next reply, and first compacts a history that is about to fill the window.
func (k asker) next(ctx context.Context, state *agentsv1.AgentState, overflowed bool) (*model.Reply, error) {
	window := int64(cmp.Or(state.GetConfig().GetContextTokens(), k.binding.ContextTokens))
	system := systemPrompt(k.path, state, window)
	if size := promptTokens(system, state); overflowed || size > window*3/4 {
		if err := k.compact(ctx, state, min(window, size)); err != nil {
			return nil, err
		}
		state = k.state()
		system = systemPrompt(k.path, state, window)
	}
	signals := k.signal(ctx, state.GetRequest().GetOffset())
	defer signals.close()
	return k.ask(ctx, &model.Request{System: system, Entries: state.GetHistory(), WithTool: true}, signals.add)
}

// ask makes a request, and charges it to those who spawned the agent. Its own journal is left to the caller.
func (k asker) ask(ctx context.Context, request *model.Request, on func(code bool, text string)) (*model.Reply, error) {
	birth := k.birth()
	request.Model, request.User = k.model, birth.GetScope().GetContext()
	reply, err := k.binding.Ask(ctx, request, on)
	if err != nil {
		return nil, err
	}
	k.background.Go(func() { k.account(ctx, k.binding, k.model, reply.Usage, birth.GetScope(), k.path, nil) })
	return reply, k.charge(context.WithoutCancel(ctx), k.project, birth.GetSpawnedBy(), &agentsv1.Charged{Agent: k.path, Tokens: tokensOf(reply.Usage)})
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// isPlain reports whether every provider takes a text as the id or the name of a call.
func isPlain(name string) bool { return len(name) <= 64 && plainName.MatchString(name) }

func (a *agent) complete(ctx context.Context, state *agentsv1.AgentState, reply *model.Reply) error {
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
		if taken[call.GetId()] = true; call.GetCode() != "" {
			call.ExecutionId = ident.New(runPrefix)
		}
	}
	events := []*streamsv1.EventInput{event(requestCompleted, completed)}
	if len(completed.GetCalls()) > 0 {
		return a.record(ctx, events...)
	}
	if completed.GetText() != "" {
		events = append(events, say(answer, completed.GetText()))
	}
	if reply.Truncated && completed.GetText() == "" {
		events = append(events, say(notice, "The model ran out of tokens before it had said anything."))
	}
	return a.endTurn(ctx, nil, events...)
}

// endTurn commits events, and with them the end of the turn.
func (a *agent) endTurn(ctx context.Context, failure *errs.Error, events ...*streamsv1.EventInput) error {
	_, err := a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		if len(state.GetAwaits()) > 0 && state.GetSummary().GetWaitingFor() == "" {
			events = append(events, waitFor(externalEvent))
		}
		ended := &agentsv1.TurnEnded{ThroughOffset: state.GetThroughOffset()}
		if failure != nil {
			ended.Error = string(failure.JSON())
		}
		return commitOf(append(events, event(turnEnded, ended))...), nil
	})
	return err
}

// fail journals an attempt that got no reply. If there is to be no other, the agent says why.
func (a *agent) fail(ctx context.Context, state *agentsv1.AgentState, failure *model.Failure) error {
	attempt := state.GetRequest().GetAttempt()
	outcome := &agentsv1.LlmRequestFailed{Error: string(failure.Err.JSON()), Overflowed: failure.Overflowed}
	switch {
	case attempt < maxAttempts && failure.Passing:
		outcome.RetryAt = retryAt(attempt, failure.After)
	case attempt < maxAttempts && failure.Overflowed && len(state.GetHistory()) > 1:
		outcome.RetryAt = timestamppb.Now()
	default:
		a.config.Log.Warn("an agent's model request failed", "project", a.project, "agent", a.path, "attempts", attempt, "error", failure)
		text := fmt.Sprintf("I could not get an answer: %s. Send another message to try again.", strings.TrimSuffix(failure.Error(), "."))
		return a.endTurn(ctx, failure.Err.Because("model-failed"), event(requestFailed, outcome), say(notice, text))
	}
	return a.record(ctx, event(requestFailed, outcome))
}

// retryAt returns when to try again after so many attempts, and no sooner than the other side asked.
func retryAt(attempts int32, asked time.Duration) *timestamppb.Timestamp {
	delay := min(firstRetry<<min(attempts-1, 16), longestRetry)
	delay = max(delay*3/4+rand.N(delay/2), min(asked, longestAsked)) //nolint:gosec // It is only jitter.
	return timestamppb.New(time.Now().Add(delay + time.Millisecond))
}

// sentence returns an error's message as a sentence.
func sentence(err error) string {
	text := errs.From(err).Message
	return strings.ToUpper(text[:1]) + text[1:] + "."
}
