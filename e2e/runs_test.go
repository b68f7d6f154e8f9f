package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func (c Caller) startRun(t *testing.T, code string, vars Object) (id string) {
	t.Helper()
	return c.Post(t, "/v1/contexts/"+c.Ref+"/runs", Object{"code": code, "vars": vars, "timeoutMs": 600_000}).OK(t).Get("executionId").String()
}

func (c Caller) runRoute(id string) string { return "/v1/contexts/" + c.Ref + "/runs/" + id }

func TestATraceHasEachCallAndNoSecret(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const marker = "the-marker-0123456789"
		api, model := newUpstream(t, echoAuthorization), p.confinedChild(t, "model")
		p.eval(t, `
			await itx.secrets.set({ path: "/secrets/key", material: "`+marker+`", origins: [vars.url], sharedWith: [vars.root] });
			await itx.egress.setRules([{ key: "all", match: { hosts: ["127.0.0.1"] }, verdict: "allow" }]);
			await itx.gate({ name: "workspace", verdict: "deny" })`, Object{"url": api.URL, "root": model.Ref})
		const code = `async (itx) => {
			const echoed = await (await fetch(vars.url + "/x?q=1", { headers: { authorization: 'getSecret("/secrets/key")' } })).text();
			const denied = await itx.workspace.readFile("a").catch((error) => error.code);
			const { signingSecret } = await itx.streams.get("s").subscribe({ key: "k", receiver: { webhook: vars.url } });
			return { denied, signingSecret: typeof signingSecret, id: crypto.randomUUID() };
		}`
		request := Object{"code": code, "vars": Object{"url": api.URL}, "key": "once"}
		ran := model.Post(t, "/v1/contexts/"+model.Ref+":run", request).OK(t)
		assert.Equal(t, ran.Body, model.Post(t, "/v1/contexts/"+model.Ref+":run", request).OK(t).Body)
		assert.Equal(t, []string{marker}, api.received("Authorization"))

		id := ran.Get("executionId").String()
		calls := p.Get(t, p.runRoute(id)+"/trace").OK(t).Get("calls")
		assert.JSONEq(t, `[{"method": "GET", "url": "`+api.URL+`/x?q=1", "status": 200, "secrets": ["/secrets/key"]}]`, calls.Get("0.requests").Raw)
		assert.Equal(t, "FORBIDDEN", calls.Get("1.error.code").Str)
		assert.NotEmpty(t, calls.Get("1.error.details.guardId").Str)
		assert.NotContains(t, calls.Raw, "whsec_")

		model.Invoke(t, []string{"streams", "list"}).OK(t)
		listed := model.eval(t, `return itx.runs.list({ since: new Date(Date.now() - 600000), state: "succeeded" })`)
		assert.JSONEq(t, `["call", "script"]`, listed.Get("#.kind").Raw)
		assert.Equal(t, 3, strings.Count(p.CLI(t, "runs", "list", "--token-id", listed.Get("0.tokenId").Str, "--since", "1d").OK(t), "run_"))
		assert.Equal(t, id, model.eval(t, `return itx.runs.list({ until: vars.at })`, Object{"at": listed.Get("1.createdAt").Str}).Get("0.executionId").Str)
		assert.NotContains(t, p.CLI(t, "runs", "list", "--until", "1d").OK(t), "run_")
		byKey := "/v1/contexts/" + model.Ref + "/runs?key=once"
		assert.JSONEq(t, `["`+id+`"]`, model.Get(t, byKey).OK(t).Get("runs.#.executionId").Raw)
		assert.Empty(t, p.Get(t, byKey).OK(t).Get("runs").Array(), "a key is its caller's own")
		assert.Equal(t, code, p.Get(t, p.runRoute(id)+"/trace").OK(t).Get("code").Str)
		assert.Empty(t, model.Get(t, model.runRoute(id)+"/trace").OK(t).Get("code").Str)

		file := p.CLI(t, "runs", "export", id).OK(t)
		all := file + calls.Raw
		for _, run := range p.eval(t, `return itx.runs.list()`).Array() {
			all += p.CLI(t, "runs", "show", run.Get("executionId").Str).OK(t)
			all += p.Get(t, p.runRoute(run.Get("executionId").Str)+"/trace").OK(t).Body
		}
		assert.Contains(t, all, "secrets.set()")
		assert.Contains(t, all, "200, with /secrets/key")
		assert.NotContains(t, all, marker)
		model.CLI(t, "runs", "export", id).Fails(t, "member")

		saved := tempFile(t, "trace.json", file)
		assert.JSONEq(t, ran.Get("result").Raw, outputOf(t, command(t, nil, "runs", "replay", saved), "").OK(t))
		p.CLI(t, "runs", "replay", id, "--code", tempFile(t, "changed.ts", strings.Replace(code, "q=1", "q=2", 1))).Fails(t, "call 1 differs", "q=2")
		assert.Len(t, api.received("Authorization"), 1)
	})
}

