// Package doortest puts a door in front of fake services, on the real in-process channel.
package doortest

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

// Token is the only token that the services accept, and Bearer is its header, as [Do] takes one.
const (
	Token  = "good"
	Bearer = "Authorization: Bearer " + Token
)

type authority struct {
	registryv1.UnimplementedAuthorityServiceServer
}

func (authority) Authenticate(_ context.Context, r *registryv1.AuthenticateRequest) (*registryv1.AuthenticateResponse, error) {
	if r.GetToken() != Token {
		return nil, errs.Unauthenticated.Errorf("unknown token")
	}
	return &registryv1.AuthenticateResponse{Grant: &itxv1.Grant{Kind: auth.Admin, Owner: true}}, nil
}

// Env returns the environment of a door whose calls reach some services. drain says that the server is stopping.
func Env(t *testing.T, services ...rpc.Service) (env door.Env, drain func()) {
	observe := func(ctx context.Context, _ string) (context.Context, func(error)) { return ctx, func(error) {} }
	channel := rpc.NewChannel(nil, observe, slog.New(slog.DiscardHandler))
	for _, service := range append(services, rpc.Service{Desc: &registryv1.AuthorityService_ServiceDesc, Impl: authority{}, Internal: true}) {
		service.Route = func(context.Context, proto.Message) (string, error) { return "", nil }
		channel.Serve(service)
	}
	channel.Authenticate = admission.RemoteAuthenticator(channel)
	draining, drain := context.WithCancel(t.Context())
	return door.Env{Conn: channel, Draining: draining, Budget: door.NewBudget(channel)}, drain
}

// NoSessions are the sessions of a gateway at which no one is signed in.
type NoSessions struct{}

// Authorization implements [door.Sessions].
func (NoSessions) Authorization(_ http.ResponseWriter, _ *http.Request, given string) (string, error) {
	return given, nil
}

// Origin implements [door.Sessions].
func (NoSessions) Origin(r *http.Request) (string, error) { return "http://" + r.Host, nil }

// Request returns a request such as "GET /path", with headers such as "Accept: text/html".
func Request(line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for _, header := range headers {
		name, text, _ := strings.Cut(header, ": ")
		r.Header.Add(name, text)
	}
	return r
}

// Do returns a handler's reply to a [Request].
func Do(handler http.Handler, line, body string, headers ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, Request(line, body, headers...))
	return w
}

// Mount returns a handler that serves a door at a pattern, which gives it the values of its path.
func Mount(pattern string, handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(pattern, handler)
	return mux
}
