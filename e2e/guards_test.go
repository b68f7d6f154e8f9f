package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// A refunds is a provider that adds up what it has refunded.
type refunds struct{ total atomic.Int64 }

func (r *refunds) Refund(order struct{ Amount int64 }) int64 { return r.total.Add(order.Amount) }

func (*refunds) Price() int { return 3 }

// callHeld makes a call, and returns its approval and its reply to come.
func (p *Project) callHeld(t *testing.T, caller Caller, path []string, args ...any) (gjson.Result, <-chan Reply) {
	t.Helper()
	reply := caller.invokeInBackground(t, path, args...)
	return p.pendingApproval(t), reply
}

func TestAGateSeesWhatItsTargetWillGet(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		shop := new(refunds)
		p.tools(t, Object{"shop": shop})
		agent := p.confinedChild(t, "agent")
		p.eval(t, `
			const agent = await itx.contexts.get("agent");
			await agent.provideCapability({ name: "tools", capability: itx });
			await agent.provideCapability({ name: "orders", capability: await itx.streams.get("/orders") });
			await agent.gate({ name: "shop.refund", verdict: "deny", condition: "args[0].amount > 50" });
			await agent.gate({ name: "tools.shop.refund", verdict: "deny" });
			await agent.gate({ name: "orders.append", verdict: "deny" });`)
		agent.expect(t, `
			const large = [{ amount: 1000 }];
			const calls = [
				() => itx.shop.Refund(...large), () => itx.shop.refund({ amount: 1, Amount: 1000 }), () => itx.tools.shop.Refund(...large),
				() => itx.tools.invoke({ path: ["shop", "refund"], args: large }),
				() => itx.tools.invoke({ path: ["invoke"], args: [{ path: ["shop", "Refund"], args: large }] }),
				() => itx.orders.schedule({ key: "k", afterMs: 1, event: { type: "x" } }), () => itx.tools.guards.list(),
			];
			const codes = [];
			for (const call of calls) codes.push(await code(call));
			return [[...new Set(codes)], await itx.tools.invoke({ path: ["shop", "price"], args: [] }), await itx.shop.Refund({ amount: 5 })];`,
			`[["FORBIDDEN"], 3, 5]`)
	})
}

func TestAGateThatWouldGuardNothingIsRefused(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.tools(t, Object{"shop": new(refunds)})
		p.Invoke(t, []string{"openapi", "mount"}, Object{"name": "api", "spec": ordersAPI, "baseUrl": unreachedServer(t)}).OK(t)
		for name, meant := range map[string]string{
			"itx.shop.refund": `"shop.refund"`, "shpo.refund": `"shop.refund"`, "shop.refnd": `"refund"`, "streams./x.apend": `"append"`, "contexts.delet": `"delete"`,
		} {
			p.Invoke(t, []string{"gate"}, Object{"name": name, "verdict": "deny"}).Fails(t, errs.NotFound, "cover nothing", "did you mean "+meant)
		}
		for name, c := range map[string][2]string{"api.pay": {"args[0].body.amout > 5", `"amount"`}, "fetch": {`args[0].methd == "GET"`, `"method"`}} {
			p.Invoke(t, []string{"gate"}, Object{"name": name, "verdict": "hold", "condition": c[0]}).Fails(t, errs.BadRequest, c[1])
		}
		p.expect(t, `return itx.guards.list()`, `[]`)
	})
}

var ordersAPI = json.RawMessage(`{"openapi": "3.1.0", "paths": {"/orders": {
	"get": {"operationId": "list"},
	"delete": {"operationId": "delete_all"},
	"post": {"operationId": "pay", "requestBody": {"required": true, "content": {"application/json": {"schema": {
		"type": "object", "properties": {"amount": {"type": "number"}}
	}}}}}
}}}`)

func TestAMountedWriteAsksUnlessAMemberHasDecided(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Method) })
		// The context has no fetch, and its owner can still mount and gate in it.
		p.eval(t, `
			const agent = await itx.narrow({ name: "agent", allow: [] });
			await agent.openapi.mount({ name: "api", ...vars });
			await agent.openapi.mount({ name: "trusted", ask: "never", ...vars });
			await agent.provideCapability({ name: "lent", capability: agent.api });
			await agent.gate({ name: "api.pay", verdict: "hold", condition: "args[0].body.amount > 50" });`, Object{"spec": ordersAPI, "baseUrl": api.URL})
		agent := p.NewToken(t, Object{"context": "agent"})
		agent.expect(t, `return [
			await itx.api.list(), await itx.trusted.deleteAll(), await itx.api.pay({ body: { amount: 5 } }), await code(() => itx.api.pay({ body: { amount: "x" } })),
			await code(() => fetch(vars.url)), await code(() => itx.openapi.mount({})),
		]`, `["GET", "DELETE", "POST", "BAD_REQUEST", "NOT_FOUND", "NOT_FOUND"]`, Object{"url": api.URL})

		held, reply := p.callHeld(t, agent, []string{"lent", "deleteAll"})
		assert.JSONEq(t, `["lent", "delete_all"]`, held.Get("call.path").Raw, held.Raw)
		assert.Len(t, api.received("host"), 3)
		p.Invoke(t, []string{"approvals", "decide"}, Object{"id": held.Get("id").String(), "verdict": "approve", "remember": true}).OK(t)
		receive(t, reply).OK(t)
		agent.Invoke(t, []string{"lent", "deleteAll"}).OK(t)
		assert.Len(t, api.received("host"), 5)
	})
}

