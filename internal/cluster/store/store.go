// Package store defines the ordered key-value store under the journals.
//
// A store does little: it commits one atomic, fenced batch, reads, and holds leases. Offsets,
// idempotency and group commit are written once, above it. Package storetest is its contract.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

// A Store holds keys in byte order. Its methods are safe for concurrent use. A read that fails only because
// the store is away has the code UNAVAILABLE.
type Store interface {
	// Commit applies all of a batch or none of it, and returns nil only once that is synced.
	// It returns a *StaleError if a fence is stale, and an error that wraps ErrNotCommitted if it is
	// otherwise sure that nothing was written. After any other error the outcome is unknown.
	Commit(ctx context.Context, batch *Batch) error

	// Get returns the value of each key, or nil for one that is absent. An empty value is not nil.
	Get(ctx context.Context, keys [][]byte) ([][]byte, error)

	// Scan visits the keys of a range in order, as of one moment, until visit returns false.
	// The slices are valid only during the visit, which must not use the store.
	Scan(ctx context.Context, r Range, visit func(key, value []byte) bool) error

	// Size returns the bytes of the keys that start with prefix, and of their values. It takes time in
	// proportion to their number, and may or may not count what commits meanwhile.
	Size(ctx context.Context, prefix []byte) (int64, error)

	// Cut returns the end of the first part of a range that one batch can delete without holding up others. That is
	// the range's own end if it can delete all of it.
	Cut(ctx context.Context, r Range) ([]byte, error)

	Leases

	// Close ends all use of the store.
	Close() error
}

// Leases give each shard one holder at a time. Time is the store's own.
type Leases interface {
	// Claim takes those of the shards that are free, expired or the replica's own, raises their
	// epochs and returns them. Once it has returned, no batch with an older epoch can commit, and
	// reads see every such batch that did.
	Claim(ctx context.Context, replica string, shards []Shard, ttl time.Duration) ([]Fence, error)

	// Renew makes the leases whose epochs are current last ttl from now, and returns them.
	// A ttl of zero frees them.
	Renew(ctx context.Context, fences []Fence, ttl time.Duration) ([]Fence, error)

	// Holders returns the replica that holds each shard of a service, for leases that have not expired.
	Holders(ctx context.Context, service string) (map[int]string, error)

	// Announce records that a replica of a service is alive for ttl from now. A ttl of zero withdraws it.
	Announce(ctx context.Context, service string, self Replica, ttl time.Duration) error

	// Replicas returns those of a service that are alive, by id.
	Replicas(ctx context.Context, service string) ([]Replica, error)
}

// A Shard is one part of a service's keys.
type Shard struct {
	Service string
	Index   int
}

// A Fence is a lease as its holder knows it. It is stale once the shard has another epoch.
type Fence struct {
	Shard
	Epoch int64
}

// A Replica is one process of a service.
type Replica struct {
	ID       string // new for each start
	Address  string // where the others reach it
	Draining bool   // it finishes its calls, and wants no shards
}

// A Range is the keys from Start up to, and not including, End.
type Range struct {
	Start, End []byte
	Reverse    bool
	// Long says that a scan may take long. It may then start a moment later, and must not fail for what commits meanwhile.
	Long  bool
	Limit int // the most keys to visit; all of them if zero
}

// Prefix returns the range of the keys that start with p, which must have a byte below 0xff.
func Prefix(p []byte) Range {
	end := bytes.Clone(p)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return Range{Start: p, End: end}
}

// Shrink has remove delete the first parts of a range, one at a time, until one batch can delete the rest.
func Shrink(ctx context.Context, s Store, r Range, remove func(part Range) error) error {
	for {
		end, err := s.Cut(ctx, r)
		if err != nil || bytes.Equal(end, r.End) {
			return err
		}
		if err := remove(Range{Start: r.Start, End: end}); err != nil {
			return err
		}
		r.Start = end
	}
}

// A Batch is writes that take effect in order, if none of its fences is stale.
type Batch struct {
	Fences []Fence
	Writes []Write
	// Essential lets the batch use room that the store keeps from others.
	Essential bool
}

// A Write deletes the range from Key to End if End is set, else deletes Key if Value is nil, and else
// sets Key.
type Write struct {
	Key, Value, End []byte
	Novelty         Novelty
}

// A Novelty says whether the key that a write sets was absent before. Unless it is Unknown, no other write
// of the batch, and no concurrent batch, may set that key.
type Novelty int8

const (
	// Unknown sets the key whether it is there or not.
	Unknown Novelty = iota
	// Known promises that the key is absent, which spares some stores work.
	Known
	// Required fails the batch with [ErrExists] if the key is there. It costs less than a Get before.
	Required
)

// Insert sets a key that is new.
func (b *Batch) Insert(key, value []byte, novelty Novelty) {
	b.Put(key, value)
	b.Writes[len(b.Writes)-1].Novelty = novelty
}

// Put sets a key.
func (b *Batch) Put(key, value []byte) {
	if value == nil {
		value = []byte{}
	}
	b.Writes = append(b.Writes, Write{Key: key, Value: value})
}

// Delete removes a key.
func (b *Batch) Delete(key []byte) { b.Writes = append(b.Writes, Write{Key: key}) }

// DeleteRange removes the keys from r.Start to r.End.
func (b *Batch) DeleteRange(r Range) { b.Writes = append(b.Writes, Write{Key: r.Start, End: r.End}) }

// ErrNotCommitted marks a failure of Commit after which nothing of the batch can be in the store.
var ErrNotCommitted = errors.New("nothing was committed")

// ErrFull is the refusal of a batch for which there is no room.
var ErrFull = fmt.Errorf("the disk is full: %w", ErrNotCommitted)

// ErrExists is the refusal of a batch that sets a key which had to be new.
var ErrExists = fmt.Errorf("a key exists: %w", ErrNotCommitted)

// A StaleError is the refusal of a batch. It lists every stale fence of the batch.
type StaleError struct {
	Fences []Fence
}

func (e *StaleError) Error() string { return fmt.Sprintf("stale fences: %v", e.Fences) }
