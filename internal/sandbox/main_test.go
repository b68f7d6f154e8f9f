package sandbox_test

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func TestMain(m *testing.M) {
	sandbox.ServeIfChild()
	os.Exit(m.Run())
}

// patience bounds each wait. It is long so that a loaded machine fails no test.
const patience = time.Minute

func newPool(tb testing.TB, limits sandbox.Limits) *sandbox.Pool {
	tb.Helper()
	limits.CPU, limits.Wall, limits.Grace = cmp.Or(limits.CPU, patience), cmp.Or(limits.Wall, 2*patience), cmp.Or(limits.Grace, patience)
	pool := sandbox.NewPool(sandbox.Config{Limits: limits})
	tb.Cleanup(pool.Close)
	return pool
}

func script(code string) sandbox.Script {
	return sandbox.Script{Project: "prj", Class: sandbox.Owner, Code: code, Context: "ctx", Session: "ses"}
}

// A world is the host of one run. Its capabilities are named by the last segment of a call's path.
type world struct {
	run  *sandbox.Run
	more map[string]sandbox.Host // come before the built-in ones

	mu    sync.Mutex
	calls []sandbox.Call
}

func newWorld(pool *sandbox.Pool, s sandbox.Script) *world {
	w := &world{more: map[string]sandbox.Host{}}
	w.run = pool.NewRun(s, w.host)
	return w
}

func (w *world) host(ctx context.Context, call sandbox.Call) (value.Value, error) {
	w.mu.Lock()
	w.calls = append(w.calls, call)
	w.mu.Unlock()
	name := ""
	if len(call.Path) > 0 {
		name = call.Path[len(call.Path)-1]
	}
	if host := w.more[name]; host != nil {
		return host(ctx, call)
	}
	var text string
	switch name {
	case "echo":
		return call.Args[0], nil
	case "wire": // The arguments as they arrived.
		return value.Of(string(value.Array(call.Args...))), nil
	case "raw": // A value, given its text.
		err := call.Args[0].Decode(&text)
		return value.Value(text), err
	case "where":
		return value.Of(call.Context + call.Live + ":" + strings.Join(call.Path, ".")), nil
	case "get":
		err := call.Args[0].Decode(&text)
		return value.Handle{Context: call.Context, Path: call.Path[:len(call.Path)-1]}.At(text).Value(), err
	case "hang":
		<-ctx.Done()
		return "", ctx.Err()
	case "callBack", "provideCapability": // (live or {capability}, path, ...args)
		return w.callBack(ctx, call)
	}
	return "", errs.NotFound.Errorf("no capability %q", name).With("nearest", "echo")
}

func (w *world) callBack(ctx context.Context, call sandbox.Call) (value.Value, error) {
	var provision struct {
		Capability value.Value `json:"capability"`
	}
	if call.Args[0].Kind() == value.KindLive || call.Args[0].Decode(&provision) != nil {
		provision.Capability = call.Args[0]
	}
	live, err := provision.Capability.Live()
	if err != nil {
		return value.Of(string(provision.Capability)), nil //nolint:nilerr // It shows what was sent instead.
	}
	var path []string
	if err := call.Args[1].Decode(&path); err != nil {
		return "", err
	}
	return w.run.Call(ctx, live.ID, path, call.Args[2:])
}

func (w *world) paths() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths := []string{}
	for _, call := range w.calls {
		paths = append(paths, strings.Join(call.Path, "."))
	}
	return paths
}

// succeed returns the outcome of a run that must not fail.
func (w *world) succeed(t *testing.T) sandbox.Outcome {
	t.Helper()
	outcome, err := w.run.Wait(t.Context())
	require.NoError(t, err, "logs: %v", outcome.Logs)
	return outcome
}

// fail returns the error of a run that must fail with code.
func (w *world) fail(t *testing.T, code errs.Code) *errs.Error {
	t.Helper()
	outcome, err := w.run.Wait(t.Context())
	var failure *errs.Error
	require.ErrorAs(t, err, &failure, "result: %s", outcome.Result)
	require.Equal(t, code, failure.Code, failure.Message)
	return failure
}

// results is a table of function bodies and the JSON that each returns.
type results map[string]struct{ body, want string }

func (table results) check(t *testing.T) {
	t.Helper()
	pool := newPool(t, sandbox.Limits{})
	for name, row := range table {
		t.Run(name, func(t *testing.T) {
			outcome := newWorld(pool, script("async (itx) => {"+row.body+"\n}")).succeed(t)
			assert.JSONEq(t, row.want, string(outcome.Result))
			assert.Empty(t, outcome.Logs)
		})
	}
}

// await returns what comes on c, or fails the test.
func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}
