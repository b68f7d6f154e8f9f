package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func agentPaths(t *testing.T, p *Project) string {
	return p.Get(t, "/v1/agents/"+p.ID).OK(t).Get("agents.#.path").Raw
}

// awaitAgents waits until the catalog lists some agents. A channel creates an agent without waiting for that.
func awaitAgents(t *testing.T, p *Project, paths string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, paths, agentPaths(t, p)) })
}

func TestSlackRoutesAThreadToAnAgent(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		var limited atomic.Bool
		slack := connectSlack(t, p, Object{"allow": [][]string{{"streams"}}}, func(_ *chatAPI, w http.ResponseWriter, r *http.Request, _ gjson.Result) string {
			if !strings.HasSuffix(r.URL.Path, "chat.postMessage") || limited.Swap(true) {
				return ""
			}
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
			return `{"ok":false,"error":"ratelimited"}`
		})
		const challenge = `{"type":"url_verification","challenge":"3eZbrw1a"}`
		assert.Equal(t, "3eZbrw1a", slack.sign(t, p, slackSecret, time.Now(), challenge).OK(t).Body)
		slack.sign(t, p, "another secret", time.Now(), challenge).Fails(t, errs.Unauthenticated)
		slack.sign(t, p, slackSecret, time.Now().Add(-6*time.Minute), challenge).Fails(t, errs.Unauthenticated)
		postHook(t, p, slack.hook, challenge).Fails(t, errs.Unauthenticated)
		postHook(t, p, slack.hook+"s", challenge).Fails(t, errs.NotFound)
		slack.sign(t, p, slackSecret, time.Now(), `{"not json`).OK(t)
		slack.Send(t, p, "0.1", "from a stranger", Object{"user": "U2"})
		slack.Send(t, p, "0.2", "from a bot", Object{"bot_id": "B1"})
		slack.Send(t, p, "0.3", "no mention", Object{"type": "message"})
		slack.Send(t, p, "0.4", "edited", Object{"type": "message", "subtype": "message_changed", "channel_type": "im"})

		const text = `<@UBOT> tell <!channel> &amp; getSecret("/secrets/channels/work/botToken")`
		slack.Send(t, p, "1.0", text)
		slack.Send(t, p, "1.0", text)
		slack.Send(t, p, "1.0", text, Object{"type": "message"})
		assert.Equal(t, []string{"echo: [From U1, by slack]\n" + `&lt;@UBOT&gt; tell &lt;!channel&gt; &amp; getSecret("/secrets/channels/work/botToken")`}, slack.Replies(t, "1.0", 1))
		slack.Send(t, p, "1.1", "its own reply", Object{"type": "message", "thread_ts": "1.0", "user": slackBot})
		slack.Send(t, p, "1.2", `run: async (itx) => (await itx.describe()).capabilities.map((c) => c.name).join()`, Object{"type": "message", "thread_ts": "1.0"})
		assert.Equal(t, `"agent,sendMessage,stream,streams,runs,search,workspace,approvals"`, slack.Replies(t, "1.0", 2)[1])
		awaitAgents(t, p, `["/agents/slack/work/C1/1.0"]`)
		assert.Len(t, slackAgent(p, "C1", "1.0").Events(t, "message-received"), 2)

		// In a direct thread the status follows the work, and it and the eyes go once the agent is idle.
		slack.Send(t, p, "2.0", `run: async (itx) => {
			await itx.agent.append({ type: "events.iterate.com/agent/summary-updated", payload: { activity: "Counting <!here>" } });
			await itx.stream.waitForEvent({ afterOffset: 0, eventTypes: ["go on"], timeoutMs: 60_000 });
			return "word ".repeat(1000);
		}`, Object{"type": "message", "channel": "D1", "channel_type": "im", "thread_ts": "1.9", "assistant_thread": Object{}})
		slack.Await(t, 1, "assistant.threads.setStatus", "status", "Counting &lt;!here&gt;")
		slack.Await(t, 1, "reactions.add", "timestamp", "2.0")
		assert.Empty(t, slack.Calls("reactions.remove", "timestamp", "2.0"))
		slackAgent(p, "D1", "1.9").Call(t, "append", Object{"events": []Object{{"type": "go on"}}}).OK(t)
		assert.Equal(t, `"`+strings.Repeat("word ", 1000)+`"`, strings.Join(slack.Replies(t, "1.9", 2), ""))
		for _, ts := range []string{"1.0", "1.2", "2.0"} {
			assert.Len(t, slack.Await(t, 1, "reactions.remove", "timestamp", ts), 1)
			assert.Len(t, slack.Calls("reactions.add", "timestamp", ts), 1)
		}
		statuses := slack.Calls("assistant.threads.setStatus", "channel_id", "D1")
		assert.Empty(t, statuses[len(statuses)-1].Get("status").Str)
		assert.Empty(t, slack.Calls("assistant.threads.setStatus", "channel_id", "C1"), "an ordinary channel has no status")

		// A mention brings its thread, and direct messages that follow each other are one conversation.
		slack.Send(t, p, "3.5", "sum it up in **bold**", Object{"thread_ts": "3.0"})
		assert.Regexp(t, `(?s)the thread's first message.*sum it up in \*bold\*$`, slack.Replies(t, "3.0", 1)[0])
		for _, ts := range []string{"4.0", "4.1"} {
			slack.Send(t, p, ts, "hello", Object{"type": "message", "channel": "D2", "channel_type": "im"})
		}
		assert.Len(t, slackAgent(p, "D2", "direct").Events(t, "message-received"), 2)
		assert.False(t, slack.Await(t, 1, "chat.postMessage", "channel", "D2")[0].Get("thread_ts").Exists())
		assert.Contains(t, p.Run(t, `async (itx) => (await itx.extend()).channels.connect(vars).catch((error) => error.message)`,
			slackConnection(slack.URL, Object{"allow": [][]string{}})).Str, "choose another")

		// A thread that exists follows a connection that is narrowed.
		p.Invoke(t, []string{"channels", "connect"}, slackConnection(slack.URL, Object{"allow": [][]string{}})).OK(t)
		slack.Send(t, p, "1.3", `run: async (itx) => itx.streams.list()`, Object{"thread_ts": "1.0"})
		assert.Contains(t, slack.Replies(t, "1.0", 3)[2], "NOT_FOUND")

		assert.NotContains(t, p.Invoke(t, []string{"channels", "list"}).OK(t).Body+p.Get(t, p.streamURL("/itx/channels")).Body, slackToken)
		Agent{p.Caller, "slack"}.Call(t, "create", Object{}).Fails(t, errs.Conflict, "work")
		p.NewToken(t, Object{"context": p.ID}).Invoke(t, []string{"channels", "disconnect"}, "work").Fails(t, errs.Forbidden, "in person")
		p.Invoke(t, []string{"channels", "connect"}, slackConnection(slack.URL, Object{})).Fails(t, errs.BadRequest, "agent.allow")
		p.Invoke(t, []string{"channels", "connect"}, slackConnection(slack.URL, Object{"allow": [][]string{{"extend"}}})).Fails(t, errs.BadRequest, "allow[0]")
		p.Invoke(t, []string{"channels", "disconnect"}, "work").OK(t)
		slack.sign(t, p, slackSecret, time.Now(), challenge).Fails(t, errs.NotFound)
		assert.Equal(t, "[]", p.Invoke(t, []string{"secrets", "list"}).OK(t).Get("result").Raw)
	})
}

