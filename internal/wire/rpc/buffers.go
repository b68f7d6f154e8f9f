package rpc

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// FitBuffers gives gRPC a buffer size for each power of two from 16 KiB to 2 MiB, for the whole process. Its default
// pool has none between 32 KiB and 1 MiB, so a message of 33 KiB, which counts against no share of memory,
// would take 1 MiB. Call it before any other use of gRPC.
func FitBuffers() { experimental.SetDefaultBufferPool(newFittedPool()) }

const maxPooledExponent = 21

// A fittedPool does not pool a buffer that is over its largest size, and nor does gRPC's default pool.
// Otherwise a message of 3 MiB could be given, and would have to clear, the buffer of one of 32 MiB.
type fittedPool struct{ tiers mem.BufferPool }

func newFittedPool() fittedPool {
	tiers, _ := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20, maxPooledExponent) // It fails only for a size that overflows an int.
	return fittedPool{tiers}
}

func (p fittedPool) Get(length int) *[]byte { return p.tiers.Get(length) }

func (p fittedPool) Put(buffer *[]byte) {
	if cap(*buffer) <= 1<<maxPooledExponent {
		p.tiers.Put(buffer)
	}
}
