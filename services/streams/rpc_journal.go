package streams

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/erasing"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/schedule"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
)

// journalServer serves the other services, and checks no grant. journal.proto documents its methods.
type journalServer struct {
	streamsv1.UnsafeJournalServiceServer
	*erasing.Eraser
	schedules     *schedule.Scheduler
	subscriptions *subscription.Loader
	journal       *journal.Journal
	reader        storage.Reader
	cluster       streamsv1.JournalServiceClient // routes a call to the stream's holder
}

// pageSize is the most events that one call reads, and the most streams that DeleteTree lists at a time.
const pageSize = 1024

// route sends what is about one stream to its holder. Any replica reads the rest from the store.
func (*journalServer) route(_ context.Context, request proto.Message) (string, error) {
	about, ok := request.(access.Request)
	if _, tree := request.(*streamsv1.DeleteTreeRequest); !ok || tree {
		return "", nil
	}
	return journal.ShardKey(about.GetNamespace(), about.GetPath()), nil
}

func (s *journalServer) Commit(ctx context.Context, request *streamsv1.CommitRequest) (*streamsv1.CommitResponse, error) {
	st, err := s.journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	c, reply := &journal.Commit{Events: request.GetEvents(), Sources: request.GetSources()}, &streamsv1.CommitResponse{}
	c.AddRequest(request)
	if least := request.GetMinHeadOffset(); least > 0 {
		c.Check = func() error {
			if st.Head() < least {
				return errs.Conflict.Errorf("the stream %q was deleted", st.Path)
			}
			return nil
		}
	}
	c.Writer = access.Writer(auth.From(ctx).GetGrant())
	for _, prefix := range request.GetDeleteRecordPrefixes() {
		if err := st.Shrink(ctx, storage.RecordRange(st.Namespace, prefix), c.Fences); err != nil {
			return nil, err
		}
	}
	var discards storage.Batch
	discards.AddRequest(&streamsv1.CommitRequest{Namespace: st.Namespace, DeleteRecords: request.GetDiscardRecords()})
	first := min(len(discards.Writes), journal.PartWrites)
	c.Writes = append(c.Writes, discards.Writes[:first]...)
	if own := request.GetSubscription(); own != nil {
		reply.Events, err = subscription.Of(st).CommitWithPlatform(c, own)
	} else {
		reply.Events, err = st.Commit(c)
	}
	if err == nil && !c.Repeated() {
		_ = st.DeleteInParts(discards.Writes[first:], c.Fences) // The commit stands, and what is left only takes room.
	}
	return reply, err
}

func (s *journalServer) Broadcast(ctx context.Context, request *streamsv1.BroadcastRequest) (*streamsv1.BroadcastResponse, error) {
	st, err := s.journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	for _, signal := range request.GetSignals() {
		st.Signal(&streamsv1.Signal{Type: signal.GetType(), Payload: signal.GetPayload(), Source: journal.PlatformSource})
	}
	return &streamsv1.BroadcastResponse{}, nil
}

func (s *journalServer) ReadEvents(ctx context.Context, request *streamsv1.ReadEventsRequest) (*streamsv1.ReadEventsResponse, error) {
	st, err := s.journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	head := st.Head()
	if head == 0 { // Services read streams that they have deleted, and those are not worth keeping in memory.
		s.journal.Release(st)
	}
	page, err := st.Read(ctx, storage.Query{After: request.GetAfterOffset(), UpTo: head, Limit: pageSize, Selector: storage.ByType(request.GetEventTypes())})
	reply := &streamsv1.ReadEventsResponse{Events: page.Events, HeadOffset: head}
	if len(request.GetEventTypes()) > 0 {
		reply.DeliveredOffset = subscription.Of(st).Delivered()
	}
	return reply, err
}

func (s *journalServer) FindEvents(ctx context.Context, request *streamsv1.FindEventsRequest) (*streamsv1.FindEventsResponse, error) {
	st, err := s.journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	events, err := st.Find(ctx, request.GetIdempotencyKeys())
	return &streamsv1.FindEventsResponse{Events: events}, err
}

