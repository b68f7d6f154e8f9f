// Package stack sizes the stacks of goroutines that each serve one call.
package stack

// Grow makes a new goroutine's stack large enough for a call in one step, while there is nothing on it to copy.
// Without it the stack doubles several times within the call, and the benchmark's live row takes 26% more CPU time.
func Grow() { fill(0) }

//go:noinline
func fill(i int) byte {
	var frame [12 << 10]byte
	frame[i] = 1 // A variable index keeps the compiler from dropping the array.
	return frame[i/2]
}
