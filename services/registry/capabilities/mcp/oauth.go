package mcp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
)

// oauthClient reads a mount's option `oauth`. It returns nil if there is to be no sign-in.
func oauthClient(ctx context.Context, option value.Value, s server) (*egressv1.OAuthClient, error) {
	if option.IsNullish() || option == "false" {
		return nil, nil
	}
	if option == "true" {
		option = "{}"
	}
	client, err := capability.Request[egressv1.OAuthClient](capability.Target{}, []value.Value{option}, capability.Options)
	if err == nil {
		err = validate.Request(client)
	}
	switch {
	case err != nil:
		return nil, errs.From(err).Prefixf("oauth")
	case client.GetIssuer()+client.GetAuthorizeUrl()+client.GetTokenUrl() != "":
		return nil, errs.BadRequest.Errorf("oauth takes no endpoints, since the server names them; for others, use secrets.connect and a header")
	case client.GetClientId() == "" && client.GetClientSecret()+client.GetPrivateKey() != "":
		return nil, errs.BadRequest.Errorf("oauth has a client's secret or key, and no clientId")
	case upstream.Header(s.Headers, "authorization") != "":
		return nil, errs.BadRequest.Errorf("give either oauth or the header authorization")
	}
	return client, auth.RequireOwner(auth.From(ctx).GetGrant(), "mounting with oauth")
}

var unsafeInPath = regexp.MustCompile(`[^\w-]+`)

// signIn stores the account of a mount, makes s send its token, and returns what the server offers. open is what it
// offers with no token, or nil. If no one has connected the account yet, the tools are listed once someone has.
func (m mounts) signIn(
	ctx context.Context, mount *capability.Mount, s *server, p capability.Provision, client *egressv1.OAuthClient, open *mcpclient.Offer, challenges []string,
) (*mcpclient.Offer, error) {
	path := p.Path
	if len(path) == 0 {
		path = strings.Split(p.Name, ".")
	}
	// The hash keeps apart the accounts of mounts that have one name, and gives another server or client an account of its own.
	sum := sha256.Sum256([]byte(value.Of([]any{mount.Home.GetContext(), path, s.URL, client.GetClientId(), client.GetPerContext()})))
	pending := mcpclient.Pending()
	if open != nil {
		pending = open
	}
	stored, err := m.consent.RegisterResource(ctx, &egressv1.RegisterResourceRequest{
		Caller: &itxv1.Envelope{Grant: auth.From(ctx).GetGrant(), Origin: mount.Home}, Resource: s.URL, Challenges: challenges, Oauth: client,
		Path:      fmt.Sprintf("~/mcp/%.60s-%x", unsafeInPath.ReplaceAllString(strings.Join(path, "-"), "_"), sum[:4]),
		OnConnect: append(slices.Clip(path), pending.ToolLister()),
	})
	if err != nil {
		return nil, err
	}
	account := stored.GetSecret()
	token := placeholder.Placeholder{Function: placeholder.GetSecret, Path: account.GetAbsolutePath()}
	if client.GetPerContext() {
		token.Path = account.GetPath()
	}
	s.Headers = append(s.Headers, [2]string{"authorization", "Bearer " + token.String()})
	if account.GetAccount() != nil && !account.GetAccount().GetConnected() {
		return pending, nil
	}
	offer, _, err := m.discover(ctx, mount, *s)
	if errs.ReasonOf(err) == errs.NotConnected {
		return pending, nil
	}
	return offer, err
}
