package e2e

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// objectWith returns the address of a stateful object whose class has these members.
func objectWith(members string) Object {
	return Object{"type": "dynamic-durable-object", "className": "A", "source": inlineSource(
		`import { DurableObject } from "cloudflare:workers"; export class A extends DurableObject { ` + members + ` }`)}
}

func counterAddress(t *testing.T) Object {
	return Object{"type": "dynamic-durable-object", "source": inlineSource(repoFile(t, "e2e/stored/probe.js")), "className": "Counter"}
}

var increment = []string{"counter", "increment"}

func TestAnObjectsStateStaysUntilItIsDeleted(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		next := func(c Caller) int64 { return c.Invoke(t, increment).OK(t).Get("result").Int() }
		p.provideAddress(t, "counter", counterAddress(t)).OK(t)
		assert.EqualValues(t, 1, next(p.Caller))

		p.provideAddress(t, "counter", objectWith(`increment() { return this.ctx.storage.sql.exec("UPDATE counter SET n = n + 10 RETURNING n").one().n; }`)).OK(t)
		assert.EqualValues(t, 11, next(p.Caller))
		p.Invoke(t, []string{"revokeCapability"}, Object{"name": "counter"}).OK(t)
		p.provideAddress(t, "counter", counterAddress(t)).OK(t)
		assert.EqualValues(t, 12, next(p.Caller))

		child := p.derive(t, `itx.extend()`)
		assert.EqualValues(t, 13, next(child), "a child inherits the object")
		child.provideAddress(t, "counter", counterAddress(t)).OK(t)
		assert.EqualValues(t, 1, next(child), "state is keyed by context")

		p.Invoke(t, []string{"admin", "deleteObjectState"}, Object{"name": "counter"}).OK(t)
		assert.EqualValues(t, 1, next(p.Caller))
		assert.EqualValues(t, 2, next(child))
	})
}

func TestAnObjectsSQLIsFencedIn(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.provideAddress(t, "counter", counterAddress(t)).OK(t)
		query := func(sql string) Reply { return p.Invoke(t, []string{"counter", "query"}, sql) }
		for _, sql := range []string{"ATTACH 'other.db' AS other", "VACUUM INTO 'copy.db'", "PRAGMA journal_mode = wal", "BEGIN", "SELECT load_extension('x')", "SELECT zeroblob(3000000)"} {
			assert.NotEqual(t, http.StatusOK, query(sql).Status, sql)
		}
		query("CREATE TABLE big (b); INSERT INTO big SELECT randomblob(100000) FROM (SELECT 1 UNION SELECT 2 UNION SELECT 3)").OK(t)
		p.provideAddress(t, "counter", counterAddress(t)).OK(t) // It reads its pages again.
		assert.EqualValues(t, 300000, query("SELECT sum(length(hex(b))) / 2 AS n FROM big").OK(t).Get("result.rows.0.n").Int())
		p.Invoke(t, []string{"counter", "alarm"}).Fails(t, errs.NotFound)
	})
}

const ringer = `
	set(ms) { return this.ctx.storage.setAlarm(Date.now() + ms); }
	async alarm({ retryCount }) {
		if (retryCount === 0) throw new Error("not yet");
		await this.env.ITX.get().streams.get("/rings").append({ type: "rang" });
	}`

func TestACounterNeverRepeatsOrLosesAValue(t *testing.T) {
	t.Parallel()
	isolated(t, []topology.Shape{topology.Single, topology.Replicas}, topology.Config{}, func(t *testing.T, p *Project) {
		p.provideAddress(t, "counter", counterAddress(t)).OK(t)
		p.provideAddress(t, "ringer", objectWith(ringer)).OK(t)

		var mu sync.Mutex
		var seen []int64
		var unknown int64 // calls that may have counted
		var callers sync.WaitGroup
		going, stop := context.WithCancel(t.Context())
		defer callers.Wait()
		defer stop()
		for i := range 64 {
			callers.Go(func() {
				for going.Err() == nil {
					reply, err := p.Via(i).Send(t.Context(), http.MethodPost, "/v1/contexts/"+p.ID+":invoke", Object{"path": increment})
					mu.Lock()
					if err == nil && reply.Status == http.StatusOK {
						seen = append(seen, reply.Get("result").Int())
					} else {
						unknown++
					}
					mu.Unlock()
					_ = wait.For(going, 50*time.Millisecond)
				}
			})
		}
		count := func() int {
			mu.Lock()
			defer mu.Unlock()
			return len(seen)
		}
		progress := func() {
			from := count()
			eventually(t, func(c *assert.CollectT) { assert.Greater(c, count(), from+200) })
		}
		progress()
		p.Invoke(t, []string{"ringer", "set"}, 500).OK(t)
		for _, halt := range []func(*topology.Process) error{(*topology.Process).Kill, (*topology.Process).Terminate} {
			victim := p.Deployment.holder(t, "registry", p.ID)
			require.NoError(t, halt(victim))
			require.NoError(t, victim.Start(t.Context()))
			progress()
		}
		stop()
		callers.Wait()

		slices.Sort(seen)
		assert.Len(t, slices.Compact(slices.Clone(seen)), len(seen), "a value was given twice")
		last := p.Invoke(t, increment, 0).OK(t).Get("result").Int()
		assert.GreaterOrEqual(t, last, seen[len(seen)-1], "an acknowledged value was lost")
		assert.LessOrEqual(t, last, int64(len(seen))+unknown, "a call counted twice")
		firstOfType(t, p.goSDK(t).Stream("/rings"), "rang")
	})
}
