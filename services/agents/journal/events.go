// Package journal defines the events of an agent's stream, and the reducer that folds them to the agent's state.
// It does no I/O and reads no clock.
package journal

import (
	"slices"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
)

// The events of an agent's stream.
const (
	Created               = agentpath.Events + "created"
	Configured            = agentpath.Events + "configured"
	Forked                = agentpath.Events + "forked"
	SummaryUpdated        = agentpath.Events + "summary-updated"
	TimerCancelled        = agentpath.Events + "timer-cancelled"
	MessageReceived       = agentpath.Events + "message-received"
	MessageScheduled      = agentpath.Events + "message-scheduled"
	MessageSent           = agentpath.Events + "message-sent"
	CapabilitiesDescribed = agentpath.Events + "capabilities-described"
	RequestStarted        = agentpath.Events + "llm-request-started"
	RequestFailed         = agentpath.Events + "llm-request-failed"
	RequestCompleted      = agentpath.Events + "llm-request-completed"
	RequestCancelled      = agentpath.Events + "llm-request-cancelled"
	ScriptSettled         = agentpath.Events + "script-settled"
	RunWaiting            = agentpath.Events + "run-waiting"
	Reprompted            = agentpath.Events + "reprompted"
	Stopped               = agentpath.Events + "stopped"
	TurnEnded             = agentpath.Events + "turn-ended"
	HistoryCompacted      = agentpath.Events + "history-compacted"
	Charged               = agentpath.Events + "charged"
	Paused                = agentpath.Events + "paused"
	SpawnedPaused         = agentpath.Events + "spawned-paused"
	Unpaused              = agentpath.Events + "unpaused"
	Resumed               = agentpath.Events + "resumed"
	DeliveryStarted       = agentpath.Events + "delivery-started"
	DeliverySettled       = agentpath.Events + "delivery-settled"
	ChannelCleared        = agentpath.Events + "channel-cleared"
)

// IsEssential reports whether an event settles work that has begun. A commit that has one is stored even when
// the project is over its quota.
func IsEssential(e *streamsv1.EventInput) bool {
	return slices.Contains([]string{RequestCancelled, ScriptSettled, DeliverySettled, Stopped, TimerCancelled, TurnEnded}, e.GetType())
}

// GivesWork reports whether an event can give an idle agent something to do.
func GivesWork(e *streamsv1.EventInput) bool {
	return slices.Contains([]string{MessageReceived, MessageSent, Configured, Resumed, Unpaused, Stopped}, e.GetType())
}

// The signals that carry a model's reply as it arrives. They are not stored.
const (
	TextDelta = agentpath.Events + "text-delta"
	CodeDelta = agentpath.Events + "code-delta"
)

// The kinds of message that an agent receives.
const (
	FromUser     = "user"
	FromAgent    = "agent"
	FromTimer    = "timer"
	FromRun      = "run"
	FromApproval = "approval"
)

// The kinds of message that it sends.
const (
	Answer   = "answer"
	Progress = "progress"
	Notice   = "notice"
)

// FailedNotice is what an agent says when a turn fails for a cause that is not an end user's to know.
const FailedNotice = "I could not get an answer, because of a problem on my side. Send another message to try again."

// The states of a tool call that has its result.
const (
	Succeeded   = "succeeded"
	Failed      = "failed"
	Interrupted = "interrupted"
	Skipped     = "skipped"
	Waiting     = "waiting"
)

// The reasons for which a model is asked again.
const (
	CutOff = "length"
	Misfit = "schema"
)

// The outcomes of a delivery, besides [Failed].
const (
	Sent    = "sent"
	Retry   = "retry"
	Unknown = "unknown"
)

// Commit returns a commit of events.
func Commit(events ...*streamsv1.EventInput) *streamsv1.CommitRequest {
	return &streamsv1.CommitRequest{Events: events}
}

// Say returns the event of a message that the agent sends.
func Say(kind, text string) *streamsv1.EventInput {
	return processor.Event(MessageSent, &agentsv1.MessageSent{Kind: kind, Text: text})
}

// AwaitKey returns the key of the record that says which agent waits for an approval.
func AwaitKey(approvalID string) string { return "agent-await/" + approvalID }

// Clip returns text, or its start and an ellipsis if it is over a limit in bytes.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
