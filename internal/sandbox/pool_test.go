package sandbox_test

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond)
}

func gone(pid int) bool { return syscall.Kill(pid, 0) != nil }

func of(project string, class sandbox.Class) sandbox.Script {
	s := script(`() => 1`)
	s.Project, s.Class = project, class
	return s
}

func TestChildrenStartWhenNeededAndRetireWhenIdle(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Idle: 300 * time.Millisecond})
	assert.Empty(t, pool.Pids())
	finish := park(t, pool, script(""))
	assert.Zero(t, pool.IdleCompilers(), "plain JavaScript needs no compiler")
	pids := pool.Pids()
	require.Len(t, pids, 1)
	require.NoError(t, finish())

	newWorld(pool, script(`(itx: any) => 1`)).succeed(t)
	eventually(t, func() bool { return gone(pids[0]) && pool.IdleCompilers() == 0 })

	newWorld(pool, script(`(itx: any) => 1`)).succeed(t)
	assert.Zero(t, pool.IdleCompilers(), "the code was cached")
}

func TestWarmKeepsSpareChildren(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	pool.Warm()
	spare := pool.Pids()
	assert.Len(t, spare, 2)
	assert.Equal(t, 1, pool.IdleCompilers())
	newWorld(pool, script(`() => 1`)).succeed(t)
	eventually(t, func() bool { return len(pool.Pids()) == 3 })
	assert.Subset(t, pool.Pids(), spare)
}

func TestAChildServesOneProjectAndClass(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Children: 3})
	finishers := []func() error{
		park(t, pool, of("a", sandbox.Owner)), park(t, pool, of("a", sandbox.Owner)),
		park(t, pool, of("a", sandbox.Confined)), park(t, pool, of("b", sandbox.Owner)),
	}
	assert.Len(t, pool.Pids(), 3)
	assert.Contains(t, newWorld(pool, of("c", sandbox.Owner)).fail(t, errs.LimitExceeded).Message, "all 3 sandbox processes")

	for _, finish := range finishers {
		require.NoError(t, finish())
	}
	newWorld(pool, of("c", sandbox.Owner)).succeed(t) // It takes the place of an idle child.
	assert.Len(t, pool.Pids(), 3)
}

func TestManyRunsWaitAtOnce(t *testing.T) {
	t.Parallel()
	const runs = 300
	pool := newPool(t, sandbox.Limits{Runs: runs})
	var waiting atomic.Int64
	full, release := make(chan struct{}), make(chan struct{})
	host := func(context.Context, sandbox.Call) (value.Value, error) {
		if waiting.Add(1) == runs {
			close(full)
		}
		<-release
		return "1", nil
	}
	var group sync.WaitGroup
	for range runs {
		group.Go(func() {
			outcome, err := pool.NewRun(script(`(itx) => itx.wait()`), host).Wait(t.Context())
			assert.NoError(t, err)
			assert.Equal(t, value.Value("1"), outcome.Result)
		})
	}
	await(t, full)
	assert.Contains(t, newWorld(pool, script(`() => 1`)).fail(t, errs.LimitExceeded).Message, "300 scripts are running")
	close(release)
	group.Wait()
}

func TestAChildWithAHungScriptIsDrained(t *testing.T) {
	t.Parallel()
	// The search takes minutes, and neither polls nor allocates.
	const hang = `() => { const text = "a".repeat(2e6), part = "b".padStart(1e6, "a"); console.log("now"); text.indexOf(part) }`
	for name, cpu := range map[string]time.Duration{"out of CPU time": 300 * time.Millisecond, "stopped": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := newPool(t, sandbox.Limits{CPU: cpu})
			finish := park(t, pool, script(""))
			old := pool.Pids()[0]
			ctx, stop := context.WithCancelCause(t.Context())
			defer stop(nil)
			s := script(hang)
			if cpu == 0 {
				s.Console = func(sandbox.Log) { stop(errs.Timeout.Errorf("enough")) }
			}
			_, err := newWorld(pool, s).run.Wait(ctx)
			require.True(t, errs.Is(err, errs.Timeout), err)

			eventually(t, func() bool {
				_, err := newWorld(pool, script(`() => 1`)).run.Wait(t.Context())
				return assert.NoError(t, err) && len(pool.Pids()) == 2
			})
			require.NoError(t, finish())
			eventually(t, func() bool { return gone(old) })
		})
	}
}

func TestAChildThatDiesFailsOnlyItsRuns(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	w := newWorld(pool, script(`(itx) => itx.die()`))
	w.more["die"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
		assert.NoError(t, syscall.Kill(pool.Pids()[0], syscall.SIGKILL))
		<-ctx.Done()
		return "", nil
	}
	assert.Contains(t, w.fail(t, errs.Unavailable).Message, "its sandbox process ended")
	newWorld(pool, script(`() => 1`)).succeed(t)
}

func TestClose(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	pool.Warm()
	finish := park(t, pool, script(""))
	pids := pool.Pids()
	pool.Close()
	for _, pid := range pids {
		assert.True(t, gone(pid))
	}
	assert.Zero(t, pool.IdleCompilers())
	assert.True(t, errs.Is(finish(), errs.Unavailable))
	for _, code := range []string{`() => 1`, `(itx: any) => 1`} {
		assert.Contains(t, newWorld(pool, script(code)).fail(t, errs.Unavailable).Message, "shutting down")
	}
}
