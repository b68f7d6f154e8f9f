package identity

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/rpc"
)

// Services returns the gRPC services that are wholly this package's.
func (k *Keyrings) Services() []rpc.Service {
	s := &server{people: people{k}, clients: clients{k}, chats: newChats(k), revocations: revocations{k}}
	return []rpc.Service{
		{Desc: &registryv1.IdentityService_ServiceDesc, Impl: registryv1.IdentityServiceServer(s)},
		{Desc: &registryv1.KeyringService_ServiceDesc, Impl: registryv1.KeyringServiceServer(s), Internal: true},
	}
}

type server struct {
	registryv1.UnsafeIdentityServiceServer
	registryv1.UnsafeKeyringServiceServer
	people
	clients
	chats
	revocations
}

// FindToken implements [registryv1.KeyringServiceServer].
func (s *server) FindToken(ctx context.Context, request *registryv1.FindTokenRequest) (*registryv1.FindTokenResponse, error) {
	reply := new(registryv1.FindTokenResponse)
	ring, err := s.ofExisting(ctx, request.GetProject())
	if ring == nil || err != nil {
		return reply, err
	}
	created, err := ring.find(request.GetId())
	if !expired(created.GetToken()) {
		reply.Token = created.GetToken()
	}
	return reply, err
}

// ListGlobalTokens implements [registryv1.KeyringServiceServer].
func (s *server) ListGlobalTokens(ctx context.Context, request *registryv1.ListGlobalTokensRequest) (*registryv1.ListGlobalTokensResponse, error) {
	ring, err := s.of(ctx, ident.Global)
	if err != nil {
		return nil, err
	}
	found := ring.filter(func(created *registryv1.TokenCreated) bool {
		return isLiveToken(created) && slices.Contains(created.GetToken().GetProjects(), request.GetProject())
	})
	return &registryv1.ListGlobalTokensResponse{Tokens: pageOf(found, request.GetAfter(), request.GetLimit())}, ring.Tenure().Check()
}

// Route returns the project whose holder must serve one of this package's requests that has no ref. The project is ""
// if any replica may, and ok is false for any other request.
func Route(request proto.Message) (project string, ok bool) {
	switch request.(type) {
	case *registryv1.CreateSignInRequest, *registryv1.EndSignInsRequest, *registryv1.OpenSessionRequest, *registryv1.CloseSessionRequest,
		*registryv1.SignInPersonRequest, *registryv1.ListGlobalTokensRequest:
		return ident.Global, true
	case *registryv1.AuthenticateRequest, *registryv1.AdmitChatRequest, *registryv1.RedeemRequest, *registryv1.SurrenderRequest:
		project, _, _ = ident.ParseToken(request.(interface{ GetToken() string }).GetToken())
		return project, true
	case *registryv1.FindPersonRequest, *registryv1.AdmitPersonRequest, *registryv1.FindTokenRequest, *registryv1.ListDerivedRequest,
		*registryv1.SettleRevocationRequest:
		return request.(interface{ GetProject() string }).GetProject(), true
	}
	return "", false
}
