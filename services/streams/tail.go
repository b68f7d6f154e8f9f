package streams

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
)

const (
	// tailPage is the most events in one message of a tail's history.
	tailPage = 1024
	// replayBytes is divided among the pages of all tails that are reading history, as many do after a restart.
	replayBytes = 32 << 20
)

// Tail implements [streamsv1.StreamsServiceServer].
func (s *Service) Tail(request *streamsv1.TailRequest, out grpc.ServerStreamingServer[streamsv1.TailResponse]) error {
	ctx := out.Context()
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return err
	}
	w, head := st.watch()
	defer w.close()
	types, cursor := request.GetEventTypes(), request.GetAfterOffset()
	if request.GetFromNow() {
		cursor = head
	}
	if err := st.tenure.Check(); err != nil {
		return err
	}
	if err := out.Send(&streamsv1.TailResponse{Cursor: cursor, HeadOffset: head}); err != nil {
		return err
	}
	for {
		if cursor < head {
			if err := s.replay(st, request, cursor, head, out); err != nil {
				return err
			}
			cursor = head
		}
		var arrivals []arrival
		if arrivals, head, err = w.next(ctx); err != nil {
			return err
		}
		for _, a := range arrivals {
			reply := a.selected(types, cursor, head)
			if cursor = reply.GetCursor(); len(reply.GetEvents())+len(reply.GetSignals()) == 0 {
				continue
			}
			if err := out.Send(reply); err != nil {
				return err
			}
		}
	}
}

// replay sends a tail the events after one offset, up to another.
func (s *Service) replay(st *stream, request *streamsv1.TailRequest, cursor, head int64, out grpc.ServerStreamingServer[streamsv1.TailResponse]) error {
	s.replaying.Add(1)
	defer s.replaying.Add(-1)
	for cursor < head {
		p, err := s.read(out.Context(), st, cursor, head, tailPage, min(replayBytes/int(s.replaying.Load()), maxPageBytes), byType(request.GetEventTypes()))
		if request.GetCompact() {
			new(tail.Run).Compact(p.events) // Unlike those that arrive, these are no one else's.
		}
		if cursor = p.cursor; err == nil {
			err = out.Send(&streamsv1.TailResponse{Events: p.events, Cursor: cursor, HeadOffset: head})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// selected returns what a tail that stands at cursor is to get of an arrival.
func (a arrival) selected(types []string, cursor, head int64) *streamsv1.TailResponse {
	reply := &streamsv1.TailResponse{Cursor: cursor, HeadOffset: head}
	for _, event := range a.events {
		if event.GetOffset() != reply.GetCursor()+1 {
			continue
		}
		if reply.Cursor++; hasType(types, event.GetType()) {
			reply.Events = append(reply.Events, event)
		}
	}
	for _, signal := range a.signals {
		if hasType(types, signal.GetType()) {
			reply.Signals = append(reply.Signals, signal)
		}
	}
	return reply
}

// WaitForEvent implements [streamsv1.StreamsServiceServer]. It is a tail, so it follows a shard that moves.
func (s *Service) WaitForEvent(ctx context.Context, request *streamsv1.WaitForEventRequest) (*streamsv1.WaitForEventResponse, error) {
	timeout := errs.Timeout.Errorf("no matching event came to %q within %d ms", request.GetPath(), request.GetTimeoutMs())
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(request.GetTimeoutMs())*time.Millisecond, timeout)
	defer cancel()
	following, err := s.self.Tail(ctx, &streamsv1.TailRequest{
		Namespace: auth.From(ctx).GetOrigin().GetContext(), Path: request.GetPath(),
		AfterOffset: request.GetAfterOffset(), FromNow: request.AfterOffset == nil, EventTypes: request.GetEventTypes(),
	})
	for err == nil {
		var news *streamsv1.TailResponse
		if news, err = following.Recv(); len(news.GetEvents()) > 0 {
			return &streamsv1.WaitForEventResponse{Event: news.GetEvents()[0]}, nil
		}
	}
	if errs.Is(err, errs.Timeout) || errors.Is(context.Cause(ctx), timeout) {
		return nil, timeout
	}
	return nil, err
}

// Signal implements [streamsv1.StreamsServiceServer].
func (s *Service) Signal(ctx context.Context, request *streamsv1.SignalRequest) (*streamsv1.SignalResponse, error) {
	if err := processor.CheckEvent(&streamsv1.EventInput{Type: request.GetType(), Payload: request.GetPayload()}); err != nil {
		return nil, err
	}
	st, err := s.openChecked(ctx, auth.From(ctx), request.GetPath(), checkWritable)
	if err != nil {
		return nil, err
	}
	st.signal(&streamsv1.Signal{Type: request.GetType(), Payload: request.GetPayload(), Source: auth.Source(auth.From(ctx))})
	return &streamsv1.SignalResponse{}, nil
}
