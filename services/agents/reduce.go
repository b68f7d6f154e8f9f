package agents

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/model"
)

const agentVersion = 1

// reduceAgent folds an agent's stream. It never changes a list in place, so a reader may keep one.
func reduceAgent(state *agentsv1.AgentState, e *streamsv1.Event) {
	if born := state.GetBirthCertificate() != nil; born == (e.GetType() == created) {
		return
	}
	reduceLife(state, e)
	reduceInput(state, e)
	reduceTurn(state, e)
	reduceChannel(state, e)
	if runtime := runtimeOf(state); !proto.Equal(runtime, state.GetRuntimeChange().GetRuntime()) {
		state.RuntimeChange = &agentsv1.AgentRuntimeTransition{Runtime: runtime, SinceOffset: e.GetOffset(), Since: e.GetCreatedAt()}
	}
}

func reduceLife(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case created:
		state.BirthCertificate = processor.Payload[agentsv1.Created](e)
		state.Config, state.Summary, state.Spent = state.GetBirthCertificate().GetConfig(), new(agentsv1.Summary), new(agentsv1.Spent)
	case configured:
		state.Config, state.Paused = processor.Payload[agentsv1.Configured](e).GetConfig(), nil
	case summaryUpdated:
		if update, err := parseSummary(e.GetPayload()); err == nil {
			state.Summary, state.WaitingForSinceOffset = update.apply(state.GetSummary(), state.GetWaitingForSinceOffset(), e.GetOffset())
		}
	case charged:
		spend(state, processor.Payload[agentsv1.Charged](e))
	case paused:
		state.Paused = processor.Payload[agentsv1.Paused](e)
	case resumed:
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

func tokensOf(usage *agentsv1.Usage) int64 { return usage.GetInputTokens() + usage.GetOutputTokens() }

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

func reduceInput(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case messageScheduled:
		state.Timers = append(state.Timers, processor.Payload[agentsv1.MessageScheduled](e))
	case messageReceived:
		message := processor.Payload[agentsv1.MessageReceived](e)
		// The limits are looked at again before the next request.
		state.Inbox, state.Paused = append(state.Inbox, &agentsv1.AgentState_Input{Offset: e.GetOffset(), At: e.GetCreatedAt(), Message: message}), nil
		switch message.GetKind() {
		case fromTimer:
			state.Timers = without(state.GetTimers(), func(t *agentsv1.MessageScheduled) bool { return t.GetId() == message.GetFrom() })
		case fromApproval:
			state.Awaits = without(state.GetAwaits(), func(id string) bool { return id == message.GetFrom() })
		}
	}
}

func reduceTurn(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case described:
		state.Described = processor.Payload[agentsv1.CapabilitiesDescribed](e).GetText()
		if len(state.GetHistory()) == 0 {
			state.FirstDescribed = state.GetDescribed()
		} else { // Changing the system prompt would lose the provider's cache of all that follows it.
			state.History = append(state.History, &agentsv1.Entry{Role: model.User, Text: "[Your capabilities have changed. They are now:]\n" + state.GetDescribed()})
		}
	case requestStarted:
		startRequest(state, e)
	case requestFailed:
		open := state.GetRequest()
		state.Request = &agentsv1.AgentState_Request{Offset: open.GetOffset(), Attempt: open.GetAttempt(), Failed: processor.Payload[agentsv1.LlmRequestFailed](e)}
	case requestCancelled:
		state.Request = nil
	case requestCompleted:
		reply := processor.Payload[agentsv1.LlmRequestCompleted](e)
		if reply.GetText() != "" || len(reply.GetCalls()) > 0 {
			state.History = append(state.History, &agentsv1.Entry{Role: model.Assistant, Text: reply.GetText(), Calls: reply.GetCalls(), Reasoning: reply.GetReasoning()})
		}
		state.Request, state.Calls, state.CalledAt = nil, reply.GetCalls(), e.GetCreatedAt()
		state.MeasuredTokens, state.MeasuredEntries = tokensOf(reply.GetUsage()), count(state.GetHistory())
		spend(state, &agentsv1.Charged{Tokens: tokensOf(reply.GetUsage())})
	case scriptSettled:
		settleCall(state, processor.Payload[agentsv1.ScriptSettled](e))
	case turnEnded:
		state.Request, state.EndedThroughOffset = nil, processor.Payload[agentsv1.TurnEnded](e).GetThroughOffset()
	case compacted:
		compact(state, processor.Payload[agentsv1.HistoryCompacted](e))
	}
}

func count[T any](list []T) int32 { return int32(len(list)) } //nolint:gosec // Each list of a state is bounded.

