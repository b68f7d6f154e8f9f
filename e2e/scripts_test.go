package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestAScriptHasTypeScriptVarsLogsAndTheWebGlobals(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		reply := p.TryRun(t, `
			interface Vars { who: string }
			enum Mood { Glad = "glad" }
			export default async (itx: unknown) => {
				console.warn("hello", (vars as Vars).who, { n: 1 });
				await new Promise((resolve) => setTimeout(resolve, 1));
				const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"));
				return [Mood.Glad, new URL("../b?q=1", "http://h/a/").href, btoa("hi"), new Uint8Array(digest)[0], structuredClone({ big: 2n ** 64n }), crypto.randomUUID().length];
			};`, Object{"who": "you"}).OK(t)
		assert.JSONEq(t, `["glad", "http://h/b?q=1", "aGk=", 186, {"big": 18446744073709551616}, 36]`, reply.Get("result").Raw)
		assert.JSONEq(t, `[{"level": "warn", "message": "hello you { n: 1 }"}]`, reply.Get("logs").Raw)
	})
}

func TestAScriptsErrorHasItsLineAndItsLogs(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		reply := p.TryRun(t, "async (itx: unknown) => {\n  type T = string;\n  console.log(\"before\");\n  throw new RangeError(\"too far\");\n}").
			Fails(t, errs.CapabilityError, "too far", "script.ts:4")
		assert.Equal(t, "before", reply.Get("details.logs.0.message").String())
		run := p.Get(t, "/v1/contexts/"+p.ID+"/runs/"+reply.Get("details.executionId").String()).OK(t)
		assert.Equal(t, "failed", run.Get("state").String())
		p.TryRun(t, "async (itx) => {\n  let x = ;\n}").Fails(t, errs.BadRequest, "script.ts:2")
	})
}

func TestARunawayScriptEndsAndOthersCarryOn(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		for _, code := range []string{`async () => { for (;;); }`, `async () => /^(a+)+$/.test("a".repeat(64) + "b")`} {
			p.Post(t, "/v1/contexts/"+p.ID+":run", Object{"code": code, "timeoutMs": 700}).Fails(t, errs.Timeout, "700ms")
			p.expect(t, `return 1;`, `1`)
		}
		p.TryRun(t, `async () => { await new Promise(() => {}); }`).Fails(t, errs.CapabilityError, "can never settle")
		p.TryRun(t, `async () => { const f = () => f() + 1; return f(); }`).Fails(t, errs.LimitExceeded, "stack")
		p.TryRun(t, `async () => { for (const all = []; ; ) all.push(new Uint8Array(8 << 20)); }`).Fails(t, errs.LimitExceeded, "memory")
		p.expect(t, `return 1;`, `1`)
	})
}

func TestAScriptsEndDisposesOfWhatItProvided(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		provider := p.runInBackground(t.Context(), `async (itx) => {
			const called = new Promise((resolve) => itx.provideCapability({ name: "twice", capability: async (f) => { resolve(); return 2 * await f(); } })
				.then(() => itx.streams.get("/ready").append({ type: "t" })));
			await called;
			await itx.streams.get("/ready").waitForEvent({ afterOffset: 1, timeoutMs: 50_000 });
			throw new Error("the end");
		}`, nil)
		p.Via(1).expect(t, `
			await itx.streams.get("/ready").waitForEvent({ afterOffset: 0, timeoutMs: 50_000 });
			const result = await itx.twice(() => 21);
			await itx.streams.get("/ready").append({ type: "t" });
			return result;`, `42`)
		receive(t, provider).Fails(t, errs.CapabilityError, "the end")
		p.Invoke(t, []string{"twice"}).Fails(t, errs.NotFound)
	})
}

