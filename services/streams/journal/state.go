package journal

import (
	"time"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// AgeWork is the kind of the due work that erases a stream's old events. Its subject is the stream's path. The journal
// keeps it in the due index at the time that the stream's state has.
const AgeWork = "erase-by-age"

// State returns what is stored about the stream, which must not be changed, or nil if it has never been written.
func (st *Stream) State() *streamsv1.StreamState { return st.state.Load() }

// Exists reports whether the stream has been written, and not deleted since.
func (st *Stream) Exists() bool { return exists(st.State()) }

func exists(state *streamsv1.StreamState) bool { return state != nil && !state.GetDeleted() }

// planState adds to the batch what a commit changes of its stream's state.
func (p *plan) planState(c *Commit) {
	st, d := c.Stream, &c.Stream.draft
	before, now := d.state, p.now.AsTime().UnixMilli()
	writes := len(c.fresh) > 0 || c.Lists || c.Change != nil && exists(before)
	if !c.deletes && (!writes || c.Change == nil && exists(before) && (before.GetMaxAgeMs() == 0 || before.GetEraseAt() != 0)) {
		return
	}
	var after *streamsv1.StreamState
	switch {
	case c.deletes && c.keepsHead:
		after = &streamsv1.StreamState{Deleted: true}
		p.batch.KeepHead(&st.Ref, d.head)
	case c.deletes:
	case exists(before):
		after = proto.CloneOf(before)
	default:
		byCaller := len(c.Sources) > 0 && c.Sources[0].GetKind() != processor.PlatformKind
		after = &streamsv1.StreamState{CreatedAt: now, Maker: c.Writer.GetBase(), ByCaller: byCaller}
	}
	if c.Change != nil {
		c.Change(after, d.head)
	}
	if len(c.fresh) > 0 && after.GetMaxAgeMs() > 0 && after.GetEraseAt() == 0 {
		after.EraseAt = now + max(after.GetMaxAgeMs()+1, time.Second.Milliseconds())
	}
	if before.GetEraseAt() != after.GetEraseAt() {
		if before.GetEraseAt() != 0 {
			p.batch.DeleteDue(st.ageWork(before))
		}
		if after.GetEraseAt() != 0 {
			p.batch.PutDue(st.ageWork(after))
		}
	}
	if after != nil {
		p.batch.PutState(&st.Ref, after)
	}
	d.state = after
}

func (st *Stream) ageWork(state *streamsv1.StreamState) *streamsv1.Due {
	return st.Tenure.Due(time.UnixMilli(state.GetEraseAt()), AgeWork, st.Namespace, st.Path)
}

// publishState shows memory the state of a group that is synced.
func (st *Stream) publishState() {
	before, after := st.State(), st.draft.state
	if before == after {
		return
	}
	st.state.Store(after)
	if after.GetEraseAt() != 0 && after.GetEraseAt() != before.GetEraseAt() {
		st.journal.config.Notify(st.ageWork(after))
	}
}