func startRequest(state *agentsv1.AgentState, e *streamsv1.Event) {
	charge := &agentsv1.Charged{Attended: attended(state)}
	if state.GetRequest() == nil {
		charge.Turns = 1
	}
	spend(state, charge)
	for _, input := range state.GetInbox() {
		state.History, state.ThroughOffset = append(state.History, &agentsv1.Entry{Role: model.User, Text: spoken(input.GetMessage())}), input.GetOffset()
	}
	state.Inbox, state.UnseenResults = nil, 0
	state.Request = &agentsv1.AgentState_Request{Offset: e.GetOffset(), Attempt: processor.Payload[agentsv1.LlmRequestStarted](e).GetAttempt()}
}

// spoken returns a message as the model reads it.
func spoken(m *agentsv1.MessageReceived) string {
	switch {
	case m.GetKind() == fromAgent:
		return fmt.Sprintf("[From the agent %s]\n%s", m.GetFrom(), m.GetText())
	case m.GetKind() == fromTimer:
		return "[A message that was scheduled for now]\n" + m.GetText()
	case m.GetRoute() != nil:
		return fmt.Sprintf("[From %s, by %s]\n%s", m.GetFrom(), m.GetRoute().GetKind(), m.GetText())
	}
	return m.GetText()
}

func settleCall(state *agentsv1.AgentState, result *agentsv1.ScriptSettled) {
	state.Calls = without(state.GetCalls(), func(call *agentsv1.ToolCall) bool { return call.GetId() == result.GetCallId() })
	state.History = append(state.History, &agentsv1.Entry{Role: model.Tool, CallId: result.GetCallId(), Text: result.GetOutput(), IsError: result.GetState() != succeeded})
	switch {
	case len(result.GetAwaits()) > 0:
		// The model has nothing to decide until a person has.
		state.Awaits, state.UnseenResults = append(state.Awaits, result.GetAwaits()...), 0
	case result.GetState() != skipped:
		state.UnseenResults++
	}
}

func compact(state *agentsv1.AgentState, c *agentsv1.HistoryCompacted) {
	summary := &agentsv1.Entry{Role: model.User, Text: "[A summary of the conversation so far]\n" + c.GetSummary()}
	history := append([]*agentsv1.Entry{summary}, state.GetHistory()[min(c.GetEntries(), count(state.GetHistory())):]...)
	state.History, state.FirstDescribed, state.MeasuredTokens, state.MeasuredEntries = history, state.GetDescribed(), 0, 0
	spend(state, &agentsv1.Charged{Tokens: tokensOf(c.GetUsage())})
}

// attended reports whether the next request answers a message from outside the agents.
func attended(state *agentsv1.AgentState) bool {
	return slices.ContainsFunc(state.GetInbox(), func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetKind() == fromUser })
}

// interrupting reports whether a message waits that is to stop what is under way.
func interrupting(state *agentsv1.AgentState) bool {
	return slices.ContainsFunc(state.GetInbox(), func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetInterrupt() })
}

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

// working reports whether the loop has something to do.
func working(state *agentsv1.AgentState) bool {
	runtime := state.GetRuntimeChange().GetRuntime()
	requests := runtime.GetLlmRequests()
	return runtime.GetRunningScripts()+requests.GetScheduled()+requests.GetRequested()+requests.GetStarted() > 0
}

func reduceChannel(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case messageReceived:
		route := state.GetInbox()[len(state.GetInbox())-1].GetMessage().GetRoute()
		if route != nil {
			state.Route = route
		}
		if state.GetRoute().GetPresented() {
			state.Marks = append(state.Marks, &agentsv1.AgentState_Mark{Offset: e.GetOffset(), Route: route})
		}
	case channelCleared:
		through := processor.Payload[agentsv1.ChannelCleared](e).GetThroughOffset()
		state.Marks = without(state.GetMarks(), func(mark *agentsv1.AgentState_Mark) bool { return mark.GetOffset() <= through })
	case messageSent:
		if state.GetRoute() != nil {
			text := processor.Payload[agentsv1.MessageSent](e).GetText()
			state.Outbox = append(state.Outbox, &agentsv1.AgentState_Outgoing{Offset: e.GetOffset(), Text: text, Route: state.GetRoute()})
		}
	case deliveryStarted, deliverySettled:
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
	case step.GetOutcome() == retry:
	case step.GetLast() || step.GetOutcome() == failed:
		return nil
	default:
		after.Part, after.Attempts = after.GetPart()+1, 0
	}
	return []*agentsv1.AgentState_Outgoing{after}
}
