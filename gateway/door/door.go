// Package door is what an HTTP door of the gateway is built from: its dependencies, the form of its errors, and
// the limits on request bodies.
package door

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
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
}

// CallContext returns the context for the calls that answer a request. They carry its trace, and an Authorization header.
func CallContext(r *http.Request, authorization string) context.Context {
	return auth.WithAuthorization(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), authorization)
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
	if visible.Code == errs.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(visible.Code.HTTPStatus())
	_, _ = w.Write(visible.JSON()) //nolint:gosec // It is JSON, and says so.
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
