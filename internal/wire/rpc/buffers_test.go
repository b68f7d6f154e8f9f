package rpc

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestABufferIsAtMostTwiceItsMessage(t *testing.T) {
	pool := newFittedPool()
	for _, size := range []int{32 << 20, 3 << 20, 1<<20 + 1, 33 << 10} {
		buffer := pool.Get(size)
		assert.LessOrEqual(t, cap(*buffer), 2*size)
		pool.Put(buffer)
	}
}
