package e2e

import (
	"net/http"
	"net/url"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// heldRefunds makes the tenants acme and globex, with approvers, and a refund that only Ann may approve.
const heldRefunds = `async (itx) => {
	await itx.provideCapability({ name: "refund", capability: itx.streams.get("/refunds").append });
	await itx.gate({ name: "refund", verdict: "hold", approvers: ["ann@example.com"] });
	for (const name of ["acme", "globex"]) await itx.extend({ name });
	for (const [i, [name, context]] of [["ann", "acme"], ["bob", "acme"], ["cy", "globex"]].entries()) {
		await itx.people.add({ email: name + "@example.com" }, { role: "approver", context, slackId: name.toUpperCase(), telegramId: String(i + 1) });
	}
}`

func TestAHeldCallIsDecidedInSlackByItsNamedApproverAcrossRestarts(t *testing.T) {
	t.Parallel()
	isolated(t, singleShape, topology.Config{Args: withModel("openai")}, func(t *testing.T, p *Project) {
		slack := connectSlack(t, p, Object{"allow": [][]string{{"refund"}}}, nil)
		p.Run(t, heldRefunds)
		p.CLI(t, "approvals", "notify", "all", "work").OK(t)
		p.Invoke(t, []string{"approvals", "notify"}, Object{"key": "other", "connection": "work", "to": "CGLOBEX", "context": "globex"}).OK(t)
		acme := p.NewToken(t, Object{"context": "acme"})
		acme.Invoke(t, []string{"approvals", "notify"}, Object{"key": "mine", "connection": "work", "to": "C1"}).Fails(t, errs.Forbidden)
		run := acme.Invoke(t, []string{"runs", "start"}, Object{"code": `async (itx) => {
			await itx.refund({ type: "refund", payload: { note: "<!here>" } });
			return "paid";
		}`}).OK(t).Get("result.executionId").Str
		notice := slack.Await(t, 1, "chat.postMessage", "channel", "ANN")[0]
		assert.Contains(t, notice.Get("blocks.0.text.text").Str, `itx.refund({"type":"refund","payload":{"note":"&lt;!here&gt;"}})`)
		id := notice.Get("blocks.1.elements.0.value").Str
		press := func(secret string, at time.Time, user, verdict string) Reply {
			payload := Object{"type": "block_actions", "user": Object{"id": user}, "channel": Object{"id": "DANN"}, "actions": []Object{{"action_id": verdict, "value": id}}}
			return slack.sign(t, p, secret, at, "payload="+url.QueryEscape(string(value.Of(payload))))
		}

		p.Deployment.crash(t)
		press("another secret", time.Now(), "ANN", "approve").Fails(t, errs.Unauthenticated)
		press(slackSecret, time.Now().Add(-6*time.Minute), "ANN", "approve").Fails(t, errs.Unauthenticated)
		for _, user := range []string{"STRANGER", "BOB", "CY"} {
			press(slackSecret, time.Now(), user, "approve").OK(t)
			assert.Contains(t, slack.Await(t, 1, "chat.postEphemeral", "user", user)[0].Get("text").Str, "decided nothing")
		}
		assert.Equal(t, "pending", p.Invoke(t, []string{"approvals", "get"}, id).OK(t).Get("result.state").Str)

		p.Deployment.crash(t)
		press(slackSecret, time.Now(), "ANN", "approve").OK(t)
		assert.Equal(t, "paid", p.Invoke(t, []string{"runs", "wait"}, run).OK(t).Get("result.result").Str)
		updated := slack.Await(t, 1, "chat.update", "channel", "DANN")[0]
		assert.Contains(t, updated.Get("text").Str, "Approved by ann@example.com")
		assert.Len(t, updated.Get("blocks").Array(), 1, "the buttons are gone")

		p.Deployment.crash(t)
		press(slackSecret, time.Now(), "ANN", "reject").OK(t)
		assert.Equal(t, "It was already decided. Approved by ann@example.com", slack.Await(t, 2, "chat.postEphemeral", "user", "ANN")[1].Get("text").Str)
		assert.Len(t, p.Get(t, p.streamURL("/refunds")).OK(t).Get("events").Array(), 1)
		assert.Contains(t, p.Invoke(t, []string{"runs", "trace"}, run).OK(t).Body, "ann@example.com")
		for _, other := range []string{"BOB", "CY", "CGLOBEX"} {
			assert.Empty(t, slack.Calls("chat.postMessage", "channel", other))
		}

		slack.Send(t, p, "1.0", `run: async (itx) => itx.refund({ type: "private" })`)
		assert.Equal(t, "This is waiting for a person's approval.", slack.Replies(t, "1.0", 1)[0])
	})
}

func TestTelegramsButtonsDecideOnlyForPeopleWhoStillMay(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api := startChatAPI(t, func(api *chatAPI, _ http.ResponseWriter, r *http.Request, body string) string {
			api.record(path.Base(r.URL.Path), body)
			return `{"ok":true,"result":{"message_id":44}}`
		})
		hook := p.Invoke(t, []string{"channels", "connect"}, Object{
			"kind": "telegram", "name": "bot", "secrets": Object{"botToken": "12:bot-token", "secretToken": "hook-token"},
			"agent": Object{"allow": [][]string{}}, "apiUrl": api.URL,
		}).OK(t).Get("result.hookUrl").Str
		p.Run(t, heldRefunds)
		p.Invoke(t, []string{"approvals", "notify"}, Object{"key": "team", "connection": "bot", "to": "-100"}).OK(t)
		acme := p.NewToken(t, Object{"context": "acme"})
		ask := func(n int) (button string) {
			acme.Invoke(t, []string{"runs", "start"}, Object{"code": `(itx) => itx.refund({ type: "refund" })`}).OK(t)
			return api.Await(t, n, "sendMessage", "chat_id", "-100")[n-1].Get("reply_markup.inline_keyboard.0.1.callback_data").Str
		}
		press := func(id, button string) string {
			update := Object{"update_id": 1, "callback_query": Object{"id": id, "from": Object{"id": 1}, "data": button}}
			postHook(t, p, hook, string(value.Of(update)), "X-Telegram-Bot-Api-Secret-Token", "hook-token").OK(t)
			return api.Await(t, 1, "answerCallbackQuery", "callback_query_id", id)[0].Get("text").Str
		}
		button := ask(1)
		assert.LessOrEqual(t, len(button), 64, "Telegram's limit")
		assert.Equal(t, "Rejected by ann@example.com", press("a", button))
		assert.Contains(t, api.Await(t, 1, "editMessageText", "message_id", "44")[0].Get("text").Str, "Rejected by ann@example.com")

		button = ask(2)
		p.Invoke(t, []string{"people", "remove"}, "ann@example.com").OK(t)
		assert.Contains(t, press("b", button), "decided nothing")

		p.Invoke(t, []string{"approvals", "notify"}, Object{"key": "theirs", "connection": "bot", "to": "-2002", "context": "acme"}).OK(t)
		journaled := func() string {
			return p.Invoke(t, []string{"streams", "/itx/notifiers", "getEvents"}).OK(t).Get("result.#.payload.to").Raw
		}
		assert.JSONEq(t, `["-100", "-2002"]`, journaled())
		p.Invoke(t, []string{"contexts", "delete"}, "acme").OK(t)
		eventually(t, func(c *assert.CollectT) { assert.JSONEq(c, `["-100"]`, journaled()) })
	})
}
