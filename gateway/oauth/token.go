package oauth

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// formOf returns a request's parameters. A client's id may also come as the user of Basic authentication.
func formOf(r *http.Request) (url.Values, error) {
	if err := r.ParseForm(); err != nil {
		return nil, errs.BadRequest.Errorf("the body must be a form of at most %d KiB", maxBytes>>10)
	}
	if user, _, ok := r.BasicAuth(); ok && !r.PostForm.Has("client_id") {
		id, _ := url.QueryUnescape(user) // What is malformed is no client's.
		r.PostForm.Set("client_id", id)
	}
	return r.PostForm, checkParameters(r.PostForm)
}

// token trades a code or a refresh token for tokens.
func (s server) token(r *http.Request) (int, any, error) {
	form, err := formOf(r)
	if err != nil {
		return 0, nil, err
	}
	redeem := &registryv1.RedeemRequest{ClientId: form.Get("client_id")}
	switch form.Get("grant_type") {
	case "authorization_code":
		redeem.Token, redeem.Verifier, redeem.RedirectUri = form.Get("code"), form.Get("code_verifier"), form.Get("redirect_uri")
		if redeem.GetVerifier() == "" {
			return 0, nil, errs.BadRequest.Errorf("the request has no code_verifier")
		}
	case "refresh_token":
		redeem.Token = form.Get("refresh_token")
	default:
		return 0, nil, invalid("unsupported_grant_type", "the grant_type must be one of %s, in a form", strings.Join(grantTypes, " and "))
	}
	if form.Has("resource") {
		issuer, err := s.sessions.Origin(r)
		if err != nil {
			return 0, nil, err
		}
		ref, err := refOf(issuer, form.Get("resource"))
		if err != nil {
			return 0, nil, err
		}
		redeem.Resource = door.MCPPath(ref)
	}
	tokens, err := registryv1.NewKeyringServiceClient(s.Conn).Redeem(r.Context(), redeem)
	return http.StatusOK, struct {
		Access    string `json:"access_token"`
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in"`
		Refresh   string `json:"refresh_token,omitzero"`
	}{tokens.GetAccessToken(), "Bearer", int(time.Until(tokens.GetExpiresAt().AsTime()).Seconds()), tokens.GetRefreshToken()}, err
}

// revoke ends the client's own token, as in RFC 7009.
func (s server) revoke(r *http.Request) (int, any, error) {
	form, err := formOf(r)
	if err == nil {
		_, err = registryv1.NewKeyringServiceClient(s.Conn).Surrender(r.Context(), &registryv1.SurrenderRequest{Token: form.Get("token"), ClientId: form.Get("client_id")})
	}
	return http.StatusOK, struct{}{}, err
}
