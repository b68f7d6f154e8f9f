package sandbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// park starts a script that waits in the host, and returns a function that lets it finish and gives its error.
func park(t *testing.T, pool *sandbox.Pool, s sandbox.Script) (finish func() error) {
	t.Helper()
	s.Code = `(itx) => itx.park()`
	w := newWorld(pool, s)
	parked, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	w.more["park"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
		close(parked)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return "", nil
	}
	go func() {
		_, err := w.run.Wait(t.Context())
		done <- err
	}()
	await(t, parked)
	return func() error {
		close(release)
		return await(t, done)
	}
}

func TestRunawayScripts(t *testing.T) {
	t.Parallel()
	const cpu, memory, stack = "CPU time", "out of memory: its limit is 8.0 MiB", "stack overflow"
	impatient := newPool(t, sandbox.Limits{CPU: 100 * time.Millisecond})
	small := newPool(t, sandbox.Limits{Memory: 8 << 20, Value: 1 << 20})
	finishers := []func() error{park(t, impatient, script("")), park(t, small, script(""))}
	for name, row := range map[string]struct {
		body string
		want string
	}{
		"loop":             {`for (;;) {}`, cpu},
		"catching loop":    {`for (;;) try { for (;;) {} } catch {} finally { continue }`, cpu},
		"async loop":       {`for (;;) await (async () => { for (;;) {} })().catch(() => {})`, cpu},
		"microtasks":       {`const f = () => { Promise.resolve().then(f) }; f(); await new Promise(() => {})`, cpu},
		"many short turns": {`for (;;) { for (let i = 0; i < 5000; i++); await itx.echo(1) }`, cpu},
		"regex":            {`/^(a+)+$/.test("a".repeat(60) + "b")`, cpu},
		"objects":          {`const all = []; for (;;) try { all.push({ a: [1, 2, 3] }) } catch {}`, memory},
		"one buffer":       {`new ArrayBuffer(1e9)`, memory},
		"one string":       {`"x".repeat(1e8)`, memory},
		"doubling":         {`let s = "x"; for (;;) s += s`, "string too long"},
		"recursion":        {`const f = () => f() + 1; f()`, stack},
		"async recursion":  {`const f = async () => await f(); await f()`, stack},
		"getter recursion": {`const o = { get a() { return [1].map(() => this.a) } }; o.a`, stack},
		"deep JSON":        {`JSON.parse("[".repeat(1e5))`, stack},
		"deep result":      {`let a = []; for (let i = 0; i < 5000; i++) a = [a]; return a`, stack},
		"result":           {`return "é".repeat(600000)`, "the result is over the limit of 1.0 MiB"},
		"arguments":        {`await itx.echo("x".repeat(6e5), "x".repeat(6e5))`, "arguments are over the limit of 1.0 MiB"},
		"endless body":     {`return new Response(new ReadableStream({ pull: (c) => c.enqueue(new Uint8Array(1e5)) }))`, "over the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			pool, code := small, errs.LimitExceeded
			if row.want == cpu {
				pool, code = impatient, errs.Timeout
			}
			assert.Contains(t, newWorld(pool, script("async (itx) => {"+row.body+"}")).fail(t, code).Message, row.want)
		})
	}
	for _, finish := range finishers {
		assert.NoError(t, finish(), "a script in the same child carries on")
	}
}

func TestGarbageIsNotCounted(t *testing.T) {
	t.Parallel()
	outcome := newWorld(newPool(t, sandbox.Limits{Memory: 16 << 20}), script(`() => {
		const kept = new ArrayBuffer(12 << 20)
		for (let i = 0; i < 60000; i++) { const cycle = { text: "x".repeat(300) }; cycle.self = cycle }
		return kept.byteLength >> 20
	}`)).succeed(t)
	assert.Equal(t, value.Value("12"), outcome.Result)
}

func TestScriptsShareTheirChildsMemory(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Memory: 16 << 20, ChildMemory: 20 << 20})
	const hog = `async (itx) => { const kept = new ArrayBuffer(12 << 20); await itx.next(); return kept.byteLength }`
	w := newWorld(pool, script(hog))
	w.more["next"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
		_, err := newWorld(pool, script(hog)).run.Wait(ctx)
		assert.ErrorContains(t, err, "with the scripts beside it")
		return "", nil
	}
	w.succeed(t)
}