func TestCancellingARunWithdrawsItsHeldCall(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.holdPosts(t)
		waiting := inBackground(t, p.confinedChild(t, "model").Command(t, "run", "-e", `() => fetch("`+unreachedServer(t)+`", { method: "POST" })`))
		approval := p.pendingApproval(t)
		waiting.says(t, approval.Get("url").Str)
		id := p.awaitField(t, "/runs?state=waiting", "runs.0.executionId").Str
		assert.Contains(t, p.CLI(t, "runs", "cancel", id).OK(t), "cancelled")
		assert.Equal(t, 1, waiting.exitCode(t))
		assert.Equal(t, "withdrawn", p.Get(t, "/v1/contexts/"+p.Ref+"/approvals/"+approval.Get("id").Str).OK(t).Get("approval.state").Str)
	})
}

func TestAnMCPClientsWaitOutlastsACrashAndSpansHaveNoValues(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var spans []byte
	collector := newUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		spans = append(spans, body...)
	})
	p := deploy(t, topology.Config{
		Shape: topology.Single, Args: allowLoopback, Env: []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50"},
	}).NewProject(t)
	api := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Receipt", "the-marker")
		_, _ = io.WriteString(w, strings.Repeat("x", 1<<20))
	})
	held := p.mcpExec(t, `async (itx) => {
		const paid = await fetch("`+api.URL+`", { method: "POST", body: "the-marker" });
		await itx.streams.get("paid").append({ type: "paid", payload: "the-marker" });
		return [paid.headers.get("x-receipt"), (await paid.text()).length];
	}`)
	assert.Contains(t, held.Get("approvalUrls.0").Str, held.Get("approvalIds.0").Str, held.Raw)
	p.Deployment.crash(t)
	p.decide(t, held.Get("approvalIds.0").Str, "approve")
	assert.JSONEq(t, `["the-marker", 1048576]`, p.mcpTool(t, "wait", Object{"executionId": held.Get("executionId").Str}).Get("result").Raw)
	assert.Len(t, api.received("Accept"), 1)
	eventually(t, func(c *assert.CollectT) {
		mu.Lock()
		defer mu.Unlock()
		assert.Regexp(c, `(?s)itx\.call\.path.*itx\.run\.id`, string(spans))
		assert.NotContains(t, string(spans), "the-marker")
	})
}