func TestAReleasedCallIsJudgedAgainFromWhereItWasMade(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		shop := new(refunds)
		p.tools(t, Object{"shop": shop})
		agent := p.confinedChild(t, "agent")
		lend := `await itx.contexts.get("agent").provideCapability({ name: "pay", capability: itx.shop.refund });`
		p.eval(t, lend+`await itx.gate({ name: "shop.refund", verdict: "hold" });`)

		held, reply := p.callHeld(t, agent, []string{"pay"}, Object{"amount": 7})
		p.eval(t, lend) // The same target again ends nothing.
		p.decide(t, held.Get("id").String(), "approve")
		receive(t, reply).OK(t)

		held, reply = p.callHeld(t, agent, []string{"pay"}, Object{"amount": 100})
		p.eval(t, `await itx.contexts.get("agent").gate({ name: "pay", verdict: "deny", condition: "args[0].amount > 50" });`)
		p.decide(t, held.Get("id").String(), "approve")
		receive(t, reply).Fails(t, errs.Forbidden, "denies")

		_, reply = p.callHeld(t, agent, []string{"pay"}, Object{"amount": 1})
		p.eval(t, `await itx.contexts.get("agent").revokeCapability({ name: "pay" });`)
		receive(t, reply).Fails(t, errs.Forbidden)
		assert.EqualValues(t, 7, shop.total.Load())
	})
}

func TestTheQuickStartsGateSeesEachMethodAndRedirect(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		elsewhere := unreachedServer(t)
		site := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/away":
				http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
			case "/to":
				http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
			}
		})
		made := gjson.Parse(p.CLI(t, "run", repoPath(t, "examples/agent.ts")).OK(t))
		agent := p.As(made.Get("token").String()).At(made.Get("context").String())
		p.Invoke(t, []string{"approvals", "permit"}, Object{"host": "127.0.0.1", "methods": []string{"*"}}).OK(t)
		p.CLI(t, "guards", "gate", "fetch", "-c", "agent", "--deny", "--condition", `args[0].path.startsWith("/admin")`).OK(t)
		agent.expect(t, `
			const { redirected, status } = await fetch(vars.url + "/to?/ok");
			const codes = [];
			for (const path of ["/x/../admin", "//admin", "/%61dmin", "/to?/admin"]) codes.push(await code(() => fetch(vars.url + path)));
			return [redirected, status, [...new Set(codes)]];`, `[true, 200, ["FORBIDDEN"]]`, Object{"url": site.URL})
		sent := len(site.received("host"))

		for _, headers := range []Object{{"X-HTTP-Method-Override": "DELETE"}, {"upgrade": "websocket"}} {
			held, reply := p.callHeld(t, agent, []string{"fetch"}, site.URL, Object{"headers": headers})
			p.decide(t, held.Get("id").String(), "reject")
			receive(t, reply).Fails(t, errs.Forbidden)
		}
		assert.Len(t, site.received("host"), sent)

		held, reply := p.callHeld(t, agent, []string{"fetch"}, site.URL+"/away", Object{"method": "POST", "body": "x"})
		p.decide(t, held.Get("id").String(), "approve")
		again := p.pendingApproval(t)
		assert.Contains(t, again.Raw, elsewhere)
		p.decide(t, again.Get("id").String(), "reject")
		receive(t, reply).Fails(t, errs.Forbidden)
	})
}

