package processor

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

// snapshotEvery is the least that is folded between snapshots. A large state waits longer, so that
// snapshots cost no more than the events do.
const snapshotEvery = 256 << 10

func (f *Fold[S]) snapshotKey() string {
	return streampath.Record(f.path, "snapshot/"+f.processor.Name)
}

func (f *Fold[S]) checkpointKey() string {
	return streampath.Record(f.path, "checkpoint/"+f.processor.Name)
}

// restore sets the state to the snapshot if that is of the processor's version, else to the checkpoint if there is one,
// and else to nothing. The caller holds the mutex, or is alone with the fold.
func (f *Fold[S]) restore(ctx context.Context) error {
	var saved streamsv1.Snapshot
	found, err := f.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: f.namespace, Keys: []string{f.snapshotKey(), f.checkpointKey()}})
	for _, record := range found.GetRecords() {
		damage := cmp.Or(proto.Unmarshal(record.GetValue(), &saved), proto.Unmarshal(saved.GetState(), f.state))
		isCheckpoint := record.GetKey() == f.checkpointKey()
		if damage == nil && (isCheckpoint || saved.GetVersion() == f.processor.Version) {
			f.offset, f.lastSize, f.size = saved.GetOffset(), len(saved.GetState()), len(saved.GetState())
			return nil
		}
		if isCheckpoint {
			return errs.Internal.Errorf("the checkpoint of %s:%s is damaged, so the stream's state cannot be loaded; restore the data from a backup", f.namespace, f.path)
		}
	}
	proto.Reset(f.state)
	return err
}

// snapshotIfDue starts a snapshot if enough has been folded since the last. The caller holds the mutex.
func (f *Fold[S]) snapshotIfDue() {
	if f.unsaved > max(snapshotEvery, f.lastSize) && f.snapshotting.CompareAndSwap(false, true) {
		f.unsaved = 0
		go f.snapshot()
	}
}

// snapshot saves the state. If that fails, the next load only takes longer.
func (f *Fold[S]) snapshot() {
	f.saving.Lock()
	defer f.saving.Unlock()
	defer f.snapshotting.Store(false)
	_, err := f.save(f.tenure.Context(), f.snapshotKey(), new(streamsv1.CommitRequest))
	if err != nil && f.tenure.Check() == nil && !errs.NoRoom(err) && !errs.Is(err, errs.Conflict) {
		f.log().Warn("a snapshot was not saved", "error", err)
	}
}

// save adds the state to a commit, under a key, and commits that. It returns the state's offset. The caller holds saving.
func (f *Fold[S]) save(ctx context.Context, key string, commit *streamsv1.CommitRequest) (int64, error) {
	// The state is copied twice on its way to the store.
	release, err := f.journal.Memory.Take(ctx, fair.Share{Project: f.namespace}, 2*f.Size())
	if err != nil {
		return 0, err
	}
	defer release()
	saved := &streamsv1.Snapshot{Version: f.processor.Version}
	var estimate int
	saved.Offset = f.View(func(state S) {
		if estimate, err = f.size, f.damage; err == nil {
			saved.State, err = proto.Marshal(state) // Not Record: a repaired state would differ from the fold's.
		}
	})
	if err != nil || saved.GetOffset() == 0 {
		return 0, err
	}
	f.measured(len(saved.GetState()), estimate)
	commit.Namespace, commit.Path, commit.MinHeadOffset = f.namespace, f.path, saved.GetOffset()
	commit.Records, commit.Fences = []*streamsv1.Record{Record(key, saved)}, []*streamsv1.Fence{f.tenure.Proto()}
	_, err = f.journal.Commit(ctx, commit)
	return saved.GetOffset(), err
}

// Erase erases the events that the requests select among those that the state has consumed, and returns how many they
// were. It takes over the requests. First it saves the state as a checkpoint, from which every later version of the
// processor starts, and drops the snapshot. So to erase something from the state too, commit the event that removes
// it, and then call Erase.
func (f *Fold[S]) Erase(ctx context.Context, requests ...*streamsv1.EraseRequest) (erased int64, _ error) {
	f.saving.Lock()
	defer f.saving.Unlock()
	// Notes that are in flight may have left the state behind events that are committed.
	if _, err := f.catchUp(ctx); err != nil {
		return 0, err
	}
	offset, err := f.save(ctx, f.checkpointKey(), &streamsv1.CommitRequest{DeleteRecords: []string{f.snapshotKey()}, Essential: true})
	if err != nil {
		return 0, err
	}
	for _, request := range requests {
		request.Namespace, request.Path, request.Fences = f.namespace, f.path, []*streamsv1.Fence{f.tenure.Proto()}
		if request.BeforeOffset == nil || request.GetBeforeOffset() > offset {
			request.BeforeOffset = new(offset + 1)
		}
		reply, err := f.journal.Erase(ctx, request)
		if err != nil {
			return erased, err
		}
		erased += reply.GetErased()
	}
	return erased, nil
}

// EraseContexts erases the events, of some types or else of all, whose payload's `context` is one of some contexts.
// If there are none it saves no checkpoint.
func (f *Fold[S]) EraseContexts(ctx context.Context, contexts []string, types ...string) error {
	if len(contexts) == 0 || f.View(func(S) {}) == 0 {
		return nil
	}
	read := &streamsv1.ReadEventsRequest{Namespace: f.namespace, Path: f.path, EventTypes: types}
	for {
		page, err := f.journal.ReadEvents(ctx, read)
		if err != nil || len(page.GetEvents()) == 0 {
			return err
		}
		for _, e := range page.GetEvents() {
			if read.AfterOffset = e.GetOffset(); slices.Contains(contexts, gjson.Get(e.GetPayload(), "context").Str) {
				_, err := f.Erase(ctx, &streamsv1.EraseRequest{EventTypes: types, Field: "context", Values: contexts})
				return err
			}
		}
	}
}
