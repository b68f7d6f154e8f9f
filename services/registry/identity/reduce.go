package identity

import (
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// The events of a keyring.
const (
	tokenCreated = processor.TypePrefix + "token/created"
	tokenRevoked = processor.TypePrefix + "token/revoked"
)

var tokenProcessor = processor.Processor[*registryv1.TokensState]{Name: "tokens", Version: 1, Reduce: reduce}

func reduce(state *registryv1.TokensState, event *streamsv1.Event) {
	switch event.GetType() {
	case tokenCreated:
		created := processor.Payload[registryv1.TokenCreated](event)
		if state.Tokens == nil {
			state.Tokens = map[string]*registryv1.TokenCreated{}
		}
		state.Tokens[created.GetToken().GetId()] = created
	case tokenRevoked:
		delete(state.GetTokens(), processor.Payload[registryv1.TokenRevoked](event).GetId())
	}
}
