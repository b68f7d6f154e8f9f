package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

func (c Caller) tokenID(t *testing.T) string {
	t.Helper()
	return c.Get(t, "/v1/caller").OK(t).Get("tokenId").String()
}

// installTicker provides a stateful object whose alarm appends to the stream "ticks", and a subscription and a schedule.
const installTicker = `
	const ticker = ` + "`" + `export class Ticker {
		constructor(ctx, env) { this.ctx = ctx; this.env = env; }
		start() { return this.ctx.storage.setAlarm(Date.now() + 20); }
		async alarm() { await this.start(); await (await this.env.ITX.get()).streams.get("ticks").append({ type: "tick" }); }
	}` + "`" + `;
	const source = { type: "inline", mainModule: "t.js", modules: { "t.js": ticker } };
	await itx.provideCapability({ name: "ticker", capability: { type: "dynamic-durable-object", className: "Ticker", source } });
	await itx.ticker.start();
	await itx.streams.get("later").schedule({ key: "daily", cron: "0 0 1 1 *", event: { type: "x" } });
	await itx.streams.get("ticks").waitForEvent({ afterOffset: 0, timeoutMs: 60000 });`

func TestRevokingATokenEndsWhatCameFromIt(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		deployer := p.NewToken(t, Object{"ttlSeconds": 3600})
		tenant := deployer.confinedChild(t, "tenant")
		tenant.eval(t, installTicker)
		link := deployer.eval(t, `
			const source = { type: "inline", mainModule: "a.js", modules: { "a.js": "export default { fetch: () => new Response('hi'), ping: () => 'pong' }" } };
			await itx.provideCapability({ name: "app", capability: { type: "dynamic-worker", source } });
			await itx.streams.get("/later").schedule({ key: "yearly", cron: "0 0 1 1 *", event: { type: "x" } });
			return itx.shareUrl({ name: "app" });`).String()
		opened := func() int {
			response := p.As("").openApp(t, http.MethodGet, link, "")
			require.NoError(t, response.Body.Close())
			return response.StatusCode
		}
		require.Less(t, opened(), http.StatusBadRequest)
		id := deployer.tokenID(t)
		assert.Regexp(t, `(?s)1 token and 1 link.*capability +app.*schedule +yearly +/later`, p.CLI(t, "tokens", "show", id).OK(t))

		revoked := p.CLI(t, "tokens", "revoke", id)
		revoked.OK(t)
		assert.Contains(t, revoked.Stderr, "also ends the 1 token and 1 link")
		assert.Equal(t, http.StatusUnauthorized, opened())
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, http.StatusUnauthorized, tenant.Get(t, "/v1/caller").Status) })
		there := p.At(tenant.Ref)
		there.Invoke(t, []string{"ticker", "start"}).Fails(t, errs.NotFound)
		there.expect(t, `return [(await itx.streams.get("later").schedules()).length, (await itx.streams.get("ticks").getEvents()).length > 0]`, `[0, true]`)

		p.expect(t, `return itx.app.ping()`, `"pong"`)
		p.eval(t, `await itx.tokens.revoke(vars.id, { installed: true })`, Object{"id": id})
		p.Invoke(t, []string{"app", "ping"}).Fails(t, errs.NotFound)
		p.expect(t, `return itx.streams.get("/later").schedules()`, `[]`)
	})
}

func TestADeletedProjectsMemberIsSignedOut(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		own, _ := tabAt(p.Caller).signIn(t, p.newSignIn(t))
		global, _ := tabAt(p.Caller).signIn(t, p.Admin().At("global").NewToken(t, Object{"projects": []string{p.ID}}).newSignIn(t))
		p.Admin().Do(t, http.MethodDelete, "/v1/projects/"+p.ID, nil).OK(t)
		own.awaitSignedOut(t)
		global.awaitSignedOut(t)
	})
}

func TestTheCommandLineWidensNoToken(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		tenant := p.child(t, "tenant")
		approver := p.As(strings.TrimSpace(p.CLI(t, "tokens", "create", "-c", tenant.Ref, "--approver").OK(t)))
		assert.Equal(t, tenant.Ref, approver.Get(t, "/v1/caller").OK(t).Get("context").String())
		p.CLI(t, "tokens", "create", "-c", "").Fails(t, "--context is empty")
		outputOf(t, command(t, []string{"ITX_TOKEN= "}, "tokens", "list"), "").Fails(t, "ITX_TOKEN", "empty")

		inBackground(t, p.Command(t, "provide", "environment", "--", "sh", "-c", `echo "token: $ITX_TOKEN."`)).says(t, "providing")
		assert.Contains(t, p.Invoke(t, []string{"environment"}).OK(t).Body, "token: .")
	})
}

func TestAChatTokenOpensNoOtherDoor(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.eval(t, `await itx.agents.get("support").create({})`)
		chat := p.As(strings.TrimSpace(p.CLI(t, "tokens", "create", "--chat", "support", "--origin", "https://shop.example").OK(t)))
		for _, route := range []string{"/v1/caller", "/v1/projects", "/v1/contexts/self", "/v1/streams/" + p.ID + "/agents/support", "/mcp/self"} {
			chat.Get(t, route).Fails(t, errs.Forbidden, "chat token")
		}
		for _, route := range []string{"/api/itx/self", "/v1/sign-ins"} {
			chat.Post(t, route, Object{}).Fails(t, errs.Forbidden, "chat token")
		}
		assert.Equal(t, http.StatusForbidden, chat.Get(t, "/git/"+p.ID+"/config.git/info/refs?service=git-upload-pack").Status)
		_, err := chat.Registry().Describe(bounded(t), &registryv1.DescribeRequest{Ref: p.ID})
		requireCode(t, err, errs.Forbidden, "chat token")

		p.eval(t, `await itx.agents.get("support").delete()`)
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, http.StatusUnauthorized, chat.Get(t, "/v1/caller").Status) })
	})
}
