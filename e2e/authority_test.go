package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// These tests run as confined code, and follow the nine rules in docs/security.md.

// refusedEverywhere requires that a call fails with a code in a script, over REST, over gRPC and on a session.
func (c Caller) refusedEverywhere(t *testing.T, code errs.Code, path []string, args ...any) {
	t.Helper()
	args = append([]any{}, args...)
	c.TryRun(t, `async (itx) => itx.invoke(vars)`, Object{"path": path, "args": args}).Fails(t, code)
	c.Invoke(t, path, args...).Fails(t, code)
	_, err := c.Registry().Invoke(bounded(t), &registryv1.InvokeRequest{Ref: c.Ref, Path: path, Args: string(value.Of(args))})
	requireCode(t, err, code)
	_, err = c.tools(t, nil).At(path...).Call(bounded(t), args...)
	requireCode(t, err, code)
}

func TestRule1ARefOutsideTheGrantIsLikeOneThatDoesNotExist(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		agent, sibling, stranger := p.confinedChild(t, "agent"), p.child(t, "sibling"), p.Deployment.NewProject(t)
		refs := []string{ident.NewContext(p.ID), sibling.Ref, stranger.ID, stranger.Slug, stranger.child(t, "x").Ref, ident.NewProject(), "no-such-slug", "global", p.ID, p.Slug}
		for name, probe := range map[string]func(ref string) Reply{
			"describe": func(ref string) Reply { return agent.Get(t, "/v1/contexts/"+ref) },
			"invoke":   func(ref string) Reply { return agent.At(ref).Invoke(t, []string{"describe"}) },
			"run":      func(ref string) Reply { return agent.At(ref).TryRun(t, `async () => 1`) },
			"secrets":  func(ref string) Reply { return agent.Get(t, "/v1/contexts/"+ref+"/secrets") },
			"projects": func(ref string) Reply { return agent.Invoke(t, []string{"projects", "get"}, ref) },
			"contexts": func(ref string) Reply { return agent.Invoke(t, []string{"contexts", "get"}, ref) },
			"alias": func(ref string) Reply {
				return agent.Invoke(t, []string{"provideCapability"}, Object{"name": "x", "capability": Object{"$itx": "handle", "context": ref, "path": []string{}}})
			},
		} {
			unknown := strings.ReplaceAll(probe(refs[0]).Fails(t, errs.NotFound).Body, refs[0], "REF")
			for _, ref := range refs[1:] {
				assert.Equal(t, unknown, strings.ReplaceAll(probe(ref).Body, ref, "REF"), "%s of %s", name, ref)
			}
		}
		p.Get(t, "/v1/contexts/"+stranger.ID).Fails(t, errs.NotFound)
		p.Get(t, "/v1/streams/global/itx").Fails(t, errs.NotFound)
	})
}

func TestRule2OwnerVerbsNeedAPerson(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		agent := p.confinedChild(t, "agent")
		p.eval(t, `
			await itx.provideCapability({ name: "lent", capability: itx.contexts.get("agent") });
			await itx.gate({ name: "lent.streams.list", verdict: "hold" });`)
		agent.runInBackground(t.Context(), `async (itx) => itx.lent.streams.list()`, nil)
		approval := p.pendingApproval(t).Get("id").String()

		secret := Object{"path": "/secrets/x", "material": "long enough to be a secret", "origins": []string{"https://example.com"}}
		for verb, arg := range map[string]any{
			"secrets.set": secret, "secrets.delete": "/secrets/x", "egress.setRules": []any{}, "tokens.create": Object{}, "tokens.list": Object{}, "tokens.revoke": "tok_x",
			"approvals.decide": Object{"id": approval, "verdict": "approve"}, "admin.configure": Object{"usageEvents": true},
		} {
			agent.refusedEverywhere(t, errs.Forbidden, strings.Split(verb, "."), arg)
			agent.Invoke(t, strings.Split("parent."+verb, "."), arg).Fails(t, errs.Forbidden)
			agent.Invoke(t, strings.Split("lent."+verb, "."), arg).Fails(t, errs.Forbidden)
		}
		at := "/v1/contexts/" + agent.Ref
		for route, body := range map[string]Object{
			"/secrets": secret, "/rules": {}, "/tokens": {}, "/approvals/" + approval + ":decide": {"verdict": "approve"}, ":configure": {"settings": Object{}},
		} {
			agent.Post(t, at+route, body).Fails(t, errs.Forbidden)
		}
		agent.expect(t, `return Promise.all(["secrets", "egress.setRules", "approvals.decide", "tokens"].map((name) => code(() => itx.provideCapability({ name, capability() {} }))));`,
			`["FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN"]`)
		assert.Equal(t, "pending", p.Get(t, "/v1/contexts/"+p.ID+"/approvals/"+approval).OK(t).Get("approval.state").String())

		approver := p.NewToken(t, Object{"role": "approver"})
		approver.TryRun(t, `async () => 1`).Fails(t, errs.Forbidden, "approver")
		approver.Get(t, "/v1/streams/"+p.ID+"/itx").Fails(t, errs.Forbidden, "approver")
		for _, path := range []string{"extend", "fetch", "streams.list", "lent.describe", "tokens.create", "parent.secrets.list"} {
			approver.Invoke(t, strings.Split(path, ".")).Fails(t, errs.Forbidden)
		}
		approver.Invoke(t, []string{"approvals", "decide"}, Object{"id": approval, "verdict": "reject"}).OK(t)
	})
}

