package journal

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/answer"
	"github.com/itx/itx/services/agents/model"
)

func reduceTurn(state *agentsv1.AgentState, e *streamsv1.Event) {
	switch e.GetType() {
	case Forked:
		state.History = processor.Payload[agentsv1.Forked](e).GetHistory()
	case CapabilitiesDescribed:
		describe(state, processor.Payload[agentsv1.CapabilitiesDescribed](e))
	case RequestStarted:
		startRequest(state, e)
	case RequestFailed:
		failRequest(state, processor.Payload[agentsv1.LlmRequestFailed](e))
	case RequestCancelled:
		cancelRequest(state, processor.Payload[agentsv1.LlmRequestCancelled](e))
	case RequestCompleted:
		completeRequest(state, processor.Payload[agentsv1.LlmRequestCompleted](e))
		state.CalledAt = e.GetCreatedAt()
	case Reprompted:
		reprompt(state, processor.Payload[agentsv1.Reprompted](e))
	case ScriptSettled:
		settleCall(state, processor.Payload[agentsv1.ScriptSettled](e))
	case TurnEnded:
		endTurn(state, processor.Payload[agentsv1.TurnEnded](e))
	case HistoryCompacted:
		compact(state, processor.Payload[agentsv1.HistoryCompacted](e))
	}
}

func count[T any](list []T) int32 { return int32(len(list)) } //nolint:gosec // Each list of a state is bounded.

// note returns an entry in which the platform tells the model something.
func note(text string) *agentsv1.Entry {
	return &agentsv1.Entry{Role: model.User, Text: text, Note: true}
}

func describe(state *agentsv1.AgentState, d *agentsv1.CapabilitiesDescribed) {
	state.Described, state.Date = d.GetText(), d.GetDate()
	changes := d.GetChanges()
	if d.GetDate() == "" { // Stored format 1 told the model all of it.
		changes = "[Your capabilities have changed. They are now:]\n" + d.GetText()
	}
	if len(state.GetHistory()) == 0 || changes == "" {
		state.FirstDescribed, state.FirstDate, state.MeasuredTokens = d.GetText(), d.GetDate(), 0
	} else { // Changing the system prompt would lose the provider's cache of all that follows it.
		state.History = append(state.History, note(changes))
	}
}

// Takeable returns how many of the waiting messages the next request takes. One with a schema has a turn of its
// own, since the answer must fit it.
func Takeable(state *agentsv1.AgentState) int {
	inbox, inTurn := state.GetInbox(), state.GetUnseenResults() > 0 || state.GetRequest() != nil
	first := slices.IndexFunc(inbox, func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetSchema() != "" })
	switch {
	case Interrupting(state):
		return len(inbox)
	case inTurn && state.GetAnswering().GetSchema() != "":
		return 0
	case first < 0:
		return len(inbox)
	case first == 0 && !inTurn:
		return 1
	}
	return first
}

func startRequest(state *agentsv1.AgentState, e *streamsv1.Event) {
	started := processor.Payload[agentsv1.LlmRequestStarted](e)
	taken := state.GetInbox()[:max(count(state.GetInbox())-max(started.GetDeferred(), 0), 0)]
	charge := &agentsv1.Charged{Attended: hasUserMessage(taken)}
	if state.GetRequest() == nil {
		charge.Turns = 1
	}
	spend(state, charge)
	take(state, len(taken))
	state.UnseenResults, state.Request = 0, &agentsv1.AgentState_Request{Offset: e.GetOffset(), Attempt: started.GetAttempt()}
}

// take moves the first waiting messages to the history.
func take(state *agentsv1.AgentState, n int) {
	for _, input := range state.GetInbox()[:n] {
		m := input.GetMessage()
		state.History = append(state.History, &agentsv1.Entry{Role: model.User, Text: promptText(m), Attachments: m.GetAttachments()})
		state.ThroughOffset, state.Answering = input.GetOffset(), &agentsv1.AgentState_Answering{Schema: m.GetSchema()}
	}
	state.Inbox = slices.Clone(state.GetInbox()[n:])
}

// likeNote matches a text with a line that begins as the platform's notes do, with a bracket.
var likeNote = regexp.MustCompile(`(?m)^[^\pL\pN\n]*\[`)

