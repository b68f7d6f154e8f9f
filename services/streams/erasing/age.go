package erasing

import (
	"context"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
)

// Events are erased by age in rounds. The pause between two is a part of the age, within these bounds.
const (
	pausesPerAge = 16
	minPause     = time.Second
	maxPause     = time.Hour
)

// SetRetention sets the age at which a stream's events are erased.
func (e *Eraser) SetRetention(ctx context.Context, request *streamsv1.SetRetentionRequest) (*streamsv1.SetRetentionResponse, error) {
	st, err := e.openPlain(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	caller := auth.Author(auth.From(ctx))
	c := &journal.Commit{Writer: access.Writer(caller.GetGrant()), Sources: []*streamsv1.Source{auth.Source(caller)}}
	c.Essential, c.Lists = st.Exists(), true
	c.Check = func() error { return checkRetainer(st, caller.GetGrant()) }
	c.Change = func(state *streamsv1.StreamState, head int64) {
		state.MaxAgeMs, state.Retainer, state.EraseAt = request.GetMaxAgeMs(), baseOf(caller.GetGrant()), 0
		if state.GetMaxAgeMs() > 0 && head > 0 {
			state.EraseAt = time.Now().UnixMilli() + 1 // It differs from the time of any round that is under way.
		}
	}
	_, err = st.Commit(c)
	return &streamsv1.SetRetentionResponse{}, err
}

// EraseByAge handles [journal.AgeWork]. It erases the events that are old enough and that every subscription has
// delivered, and sets the time of the next round. A stream that it empties has none until its next append.
func (e *Eraser) EraseByAge(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	st, err := e.Journal.Open(ctx, work.GetNamespace(), work.GetSubject())
	if err != nil || st.State().GetEraseAt() != work.GetAt() {
		return err // The commit that changed the time took this work off the index.
	}
	if e.keeperOf(st) != nil { // It has become one's since its retention was set.
		return change(st, func(state *streamsv1.StreamState, _ int64) { state.MaxAgeMs, state.EraseAt = 0, 0 })
	}
	if err := subscription.Of(st).Prune(ctx); err != nil {
		return err
	}
	age, head := time.Duration(st.State().GetMaxAgeMs())*time.Millisecond, st.Head()
	if _, err := st.Erase(ctx, storage.Erasure{UpTo: subscription.Of(st).Delivered(), Before: time.Now().Add(-age)}, nil); err != nil {
		return err
	}
	oldest, err := st.Read(ctx, storage.Query{UpTo: head, Limit: 1})
	if err != nil {
		return err
	}
	next := time.Now().Add(min(max(age/pausesPerAge, minPause), maxPause)).UnixMilli()
	if len(oldest.Events) > 0 {
		next = max(next, oldest.Events[0].GetCreatedAt().AsTime().Add(age).UnixMilli()+1)
	}
	return change(st, func(state *streamsv1.StreamState, headNow int64) {
		switch {
		case state.GetEraseAt() != work.GetAt():
		case len(oldest.Events) == 0 && headNow == head:
			state.EraseAt = 0
		default:
			state.EraseAt = next
		}
	})
}

func change(st *journal.Stream, apply func(state *streamsv1.StreamState, head int64)) error {
	c := &journal.Commit{Change: apply}
	c.Essential = true
	_, err := st.Commit(c)
	return err
}
