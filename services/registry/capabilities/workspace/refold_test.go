package workspace

import (
	"testing"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestAWorkspaceRefoldsFromAnySnapshot(t *testing.T) {
	processortest.Run(t, workspaceProcessor, processortest.Payloads{
		fileWritten: &registryv1.WorkspaceChanged{}, gitCloned: &registryv1.WorkspaceChanged{}, objectsStored: &registryv1.ObjectsStored{},
	}, nil)
}
