package sandbox_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// serveChunks makes fetch answer with a body that streams from the live value "host.body".
func serveChunks(w *world, chunks ...string) {
	w.more["fetch"] = func(context.Context, sandbox.Call) (value.Value, error) {
		return value.Response{Status: 201, Headers: [][2]string{{"X-A", "é"}}, Body: value.Live{ID: "host.body"}.Value()}.Value(), nil
	}
	next := make(chan string, len(chunks))
	for _, chunk := range chunks {
		next <- chunk
	}
	close(next)
	w.more["read"] = func(context.Context, sandbox.Call) (value.Value, error) {
		if chunk, ok := <-next; ok {
			return value.OfBytes([]byte(chunk)), nil
		}
		return value.Null, nil
	}
	w.more["cancel"] = func(context.Context, sandbox.Call) (value.Value, error) { return "", nil }
}

func TestFetchSendsOneRequest(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	const init = `{ method: "post", headers: { A: "b" }, body: "hi" }`
	for _, call := range []string{
		`fetch("HTTP://a.test", ` + init + `)`,
		`itx.parent.parent.fetch(new URL("http://a.test"), ` + init + `)`,
		`itx.fetch(new Request("http://a.test", ` + init + `))`,
		`itx.echo(itx).fetch(itx.echo("http://a.test"), ` + init + `)`,
	} {
		w := newWorld(pool, script("async (itx) => { await "+call+" }"))
		serveChunks(w)
		w.succeed(t)
		args := w.calls[len(w.calls)-1].Args
		require.Len(t, args, 1, call)
		request, err := args[0].Request()
		require.NoError(t, err)
		assert.Equal(t, value.Request{
			Method: "POST", URL: "http://a.test/", Redirect: "follow", Body: `"hi"`,
			Headers: [][2]string{{"a", "b"}, {"content-type", "text/plain;charset=UTF-8"}},
		}, request)
	}

	w := newWorld(pool, script(`(itx) => itx.api.fetch("a", 1)`))
	w.more["fetch"] = func(_ context.Context, call sandbox.Call) (value.Value, error) { return value.Array(call.Args...), nil }
	assert.Equal(t, value.Value(`["a",1]`), w.succeed(t).Result, "only the default's own path is special")
	assert.Equal(t, "TypeError: Failed to parse URL from a (script.ts:1:21)",
		newWorld(pool, script(`async () => { await fetch("a") }`)).fail(t, errs.CapabilityError).Message)
}

func TestStreamingResponses(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	whole := []string{"fetch", "read", "read", "read"}
	for name, row := range map[string]struct {
		body, want string
		calls      []string
	}{
		"unread":  {`return [r.status, r.ok, r.headers.get("x-a"), r.body.locked]`, `[201, true, "é", false]`, []string{"fetch"}},
		"json":    {`return [await r.json(), r.bodyUsed]`, `[["é"], true]`, whole},
		"iterate": {`const sizes = []; for await (const c of r.body) sizes.push(c.length); return sizes`, `[3, 3]`, whole},
		"clone":   {`const copy = r.clone(); return [await copy.text(), (await r.arrayBuffer()).byteLength]`, `["[\"é\"]", 6]`, whole},
		"break":   {`for await (const c of r.body) return c.length`, `3`, []string{"fetch", "read", "cancel"}},
		"twice":   {`await r.bytes(); return r.text().catch((e) => e.name)`, `"TypeError"`, whole},
		"passed on": {
			`return [JSON.parse(await itx.wire(new Response(r.body)))[0].body.id, r.bodyUsed]`, `["host.body", true]`, []string{"fetch", "wire"},
		},
		"in the result": {`return { r }`, `{"r": {"$itx": "response", "status": 201, "statusText": "", "headers": [["x-a", "é"]],
			"body": {"$itx": "bytes", "base64": "WyLDqSJd"}}}`, whole},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(pool, script(`async (itx) => { const r = await fetch("http://a.test");`+row.body+"}"))
			serveChunks(w, "[\"\xc3", "\xa9\"]")
			outcome := w.succeed(t)
			assert.JSONEq(t, row.want, string(outcome.Result))
			assert.Empty(t, outcome.Logs)
			assert.Equal(t, row.calls, w.paths())
		})
	}
}

func TestAScriptsStreamIsALiveValue(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{}), script(`async (itx) => {
		let cancelled = false
		const body = new ReadableStream({ pull: (c) => c.enqueue(new Uint8Array(1.5 * 2 ** 20)), cancel() { cancelled = true } })
		return [await itx.fetch("http://a.test", { method: "PUT", body }).json(), cancelled]
	}`))
	w.more["fetch"] = func(ctx context.Context, call sandbox.Call) (value.Value, error) {
		request, _ := call.Args[0].Request()
		live, _ := request.Body.Live()
		var sizes []int
		for range 2 {
			chunk, _ := w.run.Call(ctx, live.ID, []string{"read"}, nil)
			data, _ := chunk.Bytes()
			sizes = append(sizes, len(data))
		}
		_, err := w.run.Call(ctx, live.ID, []string{"cancel"}, nil)
		return value.Response{Status: 200, Body: value.Of(string(value.Of(sizes)))}.Value(), err
	}
	assert.JSONEq(t, `[[1048576, 524288], true]`, string(w.succeed(t).Result))
}

func TestAbort(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	t.Run("the call", func(t *testing.T) {
		w := newWorld(pool, script(`async (itx) => {
			const name = await fetch("http://a.test", { signal: AbortSignal.timeout(5) }).catch((e) => e.name)
			await itx.cancelled()
			return [name, await fetch("http://a.test", { signal: AbortSignal.abort("why") }).catch((e) => e)]
		}`))
		cancelled := make(chan struct{})
		w.more["fetch"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
			<-ctx.Done()
			close(cancelled)
			return "", ctx.Err()
		}
		w.more["cancelled"] = func(context.Context, sandbox.Call) (value.Value, error) {
			<-cancelled
			return "", nil
		}
		assert.Equal(t, sandbox.Outcome{Result: `["TimeoutError","why"]`}, w.succeed(t))
	})
	t.Run("the body", func(t *testing.T) {
		w := newWorld(pool, script(`async () => {
			const controller = new AbortController()
			const response = await fetch("http://a.test", { signal: controller.signal })
			controller.abort()
			return response.text().catch((e) => e.name)
		}`))
		serveChunks(w, "a")
		assert.Equal(t, sandbox.Outcome{Result: `"AbortError"`}, w.succeed(t))
		assert.Equal(t, []string{"fetch", "cancel"}, w.paths())
	})
}
