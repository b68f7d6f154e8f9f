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

// A load uses a deployment while a test injects faults, and records the replies for the history checkers.
// Its workers make calls again and again. Its followers are tails and receivers.
type load struct {
	t          *testing.T
	deployment *Deployment
	started    time.Time
	// pace is the mean of a worker's pauses.
	pace time.Duration
	// inRotation stands for a load balancer: a gateway gets no REST calls while its lock is held for writing.
	inRotation map[*topology.Process]*sync.RWMutex

	// Workers end first, and followers when they have caught up.
	working, following         context.Context
	stopWorking, stopFollowing context.CancelFunc
	workers, followers         sync.WaitGroup
	checks                     []func()

	mu        sync.Mutex
	marked    time.Time
	recovered map[string]time.Duration // how long after the mark each worker first succeeded, or zero
	failures  map[string][]error
}

func newLoad(t *testing.T, d *Deployment, pace time.Duration) *load {
	t.Logf("the seed is %d", *loadSeed)
	l := &load{
		t: t, deployment: d, started: time.Now(), pace: pace,
		inRotation: map[*topology.Process]*sync.RWMutex{}, recovered: map[string]time.Duration{}, failures: map[string][]error{},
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

// seededRandom returns random numbers that depend only on the seed and a name.
func seededRandom(name string) *rand.Rand {
	return rand.New(rand.NewPCG(*loadSeed, xxhash.Sum64String(name)))
}

func (l *load) now() int64 { return int64(time.Since(l.started)) }

// work calls do again and again, with pauses, until the load finishes.
func (l *load) work(name string, do func(context.Context, *rand.Rand) error) {
	l.track(name)
	l.workers.Go(func() {
		for random := seededRandom(name); wait.For(l.working, time.Duration(random.Int64N(2*int64(l.pace)))) == nil; {
			began := time.Now()
			ctx, cancel := context.WithTimeout(l.following, waitLimit)
			if err := do(ctx, random); err != nil {
				l.failed(name, err)
			} else {
				l.succeeded(name, began)
			}
			cancel()
		}
	})
}

// sendToAnyGateway makes a REST call at any gateway that is in rotation.
func (l *load) sendToAnyGateway(ctx context.Context, c Caller, random *rand.Rand, method, path string, body any) (Reply, error) {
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

// track adds a worker or a follower to those that awaitRecovery waits for.
func (l *load) track(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recovered[name] = 0
}

func (l *load) succeeded(name string, began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recovered[name] == 0 && began.After(l.marked) {
		l.recovered[name] = time.Since(l.marked)
	}
}

func (l *load) failed(name string, err error) {
	assert.NotContains(l.t, err.Error(), "internal error", "%s got an internal error, and not one that it may retry", name)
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
	for name := range l.recovered {
		l.recovered[name] = 0
	}
	return failures
}

// awaitRecovery waits until each worker and follower has finished something that began after the mark, and returns how long each took.
func (l *load) awaitRecovery() (took map[string]time.Duration) {
	l.t.Helper()
	eventually(l.t, func(c *assert.CollectT) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for name, after := range l.recovered {
			failures := l.failures[name]
			assert.NotZero(c, after, "%s has not recovered; its last failure: %v", name, failures[max(0, len(failures)-1):])
		}
		took = maps.Clone(l.recovered)
	})
	return took
}

// awaitHealthy waits until each worker and follower has succeeded once more.
func (l *load) awaitHealthy() {
	l.t.Helper()
	l.mark()
	l.awaitRecovery()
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
