package oauth

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// registeredPrefix starts the id of a registered client. The rest is its metadata: anyone may register anything, so
// there is nothing to keep or to sign.
const registeredPrefix = "itx-client."

const (
	maxNameRunes = 60
	maxIDBytes   = 4096
	// documentTimeout bounds the reading of a client's metadata document.
	documentTimeout = 10 * time.Second
)

var grantTypes = []string{"authorization_code", "refresh_token"}

// A client is what a program says of itself. Only the host of a metadata document is known to be true.
type client struct {
	ID        string   `json:"client_id,omitzero"`
	Name      string   `json:"client_name,omitzero"`
	Redirects []string `json:"redirect_uris"`
}

// parseClient reads a client's metadata.
func parseClient(text []byte) (c client, _ error) {
	if err := json.Unmarshal(textfile.Decode(text), &c); err != nil {
		return c, invalid("invalid_client_metadata", "the client's metadata is not JSON of the right form: %.200v", err)
	}
	if len(c.Redirects) == 0 {
		return c, invalid("invalid_redirect_uri", "the client's metadata has no redirect_uris")
	}
	for _, uri := range c.Redirects {
		if !canRedirectTo(uri) {
			return c, invalid("invalid_redirect_uri", "the redirect URI %.200q must be https, http on the client's own machine, or an app's own scheme, with no user or fragment", uri)
		}
	}
	name := []rune(strings.Join(strings.FieldsFunc(c.Name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	c.Name = string(name[:min(len(name), maxNameRunes)])
	return c, nil
}

// browserSchemes are those that a browser handles itself, in the page that goes to them.
var browserSchemes = []string{"about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "view-source", "ws", "wss"}

func canRedirectTo(uri string) bool {
	u, err := url.Parse(uri)
	switch {
	case err != nil || u.Scheme == "" || u.User != nil || u.Opaque != "" || strings.ContainsAny(uri, `#\ `):
		return false
	case u.Scheme == "http" || u.Scheme == "https":
		return weborigin.IsSecure(u)
	}
	return !slices.Contains(browserSchemes, u.Scheme)
}

// checkRedirect returns an error unless the client has a redirect URI. On loopback any port will do, as RFC 8252 has it.
func (c client) checkRedirect(uri *url.URL) error {
	for _, text := range c.Redirects {
		known, _ := url.Parse(text) // parseClient has checked it.
		if known.Scheme == "http" && known.Hostname() == uri.Hostname() {
			known.Host = uri.Host
		}
		if known.String() == uri.String() {
			return nil
		}
	}
	return errs.BadRequest.Errorf("the client has no redirect URI %.200q", uri)
}

// register is dynamic client registration, as in RFC 7591.
func register(r *http.Request) (int, any, error) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return 0, nil, invalid("invalid_client_metadata", "the request is cut short, or over %d KiB", maxBytes>>10)
	}
	c, err := parseClient(text)
	if err != nil {
		return 0, nil, err
	}
	c.ID = rand.Text() // No two registrations are the same client.
	id := registeredPrefix + base64.RawURLEncoding.EncodeToString([]byte(value.Of(c)))
	if len(id) > maxIDBytes {
		return 0, nil, invalid("invalid_redirect_uri", "the redirect_uris are too long; register fewer")
	}
	return http.StatusCreated, map[string]any{
		"client_id": id, "client_id_issued_at": time.Now().Unix(), "client_name": c.Name, "redirect_uris": c.Redirects,
		"token_endpoint_auth_method": "none", "grant_types": grantTypes, "response_types": []string{"code"},
	}, nil
}

// readClientID returns the client that registered an id, or else the URL of the client's metadata document.
func readClientID(id string) (registered client, document *url.URL, _ error) {
	if encoded, ok := strings.CutPrefix(id, registeredPrefix); ok {
		if text, err := base64.RawURLEncoding.DecodeString(encoded); err == nil {
			registered, err = parseClient(text)
			return registered, nil, err
		}
	}
	document, err := url.Parse(id)
	if err != nil || !weborigin.IsSecure(document) || !canRedirectTo(id) || len(document.Path) < 2 || slices.Contains(strings.Split(document.Path, "/"), "..") ||
		placeholder.Appears([]byte(id)) {
		return registered, nil, errs.BadRequest.Errorf("the client_id is neither one that %s gave nor the https URL of a metadata document", RegisterPath)
	}
	return registered, document, nil
}

// fetchClient reads a client's metadata document. The request is the caller's own `fetch` in a project, so the
// address guard and the project's rules apply, and no stranger can have the server make one.
func fetchClient(ctx context.Context, conn grpc.ClientConnInterface, project, id string) (client, error) {
	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	request := value.Request{Method: http.MethodGet, URL: id, Headers: [][2]string{{"accept", "application/json"}}, Redirect: "manual"}
	reply, err := registryv1.NewRegistryServiceClient(conn).Invoke(ctx, &registryv1.InvokeRequest{Ref: project, Path: []string{"fetch"}, Args: string(value.Array(request.Value()))})
	if err != nil {
		return client{}, errs.From(err).Prefixf("reading the client's metadata document")
	}
	response, err := value.Value(reply.GetResult()).Response()
	if err != nil {
		return client{}, err
	}
	text, err := response.Body.Bytes()
	if err != nil || response.Status != http.StatusOK || len(text) > maxBytes {
		return client{}, errs.BadRequest.Errorf("the client's metadata document must come with the status 200, and have at most %d KiB; it came with %d", maxBytes>>10, response.Status)
	}
	c, err := parseClient(text)
	if err == nil && c.ID != id {
		err = errs.BadRequest.Errorf("the client's metadata document must have its own URL as its client_id")
	}
	return c, err
}
