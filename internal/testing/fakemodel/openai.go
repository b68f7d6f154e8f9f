package fakemodel

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

type openAI struct{}

func (openAI) failure(message string) object {
	return object{"error": object{"message": message, "type": "server_error", "param": nil, "code": nil}}
}

func isOf(body gjson.Result, provider string) bool {
	return strings.HasPrefix(body.Get("model").Str, provider)
}

func (openAI) read(body gjson.Result, r *Request) string {
	r.User, r.Tools = body.Get("user").Str, stringsOf(body.Get("tools.#.function.name"))
	r.MaxTokens = body.Get("max_tokens").Int() + body.Get("max_completion_tokens").Int()
	switch {
	case isOf(body, "gpt-") && len(r.Tools) > 0 && body.Get("reasoning_effort").Str != "none":
		return "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
	case isOf(body, "gpt-") && body.Get("max_tokens").Exists():
		return "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
	}
	for _, name := range []string{"max_completion_tokens", "user"} {
		if isOf(body, "mistral") && body.Get(name).Exists() {
			return fmt.Sprintf(`{"detail":[{"type":"extra_forbidden","loc":["body",%q],"msg":"Extra inputs are not permitted"}]}`, name)
		}
	}
	for i, m := range body.Get("messages").Array() {
		role, content := m.Get("role").Str, m.Get("content")
		if fault := brokenRule(body, m); fault != "" {
			return fmt.Sprintf("messages[%d]: %s", i, fault)
		}
		if role == "system" {
			r.System = content.Str
			continue
		}
		message := Message{Role: role, Text: content.Str + content.Get(`#(type=="text").text`).Str, CallIDs: append(stringsOf(m.Get("tool_calls.#.id")), stringsOf(m.Get("tool_call_id"))...)}
		for _, part := range content.Get(`#(type!="text")#`).Array() {
			message.Media = append(message.Media, mediaOf(part.Get("image_url.url").Str+part.Get("file.file_data").Str))
		}
		r.Messages = append(r.Messages, message)
	}
	return ""
}

func brokenRule(body, m gjson.Result) string {
	call, details := m.Get("tool_calls.0"), m.Get("reasoning_details")
	switch {
	case m.Get("role").Str != "user" && m.Get("content").IsArray():
		return "only a user's message can have images"
	case m.Get("role").Str != "assistant":
	case isOf(body, "deepseek") && m.Get("reasoning_content").Type != gjson.String:
		return "the reasoning_content in the thinking mode must be passed back"
	case !call.Exists():
	case isOf(body, "gemini") && call.Get("extra_content.google.thought_signature").Str != sign(call.Get("id").Str):
		return "function call is missing a thought_signature"
	case isOf(body, "openrouter") && (len(details.Array()) != 1 || details.Get("0.signature").Str != sign(details.Get("0.text").Str)):
		return "reasoning_details must be passed back unchanged"
	}
	return ""
}

func (f openAI) write(out *writer, reply Reply) {
	chunk := func(delta object, finish any) {
		out.event("", encode(object{"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}))
	}
	if isOf(out.request, "openrouter") {
		for _, piece := range pieces(reply.Thinking) {
			chunk(object{"reasoning_details": []object{{"type": "reasoning.text", "index": 0, "text": piece}}}, nil)
		}
		chunk(object{"reasoning_details": []object{{"type": "reasoning.text", "index": 0, "signature": sign(reply.Thinking)}}}, nil)
	} else if reply.Thinking != "" || isOf(out.request, "deepseek") {
		_, _ = io.WriteString(out.w, ": keep-alive\n\n") // The client may have gone.
		chunk(object{"role": "assistant", "content": nil, "reasoning_content": reply.Thinking}, nil)
	}
	field, finish := "content", cmp.Or(reply.Finish, "stop")
	if reply.Finish == Refusal {
		field, finish, reply.Text = "refusal", "stop", cmp.Or(reply.Text, "No.")
	}
	for _, piece := range pieces(reply.Text) {
		chunk(object{field: piece}, nil)
	}
	if out.broken(reply, "", f.failure("The server had an error while processing your request.")) {
		return
	}
	for i, call := range reply.Calls {
		id := out.callID(reply)
		begun := object{"index": i, "id": id, "type": "function", "function": object{"name": call.Name, "arguments": ""}}
		if isOf(out.request, "gemini") {
			begun["extra_content"] = object{"google": object{"thought_signature": sign(id)}}
		}
		chunk(object{"tool_calls": []object{begun}}, nil)
		for _, piece := range pieces(call.Arguments) {
			chunk(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
		if reply.Finish == "" {
			finish = "tool_calls"
		}
	}
	chunk(object{}, finish)
	out.event("", encode(object{"choices": []object{}, "usage": object{"prompt_tokens": reply.InputTokens, "completion_tokens": OutputTokens}}))
	out.event("", []byte("[DONE]"))
}
