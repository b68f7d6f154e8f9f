package oauthclient

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/itx/itx/internal/names/connecturl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Registration is a client as a provider knows it.
type Registration struct {
	ID     string `json:"client_id"`
	Secret string `json:"client_secret"`
	Method string `json:"token_endpoint_auth_method"`
}

// ClientAuth returns where the client's secret goes, as [egressv1.Refresh] names it.
func (r Registration) ClientAuth() string {
	if r.Method == "client_secret_post" {
		return "body"
	}
	return ""
}

// Register returns a client for the itx at publicURL: by its metadata document if the provider can read that, and
// otherwise by dynamic registration (RFC 7591).
func Register(ctx context.Context, transport http.RoundTripper, p *Provider, publicURL string, scopes []string) (Registration, error) {
	client := connecturl.Metadata(publicURL)
	if p.TakesDocuments && strings.HasPrefix(publicURL, "https://") {
		return Registration{ID: client.ID}, nil
	}
	if p.RegistrationURL == "" {
		return Registration{}, errs.BadRequest.Errorf("the provider does not register clients by itself; register one there with the redirect URI %s, and give oauth.clientId", client.RedirectURIs[0])
	}
	client.ID, client.Scope = "", strings.Join(scopes, " ")
	client.Grants = slices.DeleteFunc(client.Grants, func(grant string) bool { return len(p.Grants) > 0 && !p.Offers(grant) })
	for _, method := range []string{"client_secret_post", "client_secret_basic", "none"} { // The last that it has wins.
		if slices.Contains(p.AuthMethods, method) {
			client.AuthMethod = method
		}
	}
	var reply struct {
		Registration
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	status, err := exchangeJSON(ctx, withoutRedirects(transport), http.MethodPost, p.RegistrationURL, nil, value.Of(client), &reply)
	if err == nil && reply.ID == "" {
		err = errs.CapabilityError.Errorf("the provider did not register a client, and answered %.300s; register one there with the redirect URI %s, and give oauth.clientId",
			strings.TrimSpace(fmt.Sprintln(status, reply.Error, reply.Description)), client.RedirectURIs[0])
	}
	if reply.Method = cmp.Or(reply.Method, client.AuthMethod); reply.Method == "none" {
		reply.Secret = ""
	}
	return reply.Registration, err
}
