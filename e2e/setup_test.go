package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// setupKeys are the environment of testdata/setup/itx.yaml. Each key has the same mark, so that one search finds a leak.
var setupKeys = []string{
	"TOOLS_KEY=MATERIAL-tools", "SIGNING_KEY=MATERIAL-signing", "SHARED_KEY=MATERIAL-shared", "ACME_KEY=MATERIAL-acme\r\n",
	`LOGIN={"user": "ada", "password": "MATERIAL-login"}`,
}

// setUp runs a command with some more environment, and checks that it shows no key.
func (c Caller) setUp(t *testing.T, env []string, stdin string, args ...string) Output {
	t.Helper()
	cmd := c.Command(t, args...)
	cmd.Env = append(cmd.Env, env...)
	output := outputOf(t, cmd, stdin)
	assert.NotContains(t, output.Stdout+output.Stderr, "MATERIAL")
	return output
}

// apply applies the text of a set-up.
func (c Caller) apply(t *testing.T, text string, flags ...string) Output {
	t.Helper()
	return c.setUp(t, setupKeys, text, append([]string{"apply", "-f", "-"}, flags...)...)
}

// heads returns how far the project's streams have come, but for those that count calls and runs.
func (c Caller) heads(t *testing.T) map[string]int64 {
	t.Helper()
	heads := map[string]int64{}
	for _, stream := range c.Invoke(t, []string{"streams", "list"}).OK(t).Get("result").Array() {
		if path := stream.Get("path").String(); path != "/itx/usage" {
			heads[path] = stream.Get("headOffset").Int()
		}
	}
	require.NotEmpty(t, heads)
	return heads
}

func (c Caller) named(t *testing.T, name string) Caller {
	t.Helper()
	return c.derive(t, fmt.Sprintf("itx.contexts.get(%q)", name))
}

