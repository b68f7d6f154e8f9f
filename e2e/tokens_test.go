package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/itx/itx/gateway/grpcapi"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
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
		chat.Get(t, "/chat").OK(t)

		routes := p.Get(t, "/openapi.json").OK(t).Get("paths").Map()
		require.NotEmpty(t, routes)
		parameter := regexp.MustCompile(`\{.*?\}`)
		for route, methods := range routes {
			for method := range methods.Map() {
				reply := chat.Do(t, strings.ToUpper(method), parameter.ReplaceAllString(route, p.ID), nil)
				assert.Contains(t, reply.Get("message").Str, "chat token", "%s %s", method, route)
			}
		}
		for _, service := range grpcapi.Services() {
			for _, method := range service.Methods {
				err := chat.Conn().Invoke(t.Context(), "/"+service.ServiceName+"/"+method.MethodName, new(emptypb.Empty), new(emptypb.Empty))
				requireCode(t, err, errs.Forbidden, "chat token")
			}
			for _, method := range service.Streams {
				stream, err := chat.Conn().NewStream(t.Context(), &method, "/"+service.ServiceName+"/"+method.StreamName)
				require.NoError(t, err)
				_ = stream.SendMsg(new(emptypb.Empty)) // RecvMsg has the error.
				requireCode(t, stream.RecvMsg(new(emptypb.Empty)), errs.Forbidden, "chat token")
			}
		}
		_, err := agentsv1.NewConversationServiceClient(chat.Conn()).ReadChat(t.Context(), &agentsv1.ReadChatRequest{Caller: &agentsv1.ChatCaller{Token: chat.Token}})
		assert.Equal(t, codes.Unimplemented, status.Code(err), "the chat door's own service is not public")

		for _, route := range []string{"/api/itx/self", "/mcp/self"} {
			chat.Post(t, route, Object{}).Fails(t, errs.Forbidden, "chat token")
		}
		assert.Equal(t, http.StatusForbidden, chat.Get(t, "/git/"+p.ID+"/config.git/info/refs?service=git-upload-pack").Status)
		tabAt(chat).open(t, chat.Token).Fails(t, errs.Unauthenticated)
		p.provideAddress(t, "site", workerWith(site)).OK(t)
		app := p.Invoke(t, []string{"expose"}, Object{"name": "site"}).OK(t).Get("result.url").Str
		p.visit(t, "GET", app, "", "Authorization", "Bearer "+chat.Token).Fails(t, errs.Unauthenticated)

		p.eval(t, `await itx.agents.get("support").delete()`)
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, http.StatusUnauthorized, chat.Get(t, "/v1/caller").Status) })
	})
}
