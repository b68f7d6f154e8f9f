package model_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/model/anthropic"
	"github.com/itx/itx/services/agents/model/openai"
	"github.com/itx/itx/services/agents/model/responses"
)

// These tests take each provider through a binding, against a loopback server.

type newProvider func(baseURL, key string) model.Provider

func ask(t *testing.T, provider newProvider, request *model.Request, handler http.HandlerFunc) (*model.Reply, error) {
	server := httptest.NewServer(handler)
	defer server.Close()
	binding := &model.Binding{Provider: provider(server.URL+"/v1/", "sk-secret"), Key: "sk-secret", IdleTimeout: time.Minute, Timeout: time.Minute}
	return binding.Ask(t.Context(), request, nil)
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// serve writes a stream, and flushes it after each piece of a size.
func serve(stream string, size int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for piece := range slices.Chunk([]byte(stream), size) {
			_, _ = w.Write(piece)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

var formats = map[string]struct {
	provider newProvider
	// A whole reply is its body and then its end.
	body, end, reasoning string
}{
	"openai": {openai.New, events(
		`{"choices":[{"delta":{"reasoning_content":"h"}}],"error":null}`,
		`{"choices":[{"delta":{"reasoning_content":"m","content":"Hé"}}]}`,
		`{"choices":[{"delta":{"content":"llo"}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"exec_typescript","arguments":"{\"code\":"}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\"1\"}"}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"b","function":{"name":"other","arguments":"{\"x\""}}]}}]}`,
	), events(
		`{"choices":[{"delta":{},"finish_reason":"length"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":15,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":4}}}`,
		`[DONE]`,
	), `{"message":{"reasoning_content":"hm"}}`},
	"anthropic": {anthropic.New, "event: message_start\n" + events(
		`{"type":"message_start","message":{"usage":{"input_tokens":9,"cache_creation_input_tokens":2,"cache_read_input_tokens":4,"output_tokens":1}}}`,
		`{"type":"ping"}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"hm"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sig"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"opaque"}}`,
		`{"type":"content_block_stop","index":1}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":"Hé"}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"llo"}}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"a","name":"exec_typescript"}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"{\"code\":"}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"\"1\"}"}}`,
		`{"type":"content_block_start","index":4,"content_block":{"type":"tool_use","id":"b","name":"other"}}`,
		`{"type":"content_block_delta","index":4,"delta":{"type":"input_json_delta","partial_json":"{\"x\""}}`,
	), events(
		`{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":7}}`,
		`{"type":"message_stop"}`,
	), `{"blocks":[{"type":"thinking","thinking":"hm","signature":"sig"},{"type":"redacted_thinking","data":"opaque"},
		{"type":"text","text":"Héllo"},{"type":"tool_use"},{"type":"tool_use"}]}`},
	"responses": {responses.New, events(
		`{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"hm"}}`,
		`{"type":"response.output_text.delta","delta":"Hé"}`,
		`{"type":"response.output_text.delta","delta":"llo"}`,
		`{"type":"response.output_item.done","item":{"type":"message","id":"m","content":[{"type":"output_text","text":"Héllo"}]}}`,
		`{"type":"response.output_item.done","item":{"type":"function_call","id":"fa","call_id":"a","name":"exec_typescript","arguments":"{\"code\":\"1\"}"}}`,
		`{"type":"response.output_item.done","item":{"type":"function_call","id":"fb","call_id":"b","name":"other","arguments":"{\"x\""}}`,
		`{"type":"response.output_item.done","item":{"type":"reasoning","id":"last","summary":[],"encrypted_content":"followed by nothing"}}`,
	), events(
		`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},` +
			`"usage":{"input_tokens":15,"output_tokens":7,"input_tokens_details":{"cached_tokens":4}}}}`,
	), `{"items":[{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"hm"},
		{"type":"message","id":"m","content":[{"type":"output_text","text":"Héllo"}]},{"type":"function_call","id":"fa"},{"type":"function_call","id":"fb"}]}`},
}

func failureOf(t *testing.T, err error) *model.Failure {
	t.Helper()
	var failure *model.Failure
	require.ErrorAs(t, err, &failure)
	return failure
}

func TestAReplyIsTheSameHoweverItIsFramed(t *testing.T) {
	for name, f := range formats {
		plain := f.body + f.end
		for _, stream := range []string{plain, strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "data: ", ": wait\n\ndata:")} {
			for _, size := range []int{7, len(stream)} {
				reply, err := ask(t, f.provider, new(model.Request), serve(stream, size))
				require.NoError(t, err, name)
				assert.Equal(t, "Héllo", reply.Text())
				assert.JSONEq(t, `{"calls":[{"id":"a","name":"exec_typescript","code":"1"},{"id":"b","name":"other","arguments":"{\"x\""}]}`,
					string(apijson.Marshal(&agentsv1.Entry{Calls: reply.Calls()})))
				assert.JSONEq(t, f.reasoning, string(reply.Reasoning))
				assert.Equal(t, []int64{15, 7, 4}, []int64{reply.Usage.GetInputTokens(), reply.Usage.GetOutputTokens(), reply.Usage.GetCachedTokens()})
				assert.Equal(t, model.Length, reply.FinishReason())
			}
		}
	}
}

func TestAStreamThatEndsEarlyIsTriedAgain(t *testing.T) {
	for name, f := range formats {
		for _, handler := range []http.HandlerFunc{
			serve(f.body, 1024), serve(f.body+f.end[:30], 1024), serve(`{"not":"a stream"}`, 1024),
			func(w http.ResponseWriter, r *http.Request) {
				serve(f.body, 1024)(w, r)
				panic(http.ErrAbortHandler)
			},
		} {
			_, err := ask(t, f.provider, new(model.Request), handler)
			assert.True(t, failureOf(t, err).Retryable, name)
			assert.True(t, errs.Is(err, errs.Unavailable), name)
		}
	}
}

func TestAReplyEndsAtItsLastEventThoughTheStreamStaysOpen(t *testing.T) {
	for name, f := range formats {
		_, err := ask(t, f.provider, new(model.Request), func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			serve(f.body+f.end, 1024)(w, r)
			<-r.Context().Done()
		})
		require.NoError(t, err, name)
	}
}

func TestOpenAINeedsOnlyAFinishReason(t *testing.T) {
	reply, err := ask(t, openai.New, &model.Request{System: "123456"}, serve(events(`{"choices":[{"delta":{"content":"abc"},"finish_reason":"stop"}]}`), 1024))
	require.NoError(t, err)
	assert.JSONEq(t, `{"inputTokens":3,"outputTokens":2}`, string(apijson.Marshal(reply.Usage)), "usage that is not reported is estimated")
}

func TestOpenAIsFinishedReplyStandsWhenItsStreamThenTimesOut(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		serve(events(`{"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}]}`), 1024)(w, r)
		<-r.Context().Done()
	}))
	defer server.Close()
	// The idle timeout ends the context with a Failure as its cause. Here the reply's own text sets that off.
	ctx, timeOut := context.WithCancelCause(t.Context())
	defer timeOut(nil)
	binding := &model.Binding{Provider: openai.New(server.URL, ""), IdleTimeout: time.Minute, Timeout: time.Minute}
	reply, err := binding.Ask(ctx, new(model.Request), func(bool, string) { timeOut(&model.Failure{Err: errs.Timeout.Errorf("idle"), Retryable: true}) })
	require.NoError(t, err)
	assert.Equal(t, "hi", reply.Text())
}

