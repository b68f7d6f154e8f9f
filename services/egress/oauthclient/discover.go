package oauthclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const (
	metadataTimeout  = 20 * time.Second
	maxMetadataBytes = 256 << 10
)

// A Provider is what an authorization server says of itself (RFC 8414).
type Provider struct {
	Issuer           string   `json:"issuer"`
	AuthorizeURL     string   `json:"authorization_endpoint"`
	TokenURL         string   `json:"token_endpoint"`
	RegistrationURL  string   `json:"registration_endpoint"`
	Scopes           []string `json:"scopes_supported"`
	Grants           []string `json:"grant_types_supported"`
	AuthMethods      []string `json:"token_endpoint_auth_methods_supported"`
	ChallengeMethods []string `json:"code_challenge_methods_supported"`
	// TakesDocuments says that a client's id may be the URL of its metadata.
	TakesDocuments bool `json:"client_id_metadata_document_supported"`
	// NamesItself says that each authorization response has the parameter "iss" (RFC 9207).
	NamesItself bool `json:"authorization_response_iss_parameter_supported"`
}

// Offers reports whether the provider has a grant. One that lists none has the authorization code.
func (p *Provider) Offers(grant string) bool {
	return slices.Contains(p.Grants, grant) || len(p.Grants) == 0 && grant == "authorization_code"
}

// ClientAuth returns where the provider takes a client's secret, as [egressv1.Refresh] names it.
func (p *Provider) ClientAuth() string {
	if slices.Contains(p.AuthMethods, "client_secret_post") && !slices.Contains(p.AuthMethods, "client_secret_basic") {
		return "body"
	}
	return ""
}

// A Resource is what a client must know to ask for access to a protected resource (RFC 9728).
type Resource struct {
	// ID is its resource indicator (RFC 8707).
	ID       string
	Scopes   []string
	Provider *Provider
}

// DiscoverResource reads the metadata of the resource at a URL, and of its provider. challenge is what it last refused a request with.
func DiscoverResource(ctx context.Context, transport http.RoundTripper, at *url.URL, challenge Challenge) (*Resource, error) {
	origin, path := weburl.Origin(at), strings.TrimSuffix(at.EscapedPath(), "/")
	const wellKnown = "/.well-known/oauth-protected-resource"
	candidates := slices.Compact([]string{origin + wellKnown + path, origin + wellKnown})
	if named := challenge["resource_metadata"]; named != "" {
		candidates = []string{named}
	}
	type metadata struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Scopes   []string `json:"scopes_supported"`
	}
	found, err := first(ctx, transport, candidates, func(m *metadata) bool { return len(m.Servers) > 0 })
	if err != nil {
		return nil, err
	}
	r := &Resource{ID: origin + path, Scopes: strings.Fields(challenge["scope"])}
	if found == nil { // In MCP's revision of March 2025, the server is its own provider.
		r.Provider, err = findProvider(ctx, transport, origin)
		if err == nil && r.Provider == nil {
			r.Provider = &Provider{AuthorizeURL: origin + "/authorize", TokenURL: origin + "/token", RegistrationURL: origin + "/register"}
		}
		return r, err
	}
	// Otherwise a server could have its users get tokens for another, and send them to it.
	if named, err := weburl.Parse(found.Resource); err != nil || weburl.Origin(named) != origin || !strings.HasPrefix(path+"/", strings.TrimSuffix(named.EscapedPath(), "/")+"/") {
		return nil, errs.CapabilityError.Errorf("the server's metadata is for the resource %.200q, which is not this server", found.Resource)
	}
	r.ID = found.Resource
	if len(r.Scopes) == 0 {
		r.Scopes = found.Scopes
	}
	if err := checkEndpoint(at, found.Servers[0]); err != nil {
		return nil, err
	}
	r.Provider, err = DiscoverProvider(ctx, transport, found.Servers[0])
	return r, err
}

// DiscoverProvider reads an issuer's metadata, in OAuth's or OpenID's form.
func DiscoverProvider(ctx context.Context, transport http.RoundTripper, issuer string) (*Provider, error) {
	p, err := findProvider(ctx, transport, issuer)
	if err == nil && p == nil {
		err = errs.CapabilityError.Errorf("the issuer %.200q publishes no metadata under /.well-known", issuer)
	}
	return p, err
}