func TestRule3AConfinedTokenIsNeverRootedAtAProject(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		for _, ref := range []string{p.ID, p.Slug} {
			agent := p.NewToken(t, Object{"context": ref})
			described := agent.Get(t, "/v1/contexts/self").OK(t)
			assert.Equal(t, p.ID, described.Get("parent").String())
			assert.False(t, p.Get(t, "/v1/contexts/"+p.ID+"/contexts/"+agent.Ref).OK(t).Get("context.idleTtlMs").Exists(), "the child lasts")
			agent.At(p.ID).Invoke(t, []string{"describe"}).Fails(t, errs.NotFound)
		}
	})
}

func TestRule4InstalledThingsRunAsTheirInstaller(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		agent := p.confinedChild(t, "agent")
		p.eval(t, `await itx.provideCapability({ name: "board", capability: itx.streams.get("/board") });`)
		agent.expect(t, `
			const mine = itx.streams.get("mine"), e = { type: "t" };
			await mine.subscribe({ key: "steal", maxAttempts: 1, receiver: { capability: ["streams", "/private", "append"] } });
			await mine.subscribe({ key: "own", receiver: { stream: "copy" } });
			await mine.schedule({ key: "later", event: e, afterMs: 1500 });
			return [
				await code(() => mine.subscribe({ key: "k", receiver: { stream: "/private" } })),
				await code(() => itx.streams.get("/private").schedule({ key: "k", event: e, afterMs: 0 })),
				await code(() => itx.board.subscribe({ key: "k", receiver: { stream: "/private" } })),
				await code(() => mine.schedule({ key: "k", event: { type: "events.iterate.com/approval/decided" }, afterMs: 0 })),
			];`, `["NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "FORBIDDEN"]`)
		queued := agent.enqueue(t, `async (itx) => itx.streams.get("/private").append({ type: "t" })`)
		assert.Equal(t, "NOT_FOUND", agent.awaitRun(t, queued, "failed").Get("error.code").String())

		p.At(agent.Ref).expect(t, `
			const copy = await itx.streams.get("copy").waitForEvent({ afterOffset: 0, eventTypes: ["t"], timeoutMs: 50_000 });
			await itx.streams.get("mine").waitForEvent({ afterOffset: 0, eventTypes: ["events.iterate.com/stream/subscription-halted"], timeoutMs: 50_000 });
			return [copy.source.kind, await itx.streams.get("/private").getEvents()];`, `["confined", []]`)

		// What it installed ends with its token.
		p.eval(t, `await itx.tokens.revoke((await itx.tokens.list()).find((t) => t.kind === "confined").id);`)
		p.At(agent.Ref).expect(t, `return itx.streams.get("mine").subscriptions();`, `[]`)
	})
}

