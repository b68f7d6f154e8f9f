package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/wire/errs"
)

// stockServer is a server built on the npm package capnweb.
const stockServer = "e2e/capnweb/server.js"

func asSocket(url string) string { return "ws" + strings.TrimPrefix(url, "http") }

func (c Caller) mount(t *testing.T, name, url string, headers Object) {
	t.Helper()
	c.Invoke(t, []string{"remote", "mount"}, Object{"name": name, "url": url, "headers": headers}).OK(t)
}

func TestRemoteMountCallsAStockServer(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		server := nodeServer(t, stockServer)
		p.Run(t, `async (itx) => itx.secrets.set({ path: "/secrets/far", material: "far-key-123", origins: [vars.server] })`, Object{"server": server})
		for name, url := range map[string]string{"ws": asSocket(server), "http": server, "batch": server + "/batch", "socket": server + "/socket"} {
			p.mount(t, name, url, Object{"Authorization": `Bearer getSecret("/secrets/far")`})
			assert.JSONEq(t, `[5, true, "Bearer [REDACTED]", "getSecret(\"/secrets/far\")", {"$itx": "object", "entries": [["$itx", "handle"]]}]`, p.Run(t, `async (itx) => {
				const far = itx[vars.name];
				return [
					await far.math.add(2, 3), await far.authorized("far-key-123"), await far.header("authorization"),
					await far.echo('getSecret("/secrets/far")'), await far.echo({ $itx: "handle" }),
				];
			}`, Object{"name": name}).Raw, name)
			failed := p.Invoke(t, []string{name, "fail"}, "CONFLICT").Fails(t, errs.Conflict, "it failed")
			assert.Equal(t, "server", failed.Get("details.at").String())
			p.Invoke(t, []string{name, "fail"}).Fails(t, errs.CapabilityError, "TypeError: it failed")
			p.Invoke(t, []string{name, "fail"}, "UNAUTHENTICATED").Fails(t, errs.CapabilityError, "credentials")
			p.Invoke(t, []string{name, "hangUp"}).Fails(t, errs.Unavailable)
		}
		assert.NotContains(t, p.Get(t, "/v1/contexts/"+p.Ref).OK(t).Body, "127.0.0.1")

		assert.JSONEq(t, `[[2,4], [2,4], 7, "later", 3000000, 300000]`, p.Run(t, `async (itx) => {
			using counter = await itx.ws.counter();
			await counter.add(3);
			const upload = new Request("http://a.example/", { method: "POST", body: new Response("x".repeat(300000)).body });
			return [
				await itx.ws.each([1, 2], (n) => 2 * n), await itx.http.each([1, 2], (n) => 2 * n), await counter.add(4),
				await new Promise((resolve) => itx.ws.later(resolve)), (await itx.ws.download(3000000).text()).length,
				await itx.ws.upload(upload),
			];
		}`).Raw)
		assert.Len(t, p.Invoke(t, []string{"ws", "download"}, 5_000_000).OK(t).Get("result.body").String(), 5_000_000)
		p.TryRun(t, `async (itx) => itx.http.counter().add(1)`).Fails(t, errs.BadRequest, "ws://")
		p.TryRun(t, `async (itx) => itx.ws.echo(itx.secrets)`).Fails(t, errs.BadRequest, "handle")

		// What a call left open ends with its mount.
		assert.JSONEq(t, `[1, "kept", "NOT_FOUND", "NOT_FOUND", "NOT_FOUND"]`, p.Run(t, `async (itx) => {
			const mount = (headers) => itx.remote.mount({ name: "brief", url: vars.url, headers }), code = (e) => e.code;
			await mount();
			using replaced = await itx.brief.counter();
			const provision = await mount({ "x-mode": "another" });
			using revoked = await itx.brief.counter();
			await itx.brief.keep(() => "kept");
			const before = [await revoked.add(1), await itx.http.callKept(), await replaced.add(1).catch(code)];
			await provision.revoke();
			return [...before, await revoked.add(1).catch(code), await itx.http.callKept().catch(code)];
		}`, Object{"url": asSocket(server)}).Raw)
		closed := func(c *assert.CollectT) {
			assert.Equal(c, "0", p.Invoke(t, []string{"http", "sockets"}).OK(c).Get("result").Raw)
		}
		eventually(t, closed)

		// A socket closes once its stub is disposed of, or else with the script.
		p.Run(t, `async (itx) => {
			const until = async (n) => { while (await itx.http.sockets() !== n) await new Promise((r) => setTimeout(r, 20)); };
			await itx.ws.counter();
			{ using brief = await itx.ws.counter(); await until(2); }
			await until(1);
		}`)
		eventually(t, closed)
	})
}