func TestASetupAppliesOnceAndExports(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "done") })
		tools := goMCPServer(t, true)
		apply := func(env []string, flags ...string) Output {
			return p.setUp(t, env, "", append([]string{
				"apply", "-f", "e2e/testdata/setup/itx.yaml", "--var", "api=" + api.URL, "--var", "mcp=" + tools.URL, "--var", "smtp=smtp://" + api.Listener.Addr().String(),
			}, flags...)...)
		}
		before := p.heads(t)
		apply(nil).Fails(t, "itx.yaml:12: secrets.tools.env: TOOLS_KEY is not set", "ACME_KEY is not set")
		plan := apply(setupKeys, "--dry-run").OK(t)
		assert.Contains(t, plan, "+ contexts.acme.secrets.~/billing\n")
		assert.Equal(t, before, p.heads(t), "a refused file and a dry run change nothing")

		made := apply(setupKeys).OK(t)
		assert.True(t, strings.HasPrefix(made, plan[:strings.LastIndex(plan, "\n+")]), made)
		assert.Contains(t, made, "hooks.stripe receives at http")
		before = p.heads(t)
		assert.Equal(t, "no changes\n", apply(setupKeys).OK(t))
		assert.Equal(t, "no changes\n", apply(nil, "--prune").OK(t), "the vault has the secrets")
		exported := p.setUp(t, nil, "", "export").OK(t)
		assert.Contains(t, exported, "template: customer")
		assert.Contains(t, exported, "12345678901234567890")
		assert.Equal(t, "no changes\n", p.apply(t, exported, "--prune").OK(t))
		assert.Equal(t, before, p.heads(t))

		// The export sets an empty project up in the same way.
		other := p.Deployment.NewProject(t)
		other.apply(t, exported).OK(t)
		assert.Equal(t, exported, other.setUp(t, nil, "", "export").OK(t))

		// One call makes a customer, with a key and a limit of its own.
		globex := p.At(p.eval(t, `return (await itx.admin.createContext({ name: "globex", template: "customer", secrets: { "~/billing": "MATERIAL-globex" } }).describe()).context`).String())
		const refunds = `
			await itx.billing.refund({ body: { amount: 40 } });
			return [await itx.count(), await itx.billing.refund({ body: { amount: 40 } }).catch((e) => e.code), await itx.tools.who_am_i().catch((e) => e.code)];`
		for _, customer := range []Caller{p.named(t, "acme"), globex} {
			p.NewToken(t, Object{"context": customer.Ref}).expect(t, refunds, `[0, "FORBIDDEN", "NOT_FOUND"]`)
		}
		assert.Equal(t, []string{"Bearer MATERIAL-acme", "Bearer MATERIAL-globex"}, api.received("Authorization"))
		p.setUp(t, nil, "", "contexts", "create", "initech", "--template", "customer").Fails(t, "contexts.initech.secrets.~/billing is not in the vault")
		p.setUp(t, setupKeys, "", "contexts", "create", "acme", "--template", "customer", "--secret", "~/billing=ACME_KEY").Fails(t, "CONFLICT")

		// Only what differs is changed, and a changed gate keeps its count.
		assert.Equal(t, `~ gates.refunds
    limit: {"max":50,"sum":"args[0].body.amount","window":"24h"} -> {"max":90,"sum":"args[0].body.amount","window":"24h"}
~ contexts.acme.secrets.~/billing
    material
2 changes made
`, apply([]string{"ACME_KEY=MATERIAL-rotated"}, "--var", "largest=90", "--prune").OK(t))
		p.named(t, "acme").expect(t, refunds, `[0, "FORBIDDEN", "NOT_FOUND"]`)
		assert.Equal(t, "Bearer MATERIAL-rotated", api.received("Authorization")[2])

		// Everything goes again, but for the customer that no apply made.
		p.apply(t, "{}", "--prune").Fails(t, "contexts.acme", "secrets.tools", "--yes")
		p.apply(t, "{}", "--prune", "--yes").OK(t)
		left := gjson.Get(p.setUp(t, nil, "", "export", "--json").OK(t), "setup")
		assert.JSONEq(t, `["contexts", "settings"]`, left.Get("@keys").Raw)
		assert.JSONEq(t, `["globex"]`, left.Get("contexts.@keys").Raw)
	})
}

func TestWhatWasSetByHandIsExportedAndNeverPruned(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.tools(t, map[string]any{"live": func() string { return "here" }})
		p.eval(t, `
			const shop = await itx.narrow({ name: "shop", allow: [["live"], ["streams", "/a.b"]] });
			await itx.secrets.set({ path: "/secrets/api", material: "MATERIAL-api", origins: [vars.url], sharedWith: [(await shop.describe()).context] });
			await itx.openapi.mount({ name: "billing", spec: vars.spec, baseUrl: vars.url, secret: { key: "/secrets/api" }, headers: [["X-Team", "a"]], ask: "never" });
			await itx.provideCapability({ name: "inbox", capability: itx.streams.get("/inbox"), meta: { n: 1 } });
			await itx.gate({ name: "billing.refund", verdict: "deny", condition: "args[0].body.amount > 500" });
			await itx.gate({ name: "billing.refund", verdict: "hold" });
			await itx.gate({ name: "live", verdict: "hold" });
			await itx.egress.setRules([{ key: "by-hand", match: {}, verdict: "allow" }]);
			await itx.streams.get("/inbox").subscribe({ key: "out", receiver: { webhook: vars.url } });`,
			Object{"url": unreachedServer(t), "spec": repoFile(t, "e2e/testdata/setup/billing.yaml")})
		exported := p.setUp(t, nil, "", "export")
		assert.Contains(t, exported.Stderr, "mounts.live is left out: it is live")
		assert.Equal(t, "no changes\n", p.apply(t, exported.OK(t)).OK(t))

		const file = `
code:
  a: &worker { modules: { a.js: "export default { hello() {} }" } }
  b: *worker
gates: [{ path: b, verdict: deny }]
rules: [{ key: declared, match: {}, verdict: hold }]`
		assert.Equal(t, "+ rules.declared\n+ gates.b\n+ code.a\n+ code.b\n4 changes made\n", p.apply(t, file, "--prune").OK(t))
		p.expect(t, `
			await itx.provideCapability({ name: "b", capability: itx.streams.get("/b") });
			return (await itx.egress.getRules()).map((rule) => rule.key);`, `["declared", "by-hand"]`)
		kept := p.apply(t, "{}")
		assert.Equal(t, "no changes\n", kept.OK(t))
		assert.Contains(t, kept.Stderr, "code.a is no longer declared; --prune removes it")
		pruned := p.apply(t, "{}", "--prune")
		assert.Equal(t, "- rules.declared\n- code.a\n2 changes made\n", pruned.OK(t))
		assert.Contains(t, pruned.Stderr, "gates.b stays for as long as mounts.b does")
	})
}

