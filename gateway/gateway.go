// Package gateway is the users' way in: REST, server-sent events, Cap'n Web, the console and the public gRPC port.
//
// It holds no domain logic. Each request becomes a call on one connection, behind which are
// authentication, validation and the guards.
package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/console"
	"github.com/itx/itx/gen"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/sdk/typescript"
)

// Config is what the gateway needs.
type Config struct {
	// Conn reaches the services. Its tails should resume by themselves.
	Conn grpc.ClientConnInterface
	// Draining ends when the server is stopping, and takes the lasting calls with it.
	Draining context.Context
	// PublicURL is where browsers reach the gateway, if that is neither an IP address nor localhost.
	PublicURL string
	Version   string
	Log       *slog.Logger

	uploads *uploads
}

// New returns the handler of the HTTP API.
func New(config Config) (http.Handler, error) {
	config.uploads = newUploads(config.Conn)
	sessions, err := newSessions(config)
	if err != nil {
		return nil, err
	}
	rest, err := newREST(config, sessions)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	pages := sessions.onOwnHost(console.Handler(config.Log))
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET /console/", pages)
	mux.HandleFunc("POST /console/session", sessions.open)
	mux.HandleFunc("DELETE /console/session", sessions.close)
	mux.Handle("GET /itx.d.ts", page("text/plain; charset=utf-8", []byte(typescript.Types)))
	mux.Handle("GET /openapi.json", page(jsonType, gen.OpenAPI))
	mux.Handle("/api/itx/{ref}", door{config, sessions})
	mux.Handle("/mcp/{ref}", newMCP(config))
	mux.Handle("/git/{ref}/{repo}/{rest...}", gitDoor{config})
	// Anyone can send to a hook, so its bodies take no room from those who have a token.
	mux.Handle("POST /hooks/{project}/{kind}/{connection}", hooks{Config{Conn: config.Conn, uploads: newUploads(config.Conn)}})
	mux.HandleFunc("/", noRoute)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A ServeMux would redirect a path with ".." or "//", and so mend a stream's path that must be refused.
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			rest.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}), nil
}

func page(contentType string, content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(content) // A client that has gone needs no answer.
	}
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	WriteError(w, errs.NotFound.Errorf("there is no route %s %.200s; /openapi.json lists the routes and their methods", r.Method, r.URL.Path))
}

// WriteError replies with err as a caller may see it.
func WriteError(w http.ResponseWriter, err error) {
	visible := errs.From(err)
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if visible.Code == errs.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(visible.Code.HTTPStatus())
	_, _ = w.Write(visible.JSON()) //nolint:gosec // It is JSON, and says so.
}
