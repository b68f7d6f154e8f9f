package usage

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/registry/tree"
)

// EraseBefore implements [tree.History] for the usage events. The counts of calls name no context, and have an age of their own.
func (r *Recorder) EraseBefore(ctx context.Context, project *tree.Node, before time.Time) error {
	_, err := r.tree.Journal.Erase(ctx, &streamsv1.EraseRequest{Namespace: project.ID(), Path: Path, BeforeTime: timestamppb.New(before), DeliveredOnly: true})
	return err
}

// Forget implements [tree.History].
func (r *Recorder) Forget(ctx context.Context, deletion *registryv1.Deletion) error {
	if deletion.GetHeir() != "" {
		return nil
	}
	_, err := r.tree.Journal.Erase(ctx, &streamsv1.EraseRequest{Namespace: deletion.GetProject(), Path: Path, Contexts: deletion.GetContexts()})
	return err
}
