// Package openai asks any server that is compatible with OpenAI's Chat Completions.
package openai

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

type provider struct {
	endpoint *model.Endpoint
	// refused has the optional parameters that the server has refused.
	refused sync.Map
}

// New returns a provider. The base URL ends in "/v1" or the like. The key may be empty.
func New(baseURL, key string) model.Provider {
	return &provider{endpoint: model.NewEndpoint(baseURL, "chat/completions", key, http.Header{})}
}

// The parts of a request.
type (
	object  = map[string]any
	message struct {
		Role       string                 `json:"role"`
		Content    any                    `json:"content"`
		ToolCalls  []toolCall             `json:"tool_calls,omitzero"`
		ToolCallID string                 `json:"tool_call_id,omitzero"`
		Kept       map[string]value.Value `json:",embed"` //nolint:staticcheck // This JSON library has the option.
	}
	toolCall struct {
		ID       string                 `json:"id"`
		Type     string                 `json:"type"`
		Function function               `json:"function"`
		Kept     map[string]value.Value `json:",embed"` //nolint:staticcheck // This JSON library has the option.
	}
	function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	}
)

// kept is a reply's reasoning: the fields of its message and of each of its calls that the format does not
// define. Providers put there what they must be given back.
type kept struct {
	Message map[string]value.Value   `json:"message,omitempty"`
	Calls   []map[string]value.Value `json:"calls,omitempty"`
}

func keptOf(m model.Message) (k kept) {
	if m.Reasoning == "" {
		return k
	}
	if m.Reasoning.IsString() { // Stored format 1 has only this field.
		return kept{Message: map[string]value.Value{reasoningContent: m.Reasoning}}
	}
	if m.Reasoning.Decode(&k) != nil {
		return kept{} // It is another format's.
	}
	// OpenRouter passes on Anthropic's signed thinking, which is refused after any other prompt.
	if details := gjson.Parse(string(k.Message[reasoningDetails])); m.PrefixChanged && details.Get(`#(format%"anthropic*")`).Exists() {
		return kept{Calls: k.Calls}
	}
	return k
}

func contentOf(m model.Message) any {
	if len(m.Media) == 0 {
		return m.Text
	}
	parts := []object{{"type": "text", "text": m.Text}}
	for _, a := range m.Media {
		if a.GetMediaType() == model.PDF {
			parts = append(parts, object{"type": "file", "file": object{"filename": a.GetName(), "file_data": model.DataURL(a)}})
		} else {
			parts = append(parts, object{"type": "image_url", "image_url": object{"url": model.DataURL(a)}})
		}
	}
	return parts
}

func messagesOf(request *model.Request) []message {
	messages := make([]message, 0, len(request.Messages)+1)
	if request.System != "" {
		messages = append(messages, message{Role: "system", Content: request.System})
	}
	reasons := strings.Contains(strings.ToLower(request.Model), "deepseek")
	for _, m := range model.MediaAfterResults(request.Messages) {
		k := keptOf(m)
		next := message{Role: m.Role, Content: contentOf(m), ToolCallID: m.CallID, Kept: k.Message}
		for i, call := range m.Calls {
			next.ToolCalls = append(next.ToolCalls, toolCall{ID: call.GetId(), Type: "function", Function: function{call.GetName(), string(model.Arguments(call))}})
			if i < len(k.Calls) {
				next.ToolCalls[i].Kept = k.Calls[i]
			}
		}
		messages, reasons = append(messages, next), reasons || k.Message[reasoningContent] != ""
	}
	for i, m := range messages {
		if reasons && m.Role == model.Assistant && m.Kept[reasoningContent] == "" { // DeepSeek needs it on every reply.
			messages[i].Kept = map[string]value.Value{reasoningContent: `""`}
			maps.Copy(messages[i].Kept, m.Kept)
		}
	}
	return messages
}

func (p *provider) bodyOf(request *model.Request) object {
	body := object{"model": request.Model, "messages": messagesOf(request), "user": request.User, "stream": true, "stream_options": object{"include_usage": true}}
	if request.WithTool {
		body["tools"] = []object{{"type": "function", "function": object{"name": model.ToolName, "description": model.ToolDescription, "parameters": model.ToolSchema}}}
	}
	if request.Temperature != nil {
		body["temperature"] = *request.Temperature
	}
	if request.MaxTokens > 0 {
		body["max_tokens"] = request.MaxTokens // Several servers refuse or ignore its newer name.
	}
	for name := range p.refused.Range {
		if name == "max_tokens" && request.MaxTokens > 0 {
			body["max_completion_tokens"] = request.MaxTokens
		}
		delete(body, name.(string))
	}
	return body
}

// refusals match the errors by which a server says that it does not know a parameter. No standard covers them.
var refusals = map[string]*regexp.Regexp{
	"max_tokens":     regexp.MustCompile(`max_tokens.*max_completion_tokens.*instead`),
	"user":           regexp.MustCompile(`"body", ?"user"|Unknown name \\?"user\\?"`),
	"stream_options": regexp.MustCompile(`stream_options`),
}

// learn remembers the parameters of a body that a failure refuses, and reports whether there are any.
func (p *provider) learn(body object, err error) (learned bool) {
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.Rejected {
		for name, refusal := range refusals {
			if body[name] != nil && refusal.MatchString(failure.Error()) {
				p.refused.Store(name, true)
				learned = true
			}
		}
	}
	return learned
}

// Stream implements [model.Provider].
func (p *provider) Stream(ctx context.Context, request *model.Request, reply *model.Reply) error {
	for {
		r, body := &reader{reply: reply}, p.bodyOf(request)
		err := p.endpoint.Stream(ctx, []byte(value.Of(body)), reply, r.read)
		if p.learn(body, err) {
			continue
		}
		// A finished reply stands if the stream then breaks or times out, but not if the server reports an error.
		if _, failed := errors.AsType[*model.Failure](err); err != nil && (!r.finished || failed && !errors.Is(err, context.Cause(ctx))) {
			return err
		}
		reply.Reasoning = r.reasoning()
		return nil
	}
}
