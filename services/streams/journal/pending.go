package journal

import (
	"context"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
)

// Deliveries pushes one stream's events to their receivers. Lanes call its methods, so none may block.
//
// The journal makes deliveries outlast a crash. A commit that gives them work also lists the stream in the due index,
// as pending, and the next holder of the shard opens the streams that are listed.
type Deliveries interface {
	// Pushes reports whether a new event may have to be delivered.
	Pushes() bool
	// Advance is called with each commit's new events once the head is past them, and with none when the stream has
	// been loaded. It starts the deliveries that have work.
	Advance(events []*streamsv1.Event)
	// Idle reports whether no delivery is running. Call [Stream.ClearPendingSoon] when that becomes true.
	Idle() bool
}

// PendingWork is the kind of the due work that lists a stream as pending. [Journal.ResumePending] handles it.
const PendingWork = "deliver"

// clearAfter is how long an idle stream stays listed, which spares a busy one two writes for each event.
const clearAfter = 2 * time.Second

func (st *Stream) pendingWork() *streamsv1.Due {
	return st.Tenure.Due(time.Time{}, PendingWork, st.Namespace, st.Path)
}

// ResumePending takes over a stream that was pending. Opening it starts its deliveries.
func (j *Journal) ResumePending(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	st, err := j.Open(ctx, work.GetNamespace(), work.GetSubject())
	if err == nil {
		_, err = st.Commit(&Commit{MarksPending: true})
	}
	return err
}

// ClearPendingSoon takes the stream off the due index if its deliveries are idle now, and again in a while.
func (st *Stream) ClearPendingSoon() {
	if !st.pending.Load() || !st.Deliveries.Idle() || !st.clearing.CompareAndSwap(false, true) {
		return
	}
	time.AfterFunc(clearAfter, func() {
		st.clearing.Store(false)
		st.journal.queue.add(&Commit{Stream: st, clearsPending: true, Done: func([]*streamsv1.Event, error) {}})
	})
}

// planPending lists or unlists the stream of a commit that is in the batch.
func (p *plan) planPending(c *Commit) {
	st, d := c.Stream, &c.Stream.draft
	switch {
	case c.clearsPending, c.deletes:
		p.batch.DeleteDue(st.pendingWork())
		d.pending = false
	case c.MarksPending || len(c.fresh) > 0 && (d.hasWork || st.Deliveries.Pushes()):
		if !d.pending {
			p.batch.PutDue(st.pendingWork())
		}
		d.pending, d.hasWork = true, true
	}
}
