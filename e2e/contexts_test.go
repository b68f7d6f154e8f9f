package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/wire/errs"
)

func TestTheTourRunsWithNothingElse(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	for i, held := range []string{"waiting", "refunded order 42", "waiting"} {
		assert.JSONEq(t, fmt.Sprintf(`{
			"shadowed": {"price": {"item": "tea", "cents": 1200}, "refund": "would refund 500 cents", "refundInParent": "refunded 500 cents"},
			"gated": "FORBIDDEN", "offset": %d, "held": %q,
			"seen": {"url": "https://shop.example/orders", "authorization": "Bearer getSecret(\"/secrets/tour\")"}
		}`, i+1, held), f.cli(t, "run", "examples/tour.ts").OK(t))
	}
}

func TestTheNearestContextAndThenTheLongestPrefixAnswers(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			const named = (who) => ({ call: ({ path, args }) => [who, ...path, ...args].join(" ") });
			const child = await itx.extend(), grandchild = await child.extend();
			await itx.provideCapability({ name: "a", capability: named("a") });
			await itx.provideCapability({ name: "a.b.c", capability: named("abc") });
			await child.provideCapability({ path: ["a", "b"], capability: named("child") });
			const seen = [
				await itx.a.b.c.d(1), await itx.a.b.x(), await grandchild.a.b.c(), await grandchild.a.x(2, 3),
				await child.parent.a.b.c(), await child.invoke({ path: ["a", "b"], args: [4] }), await child.capability("a.b").y(),
			];
			await child.revokeCapability({ name: "a.b" });
			return [...seen, await grandchild.a.b.c()];`,
			`["abc d 1", "a b x", "child c", "a x 2 3", "abc", "child 4", "child y", "abc"]`)
	})
}

func TestADefaultIsShadowedAndComesBack(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			const shadow = await itx.provideCapability({ name: "streams.list", capability: async () => ["shadow", (await itx.parent.streams.list({ prefix: "/s" })).length] });
			await itx.streams.get("/s").append({ type: "t" });
			const during = await itx.streams.list();
			await shadow.revoke();
			return [during, (await itx.streams.list({ prefix: "/s" })).map((s) => s.path), await says(() => itx.revokeCapability({ name: "streams" }), "shadow")];`,
			`[["shadow", 1], ["/s"], "BAD_REQUEST"]`)
	})
}

