package rpc

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// FitBuffers makes gRPC's buffers at most twice the size of their messages, for the whole process. By default, one of
// 33 KB takes 1 MiB. Call it before any other use of gRPC.
func FitBuffers() {
	pool, _ := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20, 21) // It fails only for a size that no machine has.
	experimental.SetDefaultBufferPool(pool)
}
