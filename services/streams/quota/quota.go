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

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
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
	// Measure returns how many it does store.
	Measure func(ctx context.Context, project string) (int64, error)
	// Share returns the fraction of all streams that this replica writes.
	Share func() float64
	Log   *slog.Logger
}

// A Tracker has one replica's accounts, and runs their measurements.
type Tracker struct {
	config       Config
	accounts     *resident.Cache[string, Account]
	measurements sync.WaitGroup
	ctx          context.Context // of the measurements
	stop         context.CancelFunc
}

// New returns a tracker, which the caller must close.
func New(config Config) *Tracker {
	t := &Tracker{config: config, accounts: resident.NewCache[string, Account](idleAccounts)}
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

// An Account is what a replica knows of one project's usage. Its methods do not block. A nil one allows everything.
type Account struct {
	tracker   *Tracker
	project   string
	allowance atomic.Int64               // how much more may be written before the next measurement
	refusal   atomic.Pointer[errs.Error] // set while the project is full

	mu          sync.Mutex
	measuring   bool
	pausedUntil time.Time
}

// Check returns an error while the project is full, and now and then has it measured again.
func (a *Account) Check() error {
	if a == nil {
		return nil
	}
	refusal := a.refusal.Load()
	if refusal == nil {
		return nil
	}
	a.startMeasuring(false)
	return refusal
}

// Charge counts bytes that were committed.
func (a *Account) Charge(bytes int) {
	if a != nil && a.allowance.Add(-int64(bytes)) < 0 {
		a.startMeasuring(true)
	}
}

func (a *Account) startMeasuring(urgent bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.measuring || !urgent && time.Now().Before(a.pausedUntil) {
		return
	}
	a.measuring = true
	a.tracker.measurements.Go(func() {
		began := time.Now()
		a.measure(a.tracker.ctx, a.tracker.config)
		a.mu.Lock()
		a.measuring, a.pausedUntil = false, time.Now().Add(max(pauseFactor*time.Since(began), time.Second))
		a.mu.Unlock()
		a.Charge(0) // The writes made meanwhile may have used up the new allowance.
	})
}

func (a *Account) measure(ctx context.Context, config Config) {
	least := config.Limit / steps
	a.allowance.Store(least)
	used, err := config.Measure(ctx, a.project)
	if err != nil {
		if ctx.Err() == nil {
			config.Log.Warn("a project's storage could not be measured", "project", a.project, "error", err)
		}
		return
	}
	if used >= config.Limit {
		a.refusal.Store(errs.LimitExceeded.Errorf(
			"the project stores %s, and its quota is %s, so nothing was stored; delete contexts, repos or objects, or have the operator raise --project-quota",
			humanize.IBytes(uint64(used)), humanize.IBytes(uint64(config.Limit))).Because(errs.OverQuota)) //nolint:gosec // Sizes are positive.
		return
	}
	a.refusal.Store(nil)
	// Other replicas write too, unseen. If each takes the square of its share of what is left, together they pass the
	// limit by at most a quarter.
	share := config.Share()
	a.allowance.Add(max(int64(float64(config.Limit-used)*share*share)-least, 0))
}
