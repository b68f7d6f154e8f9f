// Package oauth is the door at which MCP clients and `itx login` get a token: OAuth 2.1 with PKCE, for public
// clients. It keeps nothing. A person consents on a page of the console, and the registry makes the token.
package oauth

import (
	"cmp"
	"net/http"
	"time"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// LoginScope asks for a token with the person's own role, in place of one that is confined to an MCP URL.
	LoginScope = "itx:login"
	// AuthorizePath is where a person consents.
	AuthorizePath = "/oauth/authorize"
	// TokenPath is where a client trades a code or a refresh token.
	TokenPath = "/oauth/token" //nolint:gosec // It is no credential.
	// RegisterPath is where a client registers itself.
	RegisterPath = "/oauth/register"
	// RevokePath is where a client gives up a token.
	RevokePath = "/oauth/revoke"

	// maxBytes bounds a request, and a client's metadata.
	maxBytes = 16 << 10
)

type server struct {
	door.Env
	sessions door.Sessions
}

// Handle adds the door's routes.
func Handle(mux *http.ServeMux, env door.Env, sessions door.Sessions) {
	s := server{env, sessions}
	mux.Handle("GET /.well-known/oauth-authorization-server", door.Handler(s.describeServer))
	mux.Handle("GET "+door.ResourceMetadata+"/mcp/{ref}", door.Handler(s.describeResource))
	mux.HandleFunc("GET "+AuthorizePath, s.authorize)
	mux.Handle("GET /oauth/consent", door.Handler(s.describeRequest))
	mux.Handle("POST /oauth/consent", door.Handler(s.consent))
	mux.Handle("POST "+RegisterPath, endpoint(register))
	mux.Handle("POST "+TokenPath, endpoint(s.token))
	mux.Handle("POST "+RevokePath, endpoint(s.revoke))
}

// describeServer serves the metadata of RFC 8414.
func (s server) describeServer(w http.ResponseWriter, r *http.Request) error {
	origin, err := s.sessions.Origin(r)
	if err == nil {
		door.WriteJSON(w, http.StatusOK, map[string]any{
			"issuer":                                         origin,
			"authorization_endpoint":                         origin + AuthorizePath,
			"token_endpoint":                                 origin + TokenPath,
			"registration_endpoint":                          origin + RegisterPath,
			"revocation_endpoint":                            origin + RevokePath,
			"response_types_supported":                       []string{"code"},
			"grant_types_supported":                          grantTypes,
			"code_challenge_methods_supported":               []string{"S256"},
			"token_endpoint_auth_methods_supported":          []string{"none"},
			"revocation_endpoint_auth_methods_supported":     []string{"none"},
			"client_id_metadata_document_supported":          true,
			"authorization_response_iss_parameter_supported": true,
		})
	}
	return err
}

// describeResource serves the metadata of RFC 9728. It says the same of a ref that does not exist.
func (s server) describeResource(w http.ResponseWriter, r *http.Request) error {
	origin, err := s.sessions.Origin(r)
	if err == nil {
		door.WriteJSON(w, http.StatusOK, map[string]any{
			"resource": origin + door.MCPPath(r.PathValue("ref")), "resource_name": "itx",
			"authorization_servers": []string{origin}, "bearer_methods_supported": []string{"header"},
		})
	}
	return err
}

// invalid returns an error that a client gets under one of OAuth's own codes.
func invalid(code errs.Reason, format string, args ...any) error {
	return errs.BadRequest.Errorf(format, args...).Because(code)
}

// An endpoint answers a client's program, in OAuth's own form.
type endpoint func(*http.Request) (status int, reply any, _ error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer door.LimitReadTime(w, time.Minute)()
	r.Body = http.MaxBytesReader(w, r.Body, maxBytes)
	status, reply, err := e(r)
	if visible := errs.From(err); err != nil {
		code := errs.Reason("server_error")
		switch status = visible.Code.HTTPStatus(); visible.Code {
		case errs.BadRequest:
			code = cmp.Or(errs.ReasonOf(err), "invalid_request")
		case errs.Unauthenticated:
			status, code = http.StatusBadRequest, "invalid_grant"
		}
		reply = map[string]string{"error": string(code), "error_description": visible.Message}
	}
	door.WriteJSON(w, status, reply)
}
