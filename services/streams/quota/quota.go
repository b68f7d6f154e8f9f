// Package quota holds each project to the bytes that it may store.
//
// A commit does not know what it overwrites, so usage cannot be counted exactly. A replica counts what it writes, and
// measures the project in the store whenever that could have brought it to the limit.
package quota

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/names/ident"
)

const (
	// steps is the limit divided by the least that is written between two measurements.
	steps = 64
	// pauseFactor keeps refused writes from having a full project measured all the time: after a measurement, they
	// start no other for this many times as long as it took.
	pauseFactor = 10
	// idleAccounts is how many accounts stay in memory with nothing using them.
	idleAccounts = 10_000
)

// Config is what a [Tracker] needs.
type Config struct {
	// Limit is how many bytes a project may store. Zero means any.
	Limit int64
	// Measure returns how many it does store at and under a path.
	Measure func(ctx context.Context, project, base string) (int64, error)
	// EachSize visits each of its streams, and UseOf says what a stream is a part of, or for "" the records
	// that belong to no stream.
	EachSize func(ctx context.Context, project string, visit func(path string, bytes int64)) error
	UseOf    func(path string) Use
	// Share returns the fraction of all streams that this replica writes.
	Share func() float64
	Log   *slog.Logger
}

// A Tracker has one replica's accounts, and runs their measurements.
type Tracker struct {
	config       Config
	accounts     *resident.Cache[string, Account]
	shares       *resident.Cache[string, share]
	measurements sync.WaitGroup
	ctx          context.Context // of the measurements
	stop         context.CancelFunc
}

// New returns a tracker, which the caller must close.
func New(config Config) *Tracker {
	t := &Tracker{config: config, accounts: resident.NewCache[string, Account](idleAccounts), shares: resident.NewCache[string, share](idleAccounts)}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// Close stops the measurements and waits for them.
func (t *Tracker) Close() {
	t.stop()
	t.measurements.Wait()
}

// Account returns a namespace's account, or nil if it has no limit.
func (t *Tracker) Account(ctx context.Context, namespace string) (*Account, error) {
	if t.config.Limit == 0 || namespace == ident.Global {
		return nil, nil
	}
	return t.accounts.Get(ctx, namespace, func() (*Account, error) {
		a := &Account{tracker: t, project: namespace}
		a.allowance.Store(t.config.Limit / steps)
		return a, nil
	})
}

// An Account is what a replica knows of one project's usage. A nil one allows everything.
// Check, Charge and Freed do not block.
type Account struct {
	tracker   *Tracker
	project   string
	allowance atomic.Int64            // how much more may be written before the next measurement
	refusal   atomic.Pointer[refusal] // set while the project is full
	// frees counts the commits that deleted something, and measured is that count when the last measurement began.
	frees, measured atomic.Int64

	mu          sync.Mutex
	measuring   chan struct{} // closed when the measurement that is under way ends
	pausedUntil time.Time
}

// Check returns an error while the project is full, and now and then has it measured again. Only a member's
// error names what takes the room.
func (a *Account) Check(member bool) error {
	if a == nil {
		return nil
	}
	refusal := a.refusal.Load()
	if refusal == nil {
		return nil
	}
	a.startMeasuring(false)
	if member {
		return refusal.members
	}
	return refusal.others
}

// Freed notes a commit that deleted something.
func (a *Account) Freed() { a.frees.Add(1) }

// AwaitFreed waits, if the project was full and something has been deleted since, until it has been measured again.
func (a *Account) AwaitFreed() {
	for frees := a.frees.Load(); a.refusal.Load() != nil && a.measured.Load() < frees; {
		<-a.startMeasuring(true)
	}
}

// Charge counts bytes that were committed.
func (a *Account) Charge(bytes int) {
	if a != nil && a.allowance.Add(-int64(bytes)) < 0 {
		a.startMeasuring(true)
	}
}

// startMeasuring returns a channel that is closed when the measurement ends, or nil if there is to be none yet.
func (a *Account) startMeasuring(urgent bool) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.measuring != nil || !urgent && time.Now().Before(a.pausedUntil) {
		return a.measuring
	}
	a.measuring = make(chan struct{})
	a.tracker.measurements.Go(func() {
		began, frees := time.Now(), a.frees.Load()
		a.measure(a.tracker.ctx, a.tracker.config)
		a.measured.Store(frees)
		a.mu.Lock()
		close(a.measuring)
		a.measuring, a.pausedUntil = nil, time.Now().Add(max(pauseFactor*time.Since(began), time.Second))
		a.mu.Unlock()
		a.Charge(0) // The writes made meanwhile may have used up the new allowance.
	})
	return a.measuring
}

func (a *Account) measure(ctx context.Context, config Config) {
	least := config.Limit / steps
	a.allowance.Store(least)
	used, err := config.Measure(ctx, a.project, "/")
	var full *refusal
	if err == nil && used >= config.Limit {
		full, err = refusalOf(ctx, config, a.project, used)
	}
	if err != nil {
		if ctx.Err() == nil {
			config.Log.Warn("a project's storage could not be measured", "project", a.project, "error", err)
		}
		return
	}
	a.refusal.Store(full)
	if full != nil {
		return
	}
	// Other replicas write too, unseen. If each takes the square of its share of what is left, together they pass the
	// limit by at most a quarter.
	share := config.Share()
	a.allowance.Add(max(int64(float64(config.Limit-used)*share*share)-least, 0))
}
