package client

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/tail"
)

// Append appends events, all or none, and returns them once they are synced to disk. If the connection
// breaks it tries again, and idempotency keys keep that from appending twice. After an error that is
// [Unavailable] or [Timeout], the events may or may not have been appended.
//
// In a handler, pass its context. The server can then detect a subscription whose receiver keeps appending to
// the stream that it reads, and halt it.
func (s *Stream) Append(ctx context.Context, inputs ...EventInput) ([]Event, error) {
	at, err := s.locate(ctx)
	if err != nil || len(inputs) == 0 {
		return nil, err
	}
	request := &streamsv1.AppendRequest{Namespace: at.namespace, Path: at.path, Events: make([]*streamsv1.EventInput, len(inputs))}
	size := 0
	for i, input := range inputs {
		if input.IdempotencyKey == "" {
			input.IdempotencyKey = s.client.keys.next()
		}
		e, err := input.proto()
		if err == nil {
			err = checkSendable("the event", at.namespace, e.GetType(), e.GetPayload(), e.GetMetadata(), e.GetIdempotencyKey())
		}
		if err != nil {
			return nil, errs.From(err).Prefixf("events[%d]", i)
		}
		request.Events[i] = e
		size += len(e.GetType()) + len(e.GetPayload()) + len(e.GetMetadata()) + len(e.GetIdempotencyKey()) + 32
	}
	placed, err := s.client.append(ctx, request, size+len(at.namespace)+len(at.path))
	if err != nil {
		return nil, withCode(ctx, err)
	}
	events := eventsOf(placed)
	for i, input := range request.GetEvents()[:len(events)] {
		e := &events[i]
		e.Path, e.Type, e.IdempotencyKey = at.path, input.GetType(), input.GetIdempotencyKey()
		e.Payload, e.Metadata = JSON(input.GetPayload()), JSON(input.GetMetadata())
	}
	return events, nil
}

// frameBytes bounds a frame of appends. A larger append has a request of its own, so that it delays no others.
const frameBytes = 1 << 20

func (c *Client) append(ctx context.Context, request *streamsv1.AppendRequest, size int) (placed []*streamsv1.Event, err error) {
	if s, ok := c.calls.alive(); ok && s.Answering(ctx) {
		if placed, err = appendWithin(ctx, s, request, size); !errs.Is(err, Unavailable) {
			return placed, err
		}
	}
	if size > frameBytes {
		reply, err := repeat(ctx, c.streams.Append, request)
		return reply.GetEvents(), err
	}
	err = wait.Retry(ctx, func() (bool, error) {
		s, err := c.appends.get(ctx)
		if err != nil {
			return false, err
		}
		placed, err = s.append(ctx, request, size)
		return errs.Is(err, Unavailable), err
	})
	return placed, err
}

// appendWithin appends as a part of the call that a handler is answering, so that the events say which
// deliveries led to them.
func appendWithin(ctx context.Context, s *duplex.Client, request *streamsv1.AppendRequest, size int) ([]*streamsv1.Event, error) {
	if size > maxItemBytes {
		return nil, limits.ErrRequestTooLarge
	}
	result, err := s.Call(ctx, &registryv1.Call{Append: request})
	if err != nil {
		return nil, err
	}
	var reply streamsv1.AppendResponse
	err = apijson.Codec{SkipUnknown: true}.Unmarshal([]byte(result), &reply)
	return reply.GetEvents(), err
}

// A keySource makes idempotency keys that no other client has.
type keySource struct {
	prefix string
	last   atomic.Uint64
}

func (k *keySource) next() string {
	return string(strconv.AppendUint(append(make([]byte, 0, 48), k.prefix...), k.last.Add(1), 10))
}

// An appendSession carries appends. Those that are made while one frame is being sent go together in the next.
type appendSession struct {
	ctx   context.Context
	end   context.CancelCauseFunc
	ready chan struct{}

	mu      sync.Mutex
	lastID  uint64
	frames  []*streamsv1.SessionRequest
	size    int // of the last frame
	waiting map[uint64]chan *streamsv1.SessionReply
}

func openAppendSession(ctx context.Context, streams streamsv1.StreamsServiceClient) (*appendSession, error) {
	s := &appendSession{ready: make(chan struct{}, 1), waiting: map[uint64]chan *streamsv1.SessionReply{}}
	s.ctx, s.end = context.WithCancelCause(ctx)
	stream, err := streams.Session(s.ctx)
	if err != nil {
		s.end(err)
		return nil, err
	}
	go s.send(stream)
	go s.receive(stream)
	return s, nil
}

// Context ends when the session does.
func (s *appendSession) Context() context.Context { return s.ctx }

func (s *appendSession) append(ctx context.Context, request *streamsv1.AppendRequest, size int) ([]*streamsv1.Event, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	call, replied := &streamsv1.SessionCall{Append: request}, make(chan *streamsv1.SessionReply, 1)
	s.mu.Lock()
	if s.waiting == nil {
		s.mu.Unlock()
		return nil, context.Cause(s.ctx)
	}
	s.lastID++
	call.Id, s.waiting[s.lastID] = s.lastID, replied
	if len(s.frames) == 0 || s.size+size > frameBytes {
		s.frames, s.size = append(s.frames, new(streamsv1.SessionRequest)), 0
	}
	frame := s.frames[len(s.frames)-1]
	frame.Calls, s.size = append(frame.Calls, call), s.size+size
	first := len(frame.Calls) == 1
	s.mu.Unlock()
	if first {
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
	select {
	case reply, ok := <-replied:
		if !ok {
			return nil, context.Cause(s.ctx)
		}
		if reply.GetError() != "" {
			return nil, errs.Parse(reply.GetError())
		}
		return reply.GetEvents(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *appendSession) send(stream streamsv1.StreamsService_SessionClient) {
	for {
		select {
		case <-s.ready:
		case <-s.ctx.Done():
			return
		}
		runtime.Gosched() // Let runnable callers add to this frame. With none, this returns at once.
		s.mu.Lock()
		frames := s.frames
		s.frames = nil
		s.mu.Unlock()
		for _, frame := range frames {
			if stream.Send(frame) != nil {
				return // The receiving goroutine gets the error.
			}
		}
	}
}

func (s *appendSession) receive(stream streamsv1.StreamsService_SessionClient) {
	for {
		frame, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			err = Unavailable.Errorf("the server ended the session")
		}
		if err != nil {
			s.fail(err)
			return
		}
		var compactor tail.Compactor
		s.mu.Lock()
		for _, reply := range frame.GetReplies() {
			compactor.Expand(reply.GetEvents())
			if replied := s.waiting[reply.GetId()]; replied != nil {
				delete(s.waiting, reply.GetId())
				replied <- reply
			}
		}
		s.mu.Unlock()
	}
}

func (s *appendSession) fail(cause error) {
	s.end(cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, replied := range s.waiting {
		close(replied)
	}
	s.waiting = nil
}
