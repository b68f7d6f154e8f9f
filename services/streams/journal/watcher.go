package journal

import (
	"context"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/storage"
)

// inboxBytes bounds the events that wait for one watcher, and separately the signals.
const inboxBytes = 1 << 20

// A Watcher is told of a stream's new events and signals. One that does not keep up loses them: it reads
// the events from the store, and the signals are gone. The stream's mutex guards it.
type Watcher struct {
	stream                  *Stream
	ready                   chan struct{}
	inbox                   []Arrival
	eventBytes, signalBytes int
	deleted                 bool
}

// An Arrival is some events, and the signals that came after them.
type Arrival struct {
	Events  []*streamsv1.Event
	Signals []*streamsv1.Signal
}

// Watch returns the head, and a watcher of all that comes after it. The caller must close the watcher.
func (st *Stream) Watch() (*Watcher, int64) {
	w := &Watcher{stream: st, ready: make(chan struct{}, 1)}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.watchers == nil {
		st.watchers = map[*Watcher]struct{}{}
	}
	st.watchers[w] = struct{}{}
	return w, st.Head()
}

// WakeWatchers makes [Watcher.Next] return for each watcher, even with no news.
func (st *Stream) WakeWatchers() {
	st.mu.Lock()
	defer st.mu.Unlock()
	for w := range st.watchers {
		w.wake()
	}
}

// Signal gives a signal to the current watchers.
func (st *Stream) Signal(signal *streamsv1.Signal) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for w := range st.watchers {
		w.addSignal(signal)
	}
}

// Close stops the watcher.
func (w *Watcher) Close() {
	w.stream.mu.Lock()
	defer w.stream.mu.Unlock()
	delete(w.stream.watchers, w)
}

func (w *Watcher) addEvents(events []*streamsv1.Event) {
	defer w.wake()
	for _, e := range events {
		w.eventBytes += storage.SizeOf(e) + len(e.GetPath()) + 128
	}
	if w.eventBytes > inboxBytes {
		return
	}
	if len(w.inbox) == 0 || len(w.inbox[len(w.inbox)-1].Signals) > 0 {
		w.inbox = append(w.inbox, Arrival{})
	}
	last := &w.inbox[len(w.inbox)-1]
	last.Events = append(last.Events, events...)
}

func (w *Watcher) addSignal(signal *streamsv1.Signal) {
	if w.signalBytes > inboxBytes {
		return
	}
	w.signalBytes += len(signal.GetType()) + len(signal.GetPayload()) + 128
	if len(w.inbox) == 0 {
		w.inbox = append(w.inbox, Arrival{})
	}
	last := &w.inbox[len(w.inbox)-1]
	last.Signals = append(last.Signals, signal)
	w.wake()
}

func (w *Watcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// Next waits for news, and returns it with the stream's head. The events that it returns follow on from
// the head that it returned before, and may stop short of the new one. It fails once ctx or the tenure has ended,
// or the stream is deleted.
func (w *Watcher) Next(ctx context.Context) ([]Arrival, int64, error) {
	st := w.stream
	select {
	case <-w.ready:
	case <-ctx.Done():
		return nil, 0, context.Cause(ctx)
	case <-st.Tenure.Context().Done():
		return nil, 0, context.Cause(st.Tenure.Context())
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if w.deleted {
		return nil, 0, errs.NotFound.Errorf("the stream %q was deleted", st.Path)
	}
	inbox := w.inbox
	w.inbox, w.eventBytes, w.signalBytes = nil, 0, 0
	return inbox, st.Head(), nil
}