func (s *journalServer) ReadRecords(ctx context.Context, request *streamsv1.ReadRecordsRequest) (*streamsv1.ReadRecordsResponse, error) {
	records, err := s.reader.Records(ctx, request)
	return &streamsv1.ReadRecordsResponse{Records: records}, err
}

func (s *journalServer) ReadDue(ctx context.Context, request *streamsv1.ReadDueRequest) (*streamsv1.ReadDueResponse, error) {
	works, err := s.reader.Due(ctx, request)
	return &streamsv1.ReadDueResponse{Due: works}, err
}

func (s *journalServer) DeleteStream(ctx context.Context, request *streamsv1.DeleteStreamRequest) (*streamsv1.DeleteStreamResponse, error) {
	st, err := s.journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	defer s.journal.Release(st)
	return &streamsv1.DeleteStreamResponse{}, st.Delete(ctx, false, schedule.RemoveAllAs(nil), subscription.Of(st).RemoveAll)
}

func (s *journalServer) DeleteTree(ctx context.Context, request *streamsv1.DeleteTreeRequest) (*streamsv1.DeleteTreeResponse, error) {
	namespace, root := request.GetNamespace(), request.GetPath()
	deletions, ctx := errgroup.WithContext(ctx)
	deletions.SetLimit(16)
	for listed, err := range s.reader.Streams(ctx, namespace, root, "", pageSize) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, cmp.Or(deletions.Wait(), err)
		}
		if streampath.Under(listed.Path, root) && !spares(request, listed) {
			deletions.Go(func() error {
				_, err := s.cluster.DeleteStream(ctx, &streamsv1.DeleteStreamRequest{Namespace: namespace, Path: listed.Path})
				return err
			})
		}
	}
	return &streamsv1.DeleteTreeResponse{}, deletions.Wait()
}

func spares(request *streamsv1.DeleteTreeRequest, listed storage.Listed) bool {
	state, since := listed.State, request.GetSpareSince()
	return since != nil && state.GetCreatedAt() >= since.AsTime().UnixMilli() && state.GetByCaller() &&
		!streampath.IsPlatform(listed.Path) && len(state.GetMaker()) < len(request.GetPath())
}

func (s *journalServer) ListStreams(ctx context.Context, request *streamsv1.ListStreamsRequest) (*streamsv1.ListStreamsResponse, error) {
	reply := &streamsv1.ListStreamsResponse{}
	for listed, err := range s.reader.Streams(ctx, request.GetNamespace(), request.GetPrefix(), request.GetAfter(), pageSize) {
		if err != nil || len(reply.GetPaths()) == pageSize {
			return reply, err
		}
		reply.Paths = append(reply.Paths, listed.Path)
	}
	return reply, nil
}

func (s *journalServer) Installed(ctx context.Context, request *streamsv1.InstalledRequest) (*streamsv1.InstalledResponse, error) {
	installed, err := s.reader.InstalledBy(ctx, request.GetNamespace(), request.GetTokenId())
	if err != nil || !request.GetRemove() {
		return &streamsv1.InstalledResponse{Installed: installed}, err
	}
	removals, ctx := errgroup.WithContext(ctx)
	removals.SetLimit(256)
	for _, one := range installed {
		removals.Go(func() error {
			_, err := s.cluster.Uninstall(ctx, &streamsv1.UninstallRequest{
				Namespace: request.GetNamespace(), Path: one.GetPath(), Kind: one.GetKind(), Key: one.GetKey(), TokenId: request.GetTokenId(),
			})
			return err
		})
	}
	return &streamsv1.InstalledResponse{Installed: installed}, removals.Wait()
}

func (s *journalServer) Uninstall(ctx context.Context, request *streamsv1.UninstallRequest) (*streamsv1.UninstallResponse, error) {
	st, err := s.journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	const reason = "the token that installed it was revoked"
	cameThrough := func(installer *itxv1.Envelope) bool {
		return auth.CameThrough(installer.GetGrant(), request.GetTokenId())
	}
	if request.GetKind() == schedule.Work {
		return &streamsv1.UninstallResponse{}, s.schedules.End(ctx, st, request.GetKey(), reason, cameThrough)
	}
	return &streamsv1.UninstallResponse{}, subscription.Of(st).End(ctx, request.GetKey(), reason, cameThrough)
}
