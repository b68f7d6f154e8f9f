package journal

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/model"
)

// Version is the version of [Reduce].
const Version = 1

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
	case Configured:
		state.Config, state.Paused = processor.Payload[agentsv1.Configured](e).GetConfig(), nil
	case SummaryUpdated:
		if update, err := ParseSummary(e.GetPayload()); err == nil {
			state.Summary, state.WaitingForSinceOffset = update.Apply(state.GetSummary(), state.GetWaitingForSinceOffset(), e.GetOffset())
		}
	case Charged:
		spend(state, processor.Payload[agentsv1.Charged](e))
	case Paused:
		state.Paused = processor.Payload[agentsv1.Paused](e)
	case Resumed:
		state.Paused, state.Spent = nil, new(agentsv1.Spent)
	}
}

func spend(state *agentsv1.AgentState, charge *agentsv1.Charged) {
	before := state.GetSpent()
	state.Spent = &agentsv1.Spent{AutonomousTurns: before.GetAutonomousTurns() + charge.GetTurns(), Tokens: before.GetTokens() + charge.GetTokens()}
	if charge.GetAttended() {
		state.Spent.AutonomousTurns = 0
	}
}

// TokensOf returns the tokens that count against a budget.
func TokensOf(usage *agentsv1.Usage) int64 { return usage.GetInputTokens() + usage.GetOutputTokens() }

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

func reduceInput(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case MessageScheduled:
		state.Timers = append(state.Timers, processor.Payload[agentsv1.MessageScheduled](e))
	case MessageReceived:
		message := processor.Payload[agentsv1.MessageReceived](e)
		// A message ends a pause. The loop checks the limits again before its next request.
		state.Inbox, state.Paused = append(state.Inbox, &agentsv1.AgentState_Input{Offset: e.GetOffset(), At: e.GetCreatedAt(), Message: message}), nil
		switch message.GetKind() {
		case FromTimer:
			state.Timers = without(state.GetTimers(), func(t *agentsv1.MessageScheduled) bool { return t.GetId() == message.GetFrom() })
		case FromApproval:
			state.Awaits = without(state.GetAwaits(), func(id string) bool { return id == message.GetFrom() })
		}
		state.Route = cmp.Or(message.GetRoute(), state.GetRoute())
		if state.GetRoute().GetPresented() {
			state.Marks = append(state.Marks, &agentsv1.AgentState_Mark{Offset: e.GetOffset(), Route: message.GetRoute()})
		}
	}
}

func reduceTurn(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case CapabilitiesDescribed:
		state.Described = processor.Payload[agentsv1.CapabilitiesDescribed](e).GetText()
		if len(state.GetHistory()) == 0 {
			state.FirstDescribed = state.GetDescribed()
		} else { // Changing the system prompt would lose the provider's cache of all that follows it.
			state.History = append(state.History, &agentsv1.Entry{Role: model.User, Text: "[Your capabilities have changed. They are now:]\n" + state.GetDescribed()})
		}
	case RequestStarted:
		startRequest(state, e)
	case RequestFailed:
		open := state.GetRequest()
		state.Request = &agentsv1.AgentState_Request{Offset: open.GetOffset(), Attempt: open.GetAttempt(), Failed: processor.Payload[agentsv1.LlmRequestFailed](e)}
	case RequestCancelled:
		state.Request = nil
	case RequestCompleted:
		reply := processor.Payload[agentsv1.LlmRequestCompleted](e)
		if reply.GetText() != "" || len(reply.GetCalls()) > 0 {
			state.History = append(state.History, &agentsv1.Entry{Role: model.Assistant, Text: reply.GetText(), Calls: reply.GetCalls(), Reasoning: reply.GetReasoning()})
		}
		state.Request, state.Calls, state.CalledAt = nil, reply.GetCalls(), e.GetCreatedAt()
		state.MeasuredTokens, state.MeasuredEntries = TokensOf(reply.GetUsage()), count(state.GetHistory())
		spend(state, &agentsv1.Charged{Tokens: TokensOf(reply.GetUsage())})
	case ScriptSettled:
		settleCall(state, processor.Payload[agentsv1.ScriptSettled](e))
	case TurnEnded:
		state.Request, state.EndedThroughOffset = nil, processor.Payload[agentsv1.TurnEnded](e).GetThroughOffset()
	case HistoryCompacted:
		compact(state, processor.Payload[agentsv1.HistoryCompacted](e))
	}
}