func TestAnOldProvisionCannotRevokeANewerOne(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			const old = await itx.provideCapability({ name: "f", capability: () => "old" });
			await itx.provideCapability({ name: "f", capability: () => "new" });
			await old.revoke();
			{
				using scoped = await itx.provideCapability({ name: "g", capability: () => 1 });
				using alias = await itx.provideCapability({ name: "h", capability: itx.f });
			}
			return [await itx.f(), await code(() => itx.g()), await itx.h()];`,
			`["new", "NOT_FOUND", "new"]`)
		p.expect(t, `return (await itx.describe()).capabilities.filter((e) => !e.from).map((e) => [e.name, e.kind]);`, `[["h", "alias"]]`)
	})
}

func TestDescribeListsOwnEntriesFirst(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		described := p.eval(t, `
			const child = await itx.extend({ name: "child" });
			await itx.provideCapability({ name: "both", capability: () => 1 });
			await itx.provideCapability({ name: "above", capability: () => 1 });
			await child.provideCapability({ name: "both", capability: () => 2, instructions: "Two.", types: "() => 2", meta: { $itx: "kept" } });
			await itx.gate({ name: "above.x", verdict: "deny", beforeProvided: true });
			const { capabilities, guards, ...rest } = await child.describe();
			return { ...rest, guards, entries: capabilities.slice(0, 3).map(({ meta, ...e }) => ({ ...e, meta: meta?.$itx, instructions: e.instructions?.slice(0, 4) })) };`)
		assert.JSONEq(t, `[
			{"name": "both", "path": ["both"], "kind": "live", "connected": true, "instructions": "Two.", "types": "() => 2", "meta": "kept"},
			{"name": "above", "path": ["above"], "kind": "live", "connected": true, "from": "`+p.ID+`"},
			{"name": "fetch", "path": ["fetch"], "kind": "loopback", "from": "defaults", "instructions": "fetc"}
		]`, described.Get("entries").Raw)
		assert.Equal(t, p.ID, described.Get("guards.0.from").String())
		assert.Equal(t, "/contexts/"+described.Get("context").String(), described.Get("base").String())
		assert.Equal(t, described.Get("context").String(), p.child(t, "child").Ref, "a repeated name is the same context")
	})
}

func TestMistakesAreNamed(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		vars := Object{"url": unreachedServer(t)}
		for script, want := range map[string][2]string{
			`itx.stream.get("/x")`:                                               {"NOT_FOUND", `did you mean "streams"?`},
			`itx.streams.get("/x").apend({})`:                                    {"NOT_FOUND", `did you mean "append"?`},
			`itx.streams.get("/x").append({ kind: "t" })`:                        {"BAD_REQUEST", `events[0].kind`},
			`itx.streams.get("/x").getEvents({ namespace: "global" })`:           {"BAD_REQUEST", `unknown field "namespace"`},
			`itx.streams.get("/a//b")`:                                           {"BAD_REQUEST", "empty segment"},
			`itx.provideCapability({ name: "extend", capability() {} })`:         {"BAD_REQUEST", "reserved"},
			`itx.provideCapability({ name: "a.then", capability() {} })`:         {"BAD_REQUEST", "reserved"},
			`itx.provideCapability({ path: ["__proto__"], capability() {} })`:    {"BAD_REQUEST", "reserved"},
			`itx.provideCapability({ name: "a..b", capability() {} })`:           {"BAD_REQUEST", "empty segment"},
			`itx.provideCapability({ capability() {} })`:                         {"BAD_REQUEST", "either a name"},
			`itx.provideCapability({ name: "a", capability: 5 })`:                {"BAD_REQUEST", "must be a function"},
			`itx.provideCapability({ name: "a", capability: itx.a.b })`:          {"BAD_REQUEST", "call itself"},
			`itx.provideCapability({ name: "a", capability: {type:"loopback"}})`: {"BAD_REQUEST", "only the platform"},
			`itx.revokeCapability({ name: "nothing" })`:                          {"NOT_FOUND", "no entry"},
			`itx.gate({ name: "a", verdict: "maybe" })`:                          {"BAD_REQUEST", "verdict"},
			`itx.gate({ name: "a", verdict: "deny", condition: "args[" })`:       {"BAD_REQUEST", "CEL"},
			`itx.gate({ name: "secrets", verdict: "hold" })`:                     {"BAD_REQUEST", "cannot be held"},
			`itx.narrow({ allow: [[]] })`:                                        {"BAD_REQUEST", "allow[0]"},
			`itx.extend({ title: "x" })`:                                         {"BAD_REQUEST", `unknown field "title"`},
			`itx.parent.parent.fetch(vars.url)`:                                  {"NOT_FOUND", "no parent"},
			`itx.contexts.get("nobody")`:                                         {"NOT_FOUND", "nobody"},
			`itx.projects.create({ slug: "mine" })`:                              {"FORBIDDEN", "admin"},
		} {
			p.TryRun(t, "async (itx) => "+script, vars).Fails(t, errs.Code(want[0]), want[1])
		}
	})
}

func TestCyclesAndDeepChainsEndInErrors(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			await itx.provideCapability({ name: "self", capability: () => itx.self() });
			await itx.provideCapability({ name: "ping", capability: itx.pong });
			await itx.provideCapability({ name: "pong", capability: itx.ping });
			return [
				await says(() => itx.self(), "cycle"), await says(() => itx.ping(), "cycle"),
				await says(async () => { for (let c = itx; ; ) c = await c.extend(); }, "32 deep"),
			];`, `["LIMIT_EXCEEDED", "LIMIT_EXCEEDED", "LIMIT_EXCEEDED"]`)
	})
}

func TestGuardsOutlastRemountingAndSeeEverySpelling(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			const child = await itx.extend();
			const gate = await itx.gate({ name: "pay", verdict: "deny", beforeProvided: true, condition: "args[0].amount > 50" });
			await child.provideCapability({ name: "pay", capability: ({ amount }) => amount });
			await itx.gate({ path: ["streams", "/ledger", "append"], verdict: "deny" });
			const e = { type: "t" };
			const seen = [
				await child.pay({ amount: 50 }, () => {}), await code(() => child.pay({ amount: 51 })), await code(() => child.pay({ amount: 51n })),
				await code(() => child.pay({ amount: "51" })), await code(() => child.pay({})),
				await code(() => child.streams.get("/ledger").append(e)), await code(() => itx.streams.get("ledger").append(e)),
				await code(() => itx.streams.get(vars.slug + ":/ledger").append(e)), await code(() => itx.invoke({ path: ["streams", "get", "ledger", "append"], args: [e] })),
				await code(() => itx.streams.get("/ledger").getEvents()), await code(() => itx.streams.get("/other").append(e)),
			];
			await gate.revoke();
			return [...seen, await child.pay({ amount: 51 })];`,
			`[50, "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "FORBIDDEN", "OK", "OK", 51]`, Object{"slug": p.Slug})
		p.Post(t, "/v1/streams/"+p.Slug+"/ledger:append", `{"events": [{"type": "t"}]}`).Fails(t, errs.Forbidden, "gate")
	})
}