func TestAnErrorDoesNotShowTheBaseURL(t *testing.T) {
	for name, f := range formats {
		for _, handler := range []http.HandlerFunc{
			func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(http.StatusFound)
				_, _ = io.WriteString(w, "moved from "+r.URL.Path)
			},
		} {
			behindProxy := func(baseURL, key string) model.Provider {
				return f.provider(strings.Replace(baseURL, "//", "//marker:password@", 1)+"marker", key)
			}
			_, err := ask(t, behindProxy, new(model.Request), handler)
			assert.NotContains(t, failureOf(t, err).Error(), "marker", name)
		}
	}
}

func TestAnErrorWithinAStream(t *testing.T) {
	for _, c := range []struct {
		format, event       string
		code                errs.Code
		retryable, overflow bool
	}{
		{"openai", `{"error":{"message":"oops","code":null}}`, errs.Unavailable, true, false},
		{"openai", `{"error":{"message":"oops: context length","code":400}}`, errs.CapabilityError, false, true},
		{"responses", `{"type":"error","code":"rate_limit_exceeded","message":"oops"}`, errs.LimitExceeded, true, false},
		{"responses", `{"type":"response.failed","response":{"error":{"code":"context_length_exceeded","message":"oops"}}}`, errs.CapabilityError, false, true},
		{"anthropic", `{"type":"error","error":{"type":"overloaded_error","message":"oops"}}`, errs.Unavailable, true, false},
		{"anthropic", `{"type":"error","error":{"type":"rate_limit_error","message":"oops"}}`, errs.LimitExceeded, true, false},
		{"anthropic", `{"type":"error","error":{"type":"invalid_request_error","message":"oops: prompt is too long"}}`, errs.CapabilityError, false, true},
	} {
		f := formats[c.format]
		_, err := ask(t, f.provider, new(model.Request), serve(f.body+events(c.event)+f.end, 1024))
		failure := failureOf(t, err)
		assert.Equal(t, []any{c.code, c.retryable, c.overflow}, []any{failure.Err.Code, failure.Retryable, failure.Overflowed}, c.event)
		assert.Contains(t, failure.Error(), "oops")
	}
}

