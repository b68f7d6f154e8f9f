package chat

import (
	"encoding/base64"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
)

// approvalType is the type of the part, and of the chunk, that says that a call was held.
const approvalType = "data-approval"

// A uiMessage is the AI SDK's UIMessage.
type uiMessage struct {
	ID       string   `json:"id"`
	Role     string   `json:"role"`
	Metadata metadata `json:"metadata"`
	Parts    []uiPart `json:"parts"`
}

type metadata struct {
	CreatedAt time.Time `json:"createdAt"`
	Ending    string    `json:"ending,omitzero"`
}

type uiPart struct {
	Type      string   `json:"type"`
	ID        string   `json:"id,omitzero"`
	Text      string   `json:"text,omitzero"`
	MediaType string   `json:"mediaType,omitzero"`
	Filename  string   `json:"filename,omitzero"`
	URL       string   `json:"url,omitzero"`
	Data      approval `json:"data,omitzero"`
}

type approval struct {
	State string `json:"state"`
}

func metadataOf(m *agentsv1.ConversationMessage) metadata {
	return metadata{CreatedAt: m.GetCreatedAt().AsTime(), Ending: m.GetEnding()}
}

func uiMessages(page []*agentsv1.ConversationMessage) (messages []uiMessage) {
	for _, m := range page {
		message := uiMessage{ID: m.GetId(), Role: "assistant", Metadata: metadataOf(m)}
		if m.GetFromUser() {
			message.Role = "user"
		}
		for _, p := range m.GetParts() {
			message.Parts = append(message.Parts, uiPartOf(p))
		}
		messages = append(messages, message)
	}
	return messages
}

func uiPartOf(p *agentsv1.ConversationPart) uiPart {
	switch file := p.GetFile(); {
	case file != nil:
		part := uiPart{Type: "file", MediaType: file.GetMediaType(), Filename: file.GetName(), URL: fileRoute + file.GetId()}
		if int64(len(p.GetData())) == file.GetSize() {
			plain, _, _ := strings.Cut(file.GetMediaType(), ";")
			part.URL = "data:" + plain + ";base64," + base64.StdEncoding.EncodeToString(p.GetData())
		}
		return part
	case p.GetApproval() != "":
		return uiPart{Type: approvalType, ID: p.GetId(), Data: approval{p.GetApproval()}}
	}
	return uiPart{Type: "text", Text: p.GetText()}
}
