package shard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wait"
)

// The lengths of leases. A holder renews five times in each.
const (
	// ClusterTTL bounds how long a crashed replica's shards have no holder.
	ClusterTTL = 5 * time.Second
	// SoleTTL is for a store that one process has to itself.
	SoleTTL = 24 * time.Hour
)

// A Holder is one replica's share of a service's shards. Replicas agree on the shares without talking:
// each computes them from the store's list of those that are alive.
type Holder struct {
	service string
	leases  store.Leases
	ttl     time.Duration
	log     *slog.Logger
	started time.Time
	onTaken func(*Tenure)

	tenures [Count]atomic.Pointer[Tenure]
	peers   atomic.Pointer[peers]
	refresh chan struct{}
	stop    context.CancelFunc

	mu   sync.Mutex // one round at a time
	self store.Replica
}

// NewHolder returns a holder that has no shards until Start.
func NewHolder(service string, self store.Replica, leases store.Leases, ttl time.Duration, log *slog.Logger) *Holder {
	h := &Holder{
		service: service, self: self, leases: leases, ttl: ttl, log: log.With("service", service),
		started: time.Now(), refresh: make(chan struct{}, 1), onTaken: func(*Tenure) {}, stop: func() {},
	}
	h.peers.Store(new(peers))
	return h
}

// ID returns the id of this replica.
func (h *Holder) ID() string { return h.self.ID }

// OnTaken sets what is called with each new tenure. It must not block. Call it before Start.
func (h *Holder) OnTaken(f func(*Tenure)) { h.onTaken = f }

// Start takes the replica's share, and keeps it renewed and balanced until Close.
func (h *Holder) Start(ctx context.Context) error {
	if err := h.round(ctx); err != nil {
		return err
	}
	ctx, h.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		ticker := time.NewTicker(h.ttl / 5)
		defer ticker.Stop()
		for wait.For(ctx, 20*time.Millisecond) == nil {
			select {
			case <-ticker.C:
			case <-h.refresh:
			case <-ctx.Done():
			}
			if err := h.round(ctx); err != nil && ctx.Err() == nil {
				h.log.Warn("renewing leases failed", "error", err)
				_ = wait.For(ctx, 200*time.Millisecond)
			}
		}
	}()
	return nil
}

// Tenure returns this replica's hold on a key's shard, or [ErrMoved].
func (h *Holder) Tenure(key string) (*Tenure, error) {
	t := h.tenures[Of(key)].Load()
	if t == nil || t.Check() != nil {
		return nil, ErrMoved
	}
	return t, nil
}

// Held returns the number of shards that the replica holds.
func (h *Holder) Held() int {
	held, _ := h.selectTenures(func(t *Tenure) bool { return t.Check() == nil })
	return len(held)
}

// selectTenures returns the tenures that keep accepts, and their fences.
func (h *Holder) selectTenures(keep func(*Tenure) bool) (tenures []*Tenure, fences []store.Fence) {
	for shard := range h.tenures {
		if t := h.tenures[shard].Load(); t != nil && keep(t) {
			tenures, fences = append(tenures, t), append(fences, t.Fence)
		}
	}
	return tenures, fences
}

// Ready returns an error unless the store has answered within the length of a lease.
func (h *Holder) Ready() error {
	if time.Since(h.peers.Load().asOf) > h.ttl {
		return errors.New(h.service + " cannot renew its leases in the store")
	}
	return nil
}

// Refresh renews and claims leases now, as after a call that found no holder.
func (h *Holder) Refresh() {
	select {
	case h.refresh <- struct{}{}:
	default:
	}
}

// Drain hands the shards to the other replicas, if there are any, and takes no more.
func (h *Holder) Drain(ctx context.Context) error {
	h.mu.Lock()
	h.self.Draining = true
	h.mu.Unlock()
	return h.round(ctx)
}

// Close gives up all shards and withdraws the replica.
func (h *Holder) Close(ctx context.Context) error {
	h.stop()
	h.mu.Lock()
	defer h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := h.release(ctx, func(*Tenure) bool { return true })
	withdrawErr := h.leases.Announce(ctx, h.service, h.self, 0)
	return errors.Join(err, withdrawErr)
}

// round renews what is still this replica's share, releases the rest, and claims what it lacks.
func (h *Holder) round(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, min(h.ttl, time.Minute))
	defer cancel()
	began := time.Now()
	if err := h.leases.Announce(ctx, h.service, h.self, h.ttl); err != nil {
		return err
	}
	replicas, err := h.leases.Replicas(ctx, h.service)
	if err != nil {
		return err
	}
	next := h.peers.Load().next(replicas, began)
	mine := func(shard int) bool { return next.share[shard] == h.self.ID }
	err = errors.Join(h.release(ctx, func(t *Tenure) bool { return !mine(t.Index) }), h.renew(ctx), h.claim(ctx, mine))
	if err == nil {
		next.holders, err = h.leases.Holders(ctx, h.service)
	}
	h.peers.Store(next)
	return err
}

func (h *Holder) release(ctx context.Context, unwanted func(*Tenure) bool) error {
	released, fences := h.selectTenures(unwanted)
	if released == nil {
		return nil
	}
	for _, t := range released {
		t.end(ErrMoved)
		h.tenures[t.Index].Store(nil)
	}
	_, err := h.leases.Renew(ctx, fences, 0)
	return err
}

// validUntil is when a lease that is asked for now must be taken as lapsed. The store starts its time
// later, and a tenth is kept back for clocks that run at different rates.
func (h *Holder) validUntil() int64 { return int64(time.Since(h.started) + h.ttl - h.ttl/10) }

func (h *Holder) renew(ctx context.Context) error {
	held, fences := h.selectTenures(func(t *Tenure) bool { return t.ctx.Err() == nil })
	if held == nil {
		return nil
	}
	until := h.validUntil()
	renewed, err := h.leases.Renew(ctx, fences, h.ttl)
	if err != nil {
		return err
	}
	for _, t := range held {
		if len(renewed) == len(held) || slices.Contains(renewed, t.Fence) {
			t.validUntil.Store(until)
		} else {
			t.end(ErrMoved)
		}
	}
	return nil
}

func (h *Holder) claim(ctx context.Context, mine func(shard int) bool) error {
	var wanted []store.Shard
	for shard := range h.tenures {
		if t := h.tenures[shard].Load(); mine(shard) && (t == nil || t.ctx.Err() != nil) {
			wanted = append(wanted, store.Shard{Service: h.service, Index: shard})
		}
	}
	if wanted == nil {
		return nil
	}
	until := h.validUntil()
	claimed, err := h.leases.Claim(ctx, h.self.ID, wanted, h.ttl)
	for _, fence := range claimed {
		t := &Tenure{Fence: fence, holder: h}
		t.ctx, t.end = context.WithCancelCause(context.Background())
		t.validUntil.Store(until)
		h.onTaken(t)
		h.tenures[fence.Index].Store(t)
	}
	return err
}
