package appends

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
)

// A session stops reading while it has this much in flight. A call weighs its bytes and callWeight.
const (
	sessionWindow = 32 << 20
	callWeight    = 8 << 10
)

// A session serves the calls of one Session stream. An append to a stream that this replica holds goes
// straight to its lane, with no goroutine of its own.
type session struct {
	appender *Appender
	window   *semaphore.Weighted
	ready    chan struct{}

	mu      sync.Mutex
	replies []*streamsv1.SessionReply
	weight  int64 // of the calls in replies
}

// Session serves a stream of frames, each with many appends. It admits and routes them itself, and each call
// succeeds or fails alone.
func (a *Appender) Session(stream grpc.BidiStreamingServer[streamsv1.SessionRequest, streamsv1.SessionResponse]) error {
	ctx := stream.Context()
	ss := &session{appender: a, window: semaphore.NewWeighted(sessionWindow), ready: make(chan struct{}, 1)}
	ended := make(chan error, 1)
	go func() { ended <- ss.receive(ctx, stream.Recv) }()
	for {
		select {
		case err := <-ended:
			return err
		case <-ss.ready:
		}
		ss.mu.Lock()
		replies, weight := ss.replies, ss.weight
		ss.replies, ss.weight = make([]*streamsv1.SessionReply, 0, len(replies)), 0
		ss.mu.Unlock()
		var run tail.Compactor
		for _, reply := range replies {
			run.Compact(reply.GetEvents())
		}
		if len(replies) > 0 {
			if err := stream.Send(&streamsv1.SessionResponse{Replies: replies}); err != nil {
				return err
			}
			ss.window.Release(weight)
		}
	}
}

// receive starts each call that comes in. After the last, it waits until all are answered.
func (ss *session) receive(ctx context.Context, next func() (*streamsv1.SessionRequest, error)) error {
	for {
		request, err := next()
		if errors.Is(err, io.EOF) {
			return ss.window.Acquire(ctx, sessionWindow)
		}
		if err != nil {
			return err
		}
		if err := ss.startAll(ctx, request.GetCalls()); err != nil {
			return err
		}
	}
}

// A frame is the calls of one request, which count against their project's share until all are answered.
type frame struct {
	unanswered atomic.Int64
	release    func()
	last       verdict
}

// startAll waits for room for a frame's calls, and queues them together so that they share a sync.
func (ss *session) startAll(ctx context.Context, calls []*streamsv1.SessionCall) error {
	if len(calls) == 0 {
		return nil
	}
	weights, bytes := make([]int64, len(calls)), int64(0)
	for i, call := range calls {
		size := int64(journal.SizeOf(call.GetAppend().GetEvents()))
		weights[i], bytes = min(size+callWeight, sessionWindow), bytes+size
	}
	release, refusal := ss.appender.uploads.Reserve(ctx, admission.ShareOf(auth.From(ctx).GetGrant()), bytes)
	f, commits := &frame{release: release}, make([]*journal.Commit, 0, len(calls))
	f.unanswered.Store(int64(len(calls)))
	for i, call := range calls {
		if !ss.window.TryAcquire(weights[i]) {
			ss.appender.journal.Submit(commits...)
			commits = commits[:0]
			if err := ss.window.Acquire(ctx, weights[i]); err != nil {
				f.answered(len(calls) - i)
				return err
			}
		}
		answer := func(events []*streamsv1.Event, err error) {
			ss.reply(call.GetId(), weights[i], events, err)
			f.answered(1)
		}
		if refusal != nil {
			answer(nil, refusal)
		} else if c := ss.start(ctx, call.GetAppend(), &f.last, answer); c != nil {
			commits = append(commits, c)
		}
	}
	ss.appender.journal.Submit(commits...)
	return nil
}

func (f *frame) answered(calls int) {
	if f.unanswered.Add(-int64(calls)) == 0 {
		f.release()
	}
}

// A verdict is what the registry said of a call. While the origin has no guards, it holds for the
// other calls of the same frame in that namespace, which began no later.
type verdict struct {
	namespace string
	caller    *itxv1.Envelope
	sources   []*streamsv1.Source
	unguarded bool
}

// admit validates a call and passes it through its guards, unless last covers it. It updates last.
func (ss *session) admit(ctx context.Context, request *streamsv1.AppendRequest, last *verdict) error {
	if request == nil {
		return errs.BadRequest.Errorf("the call has no append")
	}
	if err := validate.Request(request); err != nil || last.unguarded && last.namespace == request.GetNamespace() {
		return err
	}
	admit, err := access.Door(request)
	if err != nil {
		return err
	}
	admit.Grant = auth.From(ctx).GetGrant()
	reply, err := ss.appender.guards.Authority.Admit(ctx, admit)
	if err == nil {
		caller := auth.At(auth.From(ctx), reply.GetOrigin())
		caller.Grant = cmp.Or(reply.GetShared(), caller.GetGrant())
		*last = verdict{request.GetNamespace(), caller, []*streamsv1.Source{auth.Source(caller)}, reply.GetUnguarded()}
	}
	return err
}

// start returns the commit that answers a call, or nil if it is answered otherwise.
func (ss *session) start(ctx context.Context, request *streamsv1.AppendRequest, last *verdict, answer func([]*streamsv1.Event, error)) *journal.Commit {
	// routed sends an append as a call of its own.
	routed := func(ctx context.Context, request *streamsv1.AppendRequest) {
		appended, err := ss.appender.cluster.Append(ctx, request)
		answer(appended.GetEvents(), err)
	}
	if request != nil && auth.IsConfinedTokensOwn(auth.From(ctx)) {
		go routed(ctx, request) // So that it is traced.
		return nil
	}
	if err := ss.admit(ctx, request, last); err != nil {
		answer(nil, err)
		return nil
	}
	caller := last.caller
	done := func(events []*streamsv1.Event, err error) {
		if !errors.Is(err, shard.ErrMoved) {
			answer(events, err)
			return
		}
		// Another replica must take it.
		go routed(auth.With(ctx, caller), &streamsv1.AppendRequest{Namespace: caller.GetOrigin().GetContext(), Path: request.GetPath(), Events: request.GetEvents()})
	}
	if ss.appender.ownerOf(request) != nil {
		done(nil, shard.ErrMoved) // A routed call of Append hands it to its owner.
		return nil
	}
	c, err := ss.appender.prepare(ctx, caller, last.sources, request)
	if err != nil {
		done(nil, err)
		return nil
	}
	c.Done = done
	if err := c.Admit(); err != nil {
		done(nil, err)
		return nil
	}
	return c
}

func (ss *session) reply(id uint64, weight int64, events []*streamsv1.Event, err error) {
	reply := &streamsv1.SessionReply{Id: id, Events: make([]*streamsv1.Event, len(events))}
	for i, e := range events {
		reply.Events[i] = &streamsv1.Event{Offset: e.GetOffset(), CreatedAt: e.GetCreatedAt(), Source: e.GetSource()}
	}
	if err != nil {
		reply.Error = string(errs.From(err).JSON())
	}
	ss.mu.Lock()
	ss.replies, ss.weight = append(ss.replies, reply), ss.weight+weight
	ss.mu.Unlock()
	select {
	case ss.ready <- struct{}{}:
	default:
	}
}