func TestANarrowedContextInheritsOnlyWhatIsListed(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			await itx.provideCapability({ name: "shop", capability: { price: () => 1, refund: () => 2 } });
			const allow = [["shop", "price"], ["streams", "/open"]];
			const narrow = await itx.narrow({ name: "narrow", allow }), below = await narrow.extend();
			await narrow.provideCapability({ name: "own", capability: () => 3 });
			return [
				await below.shop.price(), await below.own(), await code(() => below.shop.refund()), await code(() => below.fetch(vars.url)),
				await code(() => below.streams.get("/open").getEvents()), await code(() => below.streams.get("/closed").getEvents()),
				(await below.describe()).capabilities.map((e) => e.name),
				await code(() => itx.narrow({ name: "narrow", allow: allow.toReversed() })), await code(() => itx.narrow({ name: "narrow", allow: [["shop"]] })),
			];`, `[1, 3, "NOT_FOUND", "NOT_FOUND", "OK", "NOT_FOUND", ["own", "shop", "streams"], "OK", "CONFLICT"]`, Object{"url": unreachedServer(t)})
	})
}

func TestLiveStateFollowsAContext(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			const seen = [];
			let wake;
			const next = () => new Promise((resolve) => (wake = resolve));
			let changed = next();
			using watch = await itx.contexts.liveState.subscribe((state) => { seen.push(state.capabilities.map((e) => e.name)); wake(); });
			await changed;
			for (const name of ["a", "b"]) {
				changed = next();
				await itx.provideCapability({ name, capability() {} });
				await changed;
			}
			const { offset, state } = await itx.contexts.processor.snapshot();
			await itx.contexts.processor.waitUntilProcessed({ offset });
			return [seen, state.capabilities.length, await code(() => itx.contexts.processor.waitUntilProcessed({ offset: offset + 100, timeoutMs: 50 }))];`,
			`[[[], ["a"], ["a", "b"]], 2, "TIMEOUT"]`)
	})
}

func TestProjectsAreEventsOfGlobal(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		admin, slug := p.Deployment.Admin(), p.Slug+"-2"
		head := admin.Get(t, "/v1/streams/global/itx?limit=1").OK(t).Get("headOffset").Raw // Other tests fill this stream too.
		id := admin.eval(t, `
			const project = await itx.projects.create({ slug: vars.slug });
			await project.streams.get("/kept").append({ type: "t" });
			return (await itx.projects.get(vars.slug).describe()).context;`, Object{"slug": slug}).String()
		admin.Post(t, "/v1/projects", Object{"slug": slug}).Fails(t, errs.Conflict, slug)
		admin.Post(t, "/v1/projects", Object{"slug": "Not A Slug"}).Fails(t, errs.BadRequest, "lower-case")
		admin.Get(t, "/v1/contexts/default").OK(t)
		p.expect(t, `return (await itx.projects.list()).map((p) => p.slug);`, `["`+p.Slug+`"]`)
		both := admin.NewToken(t, Object{"projects": []string{p.Slug, slug}}).At(p.ID)
		both.expect(t, `return (await itx.projects.get(vars.slug).streams.get("/kept").getEvents()).length;`, `1`, Object{"slug": slug})
		member := admin.At(id).NewToken(t, Object{})

		admin.Do(t, http.MethodDelete, "/v1/projects/"+slug, nil).OK(t)
		admin.Get(t, "/v1/contexts/"+id).Fails(t, errs.NotFound)
		eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, http.StatusUnauthorized, member.Get(t, "/v1/projects").Status)
		})
		types := admin.Get(t, "/v1/streams/global/itx?limit=10000&afterOffset="+head).OK(t).Get(`events.#(payload.id=="` + id + `")#.type`)
		assert.JSONEq(t, `["events.iterate.com/project/created", "events.iterate.com/project/deleted"]`, types.Raw)

		again := admin.Post(t, "/v1/projects", Object{"slug": slug}).OK(t).Get("project.id").String()
		assert.JSONEq(t, `[]`, admin.Get(t, "/v1/streams/"+again+"/kept").OK(t).Get("events").Raw)
	})
}

func TestAProjectCanJournalEachCall(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			await itx.provideCapability({ name: "shop", capability: { price: () => 1, fail() { throw new Error("no"); } } });
			await itx.shop.price();
			await itx.admin.configure({ usageEvents: true });
			await itx.shop.price();
			await code(() => itx.shop.fail());
			const events = await itx.streams.get("/itx/usage").getEvents();
			return events.filter((e) => e.payload.name === "shop").map((e) => [e.payload.method, e.payload.code ?? "OK"]);`,
			`[["price", "OK"], ["fail", "CAPABILITY_ERROR"]]`)
	})
}
