// Package gateway wires up the doors through which users reach itx. Each door is a package beneath this one, and
// speaks one protocol.
//
// No door holds domain logic. Each turns a request into calls on one connection, behind which are
// authentication, validation and the guards.
package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/apps"
	"github.com/itx/itx/gateway/capnweb"
	"github.com/itx/itx/gateway/chat"
	"github.com/itx/itx/gateway/connect"
	"github.com/itx/itx/gateway/console"
	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/git"
	"github.com/itx/itx/gateway/hooks"
	"github.com/itx/itx/gateway/mcp"
	"github.com/itx/itx/gateway/oauth"
	"github.com/itx/itx/gateway/rest"
	"github.com/itx/itx/gen"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/connecturl"
	"github.com/itx/itx/sdk/typescript"
)

// Config is what the gateway needs.
type Config struct {
	// Conn reaches the services. Its tails should resume by themselves.
	Conn grpc.ClientConnInterface
	// Draining ends when the server is stopping. Tails, sessions and other long calls end with it.
	Draining context.Context
	// PublicURL is where browsers reach the gateway, if that is neither an IP address nor localhost.
	PublicURL string
	// OIDC is the provider through which people sign in to the console, if it has an issuer.
	OIDC console.OIDC
	// Apps matches the hosts that serve exposed capabilities.
	Apps *apphost.Pattern
	// Middleware adds the process's own routes. It wraps every door but the apps, whose hosts have no other routes.
	Middleware func(http.Handler) http.Handler
	Version    string
	Log        *slog.Logger
}

// New returns the handler of all the HTTP doors.
func New(c Config) (http.Handler, error) {
	sessions, err := console.NewSessions(c.Conn, c.PublicURL)
	if err != nil {
		return nil, err
	}
	env := door.Env{Conn: c.Conn, Draining: c.Draining, Budget: door.NewBudget(c.Conn)}
	v1, err := rest.New(env, sessions)
	if err != nil {
		return nil, err
	}
	pages := console.Pages(sessions, c.Log)
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET /console/", pages)
	mux.Handle("POST /console/session", door.Handler(sessions.SignIn))
	mux.Handle("DELETE /console/session", door.Handler(sessions.SignOut))
	console.HandleProvider(mux, sessions, c.OIDC, c.Log)
	oauth.Handle(mux, env, sessions)
	chat.Handle(mux, env)
	mux.Handle("GET /itx.d.ts", file("text/plain; charset=utf-8", []byte(typescript.Types)))
	mux.Handle("GET /openapi.json", file("application/json", gen.OpenAPI))
	mux.Handle("/api/itx/{ref}", capnweb.New(env, sessions))
	mux.Handle("/mcp/{ref}", mcp.New(env, sessions, c.Version))
	mux.Handle("/git/{ref}/{repo}/{rest...}", git.New(env))
	webhooks := hooks.New(c.Conn)
	mux.Handle("POST /hooks/{project}/{kind}/{connection}", webhooks)
	mux.Handle("POST /hooks/{context}/{name}", webhooks)
	mux.Handle(connecturl.Prefix, connect.New(c.Conn, c.PublicURL))
	mux.HandleFunc("/", door.NoRoute)
	return apps.New(c.Draining, c.Conn, c.Apps, c.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A ServeMux would redirect a path with ".." or "//" to a clean one. A stream's path like that must be refused.
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			v1.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))), nil
}

func file(contentType string, content []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(content) // A client that has gone needs no answer.
	}
}
