package sandbox_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func TestPipelining(t *testing.T) {
	t.Parallel()
	results{
		"on a handle":     {`return itx.parent.streams.get("/x").a.get("b").where()`, `"ctx:parent.streams./x.a.b.where"`},
		"on data":         {`return [await itx.echo({ a: { b: 1 } }).a.b, await itx.echo([1, 2]).map((n) => n * 2).join()]`, `[1, "2,4"]`},
		"through data":    {`return itx.echo({ h: itx.a }).h.where()`, `"ctx:a.where"`},
		"on a live value": {`return itx.raw('{"$itx":"live","id":"other.1"}').where()`, `"other.1:where"`},
		"as an argument":  {`return itx.echo([itx.echo(1), itx.echo({ a: 2 }).a])`, `[1, 2]`},
		"a failure":       {`return itx.nope().a().b().catch((e) => e.code)`, `"NOT_FOUND"`},
		"not a function":  {`return itx.echo({}).a().catch((e) => e.message)`, `"the call's result.a is not a function"`},
		"is a promise":    {`const p = itx.echo(1); return [p instanceof Promise, await p.finally(() => {}), await Promise.race([p])]`, `[true, 1, 1]`},
		"among promises": {`
			const settled = await Promise.allSettled([itx.echo({ a: 1 }).a, itx.nope(), 3, Promise.resolve(itx.echo(4))])
			class Own extends Promise {}
			return [settled.map((one) => one.value ?? one.reason.code), Own.resolve(itx.echo(1)) instanceof Own]`, `[[1, "NOT_FOUND", 3, 4], true]`},
		"arguments are taken when the call is made": {`
			const event = { n: 1 }, sent = itx.get("x").echo(event)
			event.n = 2
			return sent`, `{"n": 1}`},
	}.check(t)
}

func TestLookingAtAHandleSendsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{}), script(`async (itx) => {
		const handle = await itx.streams["/x"]
		console.log(handle, { handle })
		return [String(handle), "" + handle, JSON.stringify(handle), handle[Symbol.dispose] === undefined, Object.keys(handle)].length
	}`))
	const shown = `[Handle itx.streams["/x"] of ctx]`
	assert.Equal(t, []sandbox.Log{{Level: "log", Message: shown + " { handle: " + shown + " }"}}, w.succeed(t).Logs)
	assert.Empty(t, w.paths())
}

func TestDisposal(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for _, declaration := range []string{
		"using p = await itx.provide()", "await using p = await itx.provide()",
		"using p = itx.get('a').provide()", "await using p = itx.provide()",
	} {
		t.Run(declaration, func(t *testing.T) {
			w := newWorld(pool, script("async (itx) => { { "+declaration+" } return itx.disposed() }"))
			var disposed atomic.Bool
			w.more["provide"] = func(context.Context, sandbox.Call) (value.Value, error) {
				return value.Handle{Context: "ctx", Path: []string{"p"}, Disposable: true}.Value(), nil
			}
			w.more["dispose"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
				_, _ = w.run.Call(ctx, "ses.none", nil, nil) // During this round trip, a call that did not wait would overtake it.
				disposed.Store(true)
				return "", nil
			}
			w.more["disposed"] = func(context.Context, sandbox.Call) (value.Value, error) { return value.Of(disposed.Load()), nil }
			assert.Equal(t, value.Value("true"), w.succeed(t).Result)
			assert.Contains(t, w.paths(), "p.dispose")
		})
	}
}

func TestADisposalMayCallBack(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{}), script(`async (itx) => {
		let seen
		{ using p = await itx.provide(async () => { seen = await itx.echo(1) }) }
		await itx.echo(2)
		return seen
	}`))
	var live value.Live
	w.more["provide"] = func(_ context.Context, call sandbox.Call) (result value.Value, err error) {
		live, err = call.Args[0].Live()
		return value.Handle{Context: "ctx", Disposable: true}.Value(), err
	}
	w.more["dispose"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
		return w.run.Call(ctx, live.ID, nil, nil)
	}
	assert.Equal(t, value.Value("1"), w.succeed(t).Result)
}

