// Package tails sends a stream's history to a reader, and then its new events and signals.
package tails

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/storage"
)

const (
	// pageEvents is the most events in one message of history.
	pageEvents = 1024
	// replayBytes is divided among the pages of all tails that are reading history, as many do after a restart.
	replayBytes = 32 << 20
)

// A Server serves the tails of one replica.
type Server struct {
	Journal *journal.Journal
	Guards  access.Guards
	// Cluster routes a call to the stream's holder.
	Cluster streamsv1.StreamsServiceClient

	// Reads has a place for each page of history that is being read, so that many readers do not delay other work.
	Reads *fair.Turns

	replaying atomic.Int64 // the tails that are reading history
}

// Tail sends an empty message, the selected events after the request's offset in order, and then each new one as it
// commits. A reader that falls behind is served from the store, and never delays an append. Tail returns when the call
// or the stream's tenure ends, the stream is deleted, or something that the caller's grant came through has ended.
func (s *Server) Tail(request *streamsv1.TailRequest, out grpc.ServerStreamingServer[streamsv1.TailResponse]) error {
	ctx, stop := s.Guards.Watch(out.Context())
	defer stop()
	send := func(reply *streamsv1.TailResponse) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return out.Send(reply)
	}
	st, err := access.Open(ctx, s.Journal, request.GetPath(), access.Readable)
	if err != nil {
		return err
	}
	w, head := st.Watch()
	defer w.Close()
	cursor := request.GetAfterOffset()
	if request.GetFromNow() {
		cursor = head
	}
	if err := st.Tenure.Check(); err != nil {
		return err
	}
	if err := send(&streamsv1.TailResponse{Cursor: cursor, HeadOffset: head}); err != nil {
		return err
	}
	for {
		if cursor < head {
			if err := s.replay(ctx, st, request, cursor, head, send); err != nil {
				return err
			}
			cursor = head
		}
		arrivals, newHead, err := w.Next(ctx)
		if err != nil {
			return err
		}
		head = newHead
		for _, arrival := range arrivals {
			reply := selected(arrival, request.GetEventTypes(), cursor, head)
			cursor = reply.GetCursor()
			if len(reply.GetEvents())+len(reply.GetSignals()) == 0 {
				continue
			}
			if err := send(reply); err != nil {
				return err
			}
		}
	}
}

// replay sends the stored events after cursor, up to head.
func (s *Server) replay(ctx context.Context, st *journal.Stream, request *streamsv1.TailRequest, cursor, head int64, send func(*streamsv1.TailResponse) error) error {
	s.replaying.Add(1)
	defer s.replaying.Add(-1)
	query := storage.Query{After: cursor, UpTo: head, Limit: pageEvents, Selector: storage.ByType(request.GetEventTypes())}
	for query.After < head {
		query.MaxBytes = min(replayBytes/int(s.replaying.Load()), storage.MaxPageBytes)
		page, err := s.ReadPage(ctx, st, query)
		if err != nil {
			return err
		}
		if request.GetCompact() {
			new(tail.Compactor).Compact(page.Events) // Events read from the store may be changed; those from a watcher are shared.
		}
		if err := send(&streamsv1.TailResponse{Events: page.Events, Cursor: page.Cursor, HeadOffset: head}); err != nil {
			return err
		}
		query.After = page.Cursor
	}
	return nil
}

// ReadPage reads a page of history when it is the caller's turn.
func (s *Server) ReadPage(ctx context.Context, st *journal.Stream, query storage.Query) (storage.Page, error) {
	caller := auth.From(ctx)
	if err := s.Reads.Take(ctx, fair.ShareOf(caller.GetOrigin().GetProject(), caller.GetGrant())); err != nil {
		return storage.Page{}, err
	}
	defer s.Reads.Give()
	return st.Read(ctx, query)
}

// selected returns what a tail that stands at cursor is to get of an arrival.
func selected(arrival journal.Arrival, types []string, cursor, head int64) *streamsv1.TailResponse {
	reply := &streamsv1.TailResponse{Cursor: cursor, HeadOffset: head}
	for _, event := range arrival.Events {
		if event.GetOffset() != reply.GetCursor()+1 {
			continue
		}
		reply.Cursor++
		if naming.HasType(types, event.GetType()) {
			reply.Events = append(reply.Events, event)
		}
	}
	for _, signal := range arrival.Signals {
		if naming.HasType(types, signal.GetType()) {
			reply.Signals = append(reply.Signals, signal)
		}
	}
	return reply
}

// WaitForEvent returns the first selected event of a tail. It calls through the cluster, so it follows a shard that moves.
func (s *Server) WaitForEvent(ctx context.Context, request *streamsv1.WaitForEventRequest) (*streamsv1.WaitForEventResponse, error) {
	timeout := errs.Timeout.Errorf("no matching event came to %q within %d ms", request.GetPath(), request.GetTimeoutMs())
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(request.GetTimeoutMs())*time.Millisecond, timeout)
	defer cancel()
	following, err := s.Cluster.Tail(ctx, &streamsv1.TailRequest{
		Namespace: auth.From(ctx).GetOrigin().GetContext(), Path: request.GetPath(),
		AfterOffset: request.GetAfterOffset(), FromNow: request.AfterOffset == nil, EventTypes: request.GetEventTypes(),
	})
	for err == nil {
		var news *streamsv1.TailResponse
		news, err = following.Recv()
		if len(news.GetEvents()) > 0 {
			return &streamsv1.WaitForEventResponse{Event: news.GetEvents()[0]}, nil
		}
	}
	if errs.Is(err, errs.Timeout) || errors.Is(context.Cause(ctx), timeout) {
		return nil, timeout
	}
	return nil, err
}
