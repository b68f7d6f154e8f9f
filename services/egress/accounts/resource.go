package accounts

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/oauthclient"
	"github.com/itx/itx/services/egress/secrets"
)

// RegisterResource implements [egressv1.ConsentServiceServer].
func (s *Server) RegisterResource(ctx context.Context, request *egressv1.RegisterResourceRequest) (*egressv1.RegisterResourceResponse, error) {
	at, err := weburl.Parse(request.GetResource())
	if err != nil {
		return nil, err
	}
	caller := request.GetCaller()
	p, d, err := s.begin(ctx, caller, &egressv1.SetSecretRequest{Path: request.GetPath(), Origins: []string{weburl.Origin(at)}})
	if err != nil {
		return nil, err
	}
	resource, err := oauthclient.DiscoverResource(ctx, s.transport(caller.GetOrigin()), at, oauthclient.ParseChallenge(request.GetChallenges()))
	if err != nil {
		return nil, err
	}
	provider, client := resource.Provider, proto.CloneOf(request.GetOauth())
	params, err := oauthclient.Params(client.GetParams())
	if err != nil {
		return nil, err
	}
	params.Set("resource", resource.ID)
	client.Params = oauthclient.ParamsText(params)
	if len(client.GetScopes()) == 0 {
		client.Scopes = resource.Scopes
	}
	if provider.Offers("authorization_code") {
		if len(client.GetScopes()) > 0 && slices.Contains(provider.Scopes, offlineAccess) && !slices.Contains(client.GetScopes(), offlineAccess) {
			client.Scopes = append(client.Scopes, offlineAccess)
		}
		err = s.forPeople(ctx, p, caller, d, client, provider)
	} else {
		err = forMachines(d, client, provider)
	}
	if err == nil {
		err = p.CheckClient(ctx, caller, d.Info.GetRefresh())
	}
	if err != nil {
		return nil, errs.From(err).Prefixf("oauth")
	}
	if account := d.Info.GetAccount(); account != nil {
		account.OnConnect = request.GetOnConnect()
	}
	return &egressv1.RegisterResourceResponse{Secret: d.Info}, p.SetAccount(ctx, caller, d)
}

// forPeople sets up the authorization code flow. With no client given, it keeps the one that the secret has at that
// provider, or else registers one.
func (s *Server) forPeople(ctx context.Context, p *secrets.Project, caller *itxv1.Envelope, d secrets.Draft, client *egressv1.OAuthClient, provider *oauthclient.Provider) error {
	publicURL, err := s.config.Store.Reachable()
	if err := cmp.Or(err, configure(d, client, provider), addConsent(d, client, provider)); err != nil || client.GetClientId() != "" {
		return err
	}
	refresh := d.Info.GetRefresh()
	before, err := p.Stored(ctx, d.Info.GetAbsolutePath())
	if err != nil {
		return err
	}
	// A client that has connected no one may be one that the provider has dropped.
	inUse := before.Info.GetAccount().GetConnected() || before.Info.GetAccount().GetPerContext()
	if was := before.Info.GetRefresh(); inUse && was.GetTokenUrl() == refresh.GetTokenUrl() && was.GetClientSecret() == "" {
		refresh.ClientId, refresh.ClientAuth, d.Material.ClientSecret = was.GetClientId(), was.GetClientAuth(), before.Material.GetClientSecret()
		return nil
	}
	registered, err := oauthclient.Register(ctx, s.transport(caller.GetOrigin()), provider, publicURL, client.GetScopes())
	refresh.ClientId, refresh.ClientAuth, d.Material.ClientSecret = registered.ID, registered.ClientAuth(), registered.Secret
	return err
}

// forMachines sets up client credentials, for a provider that asks no person.
func forMachines(d secrets.Draft, client *egressv1.OAuthClient, provider *oauthclient.Provider) error {
	if client.GetClientSecret()+client.GetPrivateKey() == "" || client.GetPerContext() {
		return errs.BadRequest.Errorf("the provider signs in only clients, and no people; give clientId with clientSecret or privateKey, and no perContext")
	}
	if err := configure(d, client, provider); err != nil {
		return err
	}
	d.Info.Refresh.Scopes = client.GetScopes()
	return nil
}
