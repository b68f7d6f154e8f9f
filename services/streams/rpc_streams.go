package streams

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/appends"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/schedule"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
	"github.com/itx/itx/services/streams/tails"
)

// streamsServer serves callers, whose calls have passed their guards by now. streams.proto documents its methods.
type streamsServer struct {
	streamsv1.UnsafeStreamsServiceServer
	journal   *journal.Journal
	reader    storage.Reader
	appender  *appends.Appender
	tails     tails.Server
	scheduler *schedule.Scheduler
	cluster   streamsv1.StreamsServiceClient // routes a call to the stream's holder
}

// route sends what is about one stream to its holder. WaitForEvent only calls Tail, so any replica serves it.
func (*streamsServer) route(ctx context.Context, request proto.Message) (string, error) {
	about, ok := request.(access.Request)
	if _, waits := request.(*streamsv1.WaitForEventRequest); !ok || waits {
		return "", nil
	}
	return journal.ShardKey(auth.From(ctx).GetOrigin().GetProject(), streampath.Join("/", about.GetPath())), nil
}

// open returns a stream of the caller's project, if check lets the caller's grant reach it.
func (s *streamsServer) open(ctx context.Context, path string, check func(*itxv1.Grant, string) (string, error)) (*journal.Stream, error) {
	caller := auth.From(ctx)
	path, err := check(caller.GetGrant(), path)
	if err != nil {
		return nil, err
	}
	return s.journal.Open(ctx, caller.GetOrigin().GetProject(), path)
}

func (s *streamsServer) Append(ctx context.Context, request *streamsv1.AppendRequest) (*streamsv1.AppendResponse, error) {
	events, err := s.appender.Append(ctx, request)
	return &streamsv1.AppendResponse{Events: events}, err
}

func (s *streamsServer) Session(stream grpc.BidiStreamingServer[streamsv1.SessionRequest, streamsv1.SessionResponse]) error {
	return s.appender.Session(stream)
}

func (s *streamsServer) Read(ctx context.Context, request *streamsv1.ReadRequest) (*streamsv1.ReadResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	head := st.Head()
	query := storage.Query{After: request.GetAfterOffset(), UpTo: head, Limit: paging.Limit(request.GetLimit()), Selector: storage.ByType(request.GetEventTypes())}
	if request.BeforeOffset != nil {
		query.UpTo = min(head, request.GetBeforeOffset()-1)
	}
	page, err := st.Read(ctx, query)
	return &streamsv1.ReadResponse{Events: page.Events, HeadOffset: head}, err
}

func (s *streamsServer) List(ctx context.Context, request *streamsv1.ListRequest) (*streamsv1.ListResponse, error) {
	grant, namespace := auth.From(ctx).GetGrant(), auth.From(ctx).GetOrigin().GetProject()
	prefix, limit, reply := streampath.Join("/", request.GetPrefix()), paging.Limit(request.GetLimit()), &streamsv1.ListResponse{}
	if territory := auth.Territory(grant); strings.HasPrefix(territory, prefix) {
		prefix = territory
	} else if !strings.HasPrefix(prefix, territory) {
		return reply, nil
	}
	for info, err := range s.reader.Streams(ctx, namespace, prefix, request.GetAfter(), limit) {
		if err == nil && auth.ReachesPath(grant, info.GetPath()) {
			info.HeadOffset, err = s.reader.Head(ctx, new(storage.RefOf(namespace, info.GetPath())))
			reply.Streams = append(reply.Streams, info)
		}
		if err != nil || len(reply.GetStreams()) == limit {
			return reply, err
		}
	}
	return reply, nil
}

func (s *streamsServer) Tail(request *streamsv1.TailRequest, out grpc.ServerStreamingServer[streamsv1.TailResponse]) error {
	st, err := s.open(out.Context(), request.GetPath(), access.Readable)
	if err != nil {
		return err
	}
	return s.tails.Tail(out.Context(), st, request, out.Send)
}

