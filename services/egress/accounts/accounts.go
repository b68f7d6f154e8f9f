// Package accounts connects people's accounts at OAuth providers. It turns an owner's options, or a protected
// resource's metadata, into a secret's settings, and serves the steps of the links that fill such secrets.
package accounts

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/egress/oauthclient"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/secrets"
)

// Config is what a [Server] needs.
type Config struct {
	Shards *shard.Holder
	Conn   grpc.ClientConnInterface
	Store  *secrets.Store
	// Project returns the secrets of a project that this replica holds.
	Project func(ctx context.Context, id string) (*secrets.Project, error)
	Network *outbound.Network
}

// A Server implements the account and consent services.
type Server struct {
	egressv1.UnsafeAccountServiceServer
	egressv1.UnsafeConsentServiceServer
	config    Config
	authority registryv1.AuthorityServiceClient
	registry  registryv1.RegistryServiceClient
}

// Services returns the gRPC services.
func Services(config Config) []rpc.Service {
	s := &Server{config: config, authority: registryv1.NewAuthorityServiceClient(config.Conn), registry: registryv1.NewRegistryServiceClient(config.Conn)}
	door := func(request proto.Message) (*registryv1.AdmitRequest, error) {
		verb := "connect"
		if _, forgets := request.(*egressv1.DisconnectSecretRequest); forgets {
			verb = "delete"
		}
		return &registryv1.AdmitRequest{Ref: request.(interface{ GetRef() string }).GetRef(), Path: []string{"secrets", verb}}, nil
	}
	return []rpc.Service{
		{Desc: &egressv1.AccountService_ServiceDesc, Impl: s, Door: door, Route: s.route, Shards: config.Shards},
		{Desc: &egressv1.ConsentService_ServiceDesc, Impl: s, Internal: true, Route: s.route, Shards: config.Shards},
	}
}

// route sends each request to the holder of its project. Anyone can send a link, and one that is not this server's goes nowhere.
func (s *Server) route(ctx context.Context, request proto.Message) (string, error) {
	switch r := request.(type) {
	case *egressv1.RegisterResourceRequest:
		return r.GetCaller().GetOrigin().GetProject(), nil
	case interface{ GetLink() string }:
		t, err := s.config.Store.ReadLink(r.GetLink())
		return t.Project, err
	case *egressv1.FinishConsentRequest:
		t, err := s.config.Store.ReadState(r.GetState())
		return t.Project, err
	}
	return auth.From(ctx).GetOrigin().GetProject(), nil
}

func (s *Server) transport(at *itxv1.Scope) http.RoundTripper {
	return s.config.Network.Route(at.GetProject(), at.GetSlug()).Pooled
}

// begin checks that a caller may store an account, and returns its project and the secret as far as a request gives it.
func (s *Server) begin(ctx context.Context, caller *itxv1.Envelope, request *egressv1.SetSecretRequest) (*secrets.Project, secrets.Draft, error) {
	p, err := s.ownedProject(ctx, caller, "connecting an account")
	if err != nil {
		return nil, secrets.Draft{}, err
	}
	info, err := secrets.Describe(request, caller.GetOrigin())
	return p, secrets.Draft{Info: info, Material: new(egressv1.Material)}, err
}

// ownedProject returns a caller's project, for an action that needs an owner in person.
func (s *Server) ownedProject(ctx context.Context, caller *itxv1.Envelope, action string) (*secrets.Project, error) {
	if err := auth.RequireOwner(caller.GetGrant(), action); err != nil {
		return nil, err
	}
	return s.config.Project(ctx, caller.GetOrigin().GetProject())
}

// ReconnectSecret implements [egressv1.AccountServiceServer].
func (s *Server) ReconnectSecret(ctx context.Context, request *egressv1.ReconnectSecretRequest) (*egressv1.ReconnectSecretResponse, error) {
	p, err := s.ownedProject(ctx, auth.From(ctx), "connecting an account")
	if err != nil {
		return nil, err
	}
	return p.Reconnect(ctx, auth.From(ctx), request.GetPath())
}

// DisconnectSecret implements [egressv1.AccountServiceServer].
func (s *Server) DisconnectSecret(ctx context.Context, request *egressv1.DisconnectSecretRequest) (*egressv1.DisconnectSecretResponse, error) {
	p, err := s.ownedProject(ctx, auth.From(ctx), "disconnecting an account")
	if err != nil {
		return nil, err
	}
	return &egressv1.DisconnectSecretResponse{}, p.Disconnect(ctx, auth.From(ctx), request.GetPath())
}

