package agents

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/sdk/typescript"
	"github.com/itx/itx/services/agents/model"
)

//go:embed prompts/system.md
var manual string

// What a prompt has of a context's description. The model can search for the rest.
const (
	maxDescribed      = 32 << 10
	maxEntryDescribed = 4 << 10
)

// systemPrompt returns the start of each of an agent's prompts. What all agents share comes first, so that a
// provider can cache it.
func systemPrompt(path string, state *agentsv1.AgentState, window int64) string {
	var b strings.Builder
	b.Grow(len(manual) + len(typescript.Types) + len(state.GetFirstDescribed()) + len(state.GetConfig().GetInstructions()) + 2048)
	b.WriteString(manual)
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

// promptTokens estimates the size of the next prompt, from what the provider counted of the last.
func promptTokens(system string, state *agentsv1.AgentState) int64 {
	if state.GetMeasuredTokens() == 0 {
		return model.Tokens(len(system) + model.Size(state.GetHistory()...))
	}
	return state.GetMeasuredTokens() + model.Tokens(model.Size(state.GetHistory()[state.GetMeasuredEntries():]...))
}

// describe returns what the model is to be told of its context. It is "" within a run of scripts, whose results
// must be the last thing that the model reads.
func (a *agent) describe(ctx context.Context, state *agentsv1.AgentState) (string, error) {
	if len(state.GetInbox()) == 0 {
		return "", nil
	}
	description, err := a.registry.Describe(a.as(ctx), &registryv1.DescribeRequest{Ref: state.GetBirthCertificate().GetScope().GetContext()})
	if err != nil {
		return "", err
	}
	var b strings.Builder
	for i, entry := range description.GetCapabilities() {
		if b.Len() > maxDescribed {
			fmt.Fprintf(&b, "- and %d more, which itx.search finds\n", len(description.GetCapabilities())-i)
			break
		}
		fmt.Fprintf(&b, "- itx.%s: %s\n", entry.GetName(), clip(entry.GetInstructions(), maxEntryDescribed))
		if entry.GetTypes() != "" {
			fmt.Fprintf(&b, "```ts\n%s\n```\n", clip(entry.GetTypes(), maxEntryDescribed))
		}
	}
	for _, guard := range description.GetGuards() {
		if guard.GetVerdict() != "" && b.Len() < 2*maxDescribed {
			fmt.Fprintf(&b, "- a gate on itx.%s: %s %s\n", strings.Join(guard.GetPath(), "."), guard.GetVerdict(), guard.GetCondition())
		}
	}
	return b.String(), nil
}

// clip returns text, or if that is over a limit in bytes, its start.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
