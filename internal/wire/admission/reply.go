package admission

import (
	"runtime"
	"sync"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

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