func TestAGateOnAMountedItxCoversItsInvokeAndItsParent(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		far, shop := deploy(t, topology.Config{Shape: topology.Single}).NewProject(t), new(refunds)
		far.tools(t, Object{"shop": shop})
		p.Invoke(t, []string{"secrets", "set"}, Object{"path": "/secrets/far", "material": far.confinedChild(t, "guest").Token, "origins": []string{far.Gateway.URL()}}).OK(t)
		p.mount(t, "far", far.At("self").doorURL(), Object{"authorization": `Bearer getSecret("/secrets/far")`})
		p.eval(t, `await itx.gate({ name: "far.shop.refund", verdict: "deny" });`)
		p.confinedChild(t, "agent").expect(t, `
			const args = [{ amount: 1 }];
			return [await itx.far.invoke({ path: ["shop", "price"], args: [] }), ...new Set(await Promise.all([
				() => itx.far.shop.Refund(...args), () => itx.far.invoke({ path: ["shop", "refund"], args }), () => itx.far.parent.shop.refund(...args),
				async () => (await itx.far.extend()).shop.refund(...args), () => itx.far.provideCapability({ name: "x", capability: () => 1 }),
			].map((call) => code(call))))];`, `[3, "FORBIDDEN"]`)
		assert.Zero(t, shop.total.Load())
	})
}

func TestAllowSharesAStreamUntilItIsChanged(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.eval(t, `await itx.streams.get("/tickets").append({ type: "opened" });`)
		id := strings.TrimSpace(p.CLI(t, "contexts", "create", "support", "--allow", "streams./tickets").OK(t))
		assert.Contains(t, p.CLI(t, "contexts").OK(t), id)
		agent := p.NewToken(t, Object{"context": id})
		read := `return [await code(async () => (await itx.streams.get("/tickets").getEvents()).length), await code(() => itx.streams.get("/tickets/x").getEvents())];`
		agent.expect(t, `return (await itx.streams.get("/tickets").append({ type: "seen" }))[0].offset`, `2`)
		page, err := agent.Streams().Read(bounded(t), &streamsv1.ReadRequest{Namespace: id, Path: "/tickets"})
		require.NoError(t, err)
		assert.Len(t, page.GetEvents(), 2)
		agent.expect(t, `return code(() => itx.guards.setAllow([["streams"]]))`, `"FORBIDDEN"`)

		p.CLI(t, "guards", "allow", "-c", "support", "streams").OK(t)
		agent.expect(t, read, `["NOT_FOUND", "NOT_FOUND"]`)
		// Confined code shares only what it reaches.
		agent.expect(t, `return code(() => itx.narrow({ allow: [["streams", "/tickets"]] }).streams.get("/tickets").getEvents())`, `"NOT_FOUND"`)
	})
}

func TestAnAdminsHandleOnAProjectReachesNoOther(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		other := p.Deployment.NewProject(t)
		other.eval(t, `await itx.streams.get("/x").append({ type: "private" });`)
		for _, handle := range []Caller{p.Admin(), p.child(t, "child").Admin()} {
			handle.Invoke(t, []string{"streams", other.Ref + ":/x", "getEvents"}).Fails(t, errs.NotFound)
		}
		p.Admin().At("global").Invoke(t, []string{"streams", other.Ref + ":/x", "getEvents"}).OK(t)
	})
}

func TestADescriptionIsPagedAndAlwaysAnswers(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		sdk, types := p.goSDK(t), strings.Repeat("t", 500_000)
		for i := range 12 {
			_, err := sdk.Provide(bounded(t), fmt.Sprint("e", i), func() {}, client.WithTypes(fmt.Sprint(types, i)))
			require.NoError(t, err)
		}
		first := p.Get(t, "/v1/contexts/"+p.Ref).OK(t)
		assert.Less(t, len(first.Body), 5<<20)
		assert.NotEmpty(t, first.Get("next").String())
		all, err := sdk.Describe(bounded(t))
		require.NoError(t, err)
		assert.Equal(t, types+"9", all.GetCapabilities()[11].GetTypes())
		var paged []string
		for page := new(client.Description); paged == nil || page.GetNext() != ""; {
			page, err = sdk.DescribePage(bounded(t), page.GetNext(), 5)
			require.NoError(t, err)
			for _, entry := range page.GetCapabilities() {
				paged = append(paged, entry.GetName())
			}
		}
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(paged))), len(all.GetCapabilities()))

		down := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
		p.expect(t, `return (await itx.extend({ parent: vars }).describe()).warnings.length`, `1`, Object{"url": down.URL})
	})
}

func TestAnOwnerSetsANarrowedContextUpAndItsCodeCannot(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		owner := p.derive(t, `itx.narrow({ name: "acme", allow: [] })`)
		const script = `return Promise.all([
			() => itx.secrets.set({ path: "~/key", material: "example", origins: ["https://api.example"] }),
			() => itx.approvals.permit({ host: "docs.example" }),
			() => itx.people.list(),
			() => itx.tokens.list(),
			() => itx.streams.list(),
		].map((call) => call().then(() => "ok", (error) => error.code)))`
		owner.expect(t, script, `["ok", "ok", "ok", "ok", "NOT_FOUND"]`)
		owner.NewToken(t, Object{"context": owner.Ref}).expect(t, script, `["NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "NOT_FOUND", "NOT_FOUND"]`)
	})
}
