// Package tail has the client's side of tailing a stream: it resumes a broken tail, and expands compacted events.
package tail

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// Resuming returns conn, except that a tail that fails with UNAVAILABLE is opened again after the last
// event that it gave. It gives up when it cannot be opened for [wait.RetryTime].
func Resuming(conn grpc.ClientConnInterface) grpc.ClientConnInterface { return resuming{conn} }

type resuming struct{ grpc.ClientConnInterface }

func (r resuming) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if method != streamsv1.StreamsService_Tail_FullMethodName {
		return r.ClientConnInterface.NewStream(ctx, desc, method, options...)
	}
	return &stream{ctx: ctx, client: streamsv1.NewStreamsServiceClient(r.ClientConnInterface), options: options}, nil
}

type stream struct {
	ctx     context.Context
	client  streamsv1.StreamsServiceClient
	options []grpc.CallOption
	request *streamsv1.TailRequest
	current grpc.ClientStream
	started bool // cursor is set
	cursor  int64
}

func (*stream) Header() (metadata.MD, error) { return nil, nil }
func (*stream) Trailer() metadata.MD         { return nil }
func (*stream) CloseSend() error             { return nil }
func (s *stream) Context() context.Context   { return s.ctx }

func (s *stream) SendMsg(m any) error {
	s.request = m.(*streamsv1.TailRequest)
	return nil
}

func (s *stream) RecvMsg(m any) error {
	if s.request == nil {
		return errs.BadRequest.Errorf("the call ended before its first message")
	}
	return wait.Retry(s.ctx, func() (again bool, err error) {
		if s.current == nil {
			s.current, err = s.open()
		}
		if err == nil {
			err = s.current.RecvMsg(m)
		}
		if err != nil {
			s.current = nil
			return errs.Is(err, errs.Unavailable), err
		}
		s.started, s.cursor = true, m.(*streamsv1.TailResponse).GetCursor()
		return false, nil
	})
}

func (s *stream) open() (grpc.ClientStream, error) {
	request := s.request
	if s.started {
		request = proto.CloneOf(request)
		request.AfterOffset, request.FromNow = s.cursor, false
	}
	return s.client.Tail(s.ctx, request, s.options...)
}
