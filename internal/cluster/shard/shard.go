// Package shard gives each key of a service one writer.
//
// Keys hash to [Count] shards. A replica holds shards by leases in the store, and each write made for a
// shard carries the lease's epoch, which the store checks. So what a holder has in memory is authoritative.
package shard

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
)

// Count is the number of shards of each service. It is part of the stored format, as is the hash.
const Count = 256

// Of returns the shard of a key.
func Of(key string) int { return int(xxhash.Sum64String(key) % Count) }

// The reasons of the errors of a replica that does not hold a shard. Nothing was written.
const (
	// Moved says that the replica that was called does not hold the shard.
	Moved errs.Reason = "moved"
	// Fenced says that a commit carried a stale fence of the caller's.
	Fenced errs.Reason = "fenced"
)

// ErrMoved is the error of a replica that does not hold the shard of a call. The call did nothing.
var ErrMoved error = errs.Unavailable.Errorf("the data is moving between replicas, or their database cannot be reached; try again").Because(Moved)

// Unmoved returns err without the reason [Moved], so that its call is not routed again. A handler that has had an
// effect must pass its errors through it.
func Unmoved(err error) error {
	if errs.ReasonOf(err) == Moved {
		return errs.Unavailable.Errorf("%s", errs.From(err).Message)
	}
	return err
}

// A Tenure is one replica's lease on one shard, from taking it to losing it. It has one epoch. Whatever is
// in memory for the shard is valid only during the tenure in which it was loaded.
type Tenure struct {
	store.Fence
	holder     *Holder
	ctx        context.Context
	end        context.CancelCauseFunc
	validUntil atomic.Int64 // since holder.started, so that it is on the monotonic clock
}

// Context ends, with [ErrMoved], when the tenure does.
func (t *Tenure) Context() context.Context { return t.ctx }

// Check returns [ErrMoved] unless the lease is good at this moment. A holder checks after it reads its
// memory and before it acts on what it read.
func (t *Tenure) Check() error {
	if t.ctx.Err() != nil || int64(time.Since(t.holder.started)) >= t.validUntil.Load() {
		return ErrMoved
	}
	return nil
}

// Invalidate ends the tenure, after a commit that was refused or whose outcome is unknown. The holder takes
// the shard again under a higher epoch, which settles the commit one way or the other, and reloads.
func (t *Tenure) Invalidate() {
	t.end(ErrMoved)
	t.holder.Refresh()
}

// Log returns the logger of the service that holds the shard.
func (t *Tenure) Log() *slog.Logger { return t.holder.log }

// Proto returns the fence that a commit made for the shard carries.
func (t *Tenure) Proto() *streamsv1.Fence {
	return &streamsv1.Fence{Service: t.Service, Shard: uint32(t.Index), Epoch: t.Epoch} //nolint:gosec // Below Count.
}

// Due returns work that the holder of this shard is to do at a time, or, for the zero time, when the
// shard is next taken.
func (t *Tenure) Due(at time.Time, kind, namespace, subject string) *streamsv1.Due {
	due := &streamsv1.Due{Service: t.Service, Shard: t.Proto().GetShard(), Kind: kind, Namespace: namespace, Subject: subject}
	if !at.IsZero() {
		due.At = max(at.UnixMilli(), 1)
	}
	return due
}

// A Key names something that is in memory for one tenure.
type Key struct {
	Name  string
	Epoch int64
}
