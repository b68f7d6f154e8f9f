package processor

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// Refold folds the stream again from its start, as one that may have been deleted meanwhile needs. No note may
// be in flight.
func (f *Fold[S]) Refold(ctx context.Context) error {
	f.deciding.Lock()
	defer f.deciding.Unlock()
	f.mu.Lock()
	proto.Reset(f.state)
	f.offset, f.early = 0, nil
	f.mu.Unlock()
	_, err := f.catchUp(ctx)
	return err
}
