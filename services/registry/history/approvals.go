package history

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/services/registry/tree"
)

// Approvals is the [tree.History] of the approvals and permissions that egress keeps.
type Approvals struct{ Holds egressv1.HoldServiceClient }

// Forget implements [tree.History].
func (a Approvals) Forget(ctx context.Context, deletion *registryv1.Deletion) error {
	if deletion.GetRoot() == deletion.GetProject() { // All that the project stored goes with it.
		return nil
	}
	_, err := a.Holds.EraseApprovals(ctx, &egressv1.EraseApprovalsRequest{
		Namespace: deletion.GetProject(), Contexts: deletion.GetContexts(), Inherited: deletion.GetHeir() != "",
	})
	return err
}

// EraseBefore implements [tree.History].
func (a Approvals) EraseBefore(ctx context.Context, project *tree.Node, before time.Time) error {
	_, err := a.Holds.EraseApprovals(ctx, &egressv1.EraseApprovalsRequest{Namespace: project.ID(), Before: timestamppb.New(before)})
	return err
}
