package rpc

import (
	"runtime"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// A heldReply counts against a share until it has been written. A gRPC handler returns as soon as it is queued.
type heldReply struct {
	message proto.Message
	done    func()
}

// A holdingCodec is a codec that also takes a heldReply.
type holdingCodec struct{ encoding.CodecV2 }

func (c holdingCodec) Marshal(v any) (mem.BufferSlice, error) {
	held, ok := v.(heldReply)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	data, err := proto.Marshal(held.message)
	if err != nil {
		held.done()
		return nil, err
	}
	written := &writtenHook{sync.OnceFunc(held.done)}
	runtime.AddCleanup(written, func(done func()) { done() }, written.done) // gRPC need not free what it gives up on.
	return mem.BufferSlice{mem.NewBuffer(&data, written)}, nil
}

// A writtenHook is a pool of no buffers, through which gRPC says that it has finished with one.
type writtenHook struct{ done func() }

func (*writtenHook) Get(length int) *[]byte { return new(make([]byte, length)) }
func (h *writtenHook) Put(*[]byte)          { h.done() }
