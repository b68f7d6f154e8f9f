package fakemodel

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

type anthropic struct{}

func (anthropic) failure(message string) object {
	return object{"type": "error", "error": object{"type": "overloaded_error", "message": message}}
}

// A prefix is all that a thinking block is bound to: the model, the system prompt, the tools and the blocks before it.
type prefix struct{ digest string }

func prefixOf(body gjson.Result) *prefix {
	return &prefix{sign(body.Get("model").Str, body.Get("system.0.text").Str, body.Get("tools.#.[name,description,input_schema]").Raw)}
}

func (p *prefix) add(block gjson.Result) {
	p.digest = sign(p.digest, block.Get("[type,text,thinking,id,tool_use_id,content.#.text,source.data]").Raw)
}

func (p *prefix) signature(thinking string) string { return sign(p.digest, thinking) }

func (anthropic) read(body gjson.Result, r *Request) string {
	r.User, r.System, r.Tools = body.Get("metadata.user_id").Str, body.Get("system.0.text").Str, stringsOf(body.Get("tools.#.name"))
	if r.MaxTokens = body.Get("max_tokens").Int(); r.MaxTokens < 1 {
		return "max_tokens: Field required"
	}
	before := prefixOf(body)
	for i, m := range body.Get("messages").Array() {
		role := m.Get("role").Str
		if role == "assistant" {
			r.Messages = append(r.Messages, Message{Role: role, Text: m.Get(`content.#(type=="text").text`).Str, CallIDs: stringsOf(m.Get(`content.#(type=="tool_use")#.id`))})
		}
		for j, block := range m.Get("content").Array() {
			switch kind := block.Get("type").Str; {
			case kind == "thinking" && block.Get("signature").Str != before.signature(block.Get("thinking").Str):
				return fmt.Sprintf("messages.%d.content.%d: Invalid `signature` in `thinking` block", i, j)
			case kind == "text" && strings.TrimSpace(block.Get("text").Str) == "":
				return "messages: text content blocks must be non-empty"
			case role == "assistant":
			case kind == "tool_result":
				r.Messages = append(r.Messages, Message{
					Role: "tool", Text: block.Get("content.0.text").Str, CallIDs: []string{block.Get("tool_use_id").Str}, Media: stringsOf(block.Get("content.#.source.media_type")),
				})
			case kind == "text":
				r.Messages = append(r.Messages, Message{Role: role, Text: block.Get("text").Str})
			case len(r.Messages) > 0:
				last := &r.Messages[len(r.Messages)-1]
				last.Media = append(last.Media, block.Get("source.media_type").Str)
			}
			before.add(block)
		}
	}
	return ""
}

func (f anthropic) write(out *writer, reply Reply) {
	index, before := 0, prefixOf(out.request)
	for _, block := range out.request.Get("messages.#.content|@flatten").Array() {
		before.add(block)
	}
	block := func(start object, kind, field, text string, more ...object) {
		out.typed("content_block_start", object{"index": index, "content_block": start})
		for _, piece := range pieces(text) {
			out.typed("content_block_delta", object{"index": index, "delta": object{"type": kind, field: piece}})
		}
		for _, delta := range more {
			out.typed("content_block_delta", object{"index": index, "delta": delta})
		}
		out.typed("content_block_stop", object{"index": index})
		start[field] = text
		before.add(gjson.ParseBytes(encode(start)))
		index++
	}
	think := func() {
		if reply.Thinking != "" {
			block(object{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", reply.Thinking, object{"type": "signature_delta", "signature": before.signature(reply.Thinking)})
		}
	}
	out.typed("message_start", object{"message": object{"id": "msg_1", "role": "assistant", "content": []object{}, "usage": object{"input_tokens": reply.InputTokens, "output_tokens": 1}}})
	out.typed("ping", object{})
	if reply.Text != "" {
		think()
		block(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	if out.broken(reply, "error", f.failure("Overloaded")) {
		return
	}
	stop := "end_turn"
	for _, call := range reply.Calls {
		stop = "tool_use"
		think()
		block(object{"type": "tool_use", "id": out.callID(reply), "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", call.Arguments)
	}
	stop = cmp.Or(map[string]string{Length: "max_tokens", Refusal: "refusal", Filtered: "refusal"}[reply.Finish], stop)
	out.typed("message_delta", object{"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}})
	out.typed("message_stop", object{})
}
