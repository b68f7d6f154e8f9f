// Package tally keeps what gates remember: the calls that their limits have counted, and whether a path of their
// `after` has been called.
//
// Each fact is a record beside the journal of the gate's context, and goes with it. A history is read once for a tenure,
// and is then the authority. A call takes its room in memory before its record is written, so concurrent calls share
// a sync and never share room.
package tally

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/registry/dispatch"
)

// idleHistories is how many unused histories stay in memory.
const idleHistories = 10_000

// A Store keeps records for the contexts that this replica holds.
type Store interface {
	// Place returns what the keys of a context's records start with, and the epoch of the tenure that has the context.
	Place(home dispatch.Context) (prefix string, epoch int64)
	// ReadRecords returns all the records whose keys have a prefix, in order.
	ReadRecords(ctx context.Context, home dispatch.Context, prefix string) ([]*streamsv1.Record, error)
	// WriteRecords returns once a commit is synced. If its outcome is unknown, the tenure ends.
	WriteRecords(ctx context.Context, home dispatch.Context, commit *streamsv1.CommitRequest) error
}

// A Book has the histories of one replica's gates. It is a [dispatch.Memory].
type Book struct {
	store     Store
	now       func() time.Time
	histories *resident.Cache[shard.Key, history]
	mu        sync.Mutex // held while any history is read or changed
}

// NewBook returns a book that has read nothing yet.
func NewBook(store Store, now func() time.Time) *Book {
	return &Book{store: store, now: now, histories: resident.NewCache[shard.Key, history](idleHistories)}
}

// Prefix returns what the keys of all of a gate's records start with.
func (b *Book) Prefix(gate dispatch.Gate) string {
	prefix, _ := b.store.Place(gate.Home)
	return prefix + "gate/" + gate.GetHistory() + "/"
}

// A child's name has no control character, so a newline ends it.
const childEnd = "\n"

func (b *Book) load(ctx context.Context, of dispatch.HistoryOf) (*history, error) {
	_, epoch := b.store.Place(of.Home)
	prefix := b.Prefix(of.Gate) + of.Child + childEnd
	return b.histories.Get(ctx, shard.Key{Name: prefix, Epoch: epoch}, func() (*history, error) {
		records, err := b.store.ReadRecords(ctx, of.Home, prefix)
		if err != nil {
			return nil, err
		}
		return readHistory(prefix, records)
	})
}

// Update implements [dispatch.Memory]. All the gates are of one project.
func (b *Book) Update(ctx context.Context, of []dispatch.HistoryOf, change func([]dispatch.History)) error {
	c := new(changes)
	views := make([]dispatch.History, len(of))
	for i := range of {
		h, err := b.load(ctx, of[i])
		if err != nil {
			return err
		}
		views[i] = &view{h, of[i].GetGuard().GetLimit(), c}
	}
	b.mu.Lock()
	c.now = b.now().UnixMilli()
	change(views)
	b.mu.Unlock()
	if len(c.records) == 0 {
		return nil
	}
	err := b.store.WriteRecords(ctx, of[0].Home, &streamsv1.CommitRequest{Records: c.records, DeleteRecords: c.expired})
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, settle := range c.settle {
		settle(err == nil)
	}
	return err
}

// Show returns what a history holds now.
func (b *Book) Show(ctx context.Context, of dispatch.HistoryOf) (*registryv1.GateHistory, error) {
	h, err := b.load(ctx, of)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	shown, guard := &registryv1.GateHistory{Child: of.Child}, of.GetGuard()
	if guard.GetLimit() != nil {
		used, _ := h.used(guard.GetLimit(), b.now().UnixMilli()).Float64()
		shown.Used = new(min(used, math.MaxFloat64))
	}
	if len(guard.GetAfter()) > 0 {
		shown.Triggered = new(h.triggered())
	}
	return shown, nil
}

// Children returns the children that a gate has stored a history for, in order.
func (b *Book) Children(ctx context.Context, gate dispatch.Gate) (children []string, _ error) {
	prefix := b.Prefix(gate)
	records, err := b.store.ReadRecords(ctx, gate.Home, prefix)
	for _, record := range records {
		if child, _, _ := strings.Cut(record.GetKey()[len(prefix):], childEnd); child != "" {
			children = append(children, child)
		}
	}
	return slices.Compact(children), err
}

// Reset makes a history forget what it has stored. A call that is being counted meanwhile stays counted.
func (b *Book) Reset(ctx context.Context, of dispatch.HistoryOf) error {
	h, err := b.load(ctx, of)
	if err != nil {
		return err
	}
	b.mu.Lock()
	keys, forget := h.stored()
	b.mu.Unlock()
	for page := range slices.Chunk(keys, maxDeletes) {
		if err := b.store.WriteRecords(ctx, of.Home, &streamsv1.CommitRequest{DeleteRecords: page, Essential: true}); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	forget()
	return nil
}