// findProvider is [DiscoverProvider], but returns nil if there is no metadata.
func findProvider(ctx context.Context, transport http.RoundTripper, issuer string) (*Provider, error) {
	at, err := weburl.Parse(issuer)
	if err != nil {
		return nil, errs.From(err).Prefixf("the issuer")
	}
	origin, path := weburl.Origin(at), strings.TrimSuffix(at.EscapedPath(), "/")
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	candidates := slices.Compact([]string{origin + oauth + path, origin + openID + path, origin + path + openID})
	p, err := first(ctx, transport, candidates, func(p *Provider) bool { return p.TokenURL != "" })
	if p == nil {
		return nil, err
	}
	// Only the origin is compared, since providers that have tenants give another path than the one that was asked for.
	if named, err := weburl.Parse(p.Issuer); err != nil || weburl.Origin(named) != origin {
		return nil, errs.CapabilityError.Errorf("the metadata at %s is that of another issuer, %.200q", origin, p.Issuer)
	}
	if strings.Contains(p.Issuer, "{") { // It stands for the issuers of all tenants.
		p.Issuer, p.NamesItself = "", false
	}
	if len(p.ChallengeMethods) > 0 && !slices.Contains(p.ChallengeMethods, "S256") {
		return nil, errs.CapabilityError.Errorf("the provider at %s does not offer PKCE with S256", origin)
	}
	return p, cmp.Or(checkEndpoint(at, p.AuthorizeURL), checkEndpoint(at, p.TokenURL), checkEndpoint(at, p.RegistrationURL))
}

// checkEndpoint refuses a URL that the metadata at from names, if it is malformed or steps down from https.
func checkEndpoint(from *url.URL, endpoint string) error {
	if to, err := weburl.Parse(endpoint); endpoint != "" && (err != nil || from.Scheme == "https" && to.Scheme != "https") {
		return errs.CapabilityError.Errorf("the metadata of %s names %.200q, which is not an https URL", weburl.Origin(from), endpoint)
	}
	return nil
}

// first returns the first usable document at some URLs, or nil.
func first[T any](ctx context.Context, transport http.RoundTripper, urls []string, usable func(*T) bool) (*T, error) {
	for _, address := range urls {
		document := new(T)
		status, err := exchangeJSON(ctx, &http.Client{Transport: transport}, http.MethodGet, address, http.Header{}, "", document)
		switch {
		case err != nil:
			return nil, err
		case status >= http.StatusInternalServerError:
			return nil, errs.Unavailable.Errorf("%.200s answered with the status %d", address, status)
		case status == http.StatusOK && usable(document):
			return document, nil
		}
	}
	return nil, nil
}

// exchangeJSON makes a request, and reads what it can of the reply into a struct.
func exchangeJSON(ctx context.Context, client *http.Client, method, address string, header http.Header, body value.Value, into any) (status int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(string(body)))
	if err != nil {
		return 0, errs.CapabilityError.Errorf("%.200q is not a URL", address)
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"itx"}}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	maps.Copy(request.Header, header)
	response, err := client.Do(request)
	if known, ok := errors.AsType[*errs.Error](err); ok {
		return 0, known.Prefixf("%.200s", address)
	} else if err != nil {
		return 0, errs.Unavailable.Errorf("%.500v", err)
	}
	defer response.Body.Close()                                                                  //nolint:errcheck // It is only read.
	_ = json.UnmarshalRead(io.LimitReader(response.Body, maxMetadataBytes), into, value.Lenient) // The caller finds what is missing.
	return response.StatusCode, nil
}

// A Challenge has the parameters of a Bearer challenge, by their names in lower case.
type Challenge map[string]string

// challengePart matches a scheme, or a parameter with its value.
var challengePart = regexp.MustCompile(`([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)

// ParseChallenge finds the Bearer challenge in some WWW-Authenticate headers.
func ParseChallenge(headers []string) Challenge {
	found, scheme := Challenge{}, ""
	for _, part := range challengePart.FindAllStringSubmatch(strings.Join(headers, ", "), -1) {
		if part[2] == "" {
			scheme = part[1]
		} else if strings.EqualFold(scheme, "Bearer") {
			found[strings.ToLower(part[1])] = strings.ToValidUTF8(part[3]+part[4], "?")
		}
	}
	return found
}