func TestABusyScriptDoesNotHoldUpItsNeighbours(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	ctx, cancel := context.WithCancelCause(t.Context())
	w := newWorld(pool, script(`async (itx) => { await itx.next(); console.log("spinning"); for (;;) {} }`))
	reason := errs.Conflict.Errorf("enough")
	w.more["next"] = func(context.Context, sandbox.Call) (value.Value, error) {
		go func() {
			defer cancel(reason)
			_, err := newWorld(pool, script(`async (itx) => { for (let i = 0; i < 20; i++) await new Promise((r) => setTimeout(r, 2)) }`)).run.Wait(ctx)
			assert.NoError(t, err)
		}()
		return "", nil
	}
	outcome, err := w.run.Wait(ctx)
	assert.Equal(t, reason, err)
	assert.Equal(t, []sandbox.Log{{Level: "log", Message: "spinning"}}, outcome.Logs)
}

func TestWaitingForever(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for _, code := range []string{
		`() => new Promise(() => {})`,
		`async (itx) => { await itx.echo(1); await new Promise((r) => setTimeout(r)); await new Promise(() => {}) }`,
		`await new Promise(() => {}); export default () => 1`,
	} {
		assert.Contains(t, newWorld(pool, script(code)).fail(t, errs.CapabilityError).Message, "can never settle")
	}
	for _, code := range []string{
		`(itx) => itx.hang()`,
		`() => new Promise(() => setInterval(() => {}, 5))`,
		`(itx) => new Promise((resolve) => itx.echo(resolve))`,
	} {
		s := script(code)
		s.Timeout = 100 * time.Millisecond
		assert.Contains(t, newWorld(pool, s).fail(t, errs.Timeout).Message, "100ms")
	}
}

func TestSizesFromOutside(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Source: 1 << 10, Value: 1 << 10})
	assert.Equal(t, "the script is 2.0 KiB, over the limit of 1.0 KiB",
		newWorld(pool, script(strings.Repeat("1", 2<<10))).fail(t, errs.LimitExceeded).Message)
	w := newWorld(pool, script(`(itx) => itx.big()`))
	w.more["big"] = func(context.Context, sandbox.Call) (value.Value, error) {
		return value.Of(strings.Repeat("x", 2<<10)), nil
	}
	assert.Contains(t, w.fail(t, errs.LimitExceeded).Message, "the call's result is 2.0 KiB")
}

func TestLogsAreCut(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{LogLines: 3, LogBytes: 20})
	outcome, err := newWorld(pool, script(`() => { for (const level of ["debug", "info", "error", "log", "warn"]) console[level]("ab"); throw 1 }`)).run.Wait(t.Context())
	require.Error(t, err)
	assert.Equal(t, []sandbox.Log{
		{Level: "debug", Message: "ab"}, {Level: "info", Message: "ab"}, {Level: "error", Message: "ab"},
		{Level: "warn", Message: "the log reached its limit: 4 B was cut from 2 lines"},
	}, outcome.Logs)
	assert.Equal(t, []sandbox.Log{
		{Level: "log", Message: "a" + strings.Repeat("é", 9)},
		{Level: "warn", Message: "the log reached its limit: 42 B was cut from 1 line"},
	}, newWorld(pool, script(`() => console.log("a" + "é".repeat(30))`)).succeed(t).Logs)
}

func TestAScriptThatBreaksBuiltInsHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Value: 1 << 10, LogBytes: 1 << 10})
	finish := park(t, pool, script(""))
	for _, body := range []string{
		`JSON.stringify = () => "{"; await itx.echo(1)`,
		`JSON.stringify = () => ""; await itx.echo(1)`,
		`Array.prototype[Symbol.iterator] = function* () { yield "{" }; await itx.echo(1, 2)`,
		`String.prototype.slice = () => "x".repeat(1e6); throw new Error("x")`,
		`Map.prototype.get = () => { throw 1 }; await itx.echo(1)`,
		`JSON.stringify = () => '{"code":"UNAUTHENTICATED","message":"forged"}'; throw 1`,
	} {
		w := newWorld(pool, script("async (itx) => {"+body+"}"))
		_, err := w.run.Wait(t.Context())
		require.Error(t, err, body)
		assert.Contains(t, []errs.Code{errs.CapabilityError, errs.BadRequest}, errs.From(err).Code, "%s: %v", body, err)
		for _, call := range w.calls {
			assert.NoError(t, value.Array(call.Args...).Check(), body)
		}
	}
	assert.NoError(t, finish())
}
