package e2e

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wait"
)

// A callLoad provides one numbered name after another and revokes each, while callers call the latest two.
// A name with an odd number is a live function. One with an even number is an alias of "target", which is never revoked.
type callLoad struct {
	*load
	project *Project
	handle  client.Handle
	tried   int64
	latest  atomic.Int64 // the last that was provided

	records sync.Mutex
	steps   map[string][]stepRecord
	counts  map[step]int
}

// useCalls adds provisions, revocations and calls, and a script that fetches with a secret.
func (l *load) useCalls(name string, p *Project, handle client.Handle) {
	t, ctx := l.t, bounded(l.t)
	c := &callLoad{load: l, project: p, handle: handle, steps: map[string][]stepRecord{}, counts: map[step]int{}}
	_, err := handle.Provide(ctx, "target", c.reached)
	require.NoError(t, err)
	l.work(name+" provide and revoke", c.cycle)
	l.work(name+" call", func(ctx context.Context, random *rand.Rand) error {
		return c.call(ctx, random, c.latest.Load()-random.Int64N(2))
	})
	l.work(name+" live call", func(ctx context.Context, random *rand.Rand) error {
		_, err := l.sendToAnyGateway(ctx, p.Caller, random, http.MethodPost, "/v1/contexts/"+p.ID+":invoke", Object{"path": []string{"target"}, "args": []any{"", 0}})
		return err
	})

	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "the key of "+name, r.Header.Get("X-Key"))
	}))
	t.Cleanup(api.Close)
	require.NoError(t, handle.SetSecret(ctx, client.Secret{Path: "/secrets/key", Material: "the key of " + name, Origins: []string{api.URL}}))
	l.work(name+" script", func(ctx context.Context, random *rand.Rand) error {
		_ = wait.For(ctx, 4*l.pace) // A script costs as much as several appends.
		_, err := l.sendToAnyGateway(ctx, p.Caller, random, http.MethodPost, "/v1/contexts/"+p.ID+":run", Object{
			"code": `async () => (await fetch(vars.url, { headers: { "x-key": 'getSecret("/secrets/key")' } })).status`, "vars": Object{"url": api.URL},
		})
		return err
	})

	l.checks = append(l.checks, func() {
		c.records.Lock()
		defer c.records.Unlock()
		require.NoError(t, checkRevoked(c.steps))
		require.Positive(t, min(c.counts[stepRevoke], c.counts[stepReach], c.counts[stepMiss]))
		t.Logf("%s: %d revocations held, with %d calls that reached a target and %d that missed", name, c.counts[stepRevoke], c.counts[stepReach], c.counts[stepMiss])
	})
}

func nthName(n int64) string { return "name" + strconv.FormatInt(n, 10) }

func (c *callLoad) note(name string, s step, began int64) {
	c.records.Lock()
	defer c.records.Unlock()
	c.steps[name] = append(c.steps[name], stepRecord{span{began, c.now()}, s})
	c.counts[s]++
}

// reached is the target of every name. It records a call even if the caller never hears of it.
func (c *callLoad) reached(name string, began int64) {
	if name != "" {
		c.note(name, stepReach, began)
	}
}

func (c *callLoad) call(ctx context.Context, random *rand.Rand, n int64) error {
	name, began := nthName(n), c.now()
	reply, err := c.sendToAnyGateway(ctx, c.project.Caller, random, http.MethodPost, "/v1/contexts/"+c.project.ID+":invoke",
		Object{"path": []string{name}, "args": []any{name, began}})
	if reply.Status != http.StatusNotFound {
		return err
	}
	// A live name may come and go while its revocation is repeated, since the SDK provides it on each connection.
	if n%2 == 0 {
		c.note(name, stepMiss, began)
	}
	return nil
}

func (c *callLoad) cycle(ctx context.Context, random *rand.Rand) error {
	c.tried++
	name, began := nthName(c.tried), c.now()
	var target any = c.reached
	if c.tried%2 == 0 {
		target = c.handle.At("target")
	}
	provision, err := c.handle.Provide(ctx, name, target)
	if err != nil {
		c.tried++ // The name may or may not be provided. Skipping a number keeps it out of the latest two.
		return err
	}
	c.note(name, stepProvide, began)
	c.latest.Store(c.tried)
	_ = c.call(ctx, random, c.tried) // Only what reaches the target counts.
	for began = c.now(); ; {
		if err = provision.Revoke(ctx); err == nil {
			break
		}
		if wait.For(ctx, c.pace) != nil {
			assert.Error(c.t, c.following.Err(), "%s could not be revoked: %v", name, err)
			return err
		}
	}
	c.note(name, stepRevoke, began)
	return c.call(ctx, random, c.tried)
}