// promptText returns a message as the model reads it.
func promptText(m *agentsv1.MessageReceived) string {
	text := m.GetText()
	if m.GetSchema() != "" {
		text += "\n\n" + answer.Instruction(m.GetSchema())
	}
	switch {
	case m.GetKind() == FromAgent:
		return fmt.Sprintf("[From the agent %s]\n%s", m.GetFrom(), text)
	case m.GetKind() == FromTimer:
		return "[A message that was scheduled for now]\n" + text
	case m.GetRoute() != nil:
		return fmt.Sprintf("[From %s, by %s]\n%s", m.GetFrom(), m.GetRoute().GetKind(), text)
	case m.GetChatId() != "" && likeNote.MatchString(text):
		return "[From the user, who wrote all of this message]\n" + text
	}
	return text
}

func failRequest(state *agentsv1.AgentState, failed *agentsv1.LlmRequestFailed) {
	open := state.GetRequest()
	state.Request = &agentsv1.AgentState_Request{Offset: open.GetOffset(), Attempt: open.GetAttempt(), Failed: failed}
	if failed.GetInputDropped() {
		dropInput(state, "[This was too long for you to read, and is left out.]")
	}
	if len(failed.GetWithheld()) == 0 {
		return
	}
	state.History = slices.Clone(state.GetHistory())
	for i, entry := range state.GetHistory() {
		if len(entry.GetAttachments()) > 0 {
			state.History[i] = proto.CloneOf(entry)
			for _, a := range state.History[i].GetAttachments() {
				a.Withheld = a.GetWithheld() || slices.Contains(failed.GetWithheld(), a.GetId())
			}
		}
	}
}

func cancelRequest(state *agentsv1.AgentState, cancelled *agentsv1.LlmRequestCancelled) {
	state.Request = nil
	if cancelled.GetUnsent() {
		state.UnseenResults = 1
	}
	if text := cancelled.GetText(); text != "" {
		state.History = append(state.History, &agentsv1.Entry{Role: model.Assistant, Text: text}, note("[Your reply was interrupted there.]"))
	}
}

// Unanswered returns where the entries that follow the model's last reply begin.
func Unanswered(history []*agentsv1.Entry) int {
	at := len(history)
	for at > 0 && history[at-1].GetRole() != model.Assistant {
		at--
	}
	return at
}

// dropInput replaces the messages and the results that the model has not replied to, which would fail every later request too.
func dropInput(state *agentsv1.AgentState, instead string) {
	state.History, state.MeasuredTokens = slices.Clone(state.GetHistory()), 0
	for i := Unanswered(state.GetHistory()); i < len(state.GetHistory()); i++ {
		if entry := state.GetHistory()[i]; !entry.GetNote() {
			state.History[i] = &agentsv1.Entry{Role: entry.GetRole(), CallId: entry.GetCallId(), IsError: entry.GetIsError(), Text: instead, Note: true}
		}
	}
}

func completeRequest(state *agentsv1.AgentState, reply *agentsv1.LlmRequestCompleted) {
	spend(state, ChargeOf("", reply.GetUsage()))
	state.Request, state.Calls = nil, reply.GetCalls()
	if model.IsDeclined(reply.GetFinishReason()) {
		dropInput(state, "[This was refused, and is left out.]")
		return
	}
	if reply.GetText() != "" || len(reply.GetCalls()) > 0 {
		state.History = append(state.History, &agentsv1.Entry{
			Role: model.Assistant, Text: reply.GetText(), Calls: reply.GetCalls(), Reasoning: reply.GetReasoning(), ReasoningScope: reply.GetReasoningScope(),
		})
	}
	state.MeasuredTokens, state.MeasuredEntries = model.TokensOf(reply.GetUsage()), count(state.GetHistory())
	answering := answeringOf(state)
	if reply.GetFinishReason() == model.Length && len(reply.GetCalls()) == 0 {
		answering.Start += reply.GetText()
	} else {
		answering.Start = ""
	}
}

// answeringOf replaces the state's Answering by a copy, which may be changed, and returns that.
func answeringOf(state *agentsv1.AgentState) *agentsv1.AgentState_Answering {
	state.Answering = proto.CloneOf(cmp.Or(state.GetAnswering(), new(agentsv1.AgentState_Answering)))
	return state.GetAnswering()
}

