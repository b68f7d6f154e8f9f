// Package anthropic asks Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const (
	defaultBaseURL = "https://api.anthropic.com"
	// apiVersion is the dated version of the wire format.
	apiVersion = "2026-10-21"
	// defaultMaxTokens is for a request that sets no bound, since the API needs one.
	defaultMaxTokens = 16384
)

type provider struct{ endpoint *model.Endpoint }

// New returns a provider. The base URL and the key may be empty.
func New(baseURL, key string) model.Provider {
	baseURL = strings.TrimSuffix(strings.TrimSuffix(cmp.Or(baseURL, defaultBaseURL), "/"), "/v1")
	header := http.Header{"Anthropic-Version": {apiVersion}}
	if key != "" {
		header.Set("X-Api-Key", key) // Compatible servers may know only this header, and not the bearer token.
	}
	return provider{model.NewEndpoint(baseURL, "v1/messages", key, header)}
}

// The parts of a request.
type (
	message struct {
		Role    string `json:"role"`
		Content []any  `json:"content"`
	}
	block struct {
		Type      string      `json:"type"`
		Text      string      `json:"text,omitzero"`
		ID        string      `json:"id,omitzero"`
		Name      string      `json:"name,omitzero"`
		Input     value.Value `json:"input,omitzero"`
		ToolUseID string      `json:"tool_use_id,omitzero"`
		Content   []any       `json:"content,omitzero"`
		IsError   bool        `json:"is_error,omitzero"`
		Source    source      `json:"source,omitzero"`
		Cache     value.Value `json:"cache_control,omitzero"`
	}
	source struct {
		Type      string `json:"type"`
		MediaType string `json:"media_type"`
		Data      []byte `json:"data"`
	}
)

// kept is a reply's reasoning: all its blocks in the order in which they came. A tool_use block has only its type.
type kept struct {
	Blocks []value.Value `json:"blocks"`
}

const (
	cached  value.Value = `{"type":"ephemeral"}`
	toolUse value.Value = `{"type":"tool_use"}`
)

func encode(request *model.Request) []byte {
	var messages []message
	for _, m := range request.Messages {
		role, blocks := model.User, blocksOf(m)
		if m.Role == model.Assistant {
			role = model.Assistant
		}
		if last := len(messages) - 1; last >= 0 && messages[last].Role == role {
			messages[last].Content = append(messages[last].Content, blocks...)
		} else if len(blocks) > 0 {
			messages = append(messages, message{role, blocks})
		}
	}
	body := map[string]any{
		"model": request.Model, "max_tokens": cmp.Or(request.MaxTokens, defaultMaxTokens), "messages": messages, "stream": true,
		"metadata": map[string]string{"user_id": request.User},
	}
	if request.Temperature != nil {
		body["temperature"] = *request.Temperature
	}
	system := block{Type: "text", Text: request.System}
	if request.WithTool {
		body["tools"] = []map[string]any{{"name": model.ToolName, "description": model.ToolDescription, "input_schema": model.ToolSchema}}
		body["cache_control"], system.Cache = cached, cached // An agent's next prompt starts with this one.
	}
	if request.System != "" {
		body["system"] = []block{system}
	}
	return []byte(value.Of(body))
}

func blocksOf(m model.Message) (blocks []any) {
	calls := m.Calls
	nextCall := func() {
		blocks = append(blocks, block{Type: "tool_use", ID: calls[0].GetId(), Name: calls[0].GetName(), Input: model.Arguments(calls[0])})
		calls = calls[1:]
	}
	// A thinking block is signed together with all that comes before it, and is refused if any of that has changed.
	if reply := gjson.Get(string(m.Reasoning), "blocks"); reply.IsArray() && !m.PrefixChanged {
		for _, b := range reply.Array() {
			if b.Get("type").Str != "tool_use" {
				blocks = append(blocks, value.Value(b.Raw))
			} else if len(calls) > 0 {
				nextCall()
			}
		}
		return blocks
	}
	if strings.TrimSpace(m.Text) != "" {
		blocks = append(blocks, block{Type: "text", Text: m.Text})
	}
	for _, a := range m.Media {
		media := block{Type: "image", Source: source{"base64", a.GetMediaType(), a.GetData()}}
		if a.GetMediaType() == model.PDF {
			media.Type = "document"
		}
		blocks = append(blocks, media)
	}
	if m.Role == model.Tool {
		return []any{block{Type: "tool_result", ToolUseID: m.CallID, Content: blocks, IsError: m.IsError}}
	}
	for len(calls) > 0 {
		nextCall()
	}
	return blocks
}

// Stream implements [model.Provider].
func (p provider) Stream(ctx context.Context, request *model.Request, reply *model.Reply) error {
	r := &reader{reply: reply}
	return p.endpoint.Stream(ctx, encode(request), reply, r.read)
}
