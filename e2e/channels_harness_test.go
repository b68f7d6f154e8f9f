package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
)

const (
	slackToken, slackSecret = "xoxb-test-token", "slack-signing-secret"
	slackBot, slackUser     = "UBOT", "U1"
)

// A chatAPI is a fake of a chat service's HTTP API. It keeps the calls that its handler records, by method.
type chatAPI struct {
	URL   string
	mu    sync.Mutex
	calls map[string][]gjson.Result
}

func (api *chatAPI) record(method, body string) {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.calls[method] = append(api.calls[method], gjson.Parse(body))
}

// Calls returns the calls of a method whose field has a value.
func (api *chatAPI) Calls(method, field, is string) (found []gjson.Result) {
	api.mu.Lock()
	defer api.mu.Unlock()
	for _, call := range api.calls[method] {
		if call.Get(field).String() == is {
			found = append(found, call)
		}
	}
	return found
}

// Await is Calls, once there are at least n.
func (api *chatAPI) Await(t *testing.T, n int, method, field, is string) []gjson.Result {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(api.Calls(method, field, is)), n, method) })
	return api.Calls(method, field, is)
}

// startChatAPI starts a server whose replies have the body that serve returns.
func startChatAPI(t *testing.T, serve func(api *chatAPI, w http.ResponseWriter, r *http.Request, body string) string) *chatAPI {
	api := &chatAPI{calls: map[string][]gjson.Result{}}
	api.URL = newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, serve(api, w, r, string(body)))
	}).URL
	return api
}

// A slackApp is a connection to a server that speaks Slack's Web API.
type slackApp struct {
	*chatAPI
	hook string
}

// connectSlack connects a project. If intercept is set and returns a reply, that replaces Slack's.
func connectSlack(t *testing.T, p *Project, agent Object, intercept func(api *chatAPI, w http.ResponseWriter, r *http.Request, call gjson.Result) string) slackApp {
	api := startChatAPI(t, func(api *chatAPI, w http.ResponseWriter, r *http.Request, body string) string {
		method := path.Base(r.URL.Path)
		if r.Header.Get("Authorization") != "Bearer "+slackToken {
			return `{"ok":false,"error":"invalid_auth"}`
		}
		if method == "conversations.replies" {
			form, _ := url.ParseQuery(body)
			messages := []string{`{"text":"the thread's first message"}`}
			if form.Get("ts") == "1.9" { // An assistant's thread starts empty.
				messages = nil
			}
			for _, posted := range api.Calls("chat.postMessage", "thread_ts", form.Get("ts")) {
				messages = append(messages, posted.Raw)
			}
			return `{"ok":true,"messages":[` + strings.Join(messages, ",") + `]}`
		}
		if intercept != nil {
			if reply := intercept(api, w, r, gjson.Parse(body)); reply != "" {
				return reply
			}
		}
		api.record(method, body)
		return `{"ok":true,"channel":"D` + gjson.Get(body, "channel").Str + `","ts":"9.0"}`
	})
	connected := p.Invoke(t, []string{"channels", "connect"}, slackConnection(api.URL, agent)).OK(t)
	return slackApp{api, connected.Get("result.hookUrl").Str}
}

func slackConnection(apiURL string, agent Object) Object {
	return Object{
		"kind": "slack", "name": "work", "secrets": Object{"botToken": slackToken, "signingSecret": slackSecret},
		"allowSenders": []string{slackUser}, "agent": agent, "apiUrl": apiURL + "/api",
	}
}

// postHook posts to a hook's URL, with headers as pairs and with no token.
func postHook(t *testing.T, p *Project, hook, body string, headers ...string) Reply {
	t.Helper()
	route, ok := strings.CutPrefix(hook, p.Deployment.Gateway(0).URL())
	require.True(t, ok, hook)
	reply, err := p.As("").Send(bounded(t), http.MethodPost, route, body, headers...)
	require.NoError(t, err)
	return reply
}

func hmacOf(key, text string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (s slackApp) sign(t *testing.T, p *Project, secret string, at time.Time, body string) Reply {
	t.Helper()
	timestamp := strconv.FormatInt(at.Unix(), 10)
	return postHook(t, p, s.hook, body,
		"X-Slack-Request-Timestamp", timestamp, "X-Slack-Signature", "v0="+hex.EncodeToString(hmacOf(secret, "v0:"+timestamp+":"+body)))
}

// Send delivers an event: by default a mention by the allowed user in the channel C1.
func (s slackApp) Send(t *testing.T, p *Project, ts, text string, changes ...Object) {
	t.Helper()
	event := Object{"type": "app_mention", "user": slackUser, "channel": "C1", "ts": ts, "text": text}
	for _, change := range changes {
		maps.Copy(event, change)
	}
	s.sign(t, p, slackSecret, time.Now(), string(value.Of(Object{
		"type": "event_callback", "event_id": fmt.Sprint("Ev", ts, event["type"]), "event": event,
		"authorizations": []Object{{"user_id": slackBot, "is_bot": true}},
	}))).OK(t)
}

// Replies returns the texts that were posted in a thread, once there are at least n.
func (s slackApp) Replies(t *testing.T, thread string, n int) (texts []string) {
	t.Helper()
	for _, posted := range s.Await(t, n, "chat.postMessage", "thread_ts", thread) {
		texts = append(texts, posted.Get("text").Str)
	}
	return texts
}

func slackAgent(p *Project, channel, thread string) Agent {
	return Agent{p.Caller, "/agents/slack/work/" + channel + "/" + thread}
}