func TestAWrongSetupIsRefusedWholeWithItsLines(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		before := p.heads(t)
		refused := p.apply(t, fmt.Sprintf(`mounts:
  billing: { type: openapi, specFile: e2e/testdata/setup/billing.yaml, baseUrl: %q }
  tools: { type: mcp, url: %q }
gates:
  - verdict: hold
    path: billing.refnd
  - path: billing.refund
    verdict: hold
    condition: args[0].body.amuont > 1
  - { path: tools.fial, verdict: deny }
code:
  broken: { modules: { a.js: "export default {" } }
schedules:
  - { key: a, stream: /a, event: { type: a }, cron: often }
hooks:
  a: { stream: a, verify: { scheme: github, secret: /secrets/none } }
contextTemplates:
  unused:
    allow: [billing]
    gates:
      - { path: tools, verdict: deny }
    subscriptions:
      - { key: a, stream: a, receiver: { run: "1" } }
people:
  engineers: { role: member }
`, unreachedServer(t), goMCPServer(t, true).URL))
		refused.Fails(t,
			"standard input:6: gates[0].path: the gate would cover nothing", `did you mean "refund"`,
			"standard input:9: gates[1].condition: ", `"amount"`,
			"standard input:10: gates[2].path: ",
			"standard input:12: code.broken: ",
			"standard input:14: schedules[0].cron: ",
			"standard input:16: hooks.a.verify.secret: the secret /secrets/none is neither declared nor in the vault",
			"standard input:21: contextTemplates.unused.gates[0].path: ",
			"standard input:23: contextTemplates.unused.subscriptions[0].receiver: ")
		assert.Equal(t, before, p.heads(t))

		p.Post(t, "/v1/contexts/"+p.Ref+"/setup:apply", Object{"setup": Object{"gate": 1}}).Fails(t, errs.BadRequest, `did you mean "gates"`)
		confined := p.confinedChild(t, "guest")
		confined.apply(t, "{}").Fails(t, "FORBIDDEN")
		confined.setUp(t, nil, "", "export").Fails(t, "FORBIDDEN")
		confined.setUp(t, nil, "", "contexts", "create", "a", "--template", "unused").Fails(t, "FORBIDDEN")
	})
}

func TestInitWritesASetupThatWorks(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		dir := t.TempDir()
		p.CLI(t, "init", dir).OK(t)
		p.CLI(t, "init", dir).Fails(t, "exists already")
		text := readFile(t, filepath.Join(dir, "itx.yaml"))
		p.apply(t, text).OK(t)
		assert.Equal(t, "no changes\n", p.CLI(t, "apply", "-f", tempFile(t, "itx.yaml", asWindowsSaves(t, text))).OK(t))
		p.CLI(t, "contexts", "create", "globex", "--template", "customer").OK(t)
		assert.Equal(t, "\"refunded 20\"\n", p.CLI(t, "invoke", "shop.refund", `{"amount": 20}`, "-c", "globex").OK(t))

		// A change of the template reaches the customer that the file does not name.
		changed := strings.Replace(text, "allow: [shop]", "allow: [shop]\n    gates: [{ path: shop.refund, verdict: deny }]", 1)
		assert.Contains(t, p.apply(t, changed, "--prune").OK(t), "+ contexts.globex.gates.shop.refund\n")
		p.CLI(t, "invoke", "shop.refund", `{"amount": 20}`, "-c", "globex").Fails(t, "denies")
	})
}

