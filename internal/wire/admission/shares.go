package admission

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/limits"
)

// SmallMessage is the size of the largest request or reply that counts against no share.
const SmallMessage = budget.Small

// A Share says whose load a request is.
type Share = fair.Share

// Shares bound the memory that the requests and replies of each project, and of each confined root in it, take at one door.
type Shares struct {
	requests, reading, replies fair.Gate
	// outcomes has the replies that cannot be made again.
	outcomes *budget.Results
}

// NewShares returns the bounds of a door. They follow the Go runtime's memory limit, which a server sets from its budget.
func NewShares() *Shares { return newShares(debug.SetMemoryLimit(-1)) }

func newShares(heap int64) *Shares {
	const maxWait = 30 * time.Second
	total := int(min(max(heap>>20/8, 32), 256))
	return &Shares{
		requests: fair.Gate{What: "the MiB of requests in flight", Total: total, PerKey: total * 3 / 8, MaxWait: maxWait},
		replies:  fair.Gate{What: "the MiB of replies in flight", Total: total, PerKey: total * 3 / 8, MaxWait: maxWait},
		reading:  fair.Gate{What: "the gRPC requests that are being read", Total: 64, PerKey: 16, MaxWait: maxWait},
		outcomes: budget.NewResults(heap / 4),
	}
}

// Reserve waits until a share has room for a request of a size, which then counts until done is called.
func (s *Shares) Reserve(ctx context.Context, share fair.Share, size int64) (done func(), err error) {
	if size <= SmallMessage {
		return func() {}, nil
	}
	return enter(ctx, &s.requests, share, unitsOf(&s.requests, share, size))
}

// unitsOf rounds up to MiB. A message that is larger than its share counts as all of that, so that it can go at all.
func unitsOf(gate *fair.Gate, share fair.Share, size int64) int {
	most := gate.PerKey
	if share.Root != "" {
		most /= 2
	}
	return min(int((size-1)>>20)+1, most)
}

func enter(ctx context.Context, gate *fair.Gate, share fair.Share, units int) (done func(), err error) {
	if err := gate.EnterShare(ctx, share, units); err != nil {
		return func() {}, err
	}
	return func() { gate.LeaveShare(share, units) }, nil
}

// Call makes a call, and reserves room for its reply until done is called. done is nil if the reply is small.
// If there is no room for the reply of an idempotent call, Call drops it, waits for room, and makes the call again.
func (s *Shares) Call(ctx context.Context, shareOf func() fair.Share, idempotent bool, reply proto.Message, call func() error) (done func(), err error) {
	if err = call(); err != nil {
		return nil, err
	}
	size := proto.Size(reply)
	if size <= SmallMessage {
		return nil, nil
	}
	share := shareOf()
	if !idempotent {
		if done, err = s.outcomes.KeepResult(ctx, share, size); err != nil {
			return nil, err
		}
		return done, nil
	}
	units := unitsOf(&s.replies, share, int64(size))
	if s.replies.TryEnterShare(share, units) {
		return func() { s.replies.LeaveShare(share, units) }, nil
	}
	proto.Reset(reply)
	if done, err = enter(ctx, &s.replies, share, units); err == nil {
		err = call()
	}
	if err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// Receive reads a gRPC request and reserves room for it. Its size is unknown until it has been read, so only a few
// are read at a time.
func (s *Shares) Receive(ctx context.Context, share fair.Share, request proto.Message, decode func(any) error) (done func(), err error) {
	if err := s.reading.EnterShare(ctx, share, 1); err != nil {
		return nil, err
	}
	defer s.reading.LeaveShare(share, 1)
	if err := decode(request); err != nil {
		return nil, err
	}
	size := proto.Size(request)
	if size > limits.MessageBytes { // A shared port takes the larger messages of peers.
		return nil, limits.ErrRequestTooLarge
	}
	return s.Reserve(ctx, share, int64(size))
}

// A ReservedReply is a reply whose room in a share is released once it has been written. The handler cannot release
// it, because a gRPC handler returns before its reply is sent. Only a server that uses [Codec] can send one.
type ReservedReply struct {
	Message proto.Message
	Release func()
}

// Codec returns gRPC's protobuf codec, extended to marshal a [ReservedReply].
func Codec() encoding.CodecV2 { return replyCodec{encoding.GetCodecV2(grpcproto.Name)} }

type replyCodec struct{ encoding.CodecV2 }

func (c replyCodec) Marshal(v any) (mem.BufferSlice, error) {
	reply, ok := v.(ReservedReply)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	data, err := proto.Marshal(reply.Message)
	if err != nil {
		reply.Release()
		return nil, err
	}
	written := &writtenHook{sync.OnceFunc(reply.Release)}
	runtime.AddCleanup(written, func(done func()) { done() }, written.done) // gRPC may drop a buffer without freeing it.
	return mem.BufferSlice{mem.NewBuffer(&data, written)}, nil
}

// A writtenHook is a [mem.BufferPool] that pools nothing. gRPC calls its Put when it has finished with the reply.
type writtenHook struct{ done func() }

func (*writtenHook) Get(length int) *[]byte { return new(make([]byte, length)) }
func (h *writtenHook) Put(*[]byte)          { h.done() }
