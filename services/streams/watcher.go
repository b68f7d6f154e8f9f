package streams

import (
	"context"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// inboxBytes bounds what waits for one watcher: so much of events, and so much again of signals.
const inboxBytes = 1 << 20

// A watcher is told of a stream's new events and signals. One that does not keep up loses them: it reads
// the events from the store, and the signals are gone. The stream's mutex guards it.
type watcher struct {
	stream                  *stream
	ready                   chan struct{}
	inbox                   []arrival
	eventBytes, signalBytes int
	erased                  bool
}

// An arrival is some events, and the signals that came after them.
type arrival struct {
	events  []*streamsv1.Event
	signals []*streamsv1.Signal
}

// watch returns a watcher of all that comes after the head that it also returns.
func (st *stream) watch() (*watcher, int64) {
	w := &watcher{stream: st, ready: make(chan struct{}, 1)}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.watchers == nil {
		st.watchers = map[*watcher]struct{}{}
	}
	st.watchers[w] = struct{}{}
	return w, st.head
}

func (st *stream) signal(signal *streamsv1.Signal) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for w := range st.watchers {
		w.addSignal(signal)
	}
}

func (w *watcher) close() {
	w.stream.mu.Lock()
	defer w.stream.mu.Unlock()
	delete(w.stream.watchers, w)
}

func (w *watcher) addEvents(events []*streamsv1.Event) {
	defer w.wake()
	for _, e := range events {
		w.eventBytes += sizeOf(e) + len(e.GetPath()) + 128
	}
	if w.eventBytes > inboxBytes {
		return
	}
	if len(w.inbox) == 0 || len(w.inbox[len(w.inbox)-1].signals) > 0 {
		w.inbox = append(w.inbox, arrival{})
	}
	last := &w.inbox[len(w.inbox)-1]
	last.events = append(last.events, events...)
}

func (w *watcher) addSignal(signal *streamsv1.Signal) {
	if w.signalBytes > inboxBytes {
		return
	}
	w.signalBytes += len(signal.GetType()) + len(signal.GetPayload()) + 128
	if len(w.inbox) == 0 {
		w.inbox = append(w.inbox, arrival{})
	}
	last := &w.inbox[len(w.inbox)-1]
	last.signals = append(last.signals, signal)
	w.wake()
}

func (w *watcher) wake() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// next waits for news, and returns it with the stream's head. The events that it returns follow on from
// the head that it returned before, and may stop short of the new one.
func (w *watcher) next(ctx context.Context) ([]arrival, int64, error) {
	st := w.stream
	select {
	case <-w.ready:
	case <-ctx.Done():
		return nil, 0, context.Cause(ctx)
	case <-st.tenure.Context().Done():
		return nil, 0, context.Cause(st.tenure.Context())
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if w.erased {
		return nil, 0, errs.NotFound.Errorf("the stream %q was deleted", st.path)
	}
	inbox := w.inbox
	w.inbox, w.eventBytes, w.signalBytes = nil, 0, 0
	return inbox, st.head, nil
}
