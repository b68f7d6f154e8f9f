package openai

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

// The fields in which DeepSeek and OpenRouter send reasoning.
const (
	reasoningContent = "reasoning_content"
	reasoningDetails = "reasoning_details"
)

var endings = map[string]string{"length": model.Length, "model_length": model.Length, "content_filter": model.Filtered, "refusal": model.Refusal}

// A reader adds a stream's chunks to a reply.
type reader struct {
	reply   *model.Reply
	message extras
	calls   []extras
	// finished says that a chunk had a finish reason. The reply is then whole, even if the stream breaks before
	// "[DONE]", which some servers never send.
	finished bool
}

// read takes an event, and reports whether it is the last.
func (r *reader) read(data string) (last bool, _ error) {
	if data == "" || strings.HasPrefix(data, "[DONE]") {
		return data != "", nil
	}
	chunk, reply := gjson.Parse(data), r.reply
	if failure := chunk.Get("error"); failure.Type != gjson.Null {
		return false, model.Refused(int(cmp.Or(failure.Get("code").Int(), http.StatusInternalServerError)), nil, data)
	}
	if usage := chunk.Get("usage"); usage.IsObject() {
		reply.Usage.InputTokens, reply.Usage.CachedTokens = usage.Get("prompt_tokens").Int(), usage.Get("prompt_tokens_details.cached_tokens").Int()
		// Gemini counts its thinking only in the total.
		reply.Usage.OutputTokens = max(usage.Get("completion_tokens").Int(), usage.Get("total_tokens").Int()-reply.Usage.GetInputTokens())
	}
	choice := chunk.Get("choices.0")
	delta := choice.Get("delta")
	reply.Count(r.message.add(delta, "role", "content", "refusal", "tool_calls", "tool_call_id", "function_call", "annotations", "audio", "index"))
	reply.AddText(delta.Get("content").Str)
	if refusal := delta.Get("refusal").Str; refusal != "" {
		reply.AddText(refusal)
		reply.End(model.Refusal)
	}
	for _, call := range delta.Get("tool_calls").Array() {
		at := reply.AddCall(call.Get("index").Int(), call.Get("id").Str, call.Get("function.name").Str, call.Get("function.arguments").String())
		if at == len(r.calls) {
			r.calls = append(r.calls, nil)
		}
		reply.Count(r.calls[at].add(call, "index", "id", "type", "function"))
	}
	reason, _, _ := strings.Cut(choice.Get("finish_reason").Str, ":") // Gemini adds a cause.
	reply.End(endings[reason])
	r.finished = r.finished || reason != ""
	return false, reply.CheckSize()
}

func (r *reader) reasoning() value.Value {
	k := kept{Message: r.message.values()}
	if slices.ContainsFunc(r.calls, func(e extras) bool { return len(e) > 0 }) {
		for _, call := range r.calls {
			k.Calls = append(k.Calls, call.values())
		}
	}
	if len(k.Message)+len(k.Calls) == 0 {
		return ""
	}
	return value.Of(k)
}

// extras are the fields of an object that arrives in deltas.
type extras map[string]*extra

// An extra is a string whose pieces are joined, a list whose items are gathered, or else its last value.
type extra struct {
	last  gjson.Result
	text  strings.Builder
	items []extras
}

// add takes the fields of a delta, apart from some, and returns about how many bytes that adds.
func (e *extras) add(delta gjson.Result, except ...string) (size int) {
	for name, v := range delta.ForEach {
		if v.Type == gjson.Null || slices.Contains(except, name.Str) {
			continue
		}
		if *e == nil {
			*e = extras{}
		}
		if (*e)[name.Str] == nil {
			(*e)[name.Str], size = new(extra), size+len(name.Str)
		}
		size += (*e)[name.Str].add(v)
	}
	return size
}

// naming are the fields that each piece of a list's item repeats.
var naming = []string{"type", "index", "id", "format"}

func (e *extra) add(v gjson.Result) (size int) {
	e.last = v
	switch {
	case v.Type == gjson.String:
		e.text.WriteString(v.Str)
		return len(v.Str)
	case !v.Get("0").IsObject() || !v.IsArray():
		return len(v.Raw)
	}
	for _, item := range v.Array() {
		if last := len(e.items) - 1; last >= 0 && e.items[last].isContinuedBy(item) {
			size += e.items[last].add(item, naming...)
			continue
		}
		var next extras
		size += next.add(item)
		e.items = append(e.items, next)
	}
	return size
}

// isContinuedBy reports whether an item is a further piece of the same text.
func (e extras) isContinuedBy(item gjson.Result) bool {
	same := func(name string) bool { return e[name] != nil && e[name].last.Raw == item.Get(name).Raw }
	return same("type") && same("index") && !item.Get("data").Exists()
}

func (e extras) values() map[string]value.Value {
	values := map[string]value.Value{}
	for name, field := range e {
		switch {
		case len(field.items) > 0:
			var items []value.Value
			for _, item := range field.items {
				items = append(items, value.Of(item.values()))
			}
			values[name] = value.Array(items...)
		case field.last.Type == gjson.String:
			values[name] = value.Of(field.text.String())
		case value.Value(field.last.Raw).Check() == nil:
			values[name] = value.Value(field.last.Raw)
		}
	}
	return values
}