func TestLiveValues(t *testing.T) {
	t.Parallel()
	const provide = `const call = (capability, path, ...args) =>
		itx.provideCapability({ capability }, path, ...args).catch((e) => e.code + ": " + e.message.replace(/ \(script.*/, ""));`
	results{
		"a function":  {provide + `return call((a, b) => a + b, [], 1, 2)`, `3`},
		"call":        {provide + `return call({ call: (c) => c }, ["a", "b"], 1)`, `{"path": ["a", "b"], "args": [1]}`},
		"members":     {provide + `return call({ a: { n: 5, b() { return this.n } } }, ["a", "b"])`, `5`},
		"a class":     {provide + `class A { #n = 5; a() { return this.#n } } class B extends A {} return call(new B(), ["a"])`, `5`},
		"a promise":   {provide + `return call(Promise.resolve({ a: () => 1 }), ["a"])`, `1`},
		"a handle in": {provide + `return call({ a: itx.b }, ["a", "where"])`, `"ctx:b.where"`},
		"a handle":    {provide + `return call(itx.a, [])`, `"{\"$itx\":\"handle\",\"context\":\"ctx\",\"path\":[\"a\"]}"`},
		"an address":  {provide + `return call({ type: "dynamic-worker" }, [])`, `"{\"type\":\"dynamic-worker\"}"`},
		"a miss":      {provide + `return call({ a() {}, b() {} }, ["c"])`, `"NOT_FOUND: the provided value has no member \"c\"; it has a, b"`},
		"no function": {provide + `return call({ a: { b() {} } }, ["a"])`, `"NOT_FOUND: \"a\" is not a function; it has b"`},
		"built-ins": {provide + `
			const paths = [["constructor"], ["__proto__", "f"], ["toString"], ["f", "call"], ["f", "bind"], ["f", "constructor"], ["g", "prototype", "next"]]
			const all = await Promise.all(paths.map((path) => call(new (class { async f() {} *g() {} })(), path)))
			return all.filter((text) => !text.startsWith("NOT_FOUND"))`, `[]`},
		"its holder": {`const o = { capability() { return this === o } }; return itx.callBack(o, [])`, `true`},
		"a throw": {`
			return itx.callBack(() => { throw new RangeError("no") }, []).catch((e) => [e.code, e.message])`,
			`["CAPABILITY_ERROR", "no"]`},
		"a host error": {`return itx.callBack(() => itx.nope(), []).catch((e) => [e.code, e.details.nearest])`, `["NOT_FOUND", "echo"]`},
	}.check(t)
}

func TestCallsFailWhenTheRunEnds(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{}), script(`(itx) => new Promise((resolve) => itx.keep(() => new Promise(() => resolve(1))))`))
	_, err := w.run.Call(t.Context(), "ses.1", nil, nil)
	assert.True(t, errs.Is(err, errs.Unavailable), err)

	failed := make(chan error, 1)
	w.more["keep"] = func(ctx context.Context, call sandbox.Call) (value.Value, error) {
		_, err := w.run.Call(ctx, "ses.1", nil, nil)
		assert.True(t, errs.Is(err, errs.NotFound), err)
		live, err := call.Args[0].Live()
		go func() {
			_, err := w.run.Call(t.Context(), live.ID, nil, nil)
			failed <- err
		}()
		return "", err
	}
	w.succeed(t)
	assert.True(t, errs.Is(await(t, failed), errs.Unavailable))
	_, err = w.run.Call(t.Context(), "ses.1", nil, nil)
	assert.True(t, errs.Is(err, errs.Unavailable), err)
}

type depthKey struct{}

func TestCause(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for name, row := range map[string]struct {
		body  string
		depth int64
	}{
		"recursion":     {`const f = (n) => n && itx.nest(f, n - 1); await f(20)`, 20},
		"over a reply":  {`const f = async (n) => { await itx.echo(1); return n && itx.nest(f, n - 1) }; await f(5)`, 5},
		"over a timer":  {`const f = async (n) => { await new Promise((r) => setTimeout(r)); return n && itx.nest(f, n - 1) }; await f(5)`, 5},
		"pipelined":     {`const f = (n) => n && itx.get("a").nest(f, n - 1); await f(5)`, 5},
		"a loop":        {`const f = () => 1; for (let i = 0; i < 300; i++) await itx.nest(f)`, 1},
		"ping-pong":     {`await new Promise((end) => { const f = (n) => { n ? void itx.nest(f, n - 1) : end() }; f(300) })`, 1},
		"woken by call": {`for (let i = 0; i < 300; i++) await new Promise((wake) => { itx.nest(wake) })`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(pool, script("async (itx) => {"+row.body+"}"))
			var deepest atomic.Int64
			w.more["nest"] = func(ctx context.Context, call sandbox.Call) (value.Value, error) {
				depth := int64(1)
				if call.Cause != nil {
					depth += call.Cause.Value(depthKey{}).(int64)
				}
				deepest.Store(max(deepest.Load(), depth))
				live, err := call.Args[0].Live()
				if err != nil {
					return "", err
				}
				return w.run.Call(context.WithValue(ctx, depthKey{}, depth), live.ID, nil, call.Args[1:])
			}
			w.succeed(t)
			assert.Equal(t, row.depth, deepest.Load())
		})
	}
}

func TestCallsQueueAtTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 256
	w := newWorld(newPool(t, sandbox.Limits{}), script(`async (itx) =>
		(await Promise.all(Array.from({ length: 5000 }, (_, i) => itx.count(i)))).every((n, i) => n === i)`))
	var inFlight atomic.Int64
	var reached atomic.Bool
	full := make(chan struct{})
	w.more["count"] = func(_ context.Context, call sandbox.Call) (value.Value, error) {
		n := inFlight.Add(1)
		defer inFlight.Add(-1)
		assert.LessOrEqual(t, n, int64(limit))
		if n == limit && !reached.Swap(true) {
			close(full)
		}
		<-full
		return call.Args[0], nil
	}
	assert.Equal(t, value.Value("true"), w.succeed(t).Result)
}

func TestNestedCallsNeverWaitForASlot(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Calls: 4})
	outcome := newWorld(pool, script(`async (itx) => {
		const fan = (n, f) => Promise.all(Array.from({ length: n }, () => itx.callBack(f, []))).then((all) => all.reduce((a, b) => a + b))
		return fan(10, () => fan(10, () => fan(3, () => itx.echo(1))))
	}`)).succeed(t)
	assert.Equal(t, value.Value("300"), outcome.Result)

	failure := newWorld(pool, script(`async (itx) => { const f = () => itx.callBack(f, []); await f() }`)).fail(t, errs.LimitExceeded)
	assert.Contains(t, failure.Message, "look for a recursion")
	assert.Less(t, len(failure.Message), 200)
}

func TestInboundCallsAreBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{Calls: 4}), script(`(itx) => itx.flood(() => new Promise(() => {}))`))
	w.more["flood"] = func(ctx context.Context, call sandbox.Call) (value.Value, error) {
		live, _ := call.Args[0].Live()
		failures := make(chan error, 6)
		for range cap(failures) { // The limit, one for the call in flight, and one too many.
			go func() {
				_, err := w.run.Call(ctx, live.ID, nil, nil)
				failures <- err
			}()
		}
		return "", <-failures
	}
	assert.Contains(t, w.fail(t, errs.LimitExceeded).Message, "5 calls to answer")
}

func TestCallsThatWereNotAwaited(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	t.Run("finish", func(t *testing.T) {
		w := newWorld(pool, script(`(itx) => { itx.streams.get("/x").echo(1); setTimeout(() => itx.late()); setInterval(() => {}, 1e6); return 1 }`))
		assert.Equal(t, sandbox.Outcome{Result: "1"}, w.succeed(t))
		assert.Equal(t, []string{"streams.get", "streams./x.echo"}, w.paths())
	})
	t.Run("log their failures", func(t *testing.T) {
		logs := newWorld(pool, script(`(itx) => { itx.nope().a(); itx.nope().catch(() => {}) }`)).succeed(t).Logs
		require.Len(t, logs, 1)
		assert.Equal(t, "error", logs[0].Level)
		assert.Contains(t, logs[0].Message, "Unhandled rejection: Error: no capability \"nope\"\n    at <anonymous> (script.ts:1:16)")
	})
}

func TestAFaultyHostIsAnInternalError(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for _, host := range []sandbox.Host{
		func(context.Context, sandbox.Call) (value.Value, error) { return "", fmt.Errorf("secret %d", 1) },
		func(context.Context, sandbox.Call) (value.Value, error) { panic("secret") },
	} {
		w := newWorld(pool, script(`(itx) => itx.a()`))
		w.more["a"] = host
		assert.NotContains(t, w.fail(t, errs.Internal).Message, "secret")
	}
}
