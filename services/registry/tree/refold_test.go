package tree

import (
	"testing"

	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
	"github.com/itx/itx/services/registry/dispatch"
)

func TestAContextRefoldsFromAnySnapshot(t *testing.T) {
	processortest.Run(t, Processor, processortest.Payloads{
		contextCreated: &registryv1.ContextCreated{}, contextDeleted: &registryv1.ContextDeleted{},
		GuardInstalled: &registryv1.GuardInstalled{}, GuardLifted: &registryv1.GuardLifted{}, settingsConfigured: &registryv1.Settings{},
		projectCreated: &registryv1.ProjectCreated{}, projectDeleted: &registryv1.ProjectDeleted{},
		CapabilityProvided: &registryv1.CapabilityProvided{}, HostEvents + "script-run-requested": &registryv1.ScriptRunRequested{},
	}, nil)
}

func TestEntriesRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, Processor, processortest.Payloads{
		CapabilityProvided: &registryv1.CapabilityProvided{}, CapabilityRevoked: &registryv1.CapabilityRevoked{}, CapabilityDisconnected: &registryv1.CapabilityRevoked{},
	}, func(t *testing.T, state *registryv1.ContextState, _ []*streamsv1.Event) {
		for key, entry := range state.GetEntries() {
			require.Equal(t, key, dispatch.Key(entry.GetProvided().GetPath()))
			sessions := map[string]bool{}
			for _, p := range entry.GetProviders() {
				sessions[p.GetSession()] = true
			}
			require.Len(t, entry.GetProviders(), len(sessions), "a session provides once")
			require.True(t, len(sessions) < 2 || entry.GetProvided().GetGroup() != "", "only a group has several")
		}
	})
}
