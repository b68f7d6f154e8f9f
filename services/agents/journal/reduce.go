package journal

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/model"
)

// Version is the version of [Reduce].
const Version = 3

// Reduce folds an agent's stream. It never changes a list in place, so a reader may keep one.
func Reduce(state *agentsv1.AgentState, e *streamsv1.Event) {
	if exists := state.GetBirthCertificate() != nil; exists == (e.GetType() == Created) {
		return // Events before the creation are not the agent's, and a second creation changes nothing.
	}
	reduceLifecycle(state, e)
	reduceInput(state, e)
	reduceTurn(state, e)
	reduceChannel(state, e)
	if runtime := runtimeOf(state); !proto.Equal(runtime, state.GetRuntimeChange().GetRuntime()) {
		state.RuntimeChange = &agentsv1.AgentRuntimeTransition{Runtime: runtime, SinceOffset: e.GetOffset(), Since: e.GetCreatedAt()}
	}
}

func reduceLifecycle(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case Created:
		state.BirthCertificate = processor.Payload[agentsv1.Created](e)
		state.Config, state.Summary, state.Spent = state.GetBirthCertificate().GetConfig(), new(agentsv1.Summary), new(agentsv1.Spent)
		state.Template, state.Total = state.GetBirthCertificate().GetTemplate(), new(agentsv1.Cost)
	case Configured:
		configured := processor.Payload[agentsv1.Configured](e)
		state.Config, state.Template, state.Paused, state.PausedSpawned = configured.GetConfig(), configured.GetTemplate(), nil, nil
	case SummaryUpdated:
		if update, err := ParseSummary(e.GetPayload()); err == nil {
			state.Summary, state.WaitingForSinceOffset = update.Apply(state.GetSummary(), state.GetWaitingForSinceOffset(), e.GetOffset())
		}
	case Charged:
		spend(state, processor.Payload[agentsv1.Charged](e))
	case Paused:
		state.Paused = processor.Payload[agentsv1.Paused](e)
	case SpawnedPaused:
		state.PausedSpawned = append(state.PausedSpawned, processor.Payload[agentsv1.SpawnedPaused](e).GetAgent())
	case Unpaused:
		state.Paused = nil
	case Resumed:
		state.Paused, state.PausedSpawned, state.Spent = nil, nil, new(agentsv1.Spent)
	}
}

func spend(state *agentsv1.AgentState, charge *agentsv1.Charged) {
	before := state.GetSpent()
	state.Spent = &agentsv1.Spent{
		AutonomousTurns: before.GetAutonomousTurns() + charge.GetTurns(), Tokens: before.GetTokens() + charge.GetTokens(), Usd: before.GetUsd() + charge.GetUsd(),
	}
	state.Total = &agentsv1.Cost{Tokens: state.GetTotal().GetTokens() + charge.GetTokens(), Usd: state.GetTotal().GetUsd() + charge.GetUsd()}
	if charge.GetAttended() {
		state.Spent.AutonomousTurns = 0
	}
}

// ChargeOf returns the charge for an agent's use of a model.
func ChargeOf(agent string, usage *agentsv1.Usage) *agentsv1.Charged {
	return &agentsv1.Charged{Agent: agent, Tokens: model.TokensOf(usage), Usd: usage.GetUsd()}
}

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

func reduceInput(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case MessageScheduled:
		state.Timers = append(state.Timers, processor.Payload[agentsv1.MessageScheduled](e))
	case TimerCancelled:
		dropTimer(state, processor.Payload[agentsv1.TimerCancelled](e).GetId())
	case RunWaiting:
		run := processor.Payload[agentsv1.WaitingRun](e)
		dropRun(state, run.GetExecutionId())
		state.WaitingRuns = append(state.WaitingRuns, run)
	case Stopped:
		state.StopOffset = e.GetOffset()
	case MessageReceived:
		message := processor.Payload[agentsv1.MessageReceived](e)
		// A message ends a pause. The loop checks the limits again before its next request.
		state.Inbox, state.Paused = append(state.Inbox, &agentsv1.AgentState_Input{Offset: e.GetOffset(), At: e.GetCreatedAt(), Message: message}), nil
		switch message.GetKind() {
		case FromTimer:
			dropTimer(state, message.GetFrom())
		case FromRun:
			dropRun(state, message.GetFrom())
		case FromApproval:
			state.Awaits = without(state.GetAwaits(), func(id string) bool { return id == message.GetFrom() })
		}
		state.Route = cmp.Or(message.GetRoute(), state.GetRoute())
		if state.GetRoute().GetPresented() {
			state.Marks = append(state.Marks, &agentsv1.AgentState_Mark{Offset: e.GetOffset(), Route: message.GetRoute()})
		}
	}
}

