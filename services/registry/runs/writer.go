package runs

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
)

const (
	// segmentBytes bounds what one commit adds to a trace, unless that is a single entry.
	segmentBytes = 4 << 20
	// syncWithin is how long an entry that no one waits for stays only in memory.
	syncWithin = 100 * time.Millisecond
)

var errWriterStopped error = errs.Unavailable.Errorf("the run is leaving this replica")

// A writer stores one run's trace. Whoever needs an entry synced commits all that have gathered, so the entries that are
// added during a commit share the next one, and there is no goroutine in between.
type writer struct {
	id     string
	commit func(*streamsv1.CommitRequest) error
	used   func() time.Duration
	// failed is told of the first commit that fails. No other follows it, but those of finish.
	failed func(error)

	mu   sync.Mutex
	idle sync.Cond
	// first goes with the first commit. It has the position 1, and the entries have those after it.
	first         *streamsv1.CommitRequest
	buffer        []*registryv1.TraceEntry
	added, synced int
	stored        int // the entries that the store has, an earlier VM's included
	segments      int32
	busy          bool
	timer         *time.Timer
	err           error
}

// begin readies a writer whose trace has some entries and segments already.
func (w *writer) begin(first *streamsv1.CommitRequest, stored int, segments int32) {
	w.idle.L, w.first, w.added, w.stored, w.segments = &w.mu, first, 1, stored, segments
	w.mu.Lock()
	defer w.mu.Unlock()
	w.arm()
}

func (w *writer) arm() {
	if w.timer == nil && w.err == nil {
		w.timer = time.AfterFunc(syncWithin, func() {
			w.mu.Lock()
			w.timer = nil
			w.mu.Unlock()
			_ = w.syncAll() // failed is told.
		})
	}
}

// add returns an entry's position.
func (w *writer) add(entry *registryv1.TraceEntry) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffer = append(w.buffer, entry)
	w.added++
	w.arm()
	return w.added
}

// has reports whether a position is synced.
func (w *writer) has(position int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.synced >= position
}

// last returns the position of the last entry.
func (w *writer) last() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.added
}

func (w *writer) syncAll() error { return w.sync(w.last()) }

// sync returns once all up to a position is synced.
func (w *writer) sync(position int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.synced < position {
		switch {
		case w.busy:
			w.idle.Wait()
		case w.err != nil:
			return w.err
		default:
			if err := w.flush(nil); err != nil {
				w.err = cmp.Or(w.err, err)
				go w.failed(err)
			}
		}
	}
	return nil
}

// flush makes one commit, during which it lets go of the mutex. If that takes the last entry, last adds to it.
func (w *writer) flush(last func(*streamsv1.CommitRequest)) error {
	entries, first := w.buffer[:fitting(w.buffer)], w.first
	whole := len(entries) == len(w.buffer)
	w.busy = true
	w.mu.Unlock()

	commit := &streamsv1.CommitRequest{Essential: last != nil}
	if first != nil {
		commit = proto.CloneOf(first) // It may be needed again.
	}
	if len(entries) > 0 {
		ledger.Append(commit, w.id, w.segments, &registryv1.TraceSegment{Entries: entries, UsedMs: w.used().Milliseconds()})
	}
	if whole && last != nil {
		last(commit)
	}
	err := w.commit(commit)

	w.mu.Lock()
	w.busy = false
	w.idle.Broadcast()
	if err == nil {
		w.stored, w.segments = w.stored+len(entries), w.segments+int32(min(len(entries), 1)) //nolint:gosec // It is 0 or 1.
		w.buffer, w.first = slices.Delete(w.buffer, 0, len(entries)), nil
		w.synced = w.added - len(w.buffer)
	}
	return err
}

// fitting returns how many of the first entries make a segment.
func fitting(entries []*registryv1.TraceEntry) (n int) {
	for size := 0; n < len(entries); n++ {
		if size += trace.SizeOf(entries[n]); size > segmentBytes && n > 0 {
			break
		}
	}
	return n
}

// stop returns once no commit is under way, and none can begin but those of finish.
func (w *writer) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = cmp.Or(w.err, errWriterStopped)
	if w.timer != nil {
		w.timer.Stop()
	}
	for w.busy {
		w.idle.Wait()
	}
}

// finish commits what is left, even in a full project, and with the last of it what last adds. Nothing may be added meanwhile.
func (w *writer) finish(last func(*streamsv1.CommitRequest)) error {
	w.stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		if err := w.flush(last); err != nil || len(w.buffer) == 0 {
			return err
		}
	}
}

// late returns what is left, in parts, for a replica that can commit no more of the trace.
func (w *writer) late() (parts []*registryv1.TraceSegment) {
	w.stop()
	used := w.used()
	w.mu.Lock()
	defer w.mu.Unlock()
	for rest := w.buffer; len(rest) > 0 || parts == nil; {
		n := fitting(rest)
		parts, rest = append(parts, &registryv1.TraceSegment{Entries: rest[:n]}), rest[n:]
	}
	last := parts[len(parts)-1]
	last.Offset, last.UsedMs = int32(w.stored), used.Milliseconds() //nolint:gosec // The trace's size bounds it.
	return parts
}