func TestARefusalIsNeitherRepeatedNorFollowed(t *testing.T) {
	for _, c := range []struct {
		status              int
		body, said          string
		code                errs.Code
		retryable, overflow bool
	}{
		{401, `{"error":{"message":"bad key sk-secret"}}`, "401: bad key [key]", errs.CapabilityError, false, false},
		{429, `{"error":{"message":"slow down"}}`, "429: slow down", errs.LimitExceeded, true, false},
		{429, `{"error":{"message":"pay","code":"insufficient_quota"}}`, "429: pay", errs.LimitExceeded, false, false},
		{400, `{"message":"over the context window"}`, "400: over the context window", errs.CapabilityError, false, true},
		{400, `[{"error":{"message":"The input token count (9) exceeds the maximum"}}]`, "400: The input token count (9) exceeds the maximum", errs.CapabilityError, false, true},
		{413, ``, "413: Request Entity Too Large", errs.CapabilityError, false, true},
		{502, `<html>`, "502: <html>", errs.Unavailable, true, false},
		{307, ``, "307: Temporary Redirect", errs.CapabilityError, false, false},
	} {
		for _, f := range formats {
			var requests atomic.Int32
			_, err := ask(t, f.provider, new(model.Request), func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.Header().Set("Retry-After", "1.5")
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			})
			want := &model.Failure{Err: c.code.Errorf("the model's server answered %s", c.said), Retryable: c.retryable, Overflowed: c.overflow, RetryAfter: 1500 * time.Millisecond}
			assert.Equal(t, want, failureOf(t, err))
			assert.EqualValues(t, 1, requests.Load())
		}
	}
}

func TestAReplyHasASizeLimit(t *testing.T) {
	text := strings.Repeat("x", 513<<10)
	for name, f := range formats {
		_, err := ask(t, f.provider, new(model.Request), serve(strings.Replace(f.body, "llo", text, 1)+f.end, 1<<20))
		assert.True(t, errs.Is(err, errs.LimitExceeded), name)
		assert.False(t, failureOf(t, err).Retryable)
	}
}

