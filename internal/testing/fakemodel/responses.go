package fakemodel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

type responses struct{}

func (responses) failure(message string) object { return openAI{}.failure(message) }

// reasonedID starts the id of an item that followed a reasoning item.
const reasonedID = "after_"

func (responses) read(body gjson.Result, r *Request) string {
	r.User, r.System, r.Tools, r.MaxTokens = body.Get("user").Str, body.Get("instructions").Str, stringsOf(body.Get("tools.#.name")), body.Get("max_output_tokens").Int()
	if body.Get("max_output_tokens").Exists() && r.MaxTokens < 16 {
		return "Invalid 'max_output_tokens': integer below minimum value"
	}
	items := body.Get("input").Array()
	for i, item := range items {
		id, kind := item.Get("id").Str, item.Get("type").Str
		switch after, reasoned := strings.CutPrefix(id, reasonedID); {
		case reasoned && (i == 0 || items[i-1].Get("id").Str != after):
			return fmt.Sprintf("Item '%s' of type '%s' was provided without its required 'reasoning' item: '%s'.", id, kind, after)
		case kind != "reasoning":
		case item.Get("encrypted_content").Str != sign(r.Model, id):
			return fmt.Sprintf("The encrypted content for item %s could not be verified.", id)
		case i+1 == len(items) || items[i+1].Get("id").Str != reasonedID+id:
			return fmt.Sprintf("Item '%s' of type 'reasoning' was provided without its required following item.", id)
		}
		switch last := len(r.Messages) - 1; {
		case kind == "reasoning":
		case kind == "function_call_output":
			r.Messages = append(r.Messages, Message{Role: "tool", Text: item.Get("output").Str, CallIDs: []string{item.Get("call_id").Str}})
		case kind == "function_call" && last >= 0 && r.Messages[last].Role == "assistant":
			r.Messages[last].CallIDs = append(r.Messages[last].CallIDs, item.Get("call_id").Str)
		case kind == "function_call":
			r.Messages = append(r.Messages, Message{Role: "assistant", CallIDs: []string{item.Get("call_id").Str}})
		default:
			message := Message{Role: item.Get("role").Str, Text: item.Get("content.0.text").Str}
			for _, part := range item.Get("content").Array()[1:] {
				message.Media = append(message.Media, mediaOf(part.Get("image_url").Str+part.Get("file_data").Str))
			}
			r.Messages = append(r.Messages, message)
		}
	}
	return ""
}

func (responses) write(out *writer, reply Reply) {
	var output []object
	done := func(item object) {
		out.typed("response.output_item.done", object{"output_index": len(output), "item": item})
		output = append(output, item)
	}
	// nextID writes any reasoning, and returns the id of the item that follows.
	nextID := func() string {
		id := fmt.Sprint("item_", out.ids.Add(1))
		if reply.Thinking == "" {
			return id
		}
		item := object{"type": "reasoning", "id": id, "summary": []object{{"type": "summary_text", "text": reply.Thinking}}}
		if slices.Contains(stringsOf(out.request.Get("include")), "reasoning.encrypted_content") {
			item["encrypted_content"] = sign(out.request.Get("model").Str, id)
		}
		done(item)
		return reasonedID + id
	}
	out.typed("response.created", object{"response": object{"id": "resp_1", "status": "in_progress"}})
	kind, field := "output_text", "text"
	if reply.Finish == Refusal {
		kind, field, reply.Text = "refusal", "refusal", cmp.Or(reply.Text, "No.")
	}
	if reply.Text != "" {
		id := nextID()
		for _, piece := range pieces(reply.Text) {
			out.typed("response."+kind+".delta", object{"item_id": id, "delta": piece})
		}
		done(object{"type": "message", "id": id, "role": "assistant", "status": "completed", "content": []object{{"type": kind, field: reply.Text}}})
	}
	if out.broken(reply, "error", object{"type": "error", "code": "server_error", "message": "The server had an error."}) {
		return
	}
	for _, call := range reply.Calls {
		id := nextID()
		for _, piece := range pieces(call.Arguments) {
			out.typed("response.function_call_arguments.delta", object{"item_id": id, "delta": piece})
		}
		done(object{"type": "function_call", "id": id, "call_id": out.callID(reply), "name": call.Name, "arguments": call.Arguments})
	}
	response := object{"id": "resp_1", "status": "completed", "output": output, "usage": object{"input_tokens": reply.InputTokens, "output_tokens": OutputTokens}}
	if reason := map[string]string{Length: "max_output_tokens", Filtered: "content_filter"}[reply.Finish]; reason != "" {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	out.typed(fmt.Sprint("response.", response["status"]), object{"response": response})
}
