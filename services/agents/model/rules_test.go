package model_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/model/anthropic"
	"github.com/itx/itx/services/agents/model/openai"
	"github.com/itx/itx/services/agents/model/responses"
)

// These tests hold each provider to the rules that the test server enforces.

func converse(t *testing.T, provider newProvider, request *model.Request, answer fakemodel.Reply) (*model.Reply, fakemodel.Request, error) {
	var asked fakemodel.Request
	reply, err := ask(t, provider, request, fakemodel.Handler(func(r fakemodel.Request) fakemodel.Reply {
		asked = r
		return answer
	}).ServeHTTP)
	return reply, asked, err
}

func TestEachProviderGetsBackWhatItNeeds(t *testing.T) {
	for name, provider := range map[string]newProvider{
		"claude": anthropic.New, "gpt-6": responses.New, "gemini": openai.New, "deepseek": openai.New, "openrouter": openai.New, "mistral": openai.New,
	} {
		request := &model.Request{Model: name, System: "s", User: "u", MaxTokens: 8, WithTool: true, Messages: []model.Message{{Role: model.User, Text: "go"}}}
		for _, thinking := range []string{"first thought", "", "last thought"} {
			reply, asked, err := converse(t, provider, request, fakemodel.Reply{Thinking: thinking, Text: "Let me see.", Code: []string{"1", "2"}})
			require.NoError(t, err, name)
			require.Positive(t, asked.MaxTokens, name)
			request.Messages = append(request.Messages, model.Message{Role: model.Assistant, Text: reply.Text(), Calls: reply.Calls(), Reasoning: reply.Reasoning})
			for _, call := range reply.Calls() {
				image := []*agentsv1.Attachment{{MediaType: "image/png", Data: []byte("png")}}
				request.Messages = append(request.Messages, model.Message{Role: model.Tool, CallID: call.GetId(), Text: "ok", Media: image})
			}
		}
		_, asked, err := converse(t, provider, request, fakemodel.Reply{Text: "done"})
		require.NoError(t, err, name)
		assert.Contains(t, asked.Body, "first thought", name)
		assert.Contains(t, asked.Last().Media, "image/png", name)

		// The server does enforce the rules.
		if name == "gemini" || name == "openrouter" {
			for i := range request.Messages {
				request.Messages[i].Reasoning = ""
			}
			_, _, err = converse(t, provider, request, fakemodel.Reply{Text: "done"})
			assert.True(t, failureOf(t, err).Rejected, name)
		}
		if name == "claude" {
			request.System = "changed"
			_, _, err = converse(t, provider, request, fakemodel.Reply{Text: "done"})
			require.ErrorContains(t, err, "Invalid `signature`")
			for i := range request.Messages {
				request.Messages[i].PrefixChanged = true
			}
			_, _, err = converse(t, provider, request, fakemodel.Reply{Text: "done"})
			require.NoError(t, err)
		}
	}
}

func TestHowAReplyEndedIsReadInEachFormat(t *testing.T) {
	for name, f := range formats {
		for finish, want := range map[string]string{"": model.ToolCalls, fakemodel.Length: model.Length, fakemodel.Refusal: model.Refusal, fakemodel.Filtered: model.Filtered} {
			if name == "anthropic" && want == model.Filtered {
				want = model.Refusal
			}
			request := &model.Request{Model: "m", Messages: []model.Message{{Role: model.User, Text: "go"}}}
			reply, _, err := converse(t, f.provider, request, fakemodel.Reply{Code: []string{"1"}, Finish: finish})
			require.NoError(t, err)
			assert.Equal(t, want, reply.FinishReason(), name)
			assert.Equal(t, model.IsDeclined(want), len(reply.Calls()) == 0, name)
		}
	}
}

func TestABoundIsSentUnderTheNameThatTheServerTakes(t *testing.T) {
	_, asked, err := converse(t, openai.New, &model.Request{Model: "gpt-6", MaxTokens: 9, Messages: []model.Message{{Role: model.User, Text: "go"}}}, fakemodel.Reply{Text: "hi"})
	require.NoError(t, err)
	assert.Contains(t, asked.Body, `"max_completion_tokens":9`)
}

func TestAzuresAddressKeepsItsQuery(t *testing.T) {
	onAzure := func(baseURL, key string) model.Provider { return openai.New(baseURL+"?api-version=2026-01-01", key) }
	_, err := ask(t, onAzure, new(model.Request), func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{"/v1/chat/completions?api-version=2026-01-01", "sk-secret"}, []string{r.RequestURI, r.Header.Get("Api-Key")})
		serve(formats["openai"].body+formats["openai"].end, 1024)(w, r)
	})
	require.NoError(t, err)
}

func TestAPromptThatALocalServerWouldTruncateIsNotSent(t *testing.T) {
	binding := &model.Binding{FindWindow: func(context.Context, string) int64 { return 4096 }}
	_, err := binding.Ask(t.Context(), &model.Request{System: strings.Repeat("x", 20_000)}, nil)
	assert.True(t, failureOf(t, err).Overflowed)
}

func TestOpenAIsOwnAddressIsKnown(t *testing.T) {
	for url, want := range map[string]bool{"": true, "https://eu.api.openai.com/v1": true, "https://api.openai.com.example.com/v1": false, "https://notapi.openai.com": false} {
		assert.Equal(t, want, responses.IsOpenAI(url), url)
	}
}
