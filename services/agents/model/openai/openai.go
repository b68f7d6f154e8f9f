// Package openai asks OpenAI, or any server that is compatible with its Chat Completions.
package openai

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const defaultBaseURL = "https://api.openai.com/v1"

type provider struct{ endpoint *model.Endpoint }

// New returns a provider. The base URL, which ends in "/v1" or the like, and the key may be empty.
func New(baseURL, key string) model.Provider {
	return provider{model.NewEndpoint(cmp.Or(baseURL, defaultBaseURL), "chat/completions", key, http.Header{})}
}

// The parts of a request.
type (
	message struct {
		Role       string      `json:"role"`
		Content    string      `json:"content"`
		Reasoning  value.Value `json:"reasoning_content,omitzero"`
		ToolCalls  []toolCall  `json:"tool_calls,omitzero"`
		ToolCallID string      `json:"tool_call_id,omitzero"`
	}
	toolCall struct {
		ID       string   `json:"id,omitzero"`
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	function struct {
		Name        string      `json:"name"`
		Arguments   string      `json:"arguments,omitzero"`
		Description string      `json:"description,omitzero"`
		Parameters  value.Value `json:"parameters,omitzero"`
	}
)

func encode(request *model.Request) []byte {
	messages := make([]message, 0, len(request.Entries)+1)
	if request.System != "" {
		messages = append(messages, message{Role: "system", Content: request.System})
	}
	for _, entry := range request.Entries {
		m := message{Role: entry.GetRole(), Content: entry.GetText(), ToolCallID: entry.GetCallId()}
		for _, call := range entry.GetCalls() {
			m.ToolCalls = append(m.ToolCalls, toolCall{call.GetId(), "function", function{Name: call.GetName(), Arguments: string(model.Arguments(call))}})
		}
		if reasoning := value.Value(entry.GetReasoning()); reasoning.IsString() {
			m.Reasoning = reasoning
		}
		messages = append(messages, m)
	}
	body := map[string]any{
		"model": request.Model, "messages": messages, "user": request.User, "stream": true, "stream_options": map[string]bool{"include_usage": true},
	}
	if request.WithTool {
		body["tools"] = []toolCall{{Type: "function", Function: function{Name: model.ToolName, Description: model.ToolDescription, Parameters: model.ToolSchema}}}
	}
	if request.MaxTokens > 0 {
		body["max_completion_tokens"] = request.MaxTokens
	}
	return []byte(value.Of(body))
}

// Stream implements [model.Provider].
func (p provider) Stream(ctx context.Context, request *model.Request, reply *model.Reply) error {
	r := &reader{reply: reply}
	err := p.endpoint.Stream(ctx, encode(request), r.read)
	// A finished reply stands if the stream then breaks or times out, but not if the server reports an error.
	if _, failed := errors.AsType[*model.Failure](err); err != nil && (!r.finished || failed && !errors.Is(err, context.Cause(ctx))) {
		return err
	}
	if r.reasoning.Len() > 0 {
		reply.Reasoning = value.Of(r.reasoning.String())
	}
	return nil
}

// A reader adds a stream's chunks to a reply.
type reader struct {
	reply     *model.Reply
	reasoning strings.Builder
	// finished says that a chunk had a finish reason. The reply is then whole, even if the stream breaks before
	// "[DONE]", which some servers never send.
	finished bool
}

// read takes an event, and reports whether it is the last.
func (r *reader) read(data string) (last bool, _ error) {
	if data == "" || strings.HasPrefix(data, "[DONE]") {
		return data != "", nil // An empty event is not progress.
	}
	chunk, reply := gjson.Parse(data), r.reply
	if failure := chunk.Get("error"); failure.Type != gjson.Null {
		return false, model.Refused(int(cmp.Or(failure.Get("code").Int(), http.StatusInternalServerError)), nil, data)
	}
	if usage := chunk.Get("usage"); usage.IsObject() {
		reply.Usage.InputTokens, reply.Usage.OutputTokens = usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int()
		reply.Usage.CachedTokens = usage.Get("prompt_tokens_details.cached_tokens").Int()
	}
	choice := chunk.Get("choices.0")
	reply.AddHidden(&r.reasoning, choice.Get("delta.reasoning_content").Str)
	reply.AddText(choice.Get("delta.content").Str + choice.Get("delta.refusal").Str)
	for _, call := range choice.Get("delta.tool_calls").Array() {
		reply.AddCall(call.Get("index").Int(), call.Get("id").Str, call.Get("function.name").Str, call.Get("function.arguments").String())
	}
	reason := choice.Get("finish_reason").Str
	reply.Truncated = reply.Truncated || reason == "length"
	r.finished = r.finished || reason != ""
	return false, reply.Progress()
}
