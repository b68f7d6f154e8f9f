// Package mcp is the door at /mcp/{ref}: MCP over streamable HTTP. It keeps no session, so any gateway can answer.
package mcp

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/mcp/mcpserver"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const maxBodyBytes = 4 << 20

type refKey struct{}

// New returns the door.
func New(env door.Env, version string) http.Handler {
	server := mcpserver.New(env.Conn, version, func(ctx context.Context) string { return ctx.Value(refKey{}).(string) })
	// A stopping server lets other tool calls finish. A wait ends with an error, and can be repeated at another gateway.
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); !ok || call.Params == nil || call.Params.Name == "wait" {
				var release func()
				ctx, release = wait.Either(ctx, env.Draining)
				defer release()
			}
			return next(ctx, method, request)
		}
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server.Server }, &mcp.StreamableHTTPOptions{
		Stateless: true, PropagateRequestCancellation: true,
		DisableLocalhostProtection: true, // It would refuse a reverse proxy on this machine. See fromOtherSite.
	})
	return door.Handler(func(w http.ResponseWriter, r *http.Request) error {
		if fromOtherSite(r) {
			return errs.Forbidden.Errorf("a page of another origin cannot use this route")
		}
		ctx := context.WithValue(door.CallContext(r, r.Header.Get("Authorization")), refKey{}, r.PathValue("ref"))
		if err := server.Check(ctx); err != nil {
			return err
		}
		message, done, err := env.Budget.Read(w, r, maxBodyBytes, env.Budget.Caller(ctx))
		defer done()
		if err != nil {
			return err
		}
		ctx, message = mcpserver.Detach(ctx, textfile.Decode(message))
		r = r.WithContext(ctx)
		r.Body = io.NopCloser(bytes.NewReader(message))
		handler.ServeHTTP(w, r)
		return nil
	})
}

// fromOtherSite reports whether a browser sent a request from a page of another origin, or to loopback under a
// host name other than localhost, as in DNS rebinding.
func fromOtherSite(r *http.Request) bool {
	if r.Header.Get("Origin") == "" {
		return false
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	if err != nil || origin.Host != r.Host {
		return true
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	named, _ := netip.ParseAddr(origin.Hostname()) // A name is no loopback address.
	return ok && local.IP.IsLoopback() && !named.IsLoopback() && origin.Hostname() != "localhost"
}
