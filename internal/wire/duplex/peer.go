// Package duplex carries calls in both directions on one Session stream, many in a frame. The registry
// has one end, and the Go SDK or the Cap'n Web door the other.
package duplex

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/stack"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The limits on calls in flight, in each direction.
const (
	maxCalls = 4096
	maxBytes = 256 << 20
)

// A Handler answers a call, in a goroutine of its own. ctx ends when the caller gives up or the session ends.
type Handler func(ctx context.Context, call *registryv1.Call) (value.Value, error)

// A Peer is one end of a session. Its methods are safe for concurrent use.
type Peer struct {
	ctx    context.Context
	end    context.CancelCauseFunc
	handle Handler
	out    outbox
	// receiving ends when no more results can arrive.
	receiving     context.Context
	stopReceiving context.CancelCauseFunc

	mu         sync.Mutex
	lastID     uint64
	sent       map[uint64]*sentCall
	served     map[uint64]context.CancelCauseFunc
	sentSize   int // of the calls in sent
	servedSize int // of the calls in served
}

type sentCall struct {
	ctx    context.Context
	call   *registryv1.Call
	result chan *registryv1.Result
	// picked counts the times that [Peer.LikeliestCause] chose it.
	picked int
}

// NewPeer returns an end that lasts until ctx ends or it is closed.
func NewPeer(ctx context.Context, handle Handler) *Peer {
	p := &Peer{handle: handle, sent: map[uint64]*sentCall{}, served: map[uint64]context.CancelCauseFunc{}}
	p.ctx, p.end = context.WithCancelCause(ctx)
	p.receiving, p.stopReceiving = context.WithCancelCause(p.ctx)
	p.out.ready = make(chan struct{}, 1)
	return p
}

// Context ends when the session does.
func (p *Peer) Context() context.Context { return p.ctx }

// Close ends the session. The calls in flight fail with cause.
func (p *Peer) Close(cause error) { p.end(cause) }

// Call sends a call and waits for its result. It sets the call's id and timeout, and the caller must not use the call again.
func (p *Peer) Call(ctx context.Context, call *registryv1.Call) (value.Value, error) {
	if deadline, ok := ctx.Deadline(); ok {
		call.TimeoutMs = max((time.Until(deadline)-1).Milliseconds(), 0) + 1 // Rounded up, so that no call ends early.
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	size := sizeOf(call)
	sent := &sentCall{ctx: ctx, call: call, result: make(chan *registryv1.Result, 1)}
	p.mu.Lock()
	if len(p.sent) >= maxCalls || p.sentSize+size > maxBytes || p.out.full() {
		p.mu.Unlock()
		return "", errs.LimitExceeded.Errorf("the session has too many calls to answer; try again when some have ended")
	}
	p.lastID++
	id := p.lastID
	call.Id = id
	p.sent[id], p.sentSize = sent, p.sentSize+size
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.sent, id)
		p.sentSize -= size
	}()

	p.out.add(size, func(b *Batch) { b.Calls = append(b.Calls, call) })
	select {
	case result := <-sent.result:
		return outcome(result)
	case <-ctx.Done():
		p.out.add(0, func(b *Batch) { b.Cancels = append(b.Cancels, id) })
		return "", context.Cause(ctx)
	case <-p.receiving.Done():
		if len(sent.result) > 0 {
			return outcome(<-sent.result)
		}
		return "", context.Cause(p.receiving)
	}
}

func sizeOf(call *registryv1.Call) int {
	if call.GetAppend() != nil {
		return proto.Size(call)
	}
	return len(call.GetArgs())
}

// Cause returns the context of the call that this end sent with an id, or nil if it is not in flight.
func (p *Peer) Cause(id uint64) context.Context {
	if id == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if sent := p.sent[id]; sent != nil {
		return sent.ctx
	}
	return nil
}

