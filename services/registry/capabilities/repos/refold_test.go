package repos

import (
	"testing"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestARepoRefoldsFromAnySnapshot(t *testing.T) {
	processortest.Run(t, repoProcessor, processortest.Payloads{
		repoCreated: &registryv1.RepoCreated{}, repoUpdated: &registryv1.RepoUpdated{}, repoDeleted: &registryv1.RepoDeleted{},
		repoPruned: &registryv1.RepoPruned{}, objectsStored: &registryv1.ObjectsStored{},
	}, nil)
}
