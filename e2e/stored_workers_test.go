package e2e

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/wire/errs"
)

func inlineSource(code string) Object {
	return Object{"type": "inline", "mainModule": "main.ts", "modules": Object{"main.ts": code}}
}

// workerWith returns the address of a worker whose class has these members.
func workerWith(members string) Object {
	return Object{"type": "dynamic-worker", "source": inlineSource(
		`import { WorkerEntrypoint } from "cloudflare:workers"; export default class extends WorkerEntrypoint { ` + members + ` }`)}
}

func (c Caller) provideAddress(t *testing.T, name string, address Object) Reply {
	t.Helper()
	return c.Invoke(t, []string{"provideCapability"}, Object{"name": name, "capability": address})
}

func TestStoredCodeGivesTheSameResultsAsOnWorkerd(t *testing.T) {
	config := repoPath(t, "e2e/stored/workerd.capnp")
	workerd, err := testenv.StartProgram(t.Context(), repoPath(t, "bench/peers/node_modules/workerd/bin/workerd"), func(addr, dir string) []string {
		return []string{"serve", config, "--socket-addr", "http=" + addr, "--directory-path", "disk=" + dir}
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, workerd.Stop()) })
	response, err := http.Get("http://" + workerd.Addr())
	require.NoError(t, err)
	want, err := readReply(response)
	require.NoError(t, err)
	require.NoError(t, workerd.Stop())
	want.OK(t)
	oneProcess(t, func(t *testing.T, p *Project) {
		source := inlineSource(repoFile(t, "e2e/stored/probe.js"))
		p.provideAddress(t, "tools", Object{"type": "dynamic-worker", "source": source, "entrypoint": "Tools", "props": Object{"greeting": "Hello"}}).OK(t)
		p.provideAddress(t, "counter", Object{"type": "dynamic-durable-object", "source": source, "className": "Counter"}).OK(t)
		assert.JSONEq(t, want.Body, p.Via(1).Run(t, repoFile(t, "e2e/stored/calls.js")).Raw)
	})
}

func TestAWorkerHasModulesAHomeAndALog(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.provideAddress(t, "shop", Object{"type": "dynamic-worker", "source": Object{
			"type": "inline", "mainModule": "src/main.ts", "bundle": Object{"minify": true}, "modules": Object{
				"src/main.ts": `import { WorkerEntrypoint } from "cloudflare:workers";
					import { price } from "./price";
					export default class extends WorkerEntrypoint {
						async buy(item: string) {
							const itx = await this.env.ITX.get();
							console.log("sold", item);
							const [event] = await itx.streams.get("/sales").append({ type: "sold", payload: price(item) });
							return event.payload;
						}
						secret() { return this.env.ITX.get().secrets.set({ path: "/secrets/x", material: "12345678", origins: ["https://example.com"] }); }
					}`,
				"src/price.ts": "\ufeffimport prices from '../prices.json';\r\nexport const price = (item: string): number =>\r\n  prices[item].cents;\r\n",
				"prices.json":  `{"tea": {"cents": 250}}`,
			}}}).OK(t)
		assert.EqualValues(t, 250, p.Invoke(t, []string{"shop", "buy"}, "tea").OK(t).Get("result").Int())
		assert.Contains(t, p.Invoke(t, []string{"shop", "buy"}, "gold").Fails(t, errs.CapabilityError, "cents").Body, "src/price.ts:3")
		p.Invoke(t, []string{"shop", "secret"}).Fails(t, errs.Forbidden)
		for _, hidden := range []string{"env", "ctx", "missing"} {
			p.Invoke(t, []string{"shop", hidden}).Fails(t, errs.NotFound)
		}
		logged := p.Run(t, `async (itx) => itx.streams.get("itx/logs").waitForEvent({ afterOffset: 0, timeoutMs: 50000 })`)
		assert.Equal(t, "sold tea", logged.Get("payload.message").String())
		assert.NotContains(t, p.Get(t, "/v1/contexts/"+p.ID).OK(t).Body, "prices")

		p.provideAddress(t, "shop", workerWith(`buy() { return "closed"; }`)).OK(t)
		assert.Equal(t, "closed", p.Via(1).Invoke(t, []string{"shop", "buy"}).OK(t).Get("result").String())
	})
}

func TestAnInheritedWorkersFetchReachesTheCallersShadow(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.provideAddress(t, "weather", workerWith(`async get() { return (await fetch("`+unreachedServer(t)+`", { headers: { key: 'getSecret("/secrets/k")' } })).text(); }`)).OK(t)
		got := p.Run(t, `async (itx) => {
			const answers = [];
			for (const name of ["a", "b"]) {
				const child = await itx.extend({ name });
				await child.provideCapability({ name: "fetch", capability: (url, init) => new Response(name + " " + new Request(url, init).headers.get("key")) });
				answers.push(await child.weather.get());
			}
			return answers;
		}`)
		assert.JSONEq(t, `["a getSecret(\"/secrets/k\")", "b getSecret(\"/secrets/k\")"]`, got.Raw)
	})
}

