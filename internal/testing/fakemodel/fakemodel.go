// Package fakemodel is a model server for tests and benchmarks. It speaks the streaming wire formats of OpenAI's
// Chat Completions and Responses and of Anthropic's Messages, and refuses what their providers say that they refuse.
//
// The rules of one provider of Chat Completions apply to the models whose names start with its own: "gpt-",
// "gemini", "deepseek", "openrouter" and "mistral". A model whose name ends in "-blind" takes no image or PDF.
package fakemodel

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// A Message is a part of a prompt, in any format.
type Message struct {
	// Role is "user", "assistant" or "tool".
	Role, Text string
	// CallIDs are those that an assistant makes, or the one that a result is for.
	CallIDs []string
	// Media has the type of each image and PDF.
	Media []string
}

// A Request is what the model was asked.
type Request struct {
	// Context ends when the client has gone.
	Context context.Context
	Header  http.Header
	Body    string
	// User is the id of the context that the request is attributed to.
	Model, System, User string
	Tools               []string
	Messages            []Message
	// MaxTokens is zero if the request has no bound.
	MaxTokens int64
}

// Last returns the last message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// A Call is a call of a tool, as the model writes it.
type Call struct{ Name, Arguments string }

// The endings of a reply that has not finished.
const (
	Length   = "length"
	Refusal  = "refusal"
	Filtered = "content_filter"
)

// A Reply is what the model does.
type Reply struct {
	Text string
	// Code has a script for each call of exec_typescript. Calls are any others, which come first.
	Code  []string
	Calls []Call
	// Thinking comes before the text and before each call, and must be given back as its provider requires.
	Thinking string
	// Finish is [Length], [Refusal], [Filtered], or empty.
	Finish string
	// InputTokens is reported in place of a count of the request.
	InputTokens int

	// Status, if set, refuses the request, with Text as the error's message.
	Status     int
	RetryAfter string
	// Before, if set, is called once the text has been sent and before the reply ends.
	Before func()
	// Break ends the stream there: "error" with an error event, and "close" with nothing.
	Break string
}

// Handler serves "/v1/chat/completions", "/v1/responses" and "/v1/messages" by a function, which may block.
func Handler(answer func(Request) Reply) http.Handler {
	var ids atomic.Int64
	serve := func(f format) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return
			}
			request := Request{Context: r.Context(), Header: r.Header, Body: string(body)}
			var reply Reply
			if fault := read(f, &request); fault != "" {
				reply = Reply{Status: http.StatusBadRequest, Text: fault}
			} else {
				reply = answer(request)
			}
			out := &writer{w: w, ids: &ids, request: gjson.ParseBytes(body)}
			if reply.Status != 0 {
				w.Header().Set("Content-Type", "application/json")
				w.Header().Set("Retry-After", reply.RetryAfter)
				w.WriteHeader(reply.Status)
				_, _ = w.Write(encode(f.failure(reply.Text))) // The client may have gone.
				return
			}
			for _, code := range reply.Code {
				reply.Calls = append(reply.Calls, Call{"exec_typescript", string(encode(object{"code": code}))})
			}
			if reply.InputTokens == 0 {
				reply.InputTokens = len(body) / 4
			}
			w.Header().Set("Content-Type", "text/event-stream")
			f.write(out, reply)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", serve(openAI{}))
	mux.Handle("POST /v1/responses", serve(responses{}))
	mux.Handle("POST /v1/messages", serve(anthropic{}))
	return mux
}

// OutputTokens is what each reply is said to have.
const OutputTokens = 7

// A format is one provider's.
type format interface {
	// read parses a request, and says which of the provider's own rules it breaks.
	read(body gjson.Result, into *Request) (fault string)
	write(out *writer, reply Reply)
	failure(message string) object
}

// read parses a request, and says what is wrong with it.
func read(f format, r *Request) (fault string) {
	body := gjson.Parse(r.Body)
	r.Model = body.Get("model").Str
	if fault := f.read(body, r); fault != "" {
		return fault
	}
	if !body.Get("stream").Bool() || r.Model == "" || len(r.Messages) == 0 || r.Messages[0].Role != "user" || r.Last().Role == "assistant" {
		return "the request must stream, name a model, and start and end with the user's side"
	}
	var open []string
	for i, m := range r.Messages {
		switch {
		case len(m.Media) > 0 && strings.HasSuffix(r.Model, "-blind"):
			return fmt.Sprintf("messages[%d]: this model does not support image input", i)
		case slices.ContainsFunc(m.CallIDs, func(id string) bool { return strings.HasPrefix(id, refusedCall) }):
			return fmt.Sprintf("messages[%d]: a refused reply must leave the history", i)
		case m.Role == "tool" && slices.Contains(open, m.CallIDs[0]):
			open = slices.DeleteFunc(open, func(id string) bool { return id == m.CallIDs[0] })
		case m.Role == "tool" || len(open) > 0:
			return fmt.Sprintf("messages[%d]: each call must be followed by exactly one result", i)
		default:
			open = slices.Clone(m.CallIDs)
		}
	}
	if len(open) > 0 {
		return "calls have no result: " + strings.Join(open, ", ")
	}
	return ""
}
