package loop

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/answer"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/prompt"
)

const (
	// maxContinuations bounds how often a reply that was cut off is continued in one turn, and maxAnswerBytes what is joined.
	maxContinuations, maxAnswerBytes = 4, 384 << 10
	continueText                     = "[Your reply was cut off by its length limit. Go on from exactly where it stopped, and repeat nothing.]"
)

// What an agent says when it has no answer. An end user reads these, so the cause is only in the turn's error.
const (
	tooLongNotice = "That is too long for me to read. Please send less."
	misfitNotice  = "I could not give the answer in the form that was asked for."
)

var notices = map[string]string{
	model.Refusal:  "I cannot help with that.",
	model.Filtered: "My reply was blocked by a content filter.",
	model.Empty:    "I came up with an empty reply. Send another message to try again.",
	model.Length:   "My answer was too long, and has been cut off.",
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// isPlain reports whether every provider takes a text as the id or the name of a call.
func isPlain(name string) bool { return len(name) <= 64 && plainName.MatchString(name) }

// callsOf returns a reply's calls, each with an id that the history does not have, and each script with the id of its run.
func callsOf(reply *model.Reply, history []*agentsv1.Entry) []*agentsv1.ToolCall {
	calls := reply.Calls()
	for i, call := range calls {
		repeated := slices.ContainsFunc(calls[:i], func(other *agentsv1.ToolCall) bool { return other.GetId() == call.GetId() }) ||
			slices.ContainsFunc(history, func(entry *agentsv1.Entry) bool { return entry.GetCallId() == call.GetId() })
		if repeated || !isPlain(call.GetId()) {
			call.Id = ident.New("call_")
		}
		if !isPlain(call.GetName()) {
			call.Name = "unknown"
		}
		if call.GetCode() != "" {
			call.ExecutionId = ident.New(fmt.Sprintf("run_agent_%014x", time.Now().UnixMicro())) // So that saved results sort by age.
		}
	}
	return calls
}

// complete journals a reply, and what follows from it if it calls no tool: the answer, another request, or an error.
func complete(ctx context.Context, a *agent.Agent, reply *model.Reply, scope *agentsv1.ReasoningScope) error {
	state, reason := a.State(), reply.FinishReason()
	completed := &agentsv1.LlmRequestCompleted{
		RequestOffset: state.GetRequest().GetOffset(), Text: reply.Text(), Calls: callsOf(reply, state.GetHistory()), Usage: reply.Usage, FinishReason: reason,
	}
	if strings.TrimSpace(completed.GetText()) == "" {
		completed.Text = ""
	}
	if reply.Reasoning != "" && !model.IsDeclined(reason) {
		completed.Reasoning, completed.ReasoningScope = string(reply.Reasoning), scope
	}
	event, answering := processor.Event(journal.RequestCompleted, completed), state.GetAnswering()
	again := func(why, text string) error {
		return a.Record(ctx, event, processor.Event(journal.Reprompted, &agentsv1.Reprompted{Reason: why, Text: text}))
	}
	text := answering.GetStart() + completed.GetText()
	switch {
	case len(completed.GetCalls()) > 0:
		return a.Record(ctx, event)
	case reason == model.Length && answering.GetContinuations() < maxContinuations && len(text) < maxAnswerBytes:
		return again(journal.CutOff, continueText)
	case reason == model.Length && text != "":
		return endTurn(ctx, a, model.ErrNoAnswer(reason), event, journal.Say(journal.Progress, text), journal.Say(journal.Notice, notices[reason]))
	case model.IsDeclined(reason) || text == "": // An empty continuation only shows that the answer was whole.
		failure := model.ErrNoAnswer(reason)
		if completed.GetText() != "" && reason == model.Refusal {
			failure.Message += fmt.Sprintf(": %.500s", completed.GetText())
		}
		return endTurn(ctx, a, failure, event, journal.Say(journal.Notice, notices[reason]))
	case answering.GetSchema() == "":
		return endTurn(ctx, a, nil, event, journal.Say(journal.Answer, text))
	}
	fitting, fault := answer.Read(answering.GetSchema(), text)
	switch {
	case fault == nil:
		return endTurn(ctx, a, nil, event, journal.Say(journal.Answer, string(fitting)))
	case answering.GetCorrections() < answer.MaxCorrections:
		return again(journal.Misfit, answer.Correction(fault))
	}
	return endTurn(ctx, a, answer.ErrMisfit(fault), event, journal.Say(journal.Notice, misfitNotice))
}

// endTurn commits events, and with them the end of the turn.
func endTurn(ctx context.Context, a *agent.Agent, failure *errs.Error, events ...*streamsv1.EventInput) error {
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		if len(state.GetAwaits())+len(state.GetWaitingRuns()) > 0 && state.GetSummary().GetWaitingFor() == "" {
			events = append(events, journal.WaitFor(journal.ExternalEvent))
		}
		ended := &agentsv1.TurnEnded{ThroughOffset: state.GetThroughOffset()}
		if failure != nil {
			ended.Error = string(failure.JSON())
		}
		return journal.Commit(append(events, processor.Event(journal.TurnEnded, ended))...)
	})
}

