// Package pebble is the store of one machine: Pebble in a folder.
package pebble

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/itx/itx/internal/cluster/store"
)

// A Store is a [store.Store] that one process has to itself.
type Store struct {
	// Reserve is the free space below which commits are refused. Set it before the first.
	Reserve uint64

	dir    string
	db     *pebble.DB
	cache  *pebble.Cache
	bursts bursts
	leases
}

// Pebble takes its memtables out of the cache's size. With no room beside them, each lookup would read a table's
// whole filter again.
const (
	memTableBytes = 32 << 20
	maxMemTables  = 4
	cacheBytes    = maxMemTables*memTableBytes + 32<<20
)

// Open opens the store in dir, and makes it if there is none.
func Open(dir string, log *slog.Logger) (*Store, error) {
	cache := pebble.NewCache(cacheBytes)
	defer cache.Unref() // The database has a reference of its own.
	options := &pebble.Options{
		FS:                          logFS{vfs.Default},
		Logger:                      logger{log},
		FormatMajorVersion:          pebble.FormatValueSeparation,
		Cache:                       cache,
		MemTableSize:                memTableBytes,
		MemTableStopWritesThreshold: maxMemTables,
		L0CompactionThreshold:       4,
		L0StopWritesThreshold:       48,
		// Each read pays for the range deletions in the memtable, and they free no space there.
		FlushDelayDeleteRange: 10 * time.Second,
		LBaseMaxBytes:         256 << 20,
	}
	// Most lookups are of idempotency keys that are new, which the filter answers.
	options.Levels[0] = pebble.LevelOptions{BlockSize: 32 << 10, FilterPolicy: bloom.FilterPolicy(10), FilterType: pebble.TableFilter}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	s := &Store{Reserve: DefaultReserve, dir: dir, db: db, cache: cache, leases: newLeases()}
	s.bursts.ended = s.rest
	return s, nil
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, batch *store.Batch) error {
	writes := s.db.NewBatch()
	defer writes.Close() //nolint:errcheck // It fails only if it is called twice.
	var novel [][]byte
	for _, w := range batch.Writes {
		if w.Novelty == store.Required {
			novel = append(novel, w.Key)
		}
		var err error
		switch {
		case w.End != nil:
			err = writes.DeleteRange(w.Key, w.End, nil)
		case w.Value == nil:
			err = writes.Delete(w.Key, nil)
		default:
			err = writes.Set(w.Key, w.Value, nil)
		}
		if err != nil {
			return errors.Join(store.ErrNotCommitted, err)
		}
	}
	if err := s.checkRoom(batch, writes.Len()); err != nil {
		return err
	}
	if len(novel) > 0 {
		found, err := s.Get(ctx, novel)
		if err != nil {
			return errors.Join(store.ErrNotCommitted, err)
		}
		if slices.ContainsFunc(found, func(value []byte) bool { return value != nil }) {
			return store.ErrExists
		}
	}
	s.bursts.wrote(int64(writes.Len()))
	return s.fenced(batch.Fences, func() error { return writes.Commit(pebble.Sync) })
}

// Get implements [store.Store].
func (s *Store) Get(_ context.Context, keys [][]byte) (values [][]byte, err error) {
	// One iterator for all keys costs less than a Get for each.
	iter, err := s.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return nil, err
	}
	values = make([][]byte, len(keys))
	for i, key := range keys {
		if iter.SeekPrefixGE(key) {
			values[i] = append([]byte{}, iter.Value()...)
		}
		if iter.Error() != nil {
			break
		}
	}
	return values, iter.Close()
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range, visit func(key, value []byte) bool) error {
	if string(r.Start) >= string(r.End) {
		return nil
	}
	if len(r.Start) == 0 {
		r.Start = nil // Under the race detector, Pebble panics on a bound that is empty and not nil.
	}
	iter, err := s.db.NewIterWithContext(ctx, &pebble.IterOptions{LowerBound: r.Start, UpperBound: r.End})
	if err != nil {
		return err
	}
	first, next := iter.First, iter.Next
	if r.Reverse {
		first, next = iter.Last, iter.Prev
	}
	for ok, n := first(), 1; ok; ok, n = next(), n+1 {
		value, err := iter.ValueAndErr()
		if err != nil || !visit(iter.Key(), value) || n == r.Limit {
			break
		}
	}
	return iter.Close()
}

// Size implements [store.Store].
func (s *Store) Size(ctx context.Context, prefix []byte) (size int64, _ error) {
	r := store.Prefix(prefix)
	iter, err := s.db.NewIterWithContext(ctx, &pebble.IterOptions{LowerBound: r.Start, UpperBound: r.End})
	if err != nil {
		return 0, err
	}
	for ok := iter.First(); ok && ctx.Err() == nil; ok = iter.Next() {
		value := iter.LazyValue()
		size += int64(len(iter.Key()) + value.Len())
	}
	return size, errors.Join(iter.Close(), ctx.Err())
}

// Cut implements [store.Store]. Deleting a range takes the same time whatever is in it.
func (*Store) Cut(_ context.Context, r store.Range) ([]byte, error) { return r.End, nil }

// Close implements [store.Store].
func (s *Store) Close() error {
	s.bursts.stop()
	return s.db.Close()
}

type logger struct{ log *slog.Logger }

func (l logger) Infof(format string, args ...any) {
	l.log.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.log.Error("pebble", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when going on could lose data.
func (logger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// DefaultReserve is the free space that a store keeps. Pebble must end the process if a write to its log fails, and
// needs room to flush and to compact, so it is never let near a full disk.
const DefaultReserve = 256 << 20

// Room returns the free and the total bytes of the disk that has a folder.
func Room(dir string) (free, total uint64, err error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	return usage.AvailBytes, usage.TotalBytes, err
}

// checkRoom refuses a batch that would leave less than the reserve. An essential one may use most of that.
func (s *Store) checkRoom(batch *store.Batch, size int) error {
	free, _, err := Room(s.dir)
	need := s.Reserve
	if batch.Essential {
		need = min(need, DefaultReserve) / 4
	}
	if err == nil && free < need+uint64(size) { //nolint:gosec // A size is positive.
		return store.ErrFull
	}
	return nil
}