// The server is killed while an apply waits for an MCP server. The journal then shows every other moment at which it could have been.
func TestAnApplyThatIsKilledLeavesNoToolWithoutItsGate(t *testing.T) {
	t.Parallel()
	isolated(t, singleShape, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		var stalls atomic.Bool
		stalled, answer := make(chan struct{}, 1), goMCPHandler(true)
		server := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if stalls.CompareAndSwap(true, false) {
				_, _ = io.Copy(io.Discard, r.Body)
				stalled <- struct{}{}
				<-r.Context().Done()
				return
			}
			answer.ServeHTTP(w, r)
		})
		p.apply(t, `
code:
  tools: { modules: { a.js: "export default { wipe() {} }" } }
gates: [{ key: dangerous, path: tools.wipe, verdict: deny }]`).OK(t)
		next := fmt.Sprintf(`
secrets:
  tools: { env: TOOLS_KEY, origins: [%[1]q] }
mounts:
  tools: { type: mcp, url: %[1]q, headers: { authorization: 'Bearer getSecret("/secrets/tools")' } }
gates: [{ key: dangerous, path: tools.fail, verdict: deny }]
contexts:
  acme:
    gates: [{ path: tools.who_am_i, verdict: deny }]`, server.URL)

		stalls.Store(true)
		cmd := p.Command(t, "apply", "-f", tempFile(t, "itx.yaml", next))
		cmd.Env = append(cmd.Env, setupKeys...)
		applying := inBackground(t, cmd)
		receive(t, stalled)
		require.NoError(t, cmd.Process.Kill())
		p.Deployment.crash(t)
		receive(t, applying.exited)
		denied := func(c Caller, tool string) {
			c.Invoke(t, []string{"tools", tool}).Fails(t, errs.Forbidden, "denies")
		}
		denied(p.Caller, "wipe")
		denied(p.named(t, "acme"), "who_am_i")

		// A gate that misses the server's tool keeps the mount out, however often it is tried.
		for range 2 {
			p.apply(t, strings.Replace(next, "tools.fail", "tools.fial", 1)).Fails(t, "gates[0].path", `did you mean "fail"`)
		}
		p.apply(t, next).OK(t)
		denied(p.Caller, "fail")
		assert.Equal(t, "no changes\n", p.apply(t, next, "--prune").OK(t))
		p.expect(t, `return (await itx.guards.list()).map((gate) => gate.key)`, `["dangerous"]`)
		assert.Contains(t, p.apply(t, "{}", "--prune", "--yes").OK(t), "- contexts.acme (deletes data)\n")

		gates, needed, provided := map[string]string{}, "", 0
		for _, event := range p.Invoke(t, []string{"streams", "/itx", "getEvents"}).OK(t).Get("result").Array() {
			switch payload := event.Get("payload"); filepath.Base(event.Get("type").String()) {
			case "guard-installed":
				gates[payload.Get("guard.id").String()] = payload.Get("guard.path.1").String()
			case "guard-lifted":
				delete(gates, payload.Get("guardId").String())
			case "capability-provided":
				needed, provided = map[bool]string{true: "wipe", false: "fail"}[payload.Get("address").Exists()], provided+1
			case "capability-revoked":
				needed = ""
			}
			assert.True(t, needed == "" || slices.Contains(slices.Collect(maps.Values(gates)), needed), "after %s", event.Raw)
		}
		assert.Equal(t, 2, provided)
		assert.Empty(t, gates)
	})
}