func TestRemoteMountLeavesThroughFetch(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		server := nodeServer(t, stockServer)
		p.Run(t, `async (itx) => itx.secrets.set({ path: "/secrets/far", material: "far-key-123", origins: [vars.server] })`, Object{"server": server})
		key := Object{"authorization": `Bearer getSecret("/secrets/far")`}
		p.mount(t, "ws", asSocket(server), key)
		p.mount(t, "http", server, key)

		const seen = `[true, true, ["Bearer getSecret(\"/secrets/far\")", "Bearer getSecret(\"/secrets/far\")"]]`
		const middleware = `async (itx) => {
			const child = await itx.extend(), seen = [];
			await child.provideCapability({ name: "fetch", capability: (request) => {
				seen.push(request.headers.get("authorization"));
				return child.parent.fetch(request);
			} });
			return [await child.ws.authorized("far-key-123"), await child.http.authorized("far-key-123"), seen];
		}`
		assert.JSONEq(t, seen, p.Run(t, middleware).Raw)
		client := nodeCommand(t, "--input-type=module", "-e", `import { connectItx } from "itx";
			const itx = connectItx();
			console.log(JSON.stringify(await (`+middleware+`)(itx)));
			itx[Symbol.dispose]();`)
		client.Env = append(client.Env, "ITX_URL="+p.Via(1).Gateway.URL(), "ITX_TOKEN="+p.Token)
		assert.JSONEq(t, seen, outputOf(t, client, "").OK(t))

		// Confined code may use the mount, and cannot make one with a secret that it was not given.
		confined := p.NewToken(t, Object{"context": p.ID})
		assert.True(t, confined.Invoke(t, []string{"ws", "authorized"}, "far-key-123").OK(t).Get("result").Bool())
		confined.mount(t, "own", server, key)
		confined.Invoke(t, []string{"own", "authorized"}, "far-key-123").Fails(t, errs.Forbidden)

		p.Run(t, `async (itx) => itx.egress.setRules([{ key: "none", match: {}, verdict: "deny" }])`)
		p.Invoke(t, []string{"ws", "echo"}).Fails(t, errs.Forbidden, "none")
		p.Invoke(t, []string{"http", "echo"}).Fails(t, errs.Forbidden, "none")
	})
}

func TestRemoteBadInput(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		url := unreachedServer(t)
		host := strings.TrimPrefix(url, "http://")
		for word, server := range map[string]Object{
			"scheme":     {"url": "ftp://" + host},
			"must be a":  {"url": host + "/api"},
			"password":   {"url": "https://user:key@" + host},
			"line break": {"url": url, "headers": Object{"a": "b\r\nc: d"}},
			"upgrade":    {"url": url, "headers": Object{"Upgrade": "h2c"}},
			"strings":    {"url": url, "headers": Object{"a": 1}},
			"token":      {"url": url, "token": "x"},
			"type":       {"type": "loopback", "entrypoint": "remote"},
		} {
			p.Invoke(t, []string{"extend"}, Object{"parent": server}).Fails(t, errs.BadRequest, word)
			server["name"] = "far"
			p.Invoke(t, []string{"remote", "mount"}, server).Fails(t, errs.BadRequest)
		}

		site := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/locked" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			_, _ = w.Write([]byte("<html>"))
		})
		for url, word := range map[string]string{site.URL: "not Cap'n Web", asSocket(site.URL): "status 200", site.URL + "/locked": "credentials"} {
			p.mount(t, "far", url, nil)
			p.Invoke(t, []string{"far", "f"}).Fails(t, errs.CapabilityError, word)
		}
	})
}

func TestRemoteParentMayBeAnyServer(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		assert.JSONEq(t, `[{"path": ["a", "b"], "args": [1]}, "anything"]`, p.Run(t, `async (itx) => {
			const child = await itx.extend({ parent: { url: vars.url } });
			return [await child.a.b(1), (await child.describe()).capabilities.at(-1).name];
		}`, Object{"url": nodeServer(t, stockServer)}).Raw)
	})
}
