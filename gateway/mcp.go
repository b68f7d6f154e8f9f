package gateway

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/propagation"

	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/mcpserver"
	"github.com/itx/itx/internal/wire/rpc"
)

const maxMCPBytes = 4 << 20

type mcpRef struct{}

// newMCP returns the handler of /mcp/{ref}, which serves each request by itself.
func newMCP(config Config) http.HandlerFunc {
	server := mcpserver.New(config.Conn, config.Version, func(ctx context.Context) string { return ctx.Value(mcpRef{}).(string) })
	// A wait holds up no stop: it ends with an error, and can be made again at another gateway.
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); !ok || call.Params == nil || call.Params.Name == "wait" {
				var release func()
				ctx, release = wait.Either(ctx, config.Draining)
				defer release()
			}
			return next(ctx, method, request)
		}
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server.Server }, &mcp.StreamableHTTPOptions{
		Stateless: true, PropagateRequestCancellation: true,
		DisableLocalhostProtection: true, // It would refuse a reverse proxy on this machine. See fromOtherSite.
	})
	return func(w http.ResponseWriter, r *http.Request) {
		if fromOtherSite(r) {
			WriteError(w, errs.Forbidden.Errorf("a page of another origin cannot use this route"))
			return
		}
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx = context.WithValue(rpc.WithAuthorization(ctx, r.Header.Get("Authorization")), mcpRef{}, r.PathValue("ref"))
		if err := server.Check(ctx); err != nil {
			WriteError(w, err)
			return
		}
		message, done, err := config.uploads.read(w, r, maxMCPBytes, config.uploads.bearer(ctx))
		defer done()
		if err != nil {
			WriteError(w, err)
			return
		}
		ctx, message = mcpserver.Detach(ctx, textfile.Decode(message))
		r = r.WithContext(ctx)
		r.Body = io.NopCloser(bytes.NewReader(message))
		handler.ServeHTTP(w, r)
	}
}

// fromOtherSite reports whether a request is a browser's, from a page of another origin, or of a name that has been
// made to resolve to this machine.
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
