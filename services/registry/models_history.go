package registry

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/services/registry/tree"
)

// modelsHistory passes on the erasing of a project's history to the agents service.
type modelsHistory struct{ inlet agentsv1.InletServiceClient }

// EraseBefore implements [tree.History].
func (h modelsHistory) EraseBefore(ctx context.Context, project *tree.Node, before time.Time) error {
	_, err := h.inlet.EraseLedger(ctx, &agentsv1.EraseLedgerRequest{Project: project.ID(), Before: timestamppb.New(before)})
	return err
}

// Forget implements [tree.History].
func (h modelsHistory) Forget(ctx context.Context, deletion *registryv1.Deletion) error {
	_, err := h.inlet.Forget(ctx, &agentsv1.ForgetRequest{
		Project: deletion.GetProject(), Root: deletion.GetRoot(), Base: deletion.GetBase(), Contexts: deletion.GetContexts(), KeepHistory: deletion.GetHeir() != "",
	})
	return err
}