func reprompt(state *agentsv1.AgentState, r *agentsv1.Reprompted) {
	state.History, state.UnseenResults = append(state.History, note(r.GetText())), 1
	if r.GetReason() == CutOff {
		answeringOf(state).Continuations++
	} else {
		answeringOf(state).Corrections++
	}
}

func settleCall(state *agentsv1.AgentState, result *agentsv1.ScriptSettled) {
	state.Calls = without(state.GetCalls(), func(call *agentsv1.ToolCall) bool { return call.GetId() == result.GetCallId() })
	state.History = append(state.History, &agentsv1.Entry{
		Role: model.Tool, CallId: result.GetCallId(), Text: result.GetOutput(), Attachments: result.GetAttachments(),
		IsError: result.GetState() != Succeeded && result.GetState() != Waiting,
	})
	switch {
	case result.GetState() == Waiting:
		state.WaitingRuns = append(state.WaitingRuns, &agentsv1.WaitingRun{ExecutionId: result.GetExecutionId(), Approvals: result.GetAwaits()})
		state.UnseenResults++
	case len(result.GetAwaits()) > 0:
		// The model is not asked again until the approval is settled, or a message arrives.
		state.Awaits, state.UnseenResults = append(state.Awaits, result.GetAwaits()...), 0
	case result.GetState() != Skipped:
		state.UnseenResults++
	}
}

func endTurn(state *agentsv1.AgentState, ended *agentsv1.TurnEnded) {
	if ended.GetStopped() {
		later := slices.IndexFunc(state.GetInbox(), func(input *agentsv1.AgentState_Input) bool { return input.GetOffset() > ended.GetThroughOffset() })
		if later < 0 {
			later = len(state.GetInbox())
		}
		take(state, later)
		text := "[You were stopped. Do not go on with that work unless you are asked to."
		for _, run := range state.GetWaitingRuns() {
			text += " The run " + run.GetExecutionId() + " was cancelled."
		}
		state.History = append(state.History, note(text+"]"))
		state.StopOffset, state.UnseenResults, state.WaitingRuns = 0, 0, nil
	}
	state.Request, state.Answering, state.EndedThroughOffset = nil, nil, ended.GetThroughOffset()
}

func compact(state *agentsv1.AgentState, c *agentsv1.HistoryCompacted) {
	kept := state.GetHistory()[max(min(c.GetEntries(), count(state.GetHistory())), 0):]
	state.History = append([]*agentsv1.Entry{note("[A summary of the conversation so far]\n" + c.GetSummary())}, kept...)
	state.FirstDescribed, state.FirstDate, state.MeasuredTokens, state.MeasuredEntries = state.GetDescribed(), state.GetDate(), 0, 0
	spend(state, ChargeOf("", c.GetUsage()))
}

// Conversation returns the history that a fork of a state begins with. It has the waiting messages too, and a
// result for each call, and it tells the model what the fork does not inherit.
func Conversation(state *agentsv1.AgentState) []*agentsv1.Entry {
	fork := &agentsv1.AgentState{History: slices.Clone(state.GetHistory()), Inbox: state.GetInbox()}
	for _, call := range state.GetCalls() {
		settleCall(fork, &agentsv1.ScriptSettled{CallId: call.GetId(), State: Skipped, Output: "Its result is not known: the conversation was forked here. It may have run."})
	}
	take(fork, len(fork.GetInbox()))
	if len(state.GetWaitingRuns())+len(state.GetTimers())+len(state.GetAwaits()) > 0 {
		return append(fork.History, note("[The conversation was forked here. The waiting runs and the timers above stay with the original, and you will not hear of them.]"))
	}
	return fork.GetHistory()
}

// HasUserMessage reports whether the next request answers a message from outside the agents.
func HasUserMessage(state *agentsv1.AgentState) bool {
	return hasUserMessage(state.GetInbox()[:Takeable(state)])
}

func hasUserMessage(inputs []*agentsv1.AgentState_Input) bool {
	return slices.ContainsFunc(inputs, func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetKind() == FromUser })
}

// Interrupting reports whether `stop` or a waiting message asks to end the request or the script in progress.
func Interrupting(state *agentsv1.AgentState) bool {
	return state.GetStopOffset() > 0 ||
		slices.ContainsFunc(state.GetInbox(), func(input *agentsv1.AgentState_Input) bool { return input.GetMessage().GetInterrupt() })
}
