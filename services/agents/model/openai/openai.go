// Package openai asks OpenAI, or any server that is compatible with its Chat Completions.
package openai

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const defaultBaseURL = "https://api.openai.com/v1"

// A provider holds no client: in an interface, that would make the linker keep every method of the SDK.
type provider struct{ options []option.RequestOption }

// New returns a provider. The base URL, which ends in "/v1" or the like, and the key may be empty. The SDK's own
// variables are not read.
func New(baseURL, key string) model.Provider {
	options := []option.RequestOption{
		option.WithBaseURL(cmp.Or(baseURL, defaultBaseURL)), option.WithHTTPClient(model.NewHTTPClient()), option.WithMaxRetries(0),
	}
	if key != "" {
		options = append(options, option.WithAPIKey(key))
	}
	return provider{options}
}

// The request is encoded here, since the SDK's own types take many times as long over a long history.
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
	var response *http.Response
	client := openai.Client{Options: p.options}
	err := client.Post(ctx, "chat/completions", nil, &response, option.WithRequestBody("application/json", encode(request)))
	if response != nil {
		defer response.Body.Close() //nolint:errcheck // It is only read.
	}
	if response != nil && response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // The status is enough without it.
		if refusal, ok := errors.AsType[*openai.Error](err); ok && len(body) == 0 {
			body = []byte(refusal.RawJSON())
		}
		return model.Refused(response.StatusCode, response.Header, string(body))
	}
	if err != nil {
		return err
	}
	events, finished := ssestream.NewDecoder(response), false
	var reasoning strings.Builder
	for events.Next() {
		data := string(events.Event().Data)
		if strings.HasPrefix(data, "[DONE]") {
			finished = true
			model.Drain(response.Body)
			break
		}
		chunk := gjson.Parse(data)
		if failure := chunk.Get("error"); failure.Type != gjson.Null {
			return model.Refused(int(cmp.Or(failure.Get("code").Int(), http.StatusInternalServerError)), nil, data)
		}
		reply.Keep(&reasoning, chunk.Get("choices.0.delta.reasoning_content").Str)
		finished = read(chunk, reply) || finished
		if err := reply.Heard(); err != nil {
			return err
		}
	}
	if !finished {
		return cmp.Or(events.Err(), model.ErrCutShort)
	}
	if reasoning.Len() > 0 {
		reply.Reasoning = value.Of(reasoning.String())
	}
	return nil
}

// read adds a chunk to the reply, and reports whether the model has finished.
func read(chunk gjson.Result, reply *model.Reply) bool {
	if usage := chunk.Get("usage"); usage.IsObject() {
		reply.Usage.InputTokens, reply.Usage.OutputTokens = usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int()
		reply.Usage.CachedTokens = usage.Get("prompt_tokens_details.cached_tokens").Int()
	}
	choice := chunk.Get("choices.0")
	reply.AddText(choice.Get("delta.content").Str + choice.Get("delta.refusal").Str)
	for _, call := range choice.Get("delta.tool_calls").Array() {
		reply.AddCall(call.Get("index").Int(), call.Get("id").Str, call.Get("function.name").Str, call.Get("function.arguments").String())
	}
	reason := choice.Get("finish_reason").Str
	reply.Truncated = reply.Truncated || reason == "length"
	return reason != ""
}
