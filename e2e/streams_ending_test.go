package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/errs"
)

func TestWhatIsInstalledOnAStreamEndsWithWhatItCameThrough(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const install = `
			await stream.subscribe({ key: "k", receiver: { stream: "copies" }, eventTypes: ["t"] });
			await stream.schedule({ key: "k", cron: "@hourly", event: { type: "t" } });`
		const left = `return [(await stream.subscriptions()).length, (await stream.schedules()).length];`
		owner, tenant := p.child(t, "tenant"), p.confinedChild(t, "tenant")
		owner.eval(t, `await itx.provideCapability({ name: "feed", capability: itx.streams.get("/feed") });`)
		tenant.eval(t, `const stream = itx.feed;`+install)
		tenant.eval(t, `const stream = itx.streams.get("own");`+install)

		tailing := tenant.runInBackground(bounded(t), `async (itx) => {
			const waiting = itx.feed.waitForEvent({ eventTypes: ["never"], timeoutMs: 50000 });
			await itx.feed.headOffset();
			await itx.streams.get("ready").append({ type: "ready" });
			return waiting;
		}`, nil)
		owner.eval(t, `
			await itx.streams.get("ready").waitForEvent({ afterOffset: 0, timeoutMs: 50000 });
			await itx.revokeCapability({ name: "feed" });`)
		receive(t, tailing).Fails(t, errs.Forbidden)
		owner.expect(t, `const stream = itx.streams.get("/feed"); await stream.append({ type: "t" });`+left, "[0, 0]")
		owner.expect(t, `return itx.streams.get("copies").headOffset()`, "0")
		owner.expect(t, `const stream = itx.streams.get("own");`+left, "[1, 1]")

		p.eval(t, `for (const token of await itx.tokens.list()) if (token.context) await itx.tokens.revoke(token.id);`)
		owner.expect(t, `const stream = itx.streams.get("own");`+left, "[0, 0]")
	})
}

func TestEachEventStartsOneRunAndWakesAnAgentOnce(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		agent, orders := p.NewAgent(t, "/agents/clerk", nil), p.goSDK(t).Stream("/orders")
		script := `(itx) => itx.streams.get("/done").append({ type: "done", payload: vars.event.offset })`
		subscribeTo(t, orders, client.Subscription{Key: "run", Types: []string{"order"}, Receiver: &client.Receiver{Run: script}})
		subscribeTo(t, orders, client.Subscription{Key: "agent", Types: []string{"order"}, Receiver: &client.Receiver{Agent: "clerk"}})
		appendTypes(t, orders, "order", "other", "order")
		for _, key := range []string{"run", "agent"} {
			awaitSubscription(t, orders, key, "idle")
			require.NoError(t, orders.Seek(bounded(t), key, 0))
			awaitSubscription(t, orders, key, "idle")
		}
		assert.Len(t, agent.Events(t, "message-received"), 2)
		eventually(t, func(c *assert.CollectT) {
			assert.ElementsMatch(c, []any{3.0, 5.0}, p.Get(t, p.streamURL("/done")).Get("events.#.payload").Value())
		})
	})
}