// LikeliestCause is [Peer.Cause] for the call in flight that has the highest score, or nil if all score 0. Among
// equals it takes each in turn, oldest first.
func (p *Peer) LikeliestCause(score func(*registryv1.Call) int) context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	var best *sentCall
	most := 0
	for id, sent := range p.sent {
		n := score(sent.call)
		if n > most || n > 0 && n == most && cmp.Or(cmp.Compare(sent.picked, best.picked), cmp.Compare(id, best.call.GetId())) < 0 {
			best, most = sent, n
		}
	}
	if best == nil {
		return nil
	}
	best.picked++
	return best.ctx
}

// A Frame has the items that travel in both directions.
type Frame interface {
	GetCalls() []*registryv1.Call
	GetResults() []*registryv1.Result
	GetCancels() []uint64
}

var errCancelled = errs.Unavailable.Errorf("the caller cancelled the call")

// Receive takes in a frame from the other end. It does not wait for any call.
func (p *Peer) Receive(frame Frame) {
	for _, call := range frame.GetCalls() {
		p.Serve(call.GetId(), sizeOf(call), func(ctx context.Context) (value.Value, error) {
			if ms := call.GetTimeoutMs(); ms > 0 && ms < 1<<40 {
				var stop context.CancelFunc
				ctx, stop = context.WithTimeout(ctx, time.Duration(ms)*time.Millisecond)
				defer stop()
			}
			return p.handle(ctx, call)
		})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, result := range frame.GetResults() {
		if sent := p.sent[result.GetId()]; sent != nil {
			delete(p.sent, result.GetId())
			sent.result <- result
		}
	}
	for _, id := range frame.GetCancels() {
		if stop := p.served[id]; stop != nil {
			stop(errCancelled)
		}
	}
}

// Serve runs answer in a new goroutine, and sends what it returns as the result of the other end's request with that id.
func (p *Peer) Serve(id uint64, size int, answer func(context.Context) (value.Value, error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.served[id] != nil {
		p.end(errs.BadRequest.Errorf("two calls in flight have the id %d; give each its own", id))
		return
	}
	if len(p.served) >= maxCalls || p.servedSize+size > maxBytes {
		p.reply(id, "", errs.LimitExceeded.Errorf("the session has %d calls in flight, which is its limit; wait for some to end", len(p.served)))
		return
	}
	ctx, stop := context.WithCancelCause(p.ctx)
	p.served[id], p.servedSize = stop, p.servedSize+size
	go func() {
		stack.Grow()
		result, err := answer(ctx)
		p.mu.Lock()
		delete(p.served, id)
		p.servedSize -= size
		p.reply(id, result, err)
		p.mu.Unlock()
		stop(nil)
	}()
}

func (p *Peer) reply(id uint64, v value.Value, err error) {
	result := &registryv1.Result{Id: id, Value: string(v)}
	if err != nil {
		visible := errs.From(err)
		result.Value, result.Error = "", &registryv1.Error{Code: string(visible.Code), Message: validText(visible.Message)}
		if len(visible.Details) > 0 {
			result.Error.Details = validText(string(value.Of(visible.Details)))
		}
	}
	size := len(result.GetValue()) + len(result.GetError().GetMessage()) + len(result.GetError().GetDetails())
	p.out.add(size, func(b *Batch) { b.Results = append(b.Results, result) })
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// outcome reads a result. It trusts nothing in it, since any client may have written it.
func outcome(result *registryv1.Result) (value.Value, error) {
	failure := result.GetError()
	if failure == nil {
		return value.Value(result.GetValue()), nil
	}
	err := &errs.Error{Code: errs.Code(failure.GetCode()), Message: failure.GetMessage()}
	if !err.Code.Known() {
		err.Code = errs.CapabilityError
	}
	if value.Value(failure.GetDetails()).Decode(&err.Details) != nil {
		err.Details = nil
	}
	return "", err
}

// Ended reports whether err is that of a session that has ended, and not of the call itself.
func (p *Peer) Ended(err error) bool {
	return p.ctx.Err() != nil && errors.Is(err, context.Cause(p.ctx))
}
