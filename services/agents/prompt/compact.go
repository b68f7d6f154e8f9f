package prompt

import (
	_ "embed"
	"fmt"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

//go:embed compact.md
var compactText string

// Summarize returns the request for a summary of entries, in a prompt that may have room bytes.
func Summarize(entries []*agentsv1.Entry, room int) *model.Request {
	return &model.Request{System: compactText, Messages: []model.Message{{Role: model.User, Text: Transcript(entries, room*2/3)}}}
}

// NewMessages returns where the messages begin that end a history, and that the model has not read.
func NewMessages(history []*agentsv1.Entry) int {
	at := len(history)
	for at > 0 && history[at-1].GetRole() == model.User && !history[at-1].GetNote() {
		at--
	}
	return at
}

// Cut returns how many of the oldest entries to summarize, for a prompt that may have room bytes. It never parts
// a result from its call. It keeps at most half of the history and a quarter of the room, except that it keeps the
// last exchange if that fits in half of the room, and always keeps the new messages.
func Cut(history []*agentsv1.Entry, room int) int {
	at, size, limit := len(history), 0, min(room/4, Size(history...)/2)
	for i := len(history) - 1; i >= 0; i-- {
		if size += Size(history[i]); size > room/2 || size > limit && at < len(history) {
			break
		}
		if history[i].GetRole() != model.Tool {
			at = i
		}
	}
	return min(at, NewMessages(history))
}

// Transcript returns entries as text of about limit bytes at most. A longer one loses its middle.
func Transcript(entries []*agentsv1.Entry, limit int) string {
	var b strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&b, "## %s\n%s\n", entry.GetRole(), entry.GetText())
		for _, ref := range entry.GetAttachments() {
			fmt.Fprintf(&b, "[Attachment %q, with the id %s]\n", ref.GetName(), ref.GetId())
		}
		for _, call := range entry.GetCalls() {
			fmt.Fprintf(&b, "```ts\n%s\n```\n", call.GetCode())
		}
	}
	text := b.String()
	if len(text) <= limit {
		return text
	}
	return journal.Clip(text, limit/3) + "\n[Some of the conversation is left out here.]\n" + strings.ToValidUTF8(text[len(text)-limit*2/3:], "")
}