func TestTheRequest(t *testing.T) {
	request := &model.Request{Model: "m", System: "sys", User: "ctx", WithTool: true, Messages: []model.Message{
		{Role: model.User, Text: "hi"},
		{Role: model.Assistant, Reasoning: `{"blocks":[{"type":"redacted_thinking","data":"d"},{"type":"tool_use"}]}`, Calls: []*agentsv1.ToolCall{{Id: "a", Name: "other", Arguments: `{"x"`}}},
		{Role: model.Tool, CallID: "a", Text: "no", IsError: true},
		{Role: model.User, Text: "and?"},
		{Role: model.Assistant, Text: "so", Reasoning: `"hm"`},
	}}
	for name, want := range map[string]struct{ path, apiKey, version, tool, body string }{
		"openai": {"/v1/chat/completions", "", "", "tools.0.function.name", `{"model":"m","user":"ctx","stream":true,"stream_options":{"include_usage":true},"messages":[
			{"role":"system","content":"sys"},{"role":"user","content":"hi"},
			{"role":"assistant","content":"","reasoning_content":"","tool_calls":[{"id":"a","type":"function","function":{"name":"other","arguments":"{}"}}]},
			{"role":"tool","content":"no","tool_call_id":"a"},{"role":"user","content":"and?"},{"role":"assistant","content":"so","reasoning_content":"hm"}]}`},
		"responses": {"/v1/responses", "", "", "tools.0.name", `{"model":"m","user":"ctx","stream":true,"store":false,"include":["reasoning.encrypted_content"],"instructions":"sys","input":[
			{"type":"message","role":"user","content":[{"type":"input_text","text":"hi"}]},{"type":"function_call","call_id":"a","name":"other","arguments":"{}"},
			{"type":"function_call_output","call_id":"a","output":"no"},{"type":"message","role":"user","content":[{"type":"input_text","text":"and?"}]},
			{"type":"message","role":"assistant","content":[{"type":"output_text","text":"so"}]}]}`},
		"anthropic": {"/v1/messages", "sk-secret", "2026-10-21", "tools.0.name", `{"model":"m","metadata":{"user_id":"ctx"},"stream":true,"max_tokens":16384,
			"cache_control":{"type":"ephemeral"},"system":[{"type":"text","text":"sys","cache_control":{"type":"ephemeral"}}],"messages":[
			{"role":"user","content":[{"type":"text","text":"hi"}]},
			{"role":"assistant","content":[{"type":"redacted_thinking","data":"d"},{"type":"tool_use","id":"a","name":"other","input":{}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","is_error":true,"content":[{"type":"text","text":"no"}]},{"type":"text","text":"and?"}]},
			{"role":"assistant","content":[{"type":"text","text":"so"}]}]}`},
	} {
		f := formats[name]
		_, err := ask(t, f.provider, request, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			assert.Equal(t, []string{http.MethodPost, want.path, "application/json", "Bearer sk-secret", want.apiKey, want.version},
				[]string{r.Method, r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), r.Header.Get("Anthropic-Version")})
			assert.Equal(t, model.ToolName, gjson.GetBytes(body, want.tool).Str)
			assert.JSONEq(t, want.body, strings.Replace(string(body), `"tools":`+gjson.GetBytes(body, "tools").Raw, `"stream":true`, 1))
			serve(f.body+f.end, 1024)(w, r)
		})
		require.NoError(t, err)
	}
}

// A slow provider sends an event at an interval, and never finishes.
type slow time.Duration

func (s slow) Stream(ctx context.Context, _ *model.Request, reply *model.Reply) error {
	for wait.For(ctx, time.Duration(s)) == nil {
		reply.Alive()
	}
	return ctx.Err()
}

func TestASlowStreamTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for interval, message := range map[time.Duration]string{2 * time.Minute: "sent nothing for 1m", 50 * time.Second: "did not finish within 10m"} {
			_, err := (&model.Binding{Provider: slow(interval), IdleTimeout: time.Minute, Timeout: 10 * time.Minute}).Ask(t.Context(), new(model.Request), nil)
			require.ErrorContains(t, err, message)
			assert.True(t, failureOf(t, err).Retryable)
		}
	})
}
