package anthropic

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

// statuses has the HTTP status of each type of error, for one that comes within a stream. Any other is a 500.
var statuses = map[string]int{"invalid_request_error": http.StatusBadRequest, "rate_limit_error": http.StatusTooManyRequests, "overloaded_error": 529}

var endings = map[string]string{"max_tokens": model.Length, "model_context_window_exceeded": model.Length, "refusal": model.Refusal}

// A reader adds a stream's events to a reply.
type reader struct {
	reply  *model.Reply
	blocks []*incoming
	// uncached is the input tokens that the provider neither read from its cache nor added to it.
	uncached int64
}

// An incoming is a block of the reply.
type incoming struct {
	index           int64
	start           gjson.Result
	text, signature strings.Builder
}

// read takes an event, and reports whether it is the last.
func (r *reader) read(data string) (last bool, _ error) {
	event := gjson.Parse(data)
	index, delta := event.Get("index").Int(), event.Get("delta")
	switch event.Get("type").Str {
	case "error":
		return false, model.Refused(cmp.Or(statuses[event.Get("error.type").Str], http.StatusInternalServerError), nil, data)
	case "message_stop":
		r.reply.Reasoning = r.reasoning()
		return true, nil
	case "message_start":
		r.count(event.Get("message.usage"))
	case "message_delta":
		r.count(event.Get("usage"))
		r.reply.End(endings[delta.Get("stop_reason").Str])
	case "content_block_start":
		started := event.Get("content_block")
		r.blocks = append(r.blocks, &incoming{index: index, start: started})
		r.reply.Count(len(started.Raw))
		if started.Get("type").Str == "tool_use" {
			r.reply.AddCall(index, started.Get("id").Str, started.Get("name").Str, "")
		}
		r.add(index, started)
	case "content_block_delta":
		if delta.Get("type").Str == "input_json_delta" {
			r.reply.AddCall(index, "", "", delta.Get("partial_json").Str)
		}
		r.add(index, delta)
	}
	return false, r.reply.CheckSize()
}

// add takes the text or the thinking in the start of a block or in a delta.
func (r *reader) add(index int64, part gjson.Result) {
	text, thinking, signature := part.Get("text").Str, part.Get("thinking").Str, part.Get("signature").Str
	r.reply.AddText(text)
	r.reply.Count(len(thinking) + len(signature))
	for _, b := range slices.Backward(r.blocks) {
		if b.index == index {
			b.text.WriteString(text + thinking)
			b.signature.WriteString(signature)
			return
		}
	}
}

// reasoning returns the reply's blocks, or nothing if it has no thinking to give back.
func (r *reader) reasoning() value.Value {
	var reply kept
	var thought bool
	for _, b := range r.blocks {
		switch kind, text := b.start.Get("type").Str, b.text.String(); {
		case kind == "tool_use":
			reply.Blocks = append(reply.Blocks, toolUse)
		case kind == "text" && strings.TrimSpace(text) != "":
			reply.Blocks = append(reply.Blocks, value.Of(block{Type: kind, Text: text}))
		case kind == "thinking" && b.signature.Len() > 0:
			reply.Blocks, thought = append(reply.Blocks, value.Of(map[string]string{"type": kind, "thinking": text, "signature": b.signature.String()})), true
		case kind == "redacted_thinking":
			reply.Blocks, thought = append(reply.Blocks, value.Of(map[string]string{"type": kind, "data": b.start.Get("data").Str})), true
		}
	}
	if !thought {
		return ""
	}
	return value.Of(reply)
}

// count takes the totals so far, of which an event may have only some.
func (r *reader) count(usage gjson.Result) {
	total := r.reply.Usage
	r.uncached = max(r.uncached, usage.Get("input_tokens").Int())
	total.CacheWriteTokens = max(total.GetCacheWriteTokens(), usage.Get("cache_creation_input_tokens").Int())
	total.CachedTokens = max(total.GetCachedTokens(), usage.Get("cache_read_input_tokens").Int())
	total.InputTokens = r.uncached + total.GetCacheWriteTokens() + total.GetCachedTokens()
	total.OutputTokens = max(total.GetOutputTokens(), usage.Get("output_tokens").Int())
}
