// Package model is how the agents service asks language models. Each provider's wire format is a package below.
package model

import (
	"context"
	"encoding/base64"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/value"
)

// A Provider makes one streamed request. It writes what arrives to the reply, and returns nil only if the model
// finished. It returns when ctx ends. It repeats a request only if the server refused a parameter that has another spelling.
type Provider interface {
	Stream(ctx context.Context, request *Request, reply *Reply) error
}

// A Request is a prompt.
type Request struct {
	Model, System string
	Messages      []Message
	// WithTool offers the model [ToolName].
	WithTool bool
	// MaxTokens bounds the reply. Zero leaves it to the provider.
	MaxTokens int32
	// Temperature may be nil.
	Temperature *float64
	// User is whom the provider is to attribute the request to.
	User string
}

// A Message is a part of a prompt.
type Message struct {
	Role, Text string
	// Media are the images and PDFs of a user's message or of a tool's result.
	Media []*agentsv1.Attachment
	Calls []*agentsv1.ToolCall
	// CallID is the call that a tool's result answers, and IsError says that it failed.
	CallID  string
	IsError bool
	// Reasoning is the [Reply.Reasoning] of an assistant's message, if the same model wrote it.
	Reasoning value.Value
	// PrefixChanged says that the prompt before the message is not the one that the model wrote it after.
	PrefixChanged bool
}

// The roles of messages.
const (
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// PDF is the one type of media that is not an image.
const PDF = "application/pdf"

// DataURL returns an attachment as a data: URL.
func DataURL(a *agentsv1.Attachment) string {
	return "data:" + a.GetMediaType() + ";base64," + base64.StdEncoding.EncodeToString(a.GetData())
}

// BytesPerToken is low, so that an estimate errs towards more tokens.
const BytesPerToken = 3

// Tokens estimates the tokens in so many bytes.
func Tokens(bytes int) int64 { return int64(bytes/BytesPerToken) + 1 }

// TokensOf returns the tokens that count against a budget.
func TokensOf(usage *agentsv1.Usage) int64 { return usage.GetInputTokens() + usage.GetOutputTokens() }

// MediaSize returns the bytes of text that take about as many tokens as an image or a PDF of a size does.
func MediaSize(mediaType string, size int) int {
	const page, mostPages, bytesPerPage = 1600 * BytesPerToken, 20, 50 << 10
	if mediaType == PDF {
		return page * min(1+size/bytesPerPage, mostPages)
	}
	return page
}

// TextSize returns the bytes that a message's text and calls add to a prompt.
func TextSize(text string, calls []*agentsv1.ToolCall) int {
	size := len(text) + 16
	for _, call := range calls {
		size += len(call.GetCode()) + len(call.GetArguments()) + 64
	}
	return size
}

// Size returns the bytes of text in a prompt, with its media as [MediaSize] counts them.
func (r *Request) Size() int {
	size := len(r.System)
	if r.WithTool {
		size += len(ToolDescription) + len(ToolSchema)
	}
	for _, m := range r.Messages {
		size += TextSize(m.Text, m.Calls)
		for _, a := range m.Media {
			size += MediaSize(a.GetMediaType(), len(a.GetData()))
		}
	}
	return size
}

// MediaAfterResults moves the media of tools' results to a user's message after them, for the formats in which a
// result is only text.
func MediaAfterResults(messages []Message) []Message {
	moved := make([]Message, 0, len(messages))
	var media []*agentsv1.Attachment
	for i, m := range messages {
		if m.Role == Tool {
			media, m.Media = append(media, m.Media...), nil
		}
		moved = append(moved, m)
		if len(media) > 0 && (i+1 == len(messages) || messages[i+1].Role != Tool) {
			moved, media = append(moved, Message{Role: User, Text: "[The attachments of the result above]", Media: media}), nil
		}
	}
	return moved
}
