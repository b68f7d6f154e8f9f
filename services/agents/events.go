package agents

import (
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
)

// The events of an agent's stream.
const (
	created          = agentpath.Events + "created"
	configured       = agentpath.Events + "configured"
	summaryUpdated   = agentpath.Events + "summary-updated"
	messageReceived  = agentpath.Events + "message-received"
	messageScheduled = agentpath.Events + "message-scheduled"
	messageSent      = agentpath.Events + "message-sent"
	described        = agentpath.Events + "capabilities-described"
	requestStarted   = agentpath.Events + "llm-request-started"
	requestFailed    = agentpath.Events + "llm-request-failed"
	requestCompleted = agentpath.Events + "llm-request-completed"
	requestCancelled = agentpath.Events + "llm-request-cancelled"
	scriptSettled    = agentpath.Events + "script-settled"
	turnEnded        = agentpath.Events + "turn-ended"
	compacted        = agentpath.Events + "history-compacted"
	charged          = agentpath.Events + "charged"
	paused           = agentpath.Events + "paused"
	resumed          = agentpath.Events + "resumed"
	deliveryStarted  = agentpath.Events + "delivery-started"
	deliverySettled  = agentpath.Events + "delivery-settled"
	channelCleared   = agentpath.Events + "channel-cleared"
)

// essential reports whether an event settles work that has begun. A commit that has one is stored even when
// the project is over its quota.
func essential(e *streamsv1.EventInput) bool {
	switch e.GetType() {
	case requestCancelled, scriptSettled, deliverySettled:
		return true
	}
	return false
}

// The signals of a model's reply.
const (
	textDelta = agentpath.Events + "text-delta"
	codeDelta = agentpath.Events + "code-delta"
)

// The kinds of message that an agent receives.
const (
	fromUser     = "user"
	fromAgent    = "agent"
	fromTimer    = "timer"
	fromApproval = "approval"
)

// The kinds of message that it sends.
const (
	answer   = "answer"
	progress = "progress"
	notice   = "notice"
)

// The states of a call that has its result.
const (
	succeeded   = "succeeded"
	failed      = "failed"
	interrupted = "interrupted"
	skipped     = "skipped"
)

// The outcomes of a delivery, beside failed.
const (
	sent    = "sent"
	retry   = "retry"
	unknown = "unknown"
)

const platform = "platform"

func commitOf(events ...*streamsv1.EventInput) *streamsv1.CommitRequest {
	return &streamsv1.CommitRequest{Events: events}
}

func event(eventType string, payload proto.Message) *streamsv1.EventInput {
	return processor.Event(eventType, payload)
}

func say(kind, text string) *streamsv1.EventInput {
	return event(messageSent, &agentsv1.MessageSent{Kind: kind, Text: text})
}