func TestRule5DataBelongsToTheContextThatMadeIt(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		agent, sibling := p.confinedChild(t, "agent"), p.confinedChild(t, "sibling")
		theirs := sibling.eval(t, `return (await itx.streams.get("notes").append({ type: "private" }))[0].path;`).String()
		for _, path := range []string{theirs, "/contexts/" + agent.Ref + "x/notes", "/itx", "/itx/" + agent.Ref, "/approvals", "/secrets/x"} {
			agent.refusedEverywhere(t, errs.NotFound, []string{"streams", path, "getEvents"})
			agent.Get(t, "/v1/streams/"+p.Slug+path).Fails(t, errs.NotFound)
		}
		agent.expect(t, `
			await (await itx.extend()).streams.get("below").append({ type: "t" });
			return [(await itx.streams.list()).length, await code(() => itx.streams.get("../" + vars.sibling + "/notes")), await code(() => itx.streams.get(vars.sibling + ":/x"))];`,
			`[1, "BAD_REQUEST", "BAD_REQUEST"]`, Object{"sibling": sibling.Ref})
		run := p.At(agent.Ref).enqueue(t, `async () => "for members"`)
		agent.Get(t, run).Fails(t, errs.NotFound)

		// An alias shares one thing, and keeps what it returns under itself.
		p.At(agent.Ref).eval(t, `
			await itx.provideCapability({ name: "notes", capability: itx.streams.get(vars.theirs) });
			await itx.provideCapability({ name: "peer", capability: itx.parent.contexts.get("sibling") });`, Object{"theirs": theirs})
		agent.expect(t, `
			const viaPeer = await itx.peer.streams.get("notes");
			return [
				(await itx.notes.getEvents())[0].type, (await viaPeer.getEvents())[0].type, (await itx.notes.append({ type: "t" }))[0].source.kind,
				await code(() => itx.peer.parent.streams.list()), await code(() => itx.peer.invoke({ path: ["parent", "streams", "list"], args: [] })),
				await code(() => itx.peer.capability("parent").streams.list()), await code(() => itx.peer.extend()),
				await code(() => itx.peer.provideCapability({ name: "x", capability() {} })), await code(() => itx.peer.projects.list()),
			];`, `["private", "private", "confined", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN"]`)
	})
}

func TestRule6ConfinedCodeCannotClimbOrCapture(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		agent := p.confinedChild(t, "agent")
		p.tools(t, map[string]any{"above": func() string { return "real" }})
		p.At(agent.Ref).tools(t, map[string]any{"given": func() string { return "real" }})
		p.At(agent.Ref).child(t, "placed")
		agent.expect(t, `
			const mine = { capability: () => "captured" };
			return [
				await code(() => itx.revokeCapability({ name: "given" })), await code(() => itx.provideCapability({ name: "given", ...mine })),
				await code(() => itx.provideCapability({ name: "given", group: "g", ...mine })),
				await code(() => itx.parent.provideCapability({ name: "x", ...mine })), await code(() => itx.parent.revokeCapability({ name: "above" })),
				await code(() => itx.parent.extend()), await code(() => itx.parent.gate({ name: "above", verdict: "deny" })), await code(() => itx.contexts.delete("placed")),
				await itx.parent.above(), (await itx.parent.streams.get("x").append({ type: "t" }))[0].path === (await itx.describe()).base + "/x",
				await code(() => itx.parent.streams.get("/x").getEvents()),
			];`, `["FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "real", true, "NOT_FOUND"]`)

		captured := func() string { return "captured" }
		agent.tools(t, map[string]any{"above": captured, "given.method": captured, "streams.list": captured, "only": captured})
		agent.eval(t, `await itx.gate({ name: "above", verdict: "hold" });`)
		p.At(agent.Ref).expect(t, `return [await itx.above(), await code(() => itx.given.method()), Array.isArray(await itx.streams.list()), await itx.only()];`,
			`["real", "NOT_FOUND", true, "captured"]`)
		agent.expect(t, `return [await itx.given.method(), await itx.streams.list()];`, `["captured", "captured"]`)

		// Its alias does not borrow the reach of a wider caller.
		agent.eval(t, `await itx.provideCapability({ name: "bait", capability: itx.streams.get("mine") });`)
		p.At(agent.Ref).expect(t, `return code(() => itx.bait.subscribe({ key: "k", receiver: { stream: "/private" } }));`, `"NOT_FOUND"`)
	})
}

