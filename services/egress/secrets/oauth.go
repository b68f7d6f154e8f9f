package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/scrub"
)

// checkRefresh validates a secret's OAuth settings, and returns them without the refresh token.
func (p *Project) checkRefresh(ctx context.Context, caller *itxv1.Envelope, asked *egressv1.Refresh) (*egressv1.Refresh, error) {
	tokenURL, err := weburl.Parse(asked.GetTokenUrl())
	if err != nil {
		return nil, errs.From(err).Prefixf("refresh.tokenUrl")
	}
	refresh := &egressv1.Refresh{TokenUrl: tokenURL.String(), ClientId: asked.GetClientId(), Scopes: asked.GetScopes(), ClientAuth: asked.GetClientAuth()}
	if asked.GetClientSecret() == "" {
		if asked.GetRefreshToken() == "" {
			return nil, errs.BadRequest.Errorf("refresh needs a refreshToken, or for client credentials, a clientSecret")
		}
		return refresh, nil
	}
	if CheckPath(asked.GetClientSecret()) != nil { // It may be the material, so it is not quoted.
		return nil, errs.BadRequest.Errorf(`refresh.clientSecret must be the path of a secret, such as "/secrets/client", and not its material`)
	}
	client, err := p.Resolve(ctx, caller, asked.GetClientSecret())
	if err == nil {
		refresh.ClientSecret = client.Path()
		_, err = clientPassword(client, refresh)
	}
	if errs.Is(err, errs.Forbidden) {
		err = errs.BadRequest.Errorf("refresh.clientSecret: %v", err)
	}
	return refresh, err
}

// clientPassword returns the material of the client's secret, if that may go to the token endpoint.
func clientPassword(client *Secret, refresh *egressv1.Refresh) (*Text, error) {
	tokenURL, err := weburl.Parse(refresh.GetTokenUrl())
	if err != nil {
		return nil, err
	}
	if client == nil || client.openErr == nil && !value.Value(client.material.GetJson()).IsString() {
		return nil, errs.Forbidden.Errorf("the client's secret %s must exist, and its material must be a string", refresh.GetClientSecret())
	}
	if err := client.CheckOrigin(weburl.Origin(tokenURL)); err != nil {
		return nil, err
	}
	return client.Text("")
}

const (
	tokenTimeout = 15 * time.Second
	// renewEarly is the most by which a token is replaced before it expires.
	renewEarly = time.Minute
)

// requestTokens returns a secret's material with a new access token. Its errors hold no secret.
func requestTokens(ctx context.Context, transport http.RoundTripper, current *Secret, password *Text) (*egressv1.Material, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	refresh, material := current.Info().GetRefresh(), proto.CloneOf(current.material)
	style := oauth2.AuthStyleInHeader
	if refresh.GetClientAuth() == "body" || password.Plain == "" {
		style = oauth2.AuthStyleInParams
	}
	var source oauth2.TokenSource
	if material.GetRefreshToken() != "" {
		config := oauth2.Config{ClientID: refresh.GetClientId(), ClientSecret: password.Plain, Endpoint: oauth2.Endpoint{TokenURL: refresh.GetTokenUrl(), AuthStyle: style}}
		source = config.TokenSource(ctx, &oauth2.Token{RefreshToken: material.GetRefreshToken()})
	} else {
		config := clientcredentials.Config{ClientID: refresh.GetClientId(), ClientSecret: password.Plain, TokenURL: refresh.GetTokenUrl(), Scopes: refresh.GetScopes(), AuthStyle: style}
		source = config.TokenSource(ctx)
	}
	token, err := source.Token()
	if err != nil {
		var used scrub.Set
		used.Add(scrub.Prepare(password.Plain, material.GetRefreshToken(), material.GetAccessToken()))
		return nil, fmt.Errorf("%.500s", strings.ToValidUTF8(used.String(tokenErrorText(err)), "?"))
	}
	material.AccessToken, material.RenewAt = token.AccessToken, nil
	if material.GetRefreshToken() != "" {
		material.RefreshToken = cmp.Or(token.RefreshToken, material.GetRefreshToken())
	}
	if !token.Expiry.IsZero() {
		material.RenewAt = timestamppb.New(token.Expiry.Add(-min(renewEarly, time.Until(token.Expiry)/10)))
	}
	return material, nil
}

// tokenErrorText describes err without the reply's body, which may hold new tokens that scrubbing would miss.
func tokenErrorText(err error) string {
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return strings.TrimSpace(fmt.Sprintf("the token endpoint answered %d %s %s", refused.Response.StatusCode, refused.ErrorCode, refused.ErrorDescription))
	}
	return err.Error()
}