func count[T any](list []T) int32 { return int32(len(list)) } //nolint:gosec // Each list of a state is bounded.

func startRequest(state *agentsv1.AgentState, e *streamsv1.Event) {
	charge := &agentsv1.Charged{Attended: HasUserMessage(state)}
	if state.GetRequest() == nil {
		charge.Turns = 1
	}
	spend(state, charge)
	for _, input := range state.GetInbox() {
		state.History, state.ThroughOffset = append(state.History, &agentsv1.Entry{Role: model.User, Text: promptText(input.GetMessage())}), input.GetOffset()
	}
	state.Inbox, state.UnseenResults = nil, 0
	state.Request = &agentsv1.AgentState_Request{Offset: e.GetOffset(), Attempt: processor.Payload[agentsv1.LlmRequestStarted](e).GetAttempt()}
}

// promptText returns a message as the model reads it.
func promptText(m *agentsv1.MessageReceived) string {
	switch {
	case m.GetKind() == FromAgent:
		return fmt.Sprintf("[From the agent %s]\n%s", m.GetFrom(), m.GetText())
	case m.GetKind() == FromTimer:
		return "[A message that was scheduled for now]\n" + m.GetText()
	case m.GetRoute() != nil:
		return fmt.Sprintf("[From %s, by %s]\n%s", m.GetFrom(), m.GetRoute().GetKind(), m.GetText())
	}
	return m.GetText()
}

func settleCall(state *agentsv1.AgentState, result *agentsv1.ScriptSettled) {
	state.Calls = without(state.GetCalls(), func(call *agentsv1.ToolCall) bool { return call.GetId() == result.GetCallId() })
	state.History = append(state.History, &agentsv1.Entry{Role: model.Tool, CallId: result.GetCallId(), Text: result.GetOutput(), IsError: result.GetState() != Succeeded})
	switch {
	case len(result.GetAwaits()) > 0:
		// The model is not asked again until the approval is settled, or a message arrives.
		state.Awaits, state.UnseenResults = append(state.Awaits, result.GetAwaits()...), 0
	case result.GetState() != Skipped:
		state.UnseenResults++
	}
}

func compact(state *agentsv1.AgentState, c *agentsv1.HistoryCompacted) {
	summary := &agentsv1.Entry{Role: model.User, Text: "[A summary of the conversation so far]\n" + c.GetSummary()}
	history := append([]*agentsv1.Entry{summary}, state.GetHistory()[min(c.GetEntries(), count(state.GetHistory())):]...)
	state.History, state.FirstDescribed, state.MeasuredTokens, state.MeasuredEntries = history, state.GetDescribed(), 0, 0
	spend(state, &agentsv1.Charged{Tokens: TokensOf(c.GetUsage())})
}

// HasUserMessage reports whether the next request answers a message from outside the agents.
func HasUserMessage(state *agentsv1.AgentState) bool {
	return slices.ContainsFunc(state.GetInbox(), func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetKind() == FromUser })
}

// Interrupting reports whether a waiting message asks to stop the request or the script in progress.
func Interrupting(state *agentsv1.AgentState) bool {
	return slices.ContainsFunc(state.GetInbox(), func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetInterrupt() })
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
	return runtime.GetRunningScripts()+requests.GetScheduled()+requests.GetRequested()+requests.GetStarted() > 0
}

func reduceChannel(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case ChannelCleared:
		through := processor.Payload[agentsv1.ChannelCleared](e).GetThroughOffset()
		state.Marks = without(state.GetMarks(), func(mark *agentsv1.AgentState_Mark) bool { return mark.GetOffset() <= through })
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