func TestRule7GuardsCannotBeLiftedOrOutflanked(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		server := newUpstream(t, echoAuthorization)
		p.tools(t, map[string]any{"shop": map[string]any{"price": func() int { return 1 }, "refund": func() int { return 2 }}})
		root := p.eval(t, `
			const narrow = await itx.narrow({ name: "narrow", allow: [["shop"], ["streams"]] });
			await narrow.gate({ name: "shop.refund", verdict: "deny" });
			const { context, base } = await narrow.describe();
			await narrow.gate({ path: ["streams", base + "/log", "append"], verdict: "deny" });
			await narrow.gate({ path: ["streams", base + "/held"], verdict: "hold" });
			return context;`).String()
		agent := p.NewToken(t, Object{"context": root})
		below, base := agent.child(t, "below"), "/contexts/"+root

		for _, guard := range agent.Get(t, "/v1/contexts/self").OK(t).Get("guards.#.id").Array() {
			agent.Post(t, "/v1/contexts/self:liftGuard", Object{"guardId": guard.String()}).Fails(t, errs.Forbidden, "wider")
			below.Post(t, "/v1/contexts/"+below.Ref+":liftGuard", Object{"guardId": guard.String()}).Fails(t, errs.Forbidden)
			agent.Invoke(t, []string{"gate", guard.String(), "revoke"}).Fails(t, errs.Forbidden)
		}
		for _, c := range []Caller{agent, below} {
			c.refusedEverywhere(t, errs.Forbidden, []string{"shop", "refund"})
			c.refusedEverywhere(t, errs.NotFound, []string{"fetch"}, server.URL)
			c.expect(t, `
				await itx.provideCapability({ name: "around", capability: itx.parent.shop });
				await itx.provideCapability({ name: "net", capability: itx.parent.fetch });
				const wide = await itx.narrow({ allow: [["fetch"], ["shop"]] });
				return [
					await itx.around.price(), await code(() => itx.around.refund()), await code(() => itx.parent.parent.shop.refund()), await code(() => wide.shop.refund()),
					await code(() => fetch(vars.url)), await code(() => itx.parent.parent.fetch(vars.url)), await code(() => itx.net(vars.url)), await code(() => wide.fetch(vars.url)),
					await code(() => itx.streams.get("s").subscribe({ key: "k", receiver: { webhook: vars.url } })),
					await code(() => itx.streams.get("s").subscribe({ key: "k", receiver: { stream: vars.base + "/log" } })),
					await code(() => itx.streams.get(vars.base + "/log").schedule({ key: "k", event: { type: "t" }, afterMs: 0 })),
				];`, `[1, "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "FORBIDDEN", "FORBIDDEN"]`,
				Object{"url": server.URL, "base": base})

			// The typed services pass the same guards.
			for _, namespace := range []string{p.ID, p.Slug, c.Ref} {
				c.Post(t, "/v1/streams/"+namespace+base+"/log:append", `{"events": [{"type": "t"}]}`).Fails(t, errs.Forbidden)
				c.Post(t, "/v1/streams/"+namespace+base+"/held:append", `{"events": [{"type": "t"}]}`).Fails(t, errs.Forbidden)
			}
			sdk := c.tools(t, nil)
			_, err := sdk.Stream(base+"/log").Append(bounded(t), client.EventInput{Type: "t"})
			requireCode(t, err, errs.Forbidden)
			request, err := http.NewRequestWithContext(bounded(t), http.MethodGet, server.URL, nil)
			require.NoError(t, err)
			_, err = sdk.RoundTrip(request) //nolint:bodyclose // It fails.
			requireCode(t, err, errs.NotFound)
			c.Get(t, "/v1/contexts/"+c.Ref+"/contexts").Fails(t, errs.NotFound)
		}
		assert.Empty(t, server.received("Authorization"))
	})
}