func (s *streamsServer) WaitForEvent(ctx context.Context, request *streamsv1.WaitForEventRequest) (*streamsv1.WaitForEventResponse, error) {
	event, err := tails.First(ctx, s.cluster, request)
	return &streamsv1.WaitForEventResponse{Event: event}, err
}

func (s *streamsServer) Signal(ctx context.Context, request *streamsv1.SignalRequest) (*streamsv1.SignalResponse, error) {
	if err := processor.CheckEvent(&streamsv1.EventInput{Type: request.GetType(), Payload: request.GetPayload()}); err != nil {
		return nil, err
	}
	st, err := s.open(ctx, request.GetPath(), access.Writable)
	if err != nil {
		return nil, err
	}
	st.Signal(&streamsv1.Signal{Type: request.GetType(), Payload: request.GetPayload(), Source: auth.Source(auth.From(ctx))})
	return &streamsv1.SignalResponse{}, nil
}

func (s *streamsServer) Subscribe(ctx context.Context, request *streamsv1.SubscribeRequest) (*streamsv1.SubscribeResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	return subscription.Of(st).Subscribe(ctx, request)
}

func (s *streamsServer) Unsubscribe(ctx context.Context, request *streamsv1.UnsubscribeRequest) (*streamsv1.UnsubscribeResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	return &streamsv1.UnsubscribeResponse{}, subscription.Of(st).Unsubscribe(ctx, request.GetKey())
}

func (s *streamsServer) ListSubscriptions(ctx context.Context, request *streamsv1.ListSubscriptionsRequest) (*streamsv1.ListSubscriptionsResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	list, err := subscription.Of(st).List(ctx)
	return &streamsv1.ListSubscriptionsResponse{Subscriptions: list}, err
}

func (s *streamsServer) Resume(ctx context.Context, request *streamsv1.ResumeRequest) (*streamsv1.ResumeResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	return &streamsv1.ResumeResponse{}, subscription.Of(st).Resume(ctx, request.GetKey())
}

func (s *streamsServer) Seek(ctx context.Context, request *streamsv1.SeekRequest) (*streamsv1.SeekResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	return &streamsv1.SeekResponse{}, subscription.Of(st).SeekAfter(ctx, request.GetKey(), request.GetAfterOffset())
}

func (s *streamsServer) Pull(ctx context.Context, request *streamsv1.PullRequest) (*streamsv1.PullResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	return subscription.Of(st).Pull(ctx, request)
}

func (s *streamsServer) Ack(ctx context.Context, request *streamsv1.AckRequest) (*streamsv1.AckResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	return &streamsv1.AckResponse{}, subscription.Of(st).Ack(ctx, request.GetKey(), request.GetReceipt())
}

func (s *streamsServer) Schedule(ctx context.Context, request *streamsv1.ScheduleRequest) (*streamsv1.ScheduleResponse, error) {
	record, err := schedule.NewRecord(auth.From(ctx), request)
	if err != nil {
		return nil, err
	}
	st, err := s.open(ctx, request.GetPath(), access.Writable)
	if err != nil {
		return nil, err
	}
	return &streamsv1.ScheduleResponse{Schedule: record.GetSchedule()}, s.scheduler.Set(ctx, st, request.GetKey(), record)
}

func (s *streamsServer) Unschedule(ctx context.Context, request *streamsv1.UnscheduleRequest) (*streamsv1.UnscheduleResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Writable)
	if err != nil {
		return nil, err
	}
	return &streamsv1.UnscheduleResponse{}, s.scheduler.Set(ctx, st, request.GetKey(), nil)
}

func (s *streamsServer) ListSchedules(ctx context.Context, request *streamsv1.ListSchedulesRequest) (*streamsv1.ListSchedulesResponse, error) {
	st, err := s.open(ctx, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	list, err := schedule.List(ctx, st)
	return &streamsv1.ListSchedulesResponse{Schedules: list}, err
}
