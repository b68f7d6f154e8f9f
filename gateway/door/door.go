// Package door is what an HTTP door of the gateway is built from: its dependencies, the form of its errors, and
// the limits on request bodies.
package door

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Env is what the doors that take a token are given.
type Env struct {
	Conn grpc.ClientConnInterface
	// Draining ends when the server is stopping. A door must then end its long calls.
	Draining context.Context
	Budget   *Budget
}

// Sessions let a door take the console's cookie in place of a token.
type Sessions interface {
	// Authorization returns given, a request's Authorization header, or if that is empty, the header that the
	// request's cookie stands for. It refuses a cookie that did not come from the console's own pages.
	Authorization(w http.ResponseWriter, r *http.Request, given string) (string, error)
	// Origin returns the origin at which the sender of a request can sign in to the console.
	Origin(r *http.Request) (string, error)
}

// ResourceMetadata goes before the path of an MCP URL, in the URL that says how to get a token for it.
const ResourceMetadata = "/.well-known/oauth-protected-resource"

// MCPPath returns the path of a ref's MCP URL.
func MCPPath(ref string) string { return "/mcp/" + url.PathEscape(ref) }

// CallContext returns the context for the calls that answer a request. They carry its trace, and an Authorization header.
func CallContext(r *http.Request, authorization string) context.Context {
	return auth.WithAuthorization(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), authorization)
}

// ValidText returns a part of a request as UTF-8, which the strings of a call must be.
func ValidText(text string) string { return strings.ToValidUTF8(text, "?") }

// Subprotocols returns those that the handshake of a WebSocket offers.
func Subprotocols(r *http.Request) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), " "), ",", " "))
}

// Subprotocol returns the rest of the first subprotocol that has a prefix, or "".
func Subprotocol(r *http.Request, prefix string) string {
	for _, protocol := range Subprotocols(r) {
		if rest, ok := strings.CutPrefix(protocol, prefix); ok {
			return rest
		}
	}
	return ""
}

// A Handler answers a request, or writes nothing and returns the error to answer it with.
type Handler func(http.ResponseWriter, *http.Request) error

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		WriteError(w, err)
	}
}

// WriteError replies with err as a caller may see it.
func WriteError(w http.ResponseWriter, err error) {
	visible := errs.From(err)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if visible.Code == errs.Unauthenticated && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(visible.Code.HTTPStatus())
	_, _ = w.Write(visible.JSON()) //nolint:gosec // It is JSON, and says so.
}

// WriteJSON replies with a value that no cache may keep.
func WriteJSON(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, string(value.Of(reply))) //nolint:gosec // It is JSON, and says so.
}

// WriteText replies with text that no browser will take for a page.
func WriteText(w http.ResponseWriter, text []byte) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(text) //nolint:gosec // It is text, and says so.
}

// NoRoute replies to a request that no door takes.
func NoRoute(w http.ResponseWriter, r *http.Request) {
	WriteError(w, errs.NotFound.Errorf("there is no route %s %.200s; /openapi.json lists the routes and their methods", r.Method, r.URL.Path))
}