func TestAContextThatIsOwedAnAlarmDoesNotExpire(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			async function setAlarm(idleTtlMs) {
				const idle = await itx.extend({ idleTtlMs });
				await idle.provideCapability({ name: "clock", capability: {
					type: "dynamic-durable-object", className: "Clock", source: { type: "inline", mainModule: "main.js", modules: { "main.js": vars.code } },
				} });
				await idle.clock.set(idleTtlMs + 1500);
			}
			// On a busy machine the context can expire before it is owed anything.
			for (let ms = 400; await code(() => setAlarm(ms)) !== "OK" && ms < 5000; ms *= 3);
			return (await itx.streams.get("/rang").waitForEvent({ afterOffset: 0, timeoutMs: 20000 })).type`, `"rang"`, Object{"code": `
			import { DurableObject } from "cloudflare:workers";
			export class Clock extends DurableObject {
				set(ms) { return this.ctx.storage.setAlarm(Date.now() + ms); }
				async alarm() { await (await this.env.ITX.get()).streams.get("/rang").append({ type: "rang" }); }
			}`})
	})
}

func TestASleepingScriptFinishesInAClusterOnceItsBackupIsReleased(t *testing.T) {
	t.Parallel()
	p, file := deploy(t, topology.Config{Shape: topology.Single}).NewProject(t), t.TempDir()+"/itx.backup"
	id := p.startRun(t, `async (itx) => {
		const [before] = await itx.streams.get("/log").append({ type: "before", payload: crypto.randomUUID() });
		await itx.runs.sleep(3000);
		await itx.streams.get("/log").append({ type: "after", payload: before.payload });
		return (await itx.streams.get("/log").getEvents()).map((event) => event.payload === before.payload && event.type);
	}`, nil)
	until := p.awaitRun(t, p.runRoute(id), "waiting").Get("waitingFor.until").Time()
	require.NoError(t, p.Gateway.Terminate())
	outputOf(t, command(t, []string{"ITX_MASTER_KEY=" + p.Deployment.MasterKey}, "backup", file, "--data", p.Deployment.Data()), "").OK(t)

	c := p.restoredInto(t, topology.Replicas, file)
	paused := c.Get(t, c.runRoute(id)+fmt.Sprint(":wait?timeoutMs=", max(time.Until(until).Milliseconds(), 0)+300)).OK(t)
	assert.Equal(t, "release", paused.Get("run.waitingFor.kind").Str, paused.Body)
	c.CLI(t, "runs", "release").OK(t)
	assert.JSONEq(t, `["before", "after"]`, c.awaitRun(t, c.runRoute(id), "succeeded").Get("result").Raw)
}

func TestAConfinedTokensOwnRequestsAreTracedAtEachDoor(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api, model := newUpstream(t, echoAuthorization), p.confinedChild(t, "model")
		p.eval(t, `await itx.secrets.set({ path: "/secrets/key", material: "the-marker-0123456789", origins: [vars.url], sharedWith: [vars.root] })`, Object{"url": api.URL, "root": model.Ref})
		const authorization = `getSecret("/secrets/key")`
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, api.URL+"/x", nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", authorization)
		response, err := model.goSDK(t).HTTPClient().Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		model.Invoke(t, []string{"fetch"}, api.URL+"/x", Object{"headers": Object{"authorization": authorization}}).OK(t)

		eventually(t, func(c *assert.CollectT) {
			runs := p.Get(t, "/v1/contexts/"+model.Ref+"/runs").OK(c).Get("runs").Array()
			assert.Len(c, runs, 2)
			for _, run := range runs {
				calls := p.Get(t, p.runRoute(run.Get("executionId").Str)+"/trace").OK(c).Get("calls")
				assert.JSONEq(c, `[{"method": "GET", "url": "`+api.URL+`/x", "status": 200, "secrets": ["/secrets/key"]}]`, calls.Get("0.requests").Raw)
				assert.NotContains(c, calls.Raw, "the-marker")
			}
		})
	})
}

func TestAConfinedTokensCallsOfTypedRoutesAreTraced(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		model := p.confinedChild(t, "model")
		p.At(model.Ref).Run(t, `async (itx) => void await itx.gate({ path: ["streams", (await itx.describe()).base + "/notes", "trim"], verdict: "deny" })`)
		notes := "/v1/streams/" + p.ID + p.Get(t, "/v1/contexts/"+model.Ref).OK(t).Get("base").Str + "/notes"
		model.Post(t, notes+":append", Object{"events": []Object{{"type": "by-rest"}}}).OK(t)
		_, err := model.goSDK(t).Stream("notes").Append(t.Context(), client.EventInput{Type: "by-session"})
		require.NoError(t, err)
		model.Post(t, notes+":trim", Object{"beforeOffset": 2}).Fails(t, errs.Forbidden)

		var calls []string
		for _, run := range p.Get(t, "/v1/contexts/"+model.Ref+"/runs").OK(t).Get(`runs.#(kind=="call")#`).Array() {
			call := p.Get(t, p.runRoute(run.Get("executionId").Str)+"/trace").OK(t).Get("calls.0")
			calls = append(calls, call.Get("[path.2,args.0.events.0.type,result.events.0.offset,error.code]").Raw)
		}
		assert.ElementsMatch(t, []string{`["append","by-rest",1]`, `["append","by-session",2]`, `["trim","FORBIDDEN"]`}, calls)
	})
}
