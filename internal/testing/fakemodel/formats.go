package fakemodel

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
)

type object = map[string]any

func encode(v any) []byte { return []byte(value.Of(v)) }

type writer struct {
	w   http.ResponseWriter
	ids *atomic.Int64
}

// event writes a server-sent event, whose name may be empty. A client that has gone needs none.
func (out *writer) event(name string, data []byte) {
	if name != "" {
		_, _ = fmt.Fprintf(out.w, "event: %s\n", name)
	}
	_, _ = fmt.Fprintf(out.w, "data: %s\n\n", data)
	_ = http.NewResponseController(out.w).Flush()
}

// broken does what a reply asks for after its text, and reports whether the stream ends there.
func (out *writer) broken(reply Reply, name string, failure object) bool {
	if reply.Before != nil {
		reply.Before()
	}
	if reply.Break == "error" {
		out.event(name, encode(failure))
	}
	return reply.Break != ""
}

// pieces cuts text into a few deltas.
func pieces(text string) (all []string) {
	runes := []rune(text)
	for piece := range slices.Chunk(runes, len(runes)/3+1) {
		all = append(all, string(piece))
	}
	return all
}

func stringsOf(list gjson.Result) (all []string) {
	for _, item := range list.Array() {
		all = append(all, item.Str)
	}
	return all
}

type openAI struct{}

func (openAI) failure(message string) object {
	return object{"error": object{"message": message, "type": "server_error", "param": nil, "code": nil}}
}

func (openAI) read(body gjson.Result, r *Request) {
	r.User, r.Tools = body.Get("user").Str, stringsOf(body.Get("tools.#.function.name"))
	for _, m := range body.Get("messages").Array() {
		if role, text := m.Get("role").Str, m.Get("content").Str; role == "system" {
			r.System = text
		} else {
			r.Messages = append(r.Messages, Message{role, text, append(stringsOf(m.Get("tool_calls.#.id")), stringsOf(m.Get("tool_call_id"))...)})
		}
	}
}

func (f openAI) write(out *writer, reply Reply) {
	chunk := func(delta object, finish any) {
		out.event("", encode(object{"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}}))
	}
	chunk(object{"role": "assistant", "content": "", "reasoning_content": reply.Thinking}, nil)
	for _, piece := range pieces(reply.Text) {
		chunk(object{"content": piece}, nil)
	}
	if out.broken(reply, "", f.failure("The server had an error while processing your request.")) {
		return
	}
	finish := "stop"
	for i, call := range reply.Calls {
		finish = "tool_calls"
		chunk(object{"tool_calls": []object{{"index": i, "id": fmt.Sprint("call_", out.ids.Add(1)), "type": "function", "function": object{"name": call.Name, "arguments": ""}}}}, nil)
		for _, piece := range pieces(call.Arguments) {
			chunk(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
	}
	chunk(object{}, finish)
	out.event("", encode(object{"choices": []object{}, "usage": object{"prompt_tokens": reply.InputTokens, "completion_tokens": OutputTokens}}))
	out.event("", []byte("[DONE]"))
}

type anthropic struct{}

func (anthropic) failure(message string) object {
	return object{"type": "error", "error": object{"type": "overloaded_error", "message": message}}
}

func (anthropic) read(body gjson.Result, r *Request) {
	r.User, r.System, r.Tools = body.Get("metadata.user_id").Str, body.Get("system.0.text").Str, stringsOf(body.Get("tools.#.name"))
	for _, m := range body.Get("messages").Array() {
		if m.Get("role").Str == "assistant" {
			r.Messages = append(r.Messages, Message{"assistant", m.Get(`content.#(type=="text").text`).Str, stringsOf(m.Get(`content.#(type=="tool_use")#.id`))})
			continue
		}
		for _, block := range m.Get("content").Array() {
			if block.Get("type").Str == "tool_result" {
				r.Messages = append(r.Messages, Message{"tool", block.Get("content.0.text").Str, []string{block.Get("tool_use_id").Str}})
			} else {
				r.Messages = append(r.Messages, Message{Role: "user", Text: block.Get("text").Str})
			}
		}
	}
}

func (f anthropic) write(out *writer, reply Reply) {
	event := func(kind string, fields object) {
		fields["type"] = kind
		out.event(kind, encode(fields))
	}
	index := 0
	block := func(start object, kind, field, text string, more ...object) {
		event("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range pieces(text) {
			event("content_block_delta", object{"index": index, "delta": object{"type": kind, field: piece}})
		}
		for _, delta := range more {
			event("content_block_delta", object{"index": index, "delta": delta})
		}
		event("content_block_stop", object{"index": index})
		index++
	}
	event("message_start", object{"message": object{"id": "msg_1", "role": "assistant", "content": []object{}, "usage": object{"input_tokens": reply.InputTokens, "output_tokens": 1}}})
	event("ping", object{})
	if reply.Thinking != "" {
		block(object{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", reply.Thinking, object{"type": "signature_delta", "signature": "signed"})
	}
	if reply.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	if out.broken(reply, "error", f.failure("Overloaded")) {
		return
	}
	stop := "end_turn"
	for _, call := range reply.Calls {
		stop = "tool_use"
		block(object{"type": "tool_use", "id": fmt.Sprint("toolu_", out.ids.Add(1)), "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", call.Arguments)
	}
	event("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
	event("message_stop", object{})
}
