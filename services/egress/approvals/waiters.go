package approvals

import (
	"slices"
	"sync"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/services/egress/fetch"
)

// A delivery tells a waiter how an approval ended. All but the record is known only to the releasing replica.
type delivery struct {
	record *egressv1.ApprovalRecord
	// whole is what came of the call, whether or not it was journaled.
	whole *egressv1.KeptOutcome
	// response is for one waiter, which must close it.
	response *fetch.Response
}

// waiters are the callers at this replica that wait for approvals.
type waiters struct {
	mu        sync.Mutex
	byID      map[string][]*waiter
	releasing map[string]bool
}

func newWaiters() *waiters {
	return &waiters{byID: map[string][]*waiter{}, releasing: map[string]bool{}}
}

type waiter struct {
	id        string
	delivered chan delivery
}

func (ws *waiters) add(id string) *waiter {
	w := &waiter{id, make(chan delivery, 1)}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.byID[id] = append(ws.byID[id], w)
	return w
}

// remove ends a wait, and discards a response that came too late for it.
func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	ws.byID[w.id] = slices.DeleteFunc(ws.byID[w.id], func(other *waiter) bool { return other == w })
	if len(ws.byID[w.id]) == 0 {
		delete(ws.byID, w.id)
	}
	ws.mu.Unlock()
	select {
	case late := <-w.delivered:
		if late.response != nil {
			late.response.Close()
		}
	default:
	}
}

func (ws *waiters) any(id string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.byID[id]) > 0
}

// beginRelease notes that this replica is making an approved call, and will deliver its outcome even if
// the project moves.
func (ws *waiters) beginRelease(id string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.releasing[id] = true
}

// abortRelease undoes beginRelease for a call that has no outcome yet. Its waiters go on waiting.
func (ws *waiters) abortRelease(id string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.releasing, id)
}

func (ws *waiters) isReleasing(id string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.releasing[id]
}

// willDeliver reports whether w has been, or is sure to be, given a delivery.
func (ws *waiters) willDeliver(w *waiter) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.releasing[w.id] || len(w.delivered) > 0
}

// deliver ends the wait of all who wait for an approval. The latest to come gets the response, if there is
// one: an earlier one may be the same caller, on a connection that has broken.
func (ws *waiters) deliver(id string, d delivery) {
	ws.mu.Lock()
	for _, w := range slices.Backward(ws.byID[id]) {
		w.delivered <- d
		d.response = nil
	}
	delete(ws.byID, id)
	delete(ws.releasing, id)
	ws.mu.Unlock()
	if d.response != nil {
		d.response.Close()
	}
}
