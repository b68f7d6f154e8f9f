package streams

import (
	"bytes"
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/backup"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/appends"
	"github.com/itx/itx/services/streams/erasing"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/schedule"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
	"github.com/itx/itx/services/streams/tails"
)

// streamsServer serves callers, whose calls have passed their guards by now. Each embedded type has the methods of
// one feature. streams.proto documents them.
type streamsServer struct {
	streamsv1.UnsafeStreamsServiceServer
	*appends.Appender
	*tails.Server
	*subscription.API
	*schedule.Scheduler
	*erasing.Eraser
	journal *journal.Journal
	reader  storage.Reader
}

// route sends what is about one stream to its holder. WaitForEvent only calls Tail, so any replica serves it.
func (*streamsServer) route(ctx context.Context, request proto.Message) (string, error) {
	about, ok := request.(access.Request)
	if _, waits := request.(*streamsv1.WaitForEventRequest); !ok || waits {
		return "", nil
	}
	return journal.ShardKey(auth.From(ctx).GetOrigin().GetProject(), streampath.Join("/", about.GetPath())), nil
}

func (s *streamsServer) Read(ctx context.Context, request *streamsv1.ReadRequest) (*streamsv1.ReadResponse, error) {
	st, err := access.Open(ctx, s.journal, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	head := st.Head()
	query := storage.Query{After: request.GetAfterOffset(), UpTo: head, Limit: paging.Limit(request.GetLimit()), Selector: storage.ByType(request.GetEventTypes())}
	if request.BeforeOffset != nil {
		query.UpTo = min(head, request.GetBeforeOffset()-1)
	}
	page, err := s.ReadPage(ctx, st, query)
	return &streamsv1.ReadResponse{Events: page.Events, HeadOffset: head}, err
}

func (s *streamsServer) List(ctx context.Context, request *streamsv1.ListRequest) (*streamsv1.ListResponse, error) {
	grant, namespace := auth.From(ctx).GetGrant(), auth.From(ctx).GetOrigin().GetProject()
	prefix, limit, reply := streampath.Join("/", request.GetPrefix()), paging.Limit(request.GetLimit()), &streamsv1.ListResponse{}
	if root := auth.DataRoot(grant); strings.HasPrefix(root, prefix) {
		prefix = root
	} else if !strings.HasPrefix(prefix, root) {
		return reply, nil
	}
	candidates := s.reader.Streams(ctx, namespace, prefix, request.GetAfter(), limit)
	if request.GetHalted() {
		candidates = s.reader.HeldStreams(ctx, namespace, prefix, request.GetAfter())
	}
	for listed, err := range candidates {
		if err == nil && !listed.State.GetDeleted() && auth.ReachesPath(grant, listed.Path) {
			var info *streamsv1.StreamInfo
			if info, err = s.describe(ctx, namespace, listed, request.GetHalted()); !request.GetHalted() || info.GetHalted() > 0 {
				reply.Streams = append(reply.Streams, info)
			}
		}
		if err != nil || len(reply.GetStreams()) == limit {
			return reply, err
		}
	}
	return reply, nil
}

func (s *streamsServer) describe(ctx context.Context, namespace string, listed storage.Listed, countHalted bool) (info *streamsv1.StreamInfo, err error) {
	stream, state := storage.RefOf(namespace, listed.Path), listed.State
	info = &streamsv1.StreamInfo{Path: listed.Path, CreatedAt: timestamppb.New(time.UnixMilli(state.GetCreatedAt())), MaxAgeMs: state.GetMaxAgeMs()}
	if info.HeadOffset, err = s.reader.Head(ctx, &stream); err == nil && countHalted {
		info.Halted, err = subscription.CountHalted(ctx, s.reader, &stream)
	}
	return info, err
}

func (s *streamsServer) Signal(ctx context.Context, request *streamsv1.SignalRequest) (*streamsv1.SignalResponse, error) {
	if err := processor.CheckEvent(&streamsv1.EventInput{Type: request.GetType(), Payload: request.GetPayload()}); err != nil {
		return nil, err
	}
	st, err := access.Open(ctx, s.journal, request.GetPath(), access.Writable)
	if err != nil {
		return nil, err
	}
	st.Signal(&streamsv1.Signal{Type: request.GetType(), Payload: request.GetPayload(), Source: auth.Source(auth.From(ctx))})
	return &streamsv1.SignalResponse{}, nil
}

// backupServer serves the admin. Any replica reads the whole store.
type backupServer struct {
	streamsv1.UnsafeBackupServiceServer
	store store.Store
}

func (b backupServer) Backup(_ *streamsv1.BackupRequest, stream grpc.ServerStreamingServer[streamsv1.BackupResponse]) error {
	if err := auth.RequireAdmin(auth.From(stream.Context()).GetGrant(), "a backup, which has every project's data,"); err != nil {
		return err
	}
	return backup.Write(stream.Context(), backupWriter{stream}, b.store)
}

type backupWriter struct {
	stream grpc.ServerStreamingServer[streamsv1.BackupResponse]
}

func (w backupWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&streamsv1.BackupResponse{Data: bytes.Clone(data)})
}
