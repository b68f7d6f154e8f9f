package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// eachPair runs a scenario with two projects on different deployments: near has each of the shapes in turn, and far has
// the other shape. server returns the options that mount a project, in one subtest by WebSocket and in one by HTTP.
// Each project has the other's token as the secret "/secrets/far".
func eachPair(t *testing.T, shapes []topology.Shape, scenario func(t *testing.T, near, far *Project, server func(*Project) Object)) {
	shared(t, shapes, func(t *testing.T, p *Project) {
		other := topology.Single
		if p.Deployment.Shape == topology.Single {
			other = topology.Cluster
		}
		for scheme, spell := range map[string]func(string) string{"ws": asSocket, "http": func(url string) string { return url }} {
			t.Run(scheme, func(t *testing.T) {
				near, far := p.Deployment.NewProject(t), sharedProject(t, other)
				for _, pair := range [][2]*Project{{near, far}, {far, near}} {
					secret := Object{"path": "/secrets/far", "material": pair[1].Token, "origins": []string{pair[1].Gateway.URL()}}
					pair[0].Invoke(t, []string{"secrets", "set"}, secret).OK(t)
				}
				scenario(t, near, far, func(p *Project) Object {
					return Object{"url": spell(p.doorURL()), "headers": Object{"authorization": `Bearer getSecret("/secrets/far")`}}
				})
			})
		}
	})
}

func TestRemoteItxAsAMount(t *testing.T) {
	eachPair(t, bothShapes, func(t *testing.T, near, far *Project, server func(*Project) Object) {
		assert.JSONEq(t, `[1, [1], "child", 42, "NOT_FOUND"]`, near.Run(t, `async (itx) => {
			await itx.remote.mount({ name: "far", ...vars });
			const [event] = await itx.far.streams.get("/log").append({ type: "x" });
			const { promise, resolve } = Promise.withResolvers();
			using tail = await itx.far.streams.get("/log").tail({}, (events) => resolve(events.map((e) => e.offset)));
			let answer;
			{
				using provision = await itx.far.provideCapability({ name: "back", capability: { answer: () => 42 } });
				answer = await itx.far.back.answer();
			}
			return [event.offset, await promise, await itx.far.extend({ name: "child" }).describe().name, answer, await itx.far.back().catch((e) => e.code)];
		}`, server(far)).Raw)
		assert.Equal(t, int64(1), far.Get(t, "/v1/streams/"+far.ID+"/log").OK(t).Get("headOffset").Int())

		// A handle comes back under the mount, where it needs no connection.
		handle := near.Invoke(t, []string{"far", "streams", "get"}, "/log").OK(t).Get("result")
		assert.JSONEq(t, `{"$itx": "handle", "context": "`+near.ID+`", "path": ["far", "streams", "/log"]}`, handle.Raw)

		// That of another context is a live value, which ends with its mount.
		assert.JSONEq(t, `["child", "NOT_FOUND"]`, near.Run(t, `async (itx) => {
			const provision = await itx.remote.mount({ name: "brief", ...vars });
			using child = await itx.brief.extend({ name: "child" });
			const name = await child.describe().name;
			await provision.revoke();
			return [name, await child.describe().catch((e) => e.code)];
		}`, server(far)).Raw)

		near.Invoke(t, []string{"secrets", "set"}, Object{"path": "/secrets/far", "material": "another-token", "origins": []string{far.Gateway.URL()}}).OK(t)
		near.Invoke(t, []string{"far", "describe"}).Fails(t, errs.CapabilityError, "credentials")
	})
}

func TestRemoteItxAsAParent(t *testing.T) {
	eachPair(t, singleShape, func(t *testing.T, near, far *Project, server func(*Project) Object) {
		site := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 300_000)) })
		far.Run(t, `async (itx) => { await itx.provideCapability({ name: "orders", capability: itx.streams.get("/orders") }); }`)
		child := near.At(near.Invoke(t, []string{"extend"}, Object{"parent": server(far)}).OK(t).Get("result.context").String())
		assert.JSONEq(t, `[1, 2, "`+far.ID+`", 300000, "own", 1]`, child.Run(t, `async (itx) => {
			await itx.provideCapability({ name: "own", capability: () => "own" });
			return [
				await itx.orders.append({ type: "x" })[0].offset, await itx.streams.get("/orders").append({ type: "x" })[0].offset,
				(await itx.describe()).capabilities.find((entry) => entry.name === "orders").from,
				(await (await fetch(vars.site)).arrayBuffer()).byteLength, await itx.own(), (await itx.secrets.list()).filter((s) => s.useCount >= 0).length,
			];
		}`, Object{"site": site.URL}).Raw)
		child.Invoke(t, []string{"order", "append"}).Fails(t, errs.NotFound, `did you mean "orders"`)

		// The guards here see the calls on a handle that the parent returned.
		child.Invoke(t, []string{"gate"}, Object{"path": []string{"streams", "get", "/orders", "append"}, "verdict": "deny"}).OK(t)
		child.TryRun(t, `async (itx) => (await itx.streams.get("/orders")).append({ type: "x" })`).Fails(t, errs.Forbidden)
	})
}

func TestRemoteCycleEndsInAnError(t *testing.T) {
	eachPair(t, singleShape, func(t *testing.T, near, far *Project, server func(*Project) Object) {
		for _, pair := range [][2]*Project{{near, far}, {far, near}} {
			pair[0].Run(t, `async (itx) => {
				await itx.remote.mount({ name: "far", ...vars });
				await itx.provideCapability({ name: "loop", capability: itx.far.loop });
			}`, server(pair[1]))
		}
		near.Invoke(t, []string{"loop"}).Fails(t, errs.LimitExceeded, "cycle")
	})
}