func TestOnlyHashesOfAnOwnersRunAreJournaled(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const script = `async () => { console.log("in-log"); return "in-" + "result" + vars.v.length; /* in-code */ }`
		agent := p.confinedChild(t, "agent")
		journal := func(path string) Reply { return p.Get(t, "/v1/streams/"+p.ID+path).OK(t) }
		p.Run(t, script, Object{"v": "in-vars"})
		agent.Run(t, script, Object{"v": "in-vars"})
		p.TryRun(t, `async () => { throw new Error("in-" + "error"); }`).Fails(t, errs.CapabilityError)
		for _, text := range []string{"in-log", "in-result", "in-code", "in-vars"} {
			assert.NotContains(t, journal("/itx").Body, text)
			assert.Contains(t, journal("/itx/"+agent.Ref).Body, text)
		}
		assert.NotContains(t, journal("/itx").Body, "in-error")
		assert.JSONEq(t, `["events.iterate.com/capability-host/context-created", "events.iterate.com/capability-host/script-run-requested",
			"events.iterate.com/capability-host/script-run-settled"]`, journal("/itx/"+agent.Ref).Get("events.#.type").Raw)
	})
}

func TestAQueuedRunHasNoOwnerVerbs(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		run := p.enqueue(t, `async (itx) => itx.tokens.create({}).catch((error) => error.code)`)
		assert.Equal(t, "FORBIDDEN", p.awaitRun(t, run, "succeeded").Get("result").String())
	})
}

func TestContextsAndQueuedRunsOutlastACrash(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{}, func(t *testing.T, p *Project) {
		agent := p.confinedChild(t, "agent")
		p.eval(t, `
			await itx.provideCapability({ name: "inbox", capability: itx.streams.get("/inbox") });
			await itx.gate({ name: "inbox.getEvents", verdict: "deny" });`)
		// Sixteen fill the members' places, so the one after them has not started.
		var started []string
		for i := range 16 {
			started = append(started, p.enqueue(t, fmt.Sprintf(`async (itx) => {
				await itx.provideCapability({ name: "mock%d", capability() {} });
				await itx.inbox.append({ type: "started" });
				await new Promise((resolve) => setTimeout(resolve, 500_000));
			}`, i)))
		}
		p.eval(t, `await itx.streams.get("/inbox").waitForEvent({ afterOffset: 15, timeoutMs: 50_000 });`)
		waiting := p.enqueue(t, `async (itx) => (await itx.inbox.append({ type: "late" }))[0].offset`)
		p.awaitRun(t, waiting, "queued")

		p.Deployment.crashService(t, "registry")
		assert.EqualValues(t, 17, p.awaitRun(t, waiting, "succeeded").Get("result").Int())
		for _, run := range started {
			assert.Contains(t, p.awaitRun(t, run, "failed").Get("error.message").String(), "may have run")
		}
		agent.expect(t, `return [await code(() => itx.inbox.getEvents()), await code(() => itx.mock0()), (await itx.describe()).capabilities[0].name];`,
			`["FORBIDDEN", "NOT_FOUND", "inbox"]`)
		assert.EqualValues(t, 17, p.Get(t, "/v1/streams/"+p.ID+"/inbox").OK(t).Get("headOffset").Int(), "nothing ran twice")
	})
}

func TestAnIDPast2To53GoesBackWithItsDigits(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"id": 9007199254740993, "asked": %q}`, r.Method+" "+r.URL.Path)
		})
		reply := p.eval(t, `
			const responses = { 200: { description: "" } }, parameters = [{ name: "id", in: "path", required: true, schema: { type: "integer" } }];
			const paths = { "/notes": { get: { operationId: "first", responses } }, "/notes/{id}": { delete: { operationId: "drop", parameters, responses } } };
			await itx.openapi.mount({ name: "notes", spec: { openapi: "3.0.0", info: { title: "", version: "1" }, servers: [{ url: vars.url }], paths } });
			const note = await itx.notes.first(), stream = itx.streams.get("/notes");
			await stream.append({ type: "seen", payload: note });
			await stream.append({ type: "copied", payload: (await stream.getEvents()).at(-1).payload });
			return [(await itx.notes.drop({ path: { id: note.id } })).asked, JSON.stringify((await stream.getEvents()).at(-1).payload)];`, Object{"url": api.URL})
		assert.Equal(t, "DELETE /notes/9007199254740993", reply.Get("0").String())
		assert.Contains(t, reply.Get("1").String(), `"id":9007199254740993`)
	})
}
