// Package mcp is the door at /mcp/{ref}: MCP over streamable HTTP. It keeps no session, so any gateway can answer.
package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/mcp/mcpcontext"
	"github.com/itx/itx/gateway/mcp/mcpserver"
	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const maxBodyBytes = 4 << 20

// sessionHeader is what a client of the protocol's earlier versions is given at `initialize`, and sends from then on.
// They name themselves only once, so it carries the name.
const sessionHeader = "Mcp-Session-Id"

// New returns the door.
func New(env door.Env, sessions door.Sessions, version string) http.Handler {
	server := mcpserver.New(env.Conn, version, mcpcontext.Ref)
	server.AddReceivingMiddleware(mcpcontext.Resolve(env.Conn))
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
		ref := r.PathValue("ref")
		client, _ := url.QueryUnescape(r.Header.Get(sessionHeader)) // What is malformed is no name.
		ctx := mcpcontext.With(auth.WithResource(door.CallContext(r, r.Header.Get("Authorization")), door.MCPPath(ref)), ref, client)
		if err := mcpcontext.Check(ctx, env.Conn); err != nil {
			if origin, unknown := sessions.Origin(r); unknown == nil && errs.Is(err, errs.Unauthenticated) {
				w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", origin+door.ResourceMetadata+door.MCPPath(ref)))
			}
			return err
		}
		message, done, err := env.Budget.Read(w, r, maxBodyBytes, env.Budget.Caller(ctx))
		defer done()
		if err != nil {
			return err
		}
		ctx, message = mcpserver.Detach(ctx, textfile.Decode(message))
		if name := introducedAs(message); name != "" {
			w.Header().Set(sessionHeader, url.QueryEscape(name))
		}
		r = r.WithContext(ctx)
		r.Body = io.NopCloser(bytes.NewReader(message))
		handler.ServeHTTP(w, r)
		return nil
	})
}

// introducedAs returns the client's name if a message is `initialize`, or else "".
func introducedAs(message []byte) string {
	var request struct {
		Method string               `json:"method"`
		Params mcp.InitializeParams `json:"params"`
	}
	if json.Unmarshal(message, &request) != nil || request.Method != "initialize" || request.Params.ClientInfo == nil {
		return ""
	}
	return fmt.Sprintf("%.200s", request.Params.ClientInfo.Name)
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
	return ok && local.IP.IsLoopback() && !weborigin.IsLoopback(origin)
}
