package responses

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

// statuses has the HTTP status of each code of an error that comes within a stream. Any other is a 400.
var statuses = map[string]int{
	"": http.StatusInternalServerError, "server_error": http.StatusInternalServerError, "server_is_overloaded": http.StatusServiceUnavailable,
	"rate_limit_exceeded": http.StatusTooManyRequests, "slow_down": http.StatusTooManyRequests, "insufficient_quota": http.StatusTooManyRequests,
}

// A reader adds a stream's events to a reply. Deltas are only shown. What counts is each item once it is done,
// which is also all that some servers send.
type reader struct {
	reply *model.Reply
	items []gjson.Result
	// shown is the text that has been added to the reply.
	shown strings.Builder
}

// read takes an event, and reports whether it is the last.
func (r *reader) read(data string) (last bool, _ error) {
	event := gjson.Parse(data)
	switch kind := event.Get("type").Str; kind {
	case "response.output_text.delta", "response.refusal.delta":
		r.shown.WriteString(event.Get("delta").Str)
		r.reply.AddText(event.Get("delta").Str)
		if kind == "response.refusal.delta" {
			r.reply.End(model.Refusal)
		}
	case "response.function_call_arguments.delta":
		r.reply.ShowCode(event.Get("delta").Str)
	case "response.output_item.done":
		item := event.Get("item")
		r.items = append(r.items, item)
		r.reply.Count(len(item.Get("encrypted_content").Raw) + len(item.Get("summary").Raw) + 64)
	case "response.completed", "response.incomplete":
		r.finish(event.Get("response"))
		return true, r.reply.CheckSize()
	case "response.failed":
		return false, failure(event.Get("response.error"))
	default:
		if nested := event.Get("error"); nested.IsObject() {
			return false, failure(nested)
		} else if kind == "error" {
			return false, failure(event)
		}
	}
	return false, r.reply.CheckSize()
}

func failure(e gjson.Result) error {
	code := e.Get("code")
	return model.Refused(cmp.Or(int(code.Num), statuses[code.Str], http.StatusBadRequest), nil, e.Raw)
}

func (r *reader) finish(response gjson.Result) {
	usage := response.Get("usage")
	r.reply.Usage.InputTokens, r.reply.Usage.OutputTokens = usage.Get("input_tokens").Int(), usage.Get("output_tokens").Int()
	r.reply.Usage.CachedTokens = usage.Get("input_tokens_details.cached_tokens").Int()
	if reason := response.Get("incomplete_details.reason").Str; reason == "content_filter" {
		r.reply.End(model.Filtered)
	} else if reason != "" {
		r.reply.End(model.Length)
	}
	if output := response.Get("output").Array(); len(output) > len(r.items) {
		r.items = output
	}
	var text strings.Builder
	for i, item := range r.items {
		switch item.Get("type").Str {
		case "function_call":
			r.reply.SetCall(int64(i), item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str)
		case "message":
			for _, part := range item.Get("content").Array() {
				text.WriteString(part.Get("text").Str + part.Get("refusal").Str)
				if part.Get("type").Str == "refusal" {
					r.reply.End(model.Refusal)
				}
			}
		}
	}
	if rest, ok := strings.CutPrefix(text.String(), r.shown.String()); ok {
		r.reply.AddText(rest)
	}
	r.reply.Reasoning = r.reasoning()
}

// reasoning returns the reply's items, or nothing if it has no reasoning that can be given back.
func (r *reader) reasoning() value.Value {
	var reply kept
	var reasoned bool
	// The API refuses a reasoning item without the item that followed it.
	for _, item := range slices.Backward(r.items) {
		switch kind := item.Get("type").Str; {
		case value.Value(item.Raw).Check() != nil:
		case kind == "function_call":
			reply.Items = append(reply.Items, value.Of(object{"type": kind, "id": item.Get("id").Str}))
		case kind == "message":
			reply.Items = append(reply.Items, value.Value(item.Raw))
		case kind == "reasoning" && len(reply.Items) > 0 && (item.Get("encrypted_content").Str != "" || item.Get("content.0").Exists()):
			reply.Items, reasoned = append(reply.Items, value.Value(item.Raw)), true
		}
	}
	if !reasoned {
		return ""
	}
	slices.Reverse(reply.Items)
	return value.Of(reply)
}
