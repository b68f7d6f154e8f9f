package journal

import (
	"cmp"
	"context"
	"slices"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/services/streams/storage"
)

// PartWrites is how many deletions go in one commit, where a change has more than a database takes well at once.
const PartWrites = 2048

// Erase erases events, in commits that are each small and carry the fences, and returns how many it erased.
func (st *Stream) Erase(ctx context.Context, e storage.Erasure, fences []store.Fence) (erased int64, _ error) {
	e.UpTo = min(e.UpTo, st.Head())
	for e.After < e.UpTo {
		step, err := st.eraseStep(ctx, e, fences)
		if err != nil {
			return erased, err
		}
		erased, e.After = erased+step.Erased, step.Cursor
		if step.Done {
			break
		}
	}
	return erased, st.Tenure.Check()
}

func (st *Stream) eraseStep(ctx context.Context, e storage.Erasure, fences []store.Fence) (storage.ErasureStep, error) {
	st.RecordsMu.Lock()
	defer st.RecordsMu.Unlock()
	c := freeing(fences)
	step, err := st.Reader.PlanErasure(ctx, &c.Batch, &st.Ref, e, st.Head())
	if err := cmp.Or(err, ctx.Err()); err != nil || len(c.Writes) == 0 {
		return step, err
	}
	if step.HashedKeys && !st.State().GetHashedKeys() {
		c.Change = func(state *streamsv1.StreamState, _ int64) { state.HashedKeys = true }
	}
	_, err = st.Commit(c)
	return step, err
}

// freeing returns a commit for deletions, which a full project may make.
func freeing(fences []store.Fence) *Commit {
	return &Commit{Batch: storage.Batch{Batch: store.Batch{Fences: fences, Essential: true}}}
}

// Shrink deletes the first keys of a range, in commits of their own, until one commit may delete the rest.
func (st *Stream) Shrink(ctx context.Context, keys store.Range, fences []store.Fence) error {
	return store.Shrink(ctx, st.Reader.Store, keys, func(part store.Range) error {
		c := freeing(fences)
		c.DeleteRange(part)
		_, err := st.Commit(c)
		return err
	})
}

// DeleteInParts makes deletions in commits of at most [PartWrites] each.
func (st *Stream) DeleteInParts(deletions []store.Write, fences []store.Fence) error {
	for part := range slices.Chunk(deletions, PartWrites) {
		c := freeing(fences)
		c.Writes = part
		if _, err := st.Commit(c); err != nil {
			return err
		}
	}
	return nil
}

// A Dependent adds to the commit that deletes a stream what must go with it.
type Dependent func(context.Context, *Commit) error

// Delete removes the stream and its own records, and ends its watchers. With keepHead its offsets are not used again.
// A large stream goes in several commits, and if Delete fails, a part of it may be gone.
func (st *Stream) Delete(ctx context.Context, keepHead bool, dependents ...Dependent) error {
	st.RecordsMu.Lock()
	defer st.RecordsMu.Unlock()
	if st.State() == nil || keepHead && !st.Exists() {
		return nil
	}
	c := freeing(nil)
	c.Stream, c.deletes, c.keepsHead = st, true, keepHead
	for _, add := range dependents {
		if err := add(ctx, c); err != nil {
			return err
		}
	}
	early := max(len(c.Writes)-PartWrites, 0)
	if err := st.DeleteInParts(c.Writes[:early], nil); err != nil {
		return err
	}
	c.Writes = c.Writes[early:]
	for _, keys := range st.Contents(st.Head()) {
		if err := st.Shrink(ctx, keys, nil); err != nil {
			return err
		}
	}
	c.DeleteStream(&st.Ref)
	_, err := st.Commit(c)
	return err
}
