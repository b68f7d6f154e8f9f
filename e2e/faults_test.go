package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// loadedCluster starts two replicas of each service, and the whole load on each of three projects.
// A test that uses it is not parallel: a replica that is starved of CPU loses its leases, which is a fault too.
func loadedCluster(t *testing.T) (*load, *Project) {
	d := deploy(t, topology.Config{Shape: topology.Cluster, Args: allowLoopback})
	l := newLoad(t, d, 50*time.Millisecond)
	var p *Project
	for i := range 3 {
		p = d.NewProject(t)
		name, handle := fmt.Sprint("project ", i), p.Via(i).goSDK(t)
		l.useStream(name, p, handle)
		l.useCalls(name, p, handle)
	}
	l.awaitHealthy()
	return l, p
}

// survive injects a fault, and waits until every worker, tail and delivery has worked again. It logs how long
// that took, with the deliveries apart because they back off.
func (l *load) survive(fault string, inject func() error) {
	l.t.Helper()
	require.NoError(l.t, inject())
	l.mark()
	var service, deliveries time.Duration
	for name, took := range l.awaitRecovery() {
		if strings.HasSuffix(name, "delivery") {
			deliveries = max(deliveries, took)
		} else {
			service = max(service, took)
		}
	}
	l.t.Logf("after %s, service was back in %.1f s and deliveries in %.1f s", fault, service.Seconds(), deliveries.Seconds())
}

func TestAClusterKeepsItsGuaranteesThroughFaults(t *testing.T) {
	l, p := loadedCluster(t)
	d, ctx := l.deployment, t.Context()
	keys := map[string]string{"streams": p.ID + loadedPath, "registry": p.ID, "egress": p.ID}

	for _, service := range []string{"streams", "registry", "egress"} {
		victim := d.holder(t, service, keys[service])
		l.survive("kill -9 of "+victim.Name, victim.Kill)
		require.NoError(t, victim.Start(ctx))
	}
	// The clients of a gateway know no other, so it is started again at once.
	l.survive("kill -9 of gateway-0", func() error {
		require.NoError(t, d.Gateway(0).Kill())
		return d.Gateway(0).Launch()
	})

	for _, service := range []string{"streams", "registry"} {
		victim := d.holder(t, service, keys[service])
		// Nothing closes a frozen replica's connections, so its peers must notice that their pings time out.
		l.survive("SIGSTOP of "+victim.Name, victim.Freeze)
		l.survive("SIGCONT of "+victim.Name, victim.Thaw)
	}

	l.survive("a crash of PostgreSQL", func() error { return d.Postgres.Restart(ctx, testenv.Immediate) })
	l.survive("an outage of PostgreSQL that outlasts the leases", func() error {
		require.NoError(t, d.Postgres.Shutdown(testenv.Fast))
		time.Sleep(shard.ClusterTTL + time.Second)
		return d.Postgres.Start(ctx)
	})
	l.survive("a flush of Redis", func() error { return d.Redis.FlushAll(ctx) })
	l.survive("a restart of Redis", func() error { return d.Redis.Restart(ctx) })
	l.finish()
}

func TestARollingRestartFailsNoAppendReadOrTail(t *testing.T) {
	l, p := loadedCluster(t)
	d := l.deployment
	for _, process := range d.Processes {
		l.mark()
		rotation := l.inRotation[process]
		if rotation != nil {
			rotation.Lock()
		}
		require.NoError(t, process.Terminate())
		require.NoError(t, process.Start(t.Context()))
		if rotation != nil {
			rotation.Unlock()
		} else {
			d.holder(t, process.Services[0], "")
		}
		l.awaitRecovery()
		for name, failures := range l.mark() {
			// A bare gRPC tail ends with its own gateway, and is told to connect again.
			if strings.Contains(name, "append") || strings.Contains(name, "tail") && process != p.Gateway {
				t.Errorf("%s failed while %s restarted: %v", name, process.Name, failures)
			}
		}
	}
	l.finish()
}

// The holder is frozen after it has checked its lease and before it commits, so only the store can stop it.
// The test is not parallel, since the holder must keep its lease until then.
func TestAHolderThatWakesPastItsLeaseWritesNothing(t *testing.T) {
	d := deploy(t, topology.Config{Shape: topology.Replicas})
	for range 5 {
		if freezeBeforeCommit(t, d) {
			return
		}
	}
	t.Fatal("the holder was never frozen before its commit")
}

