package identity

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestTokensRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, tokenProcessor, processortest.Payloads{
		tokenCreated: &registryv1.TokenCreated{}, tokenChanged: &registryv1.TokenCreated{}, personAdded: &registryv1.TokenCreated{},
		tokenRevoked: &registryv1.TokenRevoked{}, personRemoved: &registryv1.TokenRevoked{},
	},
		func(t *testing.T, state *registryv1.TokensState, events []*streamsv1.Event) {
			seen := map[string]bool{}
			for _, e := range slices.Backward(events) {
				id := gjson.Get(e.GetPayload(), "token.id").Str + gjson.Get(e.GetPayload(), "id").Str
				if !seen[id] {
					require.Equal(t, e.GetType() != tokenRevoked && e.GetType() != personRemoved, state.GetTokens()[id] != nil, "a token's last event decides")
				}
				seen[id] = true
			}
		})
}
