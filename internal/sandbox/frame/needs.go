package frame

import "time"

// What a Need frame is about, as its ID. A run waits for one Grant at a time.
const (
	// NeedMemory asks that the run may hold Ref bytes in all, beyond [FreeBytes]. The Grant's Ref is 1 if it may.
	NeedMemory = iota
	// SpareMemory says that Ref bytes in all will do. It has no Grant.
	SpareMemory
	// TakenInput says that the run has let go of the oldest of its large inputs. It has no Grant.
	TakenInput
	// NeedCore asks for a processor for one [Slice], and gives back any that the run has.
	NeedCore
	// SpareCore gives it back. It has no Grant.
	SpareCore
)

const (
	// FreeBytes is what a run may hold without asking, beyond the first region of its VM.
	FreeBytes = 512 << 10
	// Slice is how long a run may compute for one Grant.
	Slice = 30 * time.Millisecond

	smallInput = 32 << 10
)

// LargeInput reports whether f is an input that counts against its run's share until the run has taken it.
func (f Frame) LargeInput() bool {
	return (f.Kind == Return || f.Kind == Throw || f.Kind == Invoke) && f.Size() > smallInput
}
