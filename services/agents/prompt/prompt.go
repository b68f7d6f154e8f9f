// Package prompt builds what a model reads: an agent's system prompt, its history, and the request to summarize that.
package prompt

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/attachment"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

//go:embed system.md
var systemText string

// System returns the start of each of an agent's prompts. It stays the same from turn to turn, so that a provider can cache it.
func System(state *agentsv1.AgentState) string {
	var b strings.Builder
	if instructions := strings.TrimSpace(state.GetConfig().GetInstructions()); instructions != "" {
		b.WriteString(instructions + "\n\n")
	}
	b.WriteString("# How you work\n\n" + systemText)
	if channel := state.GetBirthCertificate().GetChannel(); channel != "" {
		fmt.Fprintf(&b, "- You are talking by %s. You may write simple Markdown.\n", channel)
	}
	fmt.Fprintf(&b, "\n# Your capabilities\n\n%s", state.GetFirstDescribed())
	if date := state.GetFirstDate(); date != "" {
		fmt.Fprintf(&b, "\n%s", today(date))
	}
	return b.String()
}

// Size returns about how many bytes of text some entries count for.
func Size(entries ...*agentsv1.Entry) (size int) {
	for _, entry := range entries {
		size += model.TextSize(entry.GetText(), entry.GetCalls())
		for _, ref := range entry.GetAttachments() {
			size += attachment.Size(ref)
		}
	}
	return size
}

// Estimate returns about how many tokens a prompt has.
func Estimate(system string, entries ...*agentsv1.Entry) int64 {
	return model.Tokens((&model.Request{System: system, WithTool: true}).Size() + Size(entries...))
}

// Tokens estimates the size of the next prompt, from the provider's count of the last one if there is one.
func Tokens(system string, state *agentsv1.AgentState) int64 {
	if state.GetMeasuredTokens() == 0 {
		return Estimate(system, state.GetHistory()...)
	}
	return state.GetMeasuredTokens() + model.Tokens(Size(state.GetHistory()[state.GetMeasuredEntries():]...))
}

// A Loader returns the data of an attachment, and reports whether there is one.
type Loader func(ctx context.Context, id string) (data []byte, found bool, _ error)

// maxMediaBytes and maxMedia bound the images and PDFs in one prompt, within what providers take. Older ones are only named.
const maxMediaBytes, maxMedia = 20 << 20, 40

// Messages returns a history as the messages of a request to source, which names a binding and a model. It also
// returns the scope of the reasoning in the reply.
func Messages(ctx context.Context, source, system string, history []*agentsv1.Entry, load Loader) ([]model.Message, *agentsv1.ReasoningScope, error) {
	messages, oldest := make([]model.Message, len(history)), oldestWithMedia(history)
	prefix := xxhash.New()
	add := func(texts ...string) {
		for _, text := range texts {
			_, _ = prefix.WriteString(text) // A hash takes all.
			_, _ = prefix.WriteString("\x00")
		}
	}
	sum := func() string { return strconv.FormatUint(prefix.Sum64(), 36) }
	add(system, model.ToolDescription, string(model.ToolSchema))
	for i, entry := range history {
		m := model.Message{Role: entry.GetRole(), Text: entry.GetText(), Calls: entry.GetCalls(), CallID: entry.GetCallId(), IsError: entry.GetIsError()}
		if scope := entry.GetReasoningScope(); entry.GetReasoning() != "" && (scope == nil || scope.GetSource() == source) {
			m.Reasoning, m.PrefixChanged = value.Value(entry.GetReasoning()), scope.GetPrefix() != sum()
		}
		for _, ref := range entry.GetAttachments() {
			var data []byte
			if attachment.IsShown(ref) && (i >= oldest || !attachment.IsMedia(ref.GetMediaType())) {
				var err error
				if data, _, err = load(ctx, ref.GetId()); err != nil {
					return nil, nil, err
				}
			}
			attachment.Show(&m, ref, data)
		}
		messages[i] = m
		add(m.Role, m.Text, m.CallID, strconv.FormatBool(m.Reasoning != "" && !m.PrefixChanged))
		for _, call := range m.Calls {
			add(call.GetId())
		}
	}
	return messages, &agentsv1.ReasoningScope{Source: source, Prefix: sum()}, nil
}

// oldestWithMedia returns the first entry whose images and PDFs are in the prompt.
func oldestWithMedia(history []*agentsv1.Entry) int {
	var size, count int64
	for i, entry := range slices.Backward(history) {
		for _, ref := range media(entry) {
			size, count = size+ref.GetSize(), count+1
		}
		if size > maxMediaBytes || count > maxMedia {
			return i + 1
		}
	}
	return 0
}

// media returns the images and PDFs of some entries that have not been withheld.
func media(entries ...*agentsv1.Entry) (refs []*agentsv1.AttachmentRef) {
	for _, entry := range entries {
		for _, ref := range entry.GetAttachments() {
			if attachment.IsShown(ref) && attachment.IsMedia(ref.GetMediaType()) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// Suspects returns the ids of the attachments to leave out of a prompt that a provider has rejected. Those that it
// has not taken before go first, and of these the PDFs, which fewer models read.
func Suspects(history []*agentsv1.Entry) (ids []string) {
	fresh := media(history[journal.Unanswered(history):]...)
	documents := slices.DeleteFunc(slices.Clone(fresh), func(ref *agentsv1.AttachmentRef) bool { return ref.GetMediaType() != model.PDF })
	for _, refs := range [][]*agentsv1.AttachmentRef{documents, fresh, media(history...)} {
		for _, ref := range refs {
			ids = append(ids, ref.GetId())
		}
		if len(ids) > 0 {
			break
		}
	}
	return ids
}