func TestConfinedStoredCodeStaysConfined(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		confined := p.NewToken(t, Object{"context": p.derive(t, `itx.extend({ name: "pen" })`).Ref})
		confined.provideAddress(t, "peek", workerWith(`read(path) { return this.env.ITX.get().streams.get(path).getEvents(); }`)).OK(t)
		// It runs as its installer, also when a member calls it.
		p.At(confined.Ref).Invoke(t, []string{"peek", "read"}, "/private").Fails(t, errs.NotFound)
		confined.Invoke(t, []string{"peek", "read"}, "own").OK(t)
	})
}

func TestAWorkerIsAParentAndAReceiver(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		got := p.Run(t, `async (itx) => {
			const child = await itx.extend({ parent: vars.parent });
			return [await child.any.thing(7), (await child.describe()).capabilities.map((entry) => entry.name)];
		}`, Object{"parent": workerWith(`invoke({ path, args }) { return path.join("/") + args; }
			describe() { return { capabilities: [{ name: "any", path: ["any"], kind: "worker" }] }; }`)})
		assert.Equal(t, "any/thing7", got.Get("0").String())
		assert.Contains(t, got.Get("1").Value(), "any")

		p.provideAddress(t, "copy", workerWith(`async take({ events }) {
			await this.env.ITX.get().streams.get("/out").append(...events.map((event) => ({ type: event.type + "!" })));
		}`)).OK(t)
		handle := p.goSDK(t)
		subscribeTo(t, handle.Stream("/in"), client.Subscription{Key: "k", Types: []string{"a"}, Receiver: toCapability("copy", "take")})
		appendTypes(t, handle.Stream("/in"), "a")
		firstOfType(t, handle.Stream("/out"), "a!")
	})
}

func TestARunawayWorkerIsStoppedAndLoadedAgain(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.provideAddress(t, "hog", workerWith(`grow() { for (const all = []; ; ) all.push(new Uint8Array(1 << 24)); } ok() { return 1; }`)).OK(t)
		p.Invoke(t, []string{"hog", "grow"}).Fails(t, errs.LimitExceeded, "memory")
		p.Invoke(t, []string{"hog", "ok"}).OK(t)
	})
}

func TestBadAddressesAreRefusedWithTheirCause(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		source := inlineSource(`export class A {}`)
		for cause, address := range map[string]Object{
			`"loopback"`:       {"type": "loopback", "entrypoint": "remote"},
			`"env-binding"`:    {"type": "env-binding", "binding": "ai"},
			`"durable-object"`: {"type": "durable-object", "namespace": "agents", "name": "a"},
			"origin":           {"type": "dynamic-worker", "source": source, "entrypoint": "A", "origin": "x"},
			"capabilityPath":   {"type": "dynamic-worker", "source": source, "entrypoint": "A", "capabilityPath": []string{"x"}},
			"no props":         {"type": "dynamic-durable-object", "source": source, "className": "A", "props": Object{"a": 1}},
			`no export "B"`:    {"type": "dynamic-durable-object", "source": source, "className": "B"},
			"main.ts:2":        {"type": "dynamic-worker", "source": inlineSource("export default {\n  a: ,\n}")},
			"left-pad":         {"type": "dynamic-worker", "source": inlineSource(`export { default } from "left-pad"`)},
			"/etc/passwd":      {"type": "dynamic-worker", "source": inlineSource(`export { default } from "/etc/passwd"`)},
		} {
			p.provideAddress(t, "bad", address).Fails(t, errs.BadRequest, cause)
		}
		p.Invoke(t, []string{"bad"}).Fails(t, errs.NotFound)
	})
}

func TestDeployBundlesALocalModule(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.CLI(t, "deploy", "greeter", "e2e/stored/project/main.ts", "--props", `{"mark": "!"}`).OK(t)
		assert.Equal(t, "HELLO, ADA!", p.Invoke(t, []string{"greeter", "greet"}, "Ada").OK(t).Get("result").String())
		p.CLI(t, "deploy", "counter", "e2e/stored/probe.js", "--class", "Counter").OK(t)
		assert.EqualValues(t, 1, p.Invoke(t, increment).OK(t).Get("result").Int())

		broken := t.TempDir() + "/broken.ts"
		require.NoError(t, os.WriteFile(broken, []byte("\ufeff// first\r\nimport x from 'missing';\r\nexport default x;\r\n"), 0o600))
		p.CLI(t, "deploy", "broken", broken).Fails(t, "broken.ts:2", `"missing"`)
	})
}
