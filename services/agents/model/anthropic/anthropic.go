// Package anthropic asks Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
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
		Content   []block     `json:"content,omitzero"`
		IsError   bool        `json:"is_error,omitzero"`
		Cache     value.Value `json:"cache_control,omitzero"`
	}
)

const cached value.Value = `{"type":"ephemeral"}`

func encode(request *model.Request) []byte {
	var messages []message
	for _, entry := range request.Entries {
		role, blocks := model.User, blocksOf(entry)
		if entry.GetRole() == model.Assistant {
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

func blocksOf(entry *agentsv1.Entry) (blocks []any) {
	text := block{Type: "text", Text: entry.GetText()}
	if entry.GetRole() == model.Tool {
		return []any{block{Type: "tool_result", ToolUseID: entry.GetCallId(), Content: []block{text}, IsError: entry.GetIsError()}}
	}
	thoughts, _ := value.Value(entry.GetReasoning()).Items() // Another provider's are not a list, and are left out.
	for _, thought := range thoughts {
		blocks = append(blocks, thought)
	}
	if strings.TrimSpace(text.Text) != "" {
		blocks = append(blocks, text)
	}
	for _, call := range entry.GetCalls() {
		blocks = append(blocks, block{Type: "tool_use", ID: call.GetId(), Name: call.GetName(), Input: model.Arguments(call)})
	}
	return blocks
}

// Stream implements [model.Provider].
func (p provider) Stream(ctx context.Context, request *model.Request, reply *model.Reply) error {
	r := &reader{reply: reply}
	return p.endpoint.Stream(ctx, encode(request), r.read)
}

// statuses has the HTTP status of each type of error, for one that comes within a stream. Any other is a 500.
var statuses = map[string]int{"invalid_request_error": http.StatusBadRequest, "rate_limit_error": http.StatusTooManyRequests, "overloaded_error": 529}

// A reader adds a stream's events to a reply.
type reader struct {
	reply               *model.Reply
	thinking, signature strings.Builder
	thoughts            []value.Value
	// The input tokens that were not read from the provider's cache: those that it left out, and those that it added.
	uncached, cacheWritten int64
}

// read takes an event, and reports whether it is the last.
func (r *reader) read(data string) (last bool, _ error) {
	event := gjson.Parse(data)
	index, delta := event.Get("index").Int(), event.Get("delta")
	switch event.Get("type").Str {
	case "error":
		return false, model.Refused(cmp.Or(statuses[event.Get("error.type").Str], http.StatusInternalServerError), nil, data)
	case "message_stop":
		if len(r.thoughts) > 0 {
			r.reply.Reasoning = value.Array(r.thoughts...)
		}
		return true, nil
	case "message_start":
		r.count(event.Get("message.usage"))
	case "message_delta":
		r.count(event.Get("usage"))
		reason := delta.Get("stop_reason").Str
		r.reply.Truncated = reason == "max_tokens" || reason == "model_context_window_exceeded"
	case "content_block_start":
		switch started := event.Get("content_block"); started.Get("type").Str {
		case "text":
			r.reply.AddText(started.Get("text").Str)
		case "tool_use":
			r.reply.AddCall(index, started.Get("id").Str, started.Get("name").Str, "")
		case "redacted_thinking":
			var data strings.Builder
			r.reply.AddHidden(&data, started.Get("data").Str)
			r.thoughts = append(r.thoughts, value.Of(map[string]string{"type": "redacted_thinking", "data": data.String()}))
		}
	case "content_block_delta":
		if delta.Get("type").Str == "input_json_delta" {
			r.reply.AddCall(index, "", "", delta.Get("partial_json").Str)
		}
		r.reply.AddText(delta.Get("text").Str)
		r.reply.AddHidden(&r.thinking, delta.Get("thinking").Str)
		r.reply.AddHidden(&r.signature, delta.Get("signature").Str)
	case "content_block_stop":
		if r.signature.Len() > 0 {
			r.thoughts = append(r.thoughts, value.Of(map[string]string{"type": "thinking", "thinking": r.thinking.String(), "signature": r.signature.String()}))
		}
		r.thinking.Reset()
		r.signature.Reset()
	}
	return false, r.reply.Progress()
}

// count takes the totals so far, of which an event may have only some.
func (r *reader) count(usage gjson.Result) {
	total := r.reply.Usage
	r.uncached, r.cacheWritten = max(r.uncached, usage.Get("input_tokens").Int()), max(r.cacheWritten, usage.Get("cache_creation_input_tokens").Int())
	total.CachedTokens = max(total.GetCachedTokens(), usage.Get("cache_read_input_tokens").Int())
	total.InputTokens, total.OutputTokens = r.uncached+r.cacheWritten+total.GetCachedTokens(), max(total.GetOutputTokens(), usage.Get("output_tokens").Int())
}
