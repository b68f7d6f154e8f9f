package processor

import (
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// MaxStateBytes bounds the state of a fold. One that has reached it takes only essential decisions.
const MaxStateBytes = 48 << 20

// pageBytes is about the most that a page of events takes while it is folded.
const pageBytes = 4 << 20

// Size returns about the most that the state takes when it is encoded.
func (f *Fold[S]) Size() int {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.size
}

// OnResize has resized called with [Fold.Size], now and whenever the state has been measured again. resized must not
// use the fold. Call OnResize before the fold is shared.
func (f *Fold[S]) OnResize(resized func(bytes int)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resized = resized
	resized(f.size)
}

// measured notes the size that the state had when the estimate was estimate.
func (f *Fold[S]) measured(exact, estimate int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastSize, f.size = exact, exact+max(f.size-estimate, 0)
	if f.resized != nil {
		f.resized(f.size)
	}
}

// checkSize refuses a commit that may add to a state which has reached its limit.
func (f *Fold[S]) checkSize(commit *streamsv1.CommitRequest) error {
	if commit.GetEssential() || len(commit.GetEvents()) == 0 || f.Size() < MaxStateBytes {
		return nil
	}
	var exact, estimate int
	f.View(func(state S) { exact, estimate = proto.Size(state), f.size })
	f.measured(exact, estimate)
	if exact < MaxStateBytes {
		return nil
	}
	return errs.LimitExceeded.Errorf("the %s's state has %d MiB, which is the limit, so nothing was stored; remove something from it first", f.processor.Name, exact>>20)
}
