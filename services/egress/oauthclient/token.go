// Package oauthclient speaks OAuth to providers: it finds their endpoints, registers with them and asks for tokens.
// It keeps no state, and follows no redirect with a credential.
package oauthclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/scrub"
)

// Timeout is how long a token endpoint has to answer. It is long because a request that is given up may still have
// spent the refresh token.
const Timeout = 2 * time.Minute

// The grants that sign with a private key.
const (
	JWTBearer = "jwt-bearer"
	GitHubApp = "github-app"
)

// ErrRevoked is wrapped by the error of a token request whose grant the provider no longer honours.
var ErrRevoked = errors.New("the grant has ended")

// revokedCodes are the error code of RFC 6749 for a grant that has ended, and those that GitHub and Slack use instead.
var revokedCodes = []string{"invalid_grant", "bad_refresh_token", "invalid_refresh_token", "token_revoked"}

// A Client asks one token endpoint for tokens. Its errors hold no secret.
type Client struct {
	Transport http.RoundTripper
	Settings  *egressv1.Refresh
	// Password is the client's secret, if it has one.
	Password string
	// Key signs the grant that Settings names, or else authenticates the client.
	Key, KeyID string
}

// Exchange redeems an authorization code.
func (c Client) Exchange(ctx context.Context, code, verifier, redirectURI string) (*oauth2.Token, error) {
	form := url.Values{"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {verifier}, "redirect_uri": {redirectURI}}
	return c.request(ctx, form, code, verifier)
}

// Renew gets a new access token: by a refresh token, or without one by the client's own credentials.
func (c Client) Renew(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	scope := strings.Join(c.Settings.GetScopes(), " ")
	switch {
	case refreshToken != "":
		return c.request(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}}, refreshToken)
	case c.Settings.GetGrant() == GitHubApp:
		return c.installationToken(ctx)
	case c.Settings.GetGrant() == JWTBearer:
		assertion, err := c.sign(claims{Subject: c.Settings.GetSubject(), Audience: c.Settings.GetTokenUrl(), Scope: scope})
		if err != nil {
			return nil, err
		}
		return c.request(ctx, url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}}, assertion)
	case scope != "":
		return c.request(ctx, url.Values{"scope": {scope}})
	}
	return c.request(ctx, url.Values{})
}

// request sends a form, whose grant is client credentials unless it names another. hidden are the secrets in it.
func (c Client) request(ctx context.Context, form url.Values, hidden ...string) (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	more, err := Params(c.Settings.GetParams())
	if err != nil {
		return nil, err
	}
	maps.Copy(more, form)
	config := clientcredentials.Config{
		ClientID: c.Settings.GetClientId(), ClientSecret: c.Password, TokenURL: c.Settings.GetTokenUrl(), EndpointParams: more, AuthStyle: oauth2.AuthStyleInParams,
	}
	switch {
	case c.Settings.GetGrant() != "":
		config.ClientID = "" // The assertion names it.
	case c.Key != "":
		assertion, err := c.sign(claims{Subject: config.ClientID, Audience: cmp.Or(c.Settings.GetIssuer(), config.TokenURL), ID: rand.Text()})
		if err != nil {
			return nil, err
		}
		more.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		more.Set("client_assertion", assertion)
		hidden = append(hidden, assertion)
	case c.Password != "" && c.Settings.GetClientAuth() != "body":
		config.AuthStyle = oauth2.AuthStyleInHeader
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, withoutRedirects(c.Transport)))
	if err != nil {
		return nil, tokenError(err, append(hidden, c.Password))
	}
	return token, nil
}

func withoutRedirects(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// tokenError describes err without the reply's body, which may hold new tokens that scrubbing would miss.
func tokenError(err error, hidden []string) error {
	text := err.Error()
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if ok {
		text = strings.TrimSpace(fmt.Sprintf("the token endpoint answered %d %s %s", refused.Response.StatusCode, refused.ErrorCode, refused.ErrorDescription))
	}
	var used scrub.Set
	used.Add(scrub.Prepare(hidden...))
	text = strings.ToValidUTF8(used.String(text), "?")
	if ok && slices.Contains(revokedCodes, refused.ErrorCode) {
		return fmt.Errorf("%w: %.500s", ErrRevoked, text)
	}
	return fmt.Errorf("%.500s", text)
}

// ownParams are the parameters that the protocol's own steps set, or that are credentials.
var ownParams = []string{
	"assertion", "client_assertion", "client_assertion_type", "client_id", "client_secret", "code", "code_challenge", "code_challenge_method",
	"code_verifier", "grant_type", "password", "redirect_uri", "refresh_token", "response_mode", "response_type", "state",
}

// Params reads a JSON object of extra parameters, or "".
func Params(text string) (url.Values, error) {
	const maxBytes = 8 << 10
	var given map[string]string
	if len(text) > maxBytes || value.Value(text).Decode(&given) != nil {
		return nil, errs.BadRequest.Errorf("params must be an object of strings, of at most %d KiB", maxBytes>>10)
	}
	params := url.Values{}
	for name, text := range given {
		if slices.Contains(ownParams, name) {
			return nil, errs.BadRequest.Errorf("params may not have %q, which itx sets or keeps sealed", name)
		}
		params.Set(name, text)
	}
	return params, nil
}

// ParamsText returns parameters as [Params] reads them.
func ParamsText(params url.Values) string {
	if len(params) == 0 {
		return ""
	}
	first := map[string]string{}
	for name := range params {
		first[name] = params.Get(name)
	}
	text, _ := json.Marshal(first, json.Deterministic(true), value.Lenient) // Strings cannot fail.
	return string(text)
}