// endUnconfigured ends the turn of an agent that has no model. Outside a channel it says how to configure one.
func endUnconfigured(ctx context.Context, a *agent.Agent, cause *errs.Error) error {
	if a.Birth().GetChannel() != "" {
		a.Warn("an agent has no model", "error", cause)
		return endTurn(ctx, a, cause, journal.Say(journal.Notice, journal.FailedNotice))
	}
	return endTurn(ctx, a, nil, journal.Say(journal.Notice, strings.ToUpper(cause.Message[:1])+cause.Message[1:]+"."))
}

// fail journals an attempt that got no reply. After the last attempt the agent says so, and its turn ends.
func fail(ctx context.Context, a *agent.Agent, failure *model.Failure) error {
	state := a.State()
	attempt, history := state.GetRequest().GetAttempt(), state.GetHistory()
	outcome := &agentsv1.LlmRequestFailed{Error: string(failure.Err.JSON()), Overflowed: failure.Overflowed}
	// What follows a compaction is its summary and the new messages, and compacting those again gains nothing.
	compactable := prompt.NewMessages(history) > 1 && !failure.Final
	if failure.Rejected || failure.Overflowed && !compactable {
		outcome.Withheld = prompt.Suspects(history)
	}
	switch {
	case attempt < maxAttempts && failure.Retryable:
		outcome.RetryAt = agent.RetryAt(attempt, failure.RetryAfter)
	case attempt < maxAttempts && (failure.Overflowed && compactable || len(outcome.GetWithheld()) > 0):
		outcome.RetryAt = timestamppb.Now()
	default:
		a.Warn("an agent's model request failed", "attempts", attempt, "error", failure)
		notice := journal.FailedNotice
		if failure.Overflowed {
			notice, outcome.InputDropped = tooLongNotice, true
		}
		return endTurn(ctx, a, failure.Err.Because("model-failed"), processor.Event(journal.RequestFailed, outcome), journal.Say(journal.Notice, notice))
	}
	return a.Record(ctx, processor.Event(journal.RequestFailed, outcome))
}

// finishStop ends the turn that `stop` asked to end, once its request and its script have ended.
func (l *Loop) finishStop(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	if err := l.Tools.CancelWaiting(ctx, a, state); err != nil {
		return err
	}
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := journal.Commit(journal.ShowApprovals(state, nil)...)
		if state.GetSummary().GetWaitingFor() == journal.ExternalEvent {
			commit.Events = append(commit.Events, journal.ClearWait(state, state.GetWaitingForSinceOffset())...)
		}
		stopped := errs.Conflict.Errorf("the agent was stopped before it had answered").Because("stopped")
		commit.Events = append(commit.Events, processor.Event(journal.TurnEnded, &agentsv1.TurnEnded{ThroughOffset: state.GetStopOffset(), Stopped: true, Error: string(stopped.JSON())}))
		return commit
	})
}
