package mcp_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/gateway/mcp"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/rpc"
)

type registry struct {
	registryv1.UnimplementedRegistryServiceServer
	ran *registryv1.RunConfinedRequest
}

// identities names a client's context by the ref and then the client.
type identities struct {
	registryv1.UnimplementedIdentityServiceServer
}

func (identities) GetClientContext(_ context.Context, r *registryv1.GetClientContextRequest) (*registryv1.GetClientContextResponse, error) {
	return &registryv1.GetClientContextResponse{Context: r.GetRef() + r.GetClient()}, nil
}

func (r *registry) RunConfined(_ context.Context, request *registryv1.RunConfinedRequest) (*registryv1.RunConfinedResponse, error) {
	r.ran = request
	return &registryv1.RunConfinedResponse{Run: &registryv1.GetRunResponse{State: "succeeded", Result: request.GetVars()}}, nil
}

func (*registry) AwaitConfined(ctx context.Context, _ *registryv1.AwaitConfinedRequest) (*registryv1.AwaitConfinedResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func open(t *testing.T) (r *registry, handler http.Handler, drain func()) {
	r = new(registry)
	env, drain := doortest.Env(t, rpc.Service{Desc: &registryv1.RegistryService_ServiceDesc, Impl: r}, rpc.Service{Desc: &registryv1.IdentityService_ServiceDesc, Impl: identities{}})
	return r, doortest.Mount("/mcp/{ref}", mcp.New(env, doortest.NoSessions{}, "test")), drain
}

var headers = []string{doortest.Bearer, "Content-Type: application/json", "Accept: application/json, text/event-stream"}

func call(tool, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`
}

func TestAToolRunsAtTheRefWithItsArgumentsByteForByte(t *testing.T) {
	r, handler, _ := open(t)
	w := doortest.Do(handler, "POST /mcp/shop", call("exec_typescript", `{"code":"1","vars":{"n":9007199254740993}}`), headers...)
	assert.Contains(t, w.Body.String(), `"result":{"n":9007199254740993}`)
	assert.Equal(t, "shop", r.ran.GetRef())
}

func TestAClientThatNamesItselfOnceIsKnownByItsSession(t *testing.T) {
	r, handler, _ := open(t)
	w := doortest.Do(handler, "POST /mcp/shop", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"Éditeur 2","version":"1"}}}`, headers...)
	doortest.Do(handler, "POST /mcp/shop", call("exec_typescript", `{"code":"1"}`), append(headers, "Mcp-Session-Id: "+w.Header().Get("Mcp-Session-Id"))...)
	assert.Equal(t, "shopÉditeur 2", r.ran.GetRef())
}

func TestEveryRequestNeedsATokenAndHasALimit(t *testing.T) {
	_, handler, _ := open(t)
	assert.Equal(t, http.StatusUnauthorized, doortest.Do(handler, "POST /mcp/shop", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, headers[1:]...).Code)
	assert.Contains(t, doortest.Do(handler, "POST /mcp/shop", strings.Repeat(" ", 4<<20+1), headers...).Body.String(), "4 MiB")
}

func TestAStoppingServerEndsAWaitButNotARun(t *testing.T) {
	_, handler, drain := open(t)
	drain()
	assert.NotContains(t, doortest.Do(handler, "POST /mcp/shop", call("wait", `{"executionId":"run_1"}`), headers...).Body.String(), "succeeded")
	assert.Contains(t, doortest.Do(handler, "POST /mcp/shop", call("exec_typescript", `{"code":"1"}`), headers...).Body.String(), "succeeded")
}

func TestPagesOfOtherOriginsAreRefused(t *testing.T) {
	_, handler, _ := open(t)
	loopback := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	for _, c := range []struct {
		host, origin string
		refused      bool
	}{
		{"proxy.test", "", false},
		{"localhost:7410", "http://localhost:7410", false},
		{"127.0.0.1:7410", "http://127.0.0.1:7410", false},
		{"localhost:7410", "http://localhost:3000", true},
		{"localhost:7410", "null", true},
		{"rebound.test", "http://rebound.test", true},
	} {
		w, r := httptest.NewRecorder(), doortest.Request("POST http://"+c.host+"/mcp/shop", call("exec_typescript", `{"code":"1"}`), append(headers, "Origin: "+c.origin)...)
		handler.ServeHTTP(w, r.WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, loopback)))
		assert.Equal(t, c.refused, w.Code == http.StatusForbidden, c)
	}
}