// freezeBeforeCommit reports false if the append was committed before the other replica took over.
func freezeBeforeCommit(t *testing.T, d *Deployment) bool {
	p, db, ctx := d.NewProject(t), d.database(t), t.Context()
	url, stale := p.streamURL("/fenced"), d.holder(t, "streams", p.ID+"/fenced")
	atStale, atOther := p.Via(slices.Index(d.Processes, stale)), p.Via(slices.Index(d.Processes, stale)+1)
	const first = `{"type": "first", "idempotencyKey": "first", "offset": 1}`
	atStale.Post(t, url+":append", `{"events": [`+first+`]}`).OK(t)

	// A batch that repeats an event at its offset is looked up before it commits, and that waits for this lock.
	lock, err := d.database(t).Begin(ctx)
	require.NoError(t, err)
	_, err = lock.Exec(ctx, "LOCK TABLE itx_records")
	require.NoError(t, err)
	late := atStale.postInBackground(ctx, url+":append", `{"events": [`+first+`, {"type": "late", "idempotencyKey": "late"}]}`)
	waits := func() (waits bool) {
		require.NoError(t, db.QueryRow(ctx, `
			SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE NOT granted AND query LIKE 'SELECT key, % FROM itx_records AS record WHERE key = ANY %' AND waitstart > now() - INTERVAL '200 ms'`).Scan(&waits))
		return waits
	}
	for giveUp := time.Now().Add(waitLimit); ; time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(giveUp), "the append never waited for the lock")
		require.NoError(t, stale.Freeze())
		if waits() {
			break
		}
		require.NoError(t, stale.Thaw())
	}
	require.NoError(t, lock.Rollback(ctx))

	second := atOther.Post(t, url+":append", `{"events": [{"type": "second", "idempotencyKey": "second"}]}`).OK(t).Get("events.0.offset").Int()
	require.NoError(t, stale.Thaw())
	require.ElementsMatch(t, []int64{2, 3}, []int64{second, receive(t, late).OK(t).Get("events.1.offset").Int()})
	if second == 3 {
		assert.JSONEq(t, `["first", "late", "second"]`, atStale.Get(t, url).OK(t).Get("events.#.type").Raw)
		return false
	}
	assert.JSONEq(t, `["first", "second", "late"]`, atStale.Get(t, url).OK(t).Get("events.#.type").Raw)
	refused, err := stale.Metric(ctx, "itx_store_commit_failures_total")
	require.NoError(t, err)
	assert.Positive(t, refused, "the store did not have to refuse the stale commit")
	return true
}

func TestLiveProvidersAreReachedAfterRedisIsFlushed(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Replicas})
	p := d.NewProject(t)
	// One of the two sessions is not on the replica that holds the project.
	for i := range 2 {
		_, err := p.Via(i).goSDK(t).Provide(bounded(t), fmt.Sprint("at", i), func() int { return i })
		require.NoError(t, err)
	}
	gone := p.goClient(t)
	_, err := gone.Context(p.ID).Provide(bounded(t), "gone", func() {})
	require.NoError(t, err)
	require.NoError(t, gone.Close())

	for range 2 {
		require.NoError(t, d.Redis.FlushAll(bounded(t)))
		for i := range 2 {
			assert.EqualValues(t, i, p.Invoke(t, []string{fmt.Sprint("at", i)}).OK(t).Get("result").Int())
		}
		p.Invoke(t, []string{"gone"}).Fails(t, errs.Unavailable)
	}
}

// Each outage is longer than a call waits for a service.
func TestAWebhookAndAScriptsTailOutlastAnOutageOfAService(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Cluster, Replicas: 1, Args: allowLoopback})
	p, ctx := d.NewProject(t), t.Context()
	stream, egress, streams := p.goSDK(t).Stream("/news"), d.Running("egress")[0], d.Running("streams")[0]
	url, requests := newWebhook(t)
	secret := subscribeTo(t, stream, client.Subscription{Key: "k", Receiver: &client.Receiver{Webhook: url}, Types: []string{"news"}, MaxAttempts: 1}).GetSigningSecret()
	require.NoError(t, egress.Terminate())
	appendTypes(t, stream, "news")
	assert.Zero(t, awaitSubscription(t, stream, "k", "waiting").GetAttempts())
	require.NoError(t, egress.Start(ctx))
	assert.Len(t, receive(t, requests).verified(t, secret), 1)

	script := p.runInBackground(ctx, `async (itx) => {
		const stream = itx.streams.get("/news");
		const { promise, resolve } = Promise.withResolvers();
		using tail = await stream.tail({ eventTypes: ["back"] }, resolve);
		await stream.append({ type: "tailing" });
		return (await promise).length;
	}`, Object{})
	firstOfType(t, stream, "tailing")
	require.NoError(t, streams.Terminate())
	time.Sleep(wait.RetryTime + time.Second)
	require.NoError(t, streams.Start(ctx))
	appendTypes(t, stream, "back")
	assert.EqualValues(t, 1, receive(t, script).OK(t).Get("result").Int())
}

// A provision fails while its shard moves, and is then made again with the same live value.
func TestAProvisionThatFailsReleasesNothing(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, child, released := bounded(t), p.confinedChild(t, "child"), make(chan string, 2)
		_, err := p.At(child.Ref).goSDK(t).Provide(ctx, "taken", func() {})
		require.NoError(t, err)
		session, err := duplex.Dial(ctx, child.Conn(), nil, func(id string) { released <- id })
		require.NoError(t, err)
		provide := func(name string) error {
			args := value.Array(value.Of(Object{"name": name, "capability": value.Live{ID: name}.Value()}))
			_, err := session.Call(ctx, &registryv1.Call{Ref: child.Ref, Path: []string{"provideCapability"}, Args: string(args)})
			return err
		}
		requireCode(t, provide("taken"), errs.Forbidden)
		require.NoError(t, provide("free"))
		child.Invoke(t, []string{"revokeCapability"}, Object{"name": "free"}).OK(t)
		assert.Equal(t, "free", receive(t, released))
	})
}
