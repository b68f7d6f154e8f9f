package streams

import (
	"context"

	"golang.org/x/sync/errgroup"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
)

func (j journal) DeleteStream(ctx context.Context, request *streamsv1.DeleteStreamRequest) (*streamsv1.DeleteStreamResponse, error) {
	st, err := j.s.open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	defer j.s.forget(st)
	if st.headOffset() == 0 {
		return &streamsv1.DeleteStreamResponse{}, nil
	}
	st.scheduling.Lock()
	defer st.scheduling.Unlock()
	var batch store.Batch
	schedules, err := ownRecords[streamsv1.ScheduleRecord](ctx, j.s.store, st, schedulePrefix)
	if err != nil {
		return nil, err
	}
	for _, record := range schedules {
		batch.Writes = append(batch.Writes, st.scheduleWrites(record, nil)...)
	}
	for _, record := range st.subscriptionRecords() {
		if err := j.s.dropSigningSecret(ctx, st, record, nil); err != nil {
			return nil, err
		}
		batch.Writes = append(batch.Writes, st.subscriptionWrites(record, nil)...)
	}
	batch.Delete(indexKey(st.namespace, st.path))
	batch.DeleteRange(store.Prefix(st.id[:]))
	batch.DeleteRange(store.Prefix(recordKey(st.namespace, streampath.Record(st.path, ""))))
	_, err = j.s.commit(&commit{stream: st, intent: erases, writes: batch.Writes, applied: func() {
		st.head = 0
		for _, sub := range st.subs {
			st.set(sub, nil)
		}
		for w := range st.watchers {
			w.erased = true
			w.wake()
		}
	}})
	return &streamsv1.DeleteStreamResponse{}, err
}

func (j journal) DeleteTree(ctx context.Context, request *streamsv1.DeleteTreeRequest) (*streamsv1.DeleteTreeResponse, error) {
	namespace, root := request.GetNamespace(), request.GetPath()
	for after := ""; ; {
		infos, err := j.s.list(ctx, namespace, root, after, tailPage, func(path string) bool { return streampath.Under(path, root) })
		if err != nil || len(infos) == 0 {
			return &streamsv1.DeleteTreeResponse{}, err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(16)
		for _, info := range infos {
			after = info.GetPath()
			group.Go(func() error {
				_, err := j.s.journal.DeleteStream(ctx, &streamsv1.DeleteStreamRequest{Namespace: namespace, Path: info.GetPath()})
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
}
