package agents

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/model"
)

//go:embed prompts/compact.md
var compactManual string

// compact replaces the older part of a history by the model's summary of it. tokens is as much as a prompt may have.
func (k asker) compact(ctx context.Context, state *agentsv1.AgentState, tokens int64) error {
	room := int(tokens) * model.BytesPerToken
	older := state.GetHistory()[:cut(state.GetHistory(), room)]
	if len(older) == 0 {
		return nil
	}
	done := &agentsv1.HistoryCompacted{Entries: count(older)}
	reply, err := k.ask(ctx, &model.Request{System: compactManual, Entries: []*agentsv1.Entry{{Role: model.User, Text: transcript(older, room*3/4)}}}, nil)
	if failure, ok := errors.AsType[*model.Failure](err); err != nil && (!ok || !failure.Overflowed) {
		return err
	}
	if err == nil {
		done.Summary, done.Usage = clip(reply.Text(), room/8), reply.Usage
	}
	if strings.TrimSpace(done.GetSummary()) == "" { // The agent must be able to go on all the same.
		done.Summary = transcript(older, room/8)
	}
	return k.record(ctx, event(compacted, done))
}

// cut returns how many entries to summarize. What is kept starts with no result that has lost its call. It is
// at most half of the history and a quarter of the room, or else is the last exchange, if that fits in half.
func cut(history []*agentsv1.Entry, room int) int {
	at, size, limit := len(history), 0, min(room/4, model.Size(history...)/2)
	for i := len(history) - 1; i >= 0; i-- {
		if size += model.Size(history[i]); size > room/2 || size > limit && at < len(history) {
			break
		}
		if history[i].GetRole() != model.Tool {
			at = i
		}
	}
	return at
}

// transcript returns entries as text of about limit bytes at most. A longer one loses its middle.
func transcript(entries []*agentsv1.Entry, limit int) string {
	var b strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&b, "## %s\n%s\n", entry.GetRole(), entry.GetText())
		for _, call := range entry.GetCalls() {
			fmt.Fprintf(&b, "```ts\n%s\n```\n", call.GetCode())
		}
	}
	text := b.String()
	if len(text) <= limit {
		return text
	}
	return clip(text, limit/3) + "\n[Some of the conversation is left out here.]\n" + strings.ToValidUTF8(text[len(text)-limit*2/3:], "")
}
