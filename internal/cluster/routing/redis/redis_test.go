//go:build unix

package redis

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/cluster/routing/routingtest"
	"github.com/itx/itx/internal/testing/testenv"
)

// TestMain lets all tests run at once, whatever the number of processors: they spend their time waiting for timeouts.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "32") // The flag exists, and a value on the command line still wins.
	m.Run()
}

func open(t testing.TB, url, address string) *Table {
	t.Helper()
	table, err := Open(t.Context(), url, address, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, table.Close()) })
	return table
}

// pair returns two replicas, of a table that is old enough to trust its misses. The first has a session.
func pair(t *testing.T) (server *testenv.Redis, a, b *Table) {
	t.Helper()
	server = testenv.NewRedis(t)
	a, b = open(t, server.URL(), "a:1"), open(t, server.URL(), "b:1")
	require.NoError(t, a.Add(t.Context(), "first"))
	routingtest.Expect(t, b, "unknown", "")
	return server, a, b
}

func TestContract(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	other := open(t, server.URL(), "other:1")
	routingtest.Run(t, func(t *testing.T, address string) (_, _ routing.Table) {
		return open(t, server.URL(), address), other
	})
}

func TestFlush(t *testing.T) {
	t.Parallel()
	server, a, b := pair(t)
	var adders sync.WaitGroup
	for worker := range 100 {
		adders.Go(func() {
			for i := range 100 {
				assert.NoError(t, a.Add(t.Context(), fmt.Sprint(100*worker+i)))
			}
		})
	}
	adders.Wait()
	require.NoError(t, b.Add(t.Context(), "b's"))
	require.NoError(t, b.Remove(t.Context(), "first"), "it is not b's to remove")
	for range 3 {
		require.NoError(t, server.FlushAll(t.Context()))
		routingtest.Expect(t, b, "first", "a:1")
		routingtest.Expect(t, a, "b's", "b:1")
		assert.EqualValues(t, 10_000+3, b.client.HLen(t.Context(), prefix+"replica:"+a.id).Val())
	}
}

func TestOutage(t *testing.T) {
	t.Parallel()
	server, a, b := pair(t)
	require.NoError(t, server.Shutdown())
	require.Error(t, a.Ping(t.Context()))
	for i := range 50 {
		require.NoError(t, a.Add(t.Context(), fmt.Sprint(i)))
	}
	require.NoError(t, a.Remove(t.Context(), "first"))
	routingtest.Expect(t, a, "49", "a:1")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, _, err := b.Lookup(ctx, "49")
	require.Error(t, err, "an outage is not a miss")

	require.NoError(t, server.Start(t.Context()))
	routingtest.Expect(t, b, "49", "a:1")
	routingtest.Expect(t, b, "first", "")
	require.NoError(t, a.Ping(t.Context()))
}

func TestRestartFromAnOldSnapshot(t *testing.T) {
	t.Parallel()
	server, a, b := pair(t)
	require.NoError(t, a.client.Save(t.Context()).Err())
	require.NoError(t, a.Add(t.Context(), "later"))
	require.NoError(t, a.Remove(t.Context(), "first"))
	require.NoError(t, server.Restart(t.Context()))
	routingtest.Expect(t, b, "later", "a:1")
	routingtest.Expect(t, b, "first", "")
}

func TestFrozenServer(t *testing.T) {
	t.Parallel()
	server, a, b := pair(t)
	require.NoError(t, syscall.Kill(server.PID(), syscall.SIGSTOP))
	require.NoError(t, a.Add(t.Context(), "one"))
	require.NoError(t, a.Add(t.Context(), "two"))
	require.NoError(t, syscall.Kill(server.PID(), syscall.SIGCONT))
	routingtest.Expect(t, b, "two", "a:1")
	routingtest.Expect(t, b, "one", "a:1")
}

func TestASlowServerIsWaitedFor(t *testing.T) {
	t.Parallel()
	server, a, _ := pair(t)
	pid := server.PID()
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	time.AfterFunc(firstTimeout*3/2, func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	var users sync.WaitGroup
	defer users.Wait()
	users.Go(func() { assert.NoError(t, a.Ping(t.Context())) })
	users.Go(func() {
		assert.NoError(t, a.Add(t.Context(), "slow"))
		assert.True(t, a.client.HExists(t.Context(), prefix+"replica:"+a.id, "s:slow").Val())
	})
	open(t, server.URL(), "c:1")
}

func TestSilenceIsNotBlamedOnRedisAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := retryTimeouts(t.Context(), func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		assert.ErrorContains(t, err, "no answer from Redis in 7s")
		assert.ErrorContains(t, err, "overloaded")
	})
}

func TestOnlyTheDeadExpire(t *testing.T) {
	t.Parallel()
	_, a, b := pair(t)
	require.NoError(t, b.Add(t.Context(), "alive"))
	a.stop()
	<-a.stopped
	routingtest.Expect(t, b, "first", "a:1")
	assert.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, []string{b.id}, b.client.SMembers(t.Context(), prefix+"replicas").Val())
	}, ttl+15*time.Second, 100*time.Millisecond)
	routingtest.Expect(t, b, "first", "")
	routingtest.Expect(t, a, "alive", "b:1")
}

func TestWithoutINFO(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, "--user", "itx", "on", ">secret", "~*", "+@all", "-@dangerous")
	url := "redis://itx:secret@" + server.Addr()
	a, b := open(t, url, "a:1"), open(t, url, "b:1")
	require.NoError(t, a.Add(t.Context(), "session"))
	routingtest.Expect(t, b, "session", "a:1")
	routingtest.Expect(t, b, "unknown", "")
}

func TestClosed(t *testing.T) {
	t.Parallel()
	table := open(t, testenv.NewRedis(t).URL(), "a:1")
	require.NoError(t, table.Close())
	require.ErrorIs(t, table.Add(t.Context(), "session"), errClosed)
	_, _, err := table.Lookup(t.Context(), "session")
	require.ErrorIs(t, err, errClosed)
}

func TestPasswordStaysOutOfErrors(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	for _, start := range []string{"redis://itx:hunter2", "redis://:hunter2%zz", "redis://:1/hunter2", "redis://:1#hunter2", "itx:hunter2"} {
		var log strings.Builder
		_, err := Open(t.Context(), start+"@"+server.Addr(), "a:1", slog.New(slog.NewTextHandler(&log, nil)))
		require.Error(t, err)
		assert.NotContains(t, err.Error()+log.String(), "hunter2")
	}
}

// BenchmarkSession adds and removes a session, as each script run does.
func BenchmarkSession(b *testing.B) {
	table := open(b, testenv.NewRedis(b).URL(), "a:1")
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("c", callers), func(b *testing.B) {
			var next atomic.Int64
			var group sync.WaitGroup
			for range callers {
				group.Go(func() {
					for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
						session := fmt.Sprint(n)
						assert.NoError(b, table.Add(b.Context(), session))
						assert.NoError(b, table.Remove(b.Context(), session))
					}
				})
			}
			group.Wait()
		})
	}
}
