// Package prompt builds what a model reads: an agent's system prompt, and the request to summarize its history.
// It does no I/O.
package prompt

import (
	_ "embed"
	"fmt"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/sdk/typescript"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

//go:embed system.md
var systemText string

//go:embed compact.md
var compactText string

// Limits on the description of an agent's capabilities: all of it, and each entry. The model can search for the rest.
const (
	maxDescribed      = 32 << 10
	maxEntryDescribed = 4 << 10
)

// System returns the start of each of an agent's prompts. What all agents share comes first, so that a
// provider can cache it.
func System(path string, state *agentsv1.AgentState, window int64) string {
	var b strings.Builder
	b.Grow(len(systemText) + len(typescript.Types) + len(state.GetFirstDescribed()) + len(state.GetConfig().GetInstructions()) + 2048)
	b.WriteString(systemText)
	if model.Tokens(len(typescript.Types)) < window/2 {
		b.WriteString("\n# The types of `itx`\n\n```ts\n")
		b.WriteString(typescript.Types)
		b.WriteString("```\n")
	}
	fmt.Fprintf(&b, "\n# Your capabilities\n\n%s\n# You\n\nYour path is %s.", state.GetFirstDescribed(), path)
	if channel := state.GetBirthCertificate().GetChannel(); channel != "" {
		fmt.Fprintf(&b, " You are talking by %s, where what you say is shown as plain text: write no Markdown.", channel)
	}
	if instructions := state.GetConfig().GetInstructions(); instructions != "" {
		b.WriteString("\n\n" + instructions)
	}
	return b.String()
}

// Tokens estimates the size of the next prompt, from the provider's count of the last one.
func Tokens(system string, state *agentsv1.AgentState) int64 {
	if state.GetMeasuredTokens() == 0 {
		return model.Tokens(len(system) + model.Size(state.GetHistory()...))
	}
	return state.GetMeasuredTokens() + model.Tokens(model.Size(state.GetHistory()[state.GetMeasuredEntries():]...))
}

// Describe returns a context's capabilities and gates as the model reads them.
func Describe(description *registryv1.DescribeResponse) string {
	var b strings.Builder
	for i, entry := range description.GetCapabilities() {
		if b.Len() > maxDescribed {
			fmt.Fprintf(&b, "- and %d more, which itx.search finds\n", len(description.GetCapabilities())-i)
			break
		}
		fmt.Fprintf(&b, "- itx.%s: %s\n", entry.GetName(), journal.Clip(entry.GetInstructions(), maxEntryDescribed))
		if entry.GetTypes() != "" {
			fmt.Fprintf(&b, "```ts\n%s\n```\n", journal.Clip(entry.GetTypes(), maxEntryDescribed))
		}
	}
	for _, guard := range description.GetGuards() {
		if guard.GetVerdict() != "" && b.Len() < 2*maxDescribed {
			fmt.Fprintf(&b, "- a gate on itx.%s: %s %s\n", strings.Join(guard.GetPath(), "."), guard.GetVerdict(), guard.GetCondition())
		}
	}
	return b.String()
}

// Summarize returns the request for a summary of entries, in a prompt that may have room bytes.
func Summarize(entries []*agentsv1.Entry, room int) *model.Request {
	return &model.Request{System: compactText, Entries: []*agentsv1.Entry{{Role: model.User, Text: Transcript(entries, room*3/4)}}}
}

// Cut returns how many of the oldest entries to summarize, for a prompt that may have room bytes. It never parts
// a result from its call. It keeps at most half of the history and a quarter of the room, except that it keeps the
// last exchange if that fits in half of the room.
func Cut(history []*agentsv1.Entry, room int) int {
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

// Transcript returns entries as text of about limit bytes at most. A longer one loses its middle.
func Transcript(entries []*agentsv1.Entry, limit int) string {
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
	return journal.Clip(text, limit/3) + "\n[Some of the conversation is left out here.]\n" + strings.ToValidUTF8(text[len(text)-limit*2/3:], "")
}