func dropTimer(state *agentsv1.AgentState, id string) {
	state.Timers = without(state.GetTimers(), func(t *agentsv1.MessageScheduled) bool { return t.GetId() == id })
}

func dropRun(state *agentsv1.AgentState, id string) {
	state.WaitingRuns = without(state.GetWaitingRuns(), func(run *agentsv1.WaitingRun) bool { return run.GetExecutionId() == id })
}

// runtimeOf derives what the agent is doing.
func runtimeOf(state *agentsv1.AgentState) *agentsv1.AgentRuntime {
	triggers := &agentsv1.AgentRuntime_Triggers{Pending: count(state.GetInbox()) + state.GetUnseenResults()}
	runtime := &agentsv1.AgentRuntime{Triggers: triggers, LlmRequests: new(agentsv1.AgentRuntime_LlmRequests)}
	switch {
	case len(state.GetCalls()) > 0:
		runtime.RunningScripts = 1
	case state.GetRequest().GetFailed() != nil:
		runtime.LlmRequests.Requested = 1
	case state.GetRequest() != nil:
		runtime.LlmRequests.Started = 1
	case triggers.GetPending() > 0 && state.GetPaused() == nil:
		triggers.Runnable, runtime.LlmRequests.Scheduled = triggers.GetPending(), 1
	}
	return runtime
}

// Working reports whether the loop has something to do.
func Working(state *agentsv1.AgentState) bool {
	runtime := state.GetRuntimeChange().GetRuntime()
	requests := runtime.GetLlmRequests()
	return runtime.GetRunningScripts()+requests.GetScheduled()+requests.GetRequested()+requests.GetStarted() > 0 || state.GetStopOffset() > 0
}

func reduceChannel(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case ChannelCleared:
		through := processor.Payload[agentsv1.ChannelCleared](e).GetThroughOffset()
		state.Marks = without(state.GetMarks(), func(mark *agentsv1.AgentState_Mark) bool { return mark.GetOffset() <= through })
	case RunWaiting:
		announce(state, e, processor.Payload[agentsv1.WaitingRun](e).GetApprovals())
	case ScriptSettled:
		if result := processor.Payload[agentsv1.ScriptSettled](e); result.GetState() == Waiting {
			announce(state, e, result.GetAwaits())
		}
	case MessageSent:
		if state.GetRoute() != nil {
			text := processor.Payload[agentsv1.MessageSent](e).GetText()
			state.Outbox = append(state.Outbox, &agentsv1.AgentState_Outgoing{Offset: e.GetOffset(), Text: text, Route: state.GetRoute()})
		}
	case DeliveryStarted, DeliverySettled:
		if len(state.GetOutbox()) > 0 {
			state.Outbox = slices.Concat(afterDelivery(state.GetOutbox()[0], processor.Payload[agentsv1.Delivery](e)), state.GetOutbox()[1:])
		}
	}
}

// announce tells an agent's thread that a call is held, once. What the call is goes only to those who may decide it.
func announce(state *agentsv1.AgentState, e *streamsv1.Event, approvals []string) {
	if len(approvals) > 0 && slices.Max(approvals) > state.GetAnnounced() && state.GetRoute() != nil {
		state.Announced = slices.Max(approvals)
		state.Outbox = append(state.Outbox, &agentsv1.AgentState_Outgoing{Offset: e.GetOffset(), Text: "This is waiting for a person's approval.", Route: state.GetRoute()})
	}
}

// afterDelivery returns what is left of an outgoing message after a step of its delivery.
func afterDelivery(before *agentsv1.AgentState_Outgoing, step *agentsv1.Delivery) []*agentsv1.AgentState_Outgoing {
	after := proto.CloneOf(before)
	after.Started, after.RetryAt = step.GetOutcome() == "", step.GetRetryAt()
	switch {
	case step.GetOutcome() == "":
		after.Attempts++
	case step.GetOutcome() == Retry:
	case step.GetLast() || step.GetOutcome() == Failed:
		return nil
	default:
		after.Part, after.Attempts = after.GetPart()+1, 0
	}
	return []*agentsv1.AgentState_Outgoing{after}
}
