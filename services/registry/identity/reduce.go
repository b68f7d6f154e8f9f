package identity

import (
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// The events of a keyring.
const (
	tokenCreated = processor.TypePrefix + "token/created"
	// tokenChanged has the whole of a token that was renewed or taken over.
	tokenChanged  = processor.TypePrefix + "token/changed"
	tokenRevoked  = processor.TypePrefix + "token/revoked"
	personAdded   = processor.TypePrefix + "person/added"
	personRemoved = processor.TypePrefix + "person/removed"
)

var tokenProcessor = processor.Processor[*registryv1.TokensState]{Name: "tokens", Version: 2, Reduce: reduce}

func reduce(state *registryv1.TokensState, event *streamsv1.Event) {
	switch event.GetType() {
	case tokenCreated, tokenChanged, personAdded:
		created := processor.Payload[registryv1.TokenCreated](event)
		if state.Tokens == nil {
			state.Tokens = map[string]*registryv1.TokenCreated{}
		}
		state.Tokens[created.GetToken().GetId()] = created
	case tokenRevoked, personRemoved:
		delete(state.GetTokens(), processor.Payload[registryv1.TokenRevoked](event).GetId())
	}
}
