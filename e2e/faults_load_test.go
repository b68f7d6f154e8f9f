package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
)

var loadSeed = flag.Uint64("seed", 1, "seeds the choices of the load and of its faults")

// A load is workers that use a deployment while a test harms it, and that record what they are told.
type load struct {
	t          *testing.T
	deployment *Deployment
	born       time.Time
	// pace is the mean of a worker's pauses.
	pace time.Duration
	// inRotation is locked, as by a load balancer, while a gateway is to get no REST calls.
	inRotation map[*topology.Process]*sync.RWMutex

	// Workers end first, and followers when they have caught up.
	working, following         context.Context
	stopWorking, stopFollowing context.CancelFunc
	workers, followers         sync.WaitGroup
	checks                     []func()

	mu       sync.Mutex
	marked   time.Time
	back     map[string]time.Duration // how long after the mark each worker had done something new, or zero
	failures map[string][]error
}

func newLoad(t *testing.T, d *Deployment, pace time.Duration) *load {
	t.Logf("the seed is %d", *loadSeed)
	l := &load{
		t: t, deployment: d, born: time.Now(), pace: pace,
		inRotation: map[*topology.Process]*sync.RWMutex{}, back: map[string]time.Duration{}, failures: map[string][]error{},
	}
	for _, gateway := range d.Running("gateway") {
		l.inRotation[gateway] = new(sync.RWMutex)
	}
	l.following, l.stopFollowing = context.WithCancel(t.Context())
	l.working, l.stopWorking = context.WithCancel(l.following)
	t.Cleanup(func() {
		l.workers.Wait()
		l.followers.Wait()
	})
	return l
}

// dice returns random numbers that depend only on the seed and a name.
func dice(name string) *rand.Rand { return rand.New(rand.NewPCG(*loadSeed, xxhash.Sum64String(name))) }

func (l *load) now() int64 { return int64(time.Since(l.born)) }

// work calls do again and again, with pauses, until the load finishes.
func (l *load) work(name string, do func(context.Context, *rand.Rand) error) {
	l.expect(name)
	l.workers.Go(func() {
		for random := dice(name); wait.For(l.working, time.Duration(random.Int64N(2*int64(l.pace)))) == nil; {
			began := time.Now()
			ctx, cancel := context.WithTimeout(l.following, patience)
			if err := do(ctx, random); err != nil {
				l.failed(name, err)
			} else {
				l.succeeded(name, began)
			}
			cancel()
		}
	})
}

// balanced makes a REST call at any gateway that is in rotation.
func (l *load) balanced(ctx context.Context, c Caller, random *rand.Rand, method, path string, body any) (Reply, error) {
	for c = c.Via(random.IntN(2)); !l.inRotation[c.Gateway].TryRLock(); {
		c = c.Via(random.IntN(2))
	}
	defer l.inRotation[c.Gateway].RUnlock()
	reply, err := c.Send(ctx, method, path, body)
	if err == nil && reply.Status != 200 {
		err = fmt.Errorf("status %d: %s", reply.Status, reply.Body)
	}
	return reply, err
}

// expect names a worker or a follower that recovery waits for.
func (l *load) expect(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.back[name] = 0
}

func (l *load) succeeded(name string, began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.back[name] == 0 && began.After(l.marked) {
		l.back[name] = time.Since(l.marked)
	}
}

func (l *load) failed(name string, err error) {
	assert.NotContains(l.t, err.Error(), "internal error", "%s was not told that it may try again", name)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failures[name] = append(l.failures[name], err)
}

// mark sets the moment from which recovery is counted, and returns the failures since the last one.
func (l *load) mark() map[string][]error {
	l.mu.Lock()
	defer l.mu.Unlock()
	failures := l.failures
	l.marked, l.failures = time.Now(), map[string][]error{}
	for name := range l.back {
		l.back[name] = 0
	}
	return failures
}

// recovery waits until everyone has finished something that began after the mark, and returns how long each took.
func (l *load) recovery() (took map[string]time.Duration) {
	l.t.Helper()
	eventually(l.t, func(c *assert.CollectT) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for name, after := range l.back {
			failures := l.failures[name]
			assert.NotZero(c, after, "%s has not recovered; its last failure: %v", name, failures[max(0, len(failures)-1):])
		}
		took = maps.Clone(l.back)
	})
	return took
}

// settle waits until all is well from now on.
func (l *load) settle() {
	l.t.Helper()
	l.mark()
	l.recovery()
}

// finish ends the load and checks its histories.
func (l *load) finish() {
	l.stopWorking()
	l.workers.Wait()
	require.NotEmpty(l.t, l.checks)
	for _, check := range slices.Backward(l.checks) {
		check()
	}
	l.stopFollowing()
}