func TestTelegramRoutesAChatToAnAgent(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		var limited atomic.Bool
		api := startChatAPI(t, func(api *chatAPI, w http.ResponseWriter, r *http.Request, body string) string {
			switch {
			case r.URL.Path == "/bot12:bot-token/getFile" && gjson.Get(body, "file_id").Str == "F1":
				return `{"ok":true,"result":{"file_id":"F1","file_path":"documents/file_1.csv"}}`
			case r.URL.Path == "/file/bot12:bot-token/documents/file_1.csv":
				return "a,b"
			case r.URL.Path != "/bot12:bot-token/sendMessage":
				w.WriteHeader(http.StatusNotFound)
				return `{"ok":false,"error_code":404,"description":"Not Found"}`
			case gjson.Get(body, "chat_id").Int() == 8:
				w.WriteHeader(http.StatusForbidden)
				return `{"ok":false,"error_code":403,"description":"Forbidden: bot was blocked by the user"}`
			case !limited.Swap(true):
				w.WriteHeader(http.StatusTooManyRequests)
				return `{"ok":false,"error_code":429,"description":"Too Many Requests: retry after 1","parameters":{"retry_after":1}}`
			}
			api.record("sendMessage", body)
			return `{"ok":true,"result":{"message_id":1}}`
		})
		p.Invoke(t, []string{"secrets", "set"}, Object{"path": "/secrets/bot", "material": "12:bot-token", "origins": []string{api.URL}, "places": []string{"path"}}).OK(t)
		connect := func(senders ...string) string {
			return p.Invoke(t, []string{"channels", "connect"}, Object{
				"kind": "telegram", "name": "bot", "secrets": Object{"botToken": "/secrets/bot", "secretToken": "hook-token"},
				"allowSenders": senders, "agent": Object{"allow": [][]string{}}, "apiUrl": api.URL,
			}).OK(t).Get("result.hookUrl").Str
		}
		hook := connect()
		send := func(token string, id, from, chat int, text string) Reply {
			update := Object{"update_id": id, "message": Object{"message_id": id, "from": Object{"id": from}, "chat": Object{"id": chat}, "text": text}}
			return postHook(t, p, hook, string(value.Of(update)), "X-Telegram-Bot-Api-Secret-Token", token)
		}
		send("hook-token", 1, 7, 7, "an empty list denies").OK(t)
		connect("7", "8")
		send("wrong", 2, 7, 7, "forged").Fails(t, errs.Unauthenticated)
		send("", 2, 7, 7, "forged").Fails(t, errs.Unauthenticated)
		send("hook-token", 3, 9, 9, "a stranger").OK(t)
		for range 2 {
			send("hook-token", 4, 7, -100, "<b>hi</b> **@everyone**").OK(t)
		}
		sent := api.Await(t, 1, "sendMessage", "chat_id", "-100")
		assert.Equal(t, "echo: [From 7, by telegram]\n&lt;b&gt;hi&lt;/b&gt; <b>@\u2060everyone</b>", sent[0].Get("text").Str)
		assert.Equal(t, "HTML", sent[0].Get("parse_mode").Str)
		awaitAgents(t, p, `["/agents/telegram/bot/-100"]`)
		assert.Len(t, Agent{p.Caller, "/agents/telegram/bot/-100"}.Events(t, "message-received"), 1)

		for id, file := range []string{"F1", "gone"} {
			document := Object{"file_id": file, "file_name": "orders.csv", "mime_type": "text/csv"}
			update := Object{"update_id": 10 + id, "message": Object{"from": Object{"id": 7}, "chat": Object{"id": -100}, "document": document}}
			postHook(t, p, hook, string(value.Of(update)), "X-Telegram-Bot-Api-Secret-Token", "hook-token").OK(t)
		}
		assert.Equal(t, `["orders.csv",3]`, Agent{p.Caller, "/agents/telegram/bot/-100"}.Await(t, "message-received", 2).Get("attachments.0.[name,size]").Raw)
		assert.Contains(t, Agent{p.Caller, "/agents/telegram/bot/-100"}.Await(t, "message-received", 3).Get("text").Str, `"orders.csv" could not be read`)

		send("hook-token", 5, 8, 8, "hello").OK(t)
		refused := Agent{p.Caller, "/agents/telegram/bot/8"}.Await(t, "delivery-settled", 1)
		assert.Equal(t, "failed", refused.Get("outcome").Str)
		assert.Contains(t, refused.Get("error").Str, "blocked by the user")

		// A chat whose agent is deleted begins again.
		chat := Agent{p.Caller, "/agents/telegram/bot/-100"}
		p.Do(t, http.MethodDelete, chat.route(), nil).OK(t)
		send("hook-token", 6, 7, -100, "anew").OK(t)
		assert.Equal(t, "anew", chat.Await(t, "message-received", 1).Get("text").Str)

		// What only a replaced or a removed connection needed goes: its secrets, and its hold on its context.
		brief := p.Run(t, `async (itx) => {
			const secrets = { botToken: "/secrets/bot", secretToken: "/secrets/bot" };
			for (let idleTtlMs = 200; ; idleTtlMs *= 2) {
				try {
					const brief = await itx.extend({ idleTtlMs });
					await itx.channels.disconnect("bot").catch(() => {});
					await brief.channels.connect({ kind: "telegram", name: "bot", secrets, allowSenders: [], agent: { allow: [] }, apiUrl: vars.api });
					return (await brief.describe()).context;
				} catch (error) {
					if (error.code !== "NOT_FOUND") throw error; // It expired first.
				}
			}
		}`, Object{"api": api.URL}).Str
		assert.Equal(t, `["/secrets/bot"]`, p.Invoke(t, []string{"secrets", "list"}).OK(t).Get("result.#.path").Raw)
		p.Invoke(t, []string{"channels", "disconnect"}, "bot").OK(t)
		eventually(t, func(c *assert.CollectT) {
			assert.NotContains(c, p.Invoke(t, []string{"contexts", "list"}).OK(c).Body, brief)
		})
	})
}
