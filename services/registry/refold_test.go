package registry

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestAContextRefoldsFromAnySnapshot(t *testing.T) {
	processortest.Run(t, contextProcessor, processortest.Payloads{
		contextCreated: &registryv1.ContextCreated{}, contextDeleted: &registryv1.ContextDeleted{},
		guardInstalled: &registryv1.GuardInstalled{}, guardLifted: &registryv1.GuardLifted{}, settingsConfigured: &registryv1.Settings{},
		projectCreated: &registryv1.ProjectCreated{}, projectDeleted: &registryv1.ProjectDeleted{},
		capabilityProvided: &registryv1.CapabilityProvided{}, runRequested: &registryv1.ScriptRunRequested{},
	}, nil)
}

func TestEntriesRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, contextProcessor, processortest.Payloads{
		capabilityProvided: &registryv1.CapabilityProvided{}, capabilityRevoked: &registryv1.CapabilityRevoked{}, capabilityDisconnected: &registryv1.CapabilityRevoked{},
	}, func(t *testing.T, state *registryv1.ContextState, _ []*streamsv1.Event) {
		for key, entry := range state.GetEntries() {
			require.Equal(t, key, keyOf(entry.GetProvided().GetPath()))
			sessions := map[string]bool{}
			for _, p := range entry.GetProviders() {
				sessions[p.GetSession()] = true
			}
			require.Len(t, entry.GetProviders(), len(sessions), "a session provides once")
			require.True(t, len(sessions) < 2 || entry.GetProvided().GetGroup() != "", "only a group has several")
		}
	})
}

func TestTokensRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, tokenProcessor, processortest.Payloads{tokenCreated: &registryv1.TokenCreated{}, tokenRevoked: &registryv1.TokenRevoked{}},
		func(t *testing.T, state *registryv1.TokensState, events []*streamsv1.Event) {
			seen := map[string]bool{}
			for _, e := range slices.Backward(events) {
				id := gjson.Get(e.GetPayload(), "token.id").Str + gjson.Get(e.GetPayload(), "id").Str
				if !seen[id] {
					require.Equal(t, e.GetType() == tokenCreated, state.GetTokens()[id] != nil, "a token's last event decides")
				}
				seen[id] = true
			}
		})
}