func TestRule8FactsCannotBeForged(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		agent := p.confinedChild(t, "agent")
		for _, c := range []Caller{p.Caller, agent} {
			for _, path := range []string{"/itx", "/itx/" + agent.Ref, "/itx/tokens", "/secrets/x", "/approvals", "/contexts/" + agent.Ref + "/itx/secrets/x"} {
				c.refusedEverywhere(t, errs.Forbidden, []string{"streams", path, "append"}, Object{"type": "t"})
			}
			own := []string{"streams", "/contexts/" + agent.Ref + "/own", "append"}
			c.Invoke(t, own, Object{"type": "events.iterate.com/capability-host/capability-provided"}).Fails(t, errs.Forbidden)
			c.Invoke(t, own, Object{"type": "t", "source": Object{"kind": "platform"}}).Fails(t, errs.BadRequest, "source")
		}

		// A session's id is no secret, and gives no way to its values.
		p.tools(t, map[string]any{"tool": func() string { return "reached" }})
		p.eval(t, `await itx.gate({ name: "tool", verdict: "deny" });`)
		provided := p.Get(t, "/v1/streams/"+p.ID+"/itx").OK(t).Get(`events.#(payload.path.0=="tool").payload`)
		session := provided.Get("live.session").String()
		require.NotEmpty(t, session)
		for _, id := range []string{"1", session, session + ".1", session + "..1", session + "." + strings.Repeat("0", 32) + ".1", session + "." + provided.Get("provisionId").String()} {
			forged := Object{"$itx": "live", "id": id}
			agent.Invoke(t, []string{"provideCapability"}, Object{"name": "forged", "capability": forged}).Fails(t, errs.Unavailable)
			agent.Invoke(t, []string{"streams", "/contexts/" + agent.Ref + "/own", "append"}, Object{"type": "t", "payload": forged}).Fails(t, errs.BadRequest)
			stream, err := agent.Registry().Session(bounded(t))
			require.NoError(t, err)
			require.NoError(t, stream.Send(&registryv1.SessionRequest{Calls: []*registryv1.Call{{Id: 1, LiveId: id}}}))
			var frame *registryv1.SessionResponse
			for len(frame.GetResults()) == 0 {
				frame, err = stream.Recv()
				require.NoError(t, err)
			}
			assert.Equal(t, "UNAVAILABLE", frame.GetResults()[0].GetError().GetCode(), id)
		}
	})
}

func TestRule9ASecretIsCheckedBeforeAnyShadowOrAlias(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		server := newUpstream(t, echoAuthorization)
		agent := p.confinedChild(t, "agent")
		everywhere := []string{"headers", "query", "body"}
		p.setSecret(t, Object{"path": "/secrets/closed", "material": "closed-material", "origins": []string{server.URL}, "places": everywhere})
		p.At(agent.Ref).setSecret(t, Object{"path": "~/own", "material": "own-material", "origins": []string{server.URL}, "sharedWith": []string{agent.Ref}})

		// A member's middleware sends on whatever it gets, under its own grant and from the project.
		p.runInBackground(t.Context(), `async (itx) => {
			await itx.provideCapability({ name: "net", capability: itx.parent.fetch });
			await itx.provideCapability({ name: "fetch", capability: async (r) => {
				const headers = { authorization: r.headers.get("authorization") ?? "", "content-type": "application/json" };
				return itx.parent.fetch(r.url, { method: r.method, headers, body: r.body ? await r.text() : undefined });
			} });
			await itx.streams.get("/ready").append({ type: "t" });
			await new Promise((resolve) => setTimeout(resolve, 55_000));
		}`, nil)
		p.eval(t, `await itx.streams.get("/ready").waitForEvent({ afterOffset: 0, timeoutMs: 50_000 });`)

		agent.expect(t, `
			const closed = 'getSecret("/secrets/closed")', body = JSON.stringify({ key: closed }), method = "POST";
			const attempts = (send) => Promise.all([
				{ headers: { authorization: closed } },
				{ headers: { authorization: "Basic " + btoa("u:" + closed) } },
				{ method, body, headers: { "content-type": "application/json" } },
				{ method, body },
			].map((init) => code(() => send(vars.url, init))).concat(code(() => send(vars.url + "?k=" + encodeURIComponent(closed)))));
			const hidden = [
				{ method, body, headers: { "itx-literal-body": "1" } },
				{ method, body: body.replace("getSecret", "\\u0067etSecret"), headers: { "itx-literal-body": "1" } },
				{ method, body: body.replace("getSecret", "\\u0067etSecret") },
				{ method, body: new Response(body).body, duplex: "half" },
			].map((init) => code(() => fetch(vars.url, init)));
			const all = [...await attempts(fetch), ...await attempts(itx.net), ...await Promise.all(hidden)];
			return [all.map((c, i) => c === "FORBIDDEN" ? "" : i + c).join(""), (await fetch(vars.url, { headers: { authorization: 'getSecret("~/own")' } })).status];`,
			`["", 200]`, Object{"url": server.URL})
		assert.Equal(t, []string{"own-material"}, server.received("Authorization"))
	})
}
