// Package responses asks OpenAI's Responses API. Nothing is stored at the provider: each request has the whole
// conversation, with the model's reasoning in encrypted form.
package responses

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const (
	defaultBaseURL = "https://api.openai.com/v1"
	// minOutputTokens is the least bound that the API takes.
	minOutputTokens = 16
)

// IsOpenAI reports whether a base URL, which may be empty, is OpenAI's own.
func IsOpenAI(baseURL string) bool {
	u, err := url.Parse(cmp.Or(baseURL, defaultBaseURL))
	return err == nil && strings.HasSuffix("."+strings.ToLower(u.Hostname()), ".api.openai.com")
}

type provider struct{ endpoint *model.Endpoint }

// New returns a provider. The base URL, which ends in "/v1" or the like, and the key may be empty.
func New(baseURL, key string) model.Provider {
	return provider{model.NewEndpoint(cmp.Or(baseURL, defaultBaseURL), "responses", key, http.Header{})}
}

type object = map[string]any

// kept is a reply's reasoning: all its items in the order in which they came. A function_call has only its type and its id.
type kept struct {
	Items []value.Value `json:"items"`
}

func callItem(call *agentsv1.ToolCall, id string) object {
	item := object{"type": "function_call", "call_id": call.GetId(), "name": call.GetName(), "arguments": string(model.Arguments(call))}
	if id != "" {
		item["id"] = id
	}
	return item
}

func replyItems(m model.Message) (items []any) {
	calls, reply := m.Calls, gjson.Get(string(m.Reasoning), "items").Array()
	if len(reply) == 0 && m.Text != "" {
		items = append(items, object{"type": "message", "role": model.Assistant, "content": []object{{"type": "output_text", "text": m.Text}}})
	}
	for _, item := range reply {
		if item.Get("type").Str != "function_call" {
			items = append(items, value.Value(item.Raw))
		} else if len(calls) > 0 {
			items, calls = append(items, callItem(calls[0], item.Get("id").Str)), calls[1:]
		}
	}
	for _, call := range calls {
		items = append(items, callItem(call, ""))
	}
	return items
}

func userItem(m model.Message) object {
	parts := []object{{"type": "input_text", "text": m.Text}}
	for _, a := range m.Media {
		if a.GetMediaType() == model.PDF {
			parts = append(parts, object{"type": "input_file", "filename": a.GetName(), "file_data": model.DataURL(a)})
		} else {
			parts = append(parts, object{"type": "input_image", "image_url": model.DataURL(a), "detail": "auto"})
		}
	}
	return object{"type": "message", "role": model.User, "content": parts}
}

func encode(request *model.Request) []byte {
	var input []any
	for _, m := range model.MediaAfterResults(request.Messages) {
		switch m.Role {
		case model.Assistant:
			input = append(input, replyItems(m)...)
		case model.Tool:
			input = append(input, object{"type": "function_call_output", "call_id": m.CallID, "output": m.Text})
		default:
			input = append(input, userItem(m))
		}
	}
	body := object{"model": request.Model, "input": input, "stream": true, "store": false, "include": []string{"reasoning.encrypted_content"}, "user": request.User}
	if request.System != "" {
		body["instructions"] = request.System
	}
	if request.WithTool {
		body["tools"] = []object{{"type": "function", "name": model.ToolName, "description": model.ToolDescription, "parameters": model.ToolSchema, "strict": true}}
	}
	if request.Temperature != nil {
		body["temperature"] = *request.Temperature
	}
	if request.MaxTokens > 0 {
		body["max_output_tokens"] = max(request.MaxTokens, minOutputTokens)
	}
	return []byte(value.Of(body))
}

// Stream implements [model.Provider].
func (p provider) Stream(ctx context.Context, request *model.Request, reply *model.Reply) error {
	r := &reader{reply: reply}
	return p.endpoint.Stream(ctx, encode(request), reply, r.read)
}