// ConnectSecret implements [egressv1.AccountServiceServer].
func (s *Server) ConnectSecret(ctx context.Context, request *egressv1.ConnectSecretRequest) (*egressv1.ConnectSecretResponse, error) {
	caller, client := auth.From(ctx), request.GetOauth()
	p, d, err := s.begin(ctx, caller, &egressv1.SetSecretRequest{Path: request.GetPath(), Origins: request.GetOrigins(), SharedWith: request.GetSharedWith(), Places: request.GetPlaces()})
	if err != nil {
		return nil, err
	}
	provider := &oauthclient.Provider{Issuer: client.GetIssuer()}
	if client.GetAuthorizeUrl() == "" || client.GetTokenUrl() == "" {
		if client.GetIssuer() == "" {
			return nil, errs.BadRequest.Errorf("oauth needs an issuer, or both authorizeUrl and tokenUrl")
		}
		if provider, err = oauthclient.DiscoverProvider(ctx, s.transport(caller.GetOrigin()), client.GetIssuer()); err != nil {
			return nil, err
		}
	}
	err = configure(d, client, provider)
	if err == nil {
		err = cmp.Or(addConsent(d, client, provider), p.CheckClient(ctx, caller, d.Info.GetRefresh()))
	}
	if err != nil {
		return nil, errs.From(err).Prefixf("oauth")
	}
	d.IfMatch = request.GetIfMatch()
	return p.Connect(ctx, caller, d, time.Duration(request.GetTtlSeconds())*time.Second)
}

// configure sets how a secret gets tokens. What the client says overrides what its provider does.
func configure(d secrets.Draft, client *egressv1.OAuthClient, provider *oauthclient.Provider) error {
	params, err := oauthclient.Params(client.GetParams())
	tokenParams, tokenErr := oauthclient.Params(client.GetTokenParams())
	if err := cmp.Or(err, tokenErr); err != nil {
		return err
	}
	for _, name := range []string{"audience", "resource"} {
		if params.Has(name) && !tokenParams.Has(name) {
			tokenParams[name] = params[name]
		}
	}
	d.Info.Refresh = &egressv1.Refresh{
		TokenUrl: cmp.Or(client.GetTokenUrl(), provider.TokenURL), ClientId: client.GetClientId(), Issuer: provider.Issuer,
		ClientAuth: cmp.Or(client.GetClientAuth(), provider.ClientAuth()), Params: oauthclient.ParamsText(tokenParams),
	}
	if secrets.CheckPath(client.GetClientSecret()) == nil {
		d.Info.Refresh.ClientSecret = client.GetClientSecret()
	} else {
		d.Material.ClientSecret = client.GetClientSecret()
	}
	if d.Material.PrivateKey = client.GetPrivateKey(); client.GetPrivateKey() != "" {
		return oauthclient.CheckKey(client.GetPrivateKey())
	}
	return nil
}

// addConsent sets how a person is asked to connect a secret.
func addConsent(d secrets.Draft, client *egressv1.OAuthClient, provider *oauthclient.Provider) error {
	authorizeURL, err := weburl.Parse(cmp.Or(client.GetAuthorizeUrl(), provider.AuthorizeURL))
	if err != nil {
		return errs.From(err).Prefixf("authorizeUrl")
	}
	if client.GetPerContext() && d.Info.GetContext() == "" {
		return errs.BadRequest.Errorf(`perContext needs a path that starts with "~/"`)
	}
	params, err := oauthclient.Params(client.GetParams())
	if err != nil {
		return err
	}
	if slices.Contains(client.GetScopes(), offlineAccess) && !params.Has("prompt") {
		params.Set("prompt", "consent") // An OpenID provider ignores that scope otherwise.
	}
	d.Info.Account = &egressv1.Account{
		AuthorizeUrl: authorizeURL.String(), NamesIssuer: provider.NamesItself,
		Scopes: client.GetScopes(), Params: oauthclient.ParamsText(params), PerContext: client.GetPerContext(),
	}
	return nil
}

// offlineAccess is the scope that asks for a refresh token.
const offlineAccess = "offline_access"
