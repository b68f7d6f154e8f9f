package conversation

import (
	"slices"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// The limits of a page of messages. Its text may pass maxPageBytes by one message.
const maxPageMessages, maxPageBytes = 500, 4 << 20

// heading returns a message without its parts.
func (m *message) heading() *agentsv1.ConversationMessage {
	return &agentsv1.ConversationMessage{Id: m.id, FromUser: m.reply != nil, CreatedAt: m.at, Ending: m.ending}
}

// page returns the latest messages before the one with an id, or for "" of all. It leaves out a reply that is under
// way, and one in which nothing was said.
func (t *transcript) page(before string) (page []*agentsv1.ConversationMessage, _ error) {
	list := t.list
	if before != "" {
		at := slices.Index(list, t.byID[before])
		if at < 0 {
			return nil, errs.NotFound.Errorf("the conversation has no message with the id %.128q", before)
		}
		list = list[:at]
	}
	size := 0
	for _, m := range slices.Backward(list) {
		shown := m.heading()
		for _, p := range m.parts {
			if m != t.open && (p.text != "" || p.approval != "" || p.file != nil) {
				shown.Parts = append(shown.Parts, &agentsv1.ConversationPart{Id: p.id, Text: p.text, Approval: p.approval, File: p.file})
				size += len(p.text)
			}
		}
		if len(shown.GetParts()) > 0 {
			page = append(page, shown)
		}
		if len(page) == maxPageMessages || size >= maxPageBytes {
			break
		}
	}
	slices.Reverse(page)
	return page, nil
}

// file returns the user's file with an id, or nil.
func (t *transcript) file(id string) *agentsv1.AttachmentRef {
	for _, m := range t.list {
		if file := m.file(id); file != nil {
			return file
		}
	}
	return nil
}

func (m *message) file(id string) *agentsv1.AttachmentRef {
	for _, p := range m.parts {
		if p.file != nil && p.file.GetId() == id {
			return p.file
		}
	}
	return nil
}

// repeats reports whether a message has the text and the files of a user's message.
func (m *message) repeats(given *agentsv1.MessageReceived) bool {
	files := m.parts
	if given.GetText() != "" {
		files = files[:len(files)-1]
	}
	return m.parts[len(m.parts)-1].text == given.GetText() && len(files) == len(given.GetAttachments()) &&
		!slices.ContainsFunc(given.GetAttachments(), func(file *agentsv1.AttachmentRef) bool { return m.file(file.GetId()) == nil })
}

// A follower knows what one reader has been sent of a reply, by the id of each part.
type follower map[string]*sentPart

type sentPart struct {
	text  strings.Builder
	ended bool
	// approval is the last state of an approval part.
	approval string
}

// note records that the reader has been sent a change.
func (f follower) note(change *agentsv1.ReplyChange) {
	sent := f[change.GetPart()]
	if sent == nil {
		sent = new(sentPart)
		f[change.GetPart()] = sent
	}
	switch change.GetKind() {
	case agentsv1.ReplyChange_KIND_TEXT:
		sent.text.WriteString(change.GetText())
	case agentsv1.ReplyChange_KIND_END:
		sent.ended = true
	case agentsv1.ReplyChange_KIND_WITHDRAW:
		delete(f, change.GetPart())
	case agentsv1.ReplyChange_KIND_APPROVAL:
		sent.approval = change.GetText()
	case agentsv1.ReplyChange_KIND_BEGIN, agentsv1.ReplyChange_KIND_UNSPECIFIED:
	}
}

// catchUp returns the changes that bring the reader up to date with a reply. draft returns what the model has said
// so far in a request. If a request is made again, nothing is sent for as long as the model repeats itself.
func (f follower) catchUp(reply *message, draft func(request int64) string) (changes []*agentsv1.ReplyChange) {
	for _, p := range reply.parts {
		send := func(kind agentsv1.ReplyChange_Kind, text string) {
			change := &agentsv1.ReplyChange{Kind: kind, Part: p.id, Text: text}
			changes = append(changes, change)
			f.note(change)
		}
		sent, text, whole := f[p.id], p.text, p.request == 0
		if p.approval != "" && (sent == nil || sent.approval != p.approval) {
			send(agentsv1.ReplyChange_KIND_APPROVAL, p.approval)
		}
		if p.approval != "" || sent != nil && sent.ended {
			continue
		}
		if more := draft(p.request); !whole && strings.TrimSpace(more) != "" { // A blank reply is journaled as none.
			text += more
		}
		if sent != nil && !strings.HasPrefix(text, sent.text.String()) {
			if !whole && strings.HasPrefix(sent.text.String(), text) {
				continue
			}
			send(agentsv1.ReplyChange_KIND_WITHDRAW, "")
		}
		if text == "" {
			continue
		}
		if f[p.id] == nil {
			send(agentsv1.ReplyChange_KIND_BEGIN, "")
		}
		if rest := text[f[p.id].text.Len():]; rest != "" {
			send(agentsv1.ReplyChange_KIND_TEXT, rest)
		}
		if whole {
			send(agentsv1.ReplyChange_KIND_END, "")
		}
	}
	return changes
}
