// Package mcpcontext finds the context in which an MCP client works. In a project each client has one of its own,
// by the name that it gives, so that clients on one token do not share a workspace.
package mcpcontext

import (
	"cmp"
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// A place is the ref that a client was pointed at, and the client's name if the transport knows it.
type place struct{ ref, client string }

type placeKey struct{}

// With returns the context for a client's requests. client is its name, for a request that does not have it.
func With(ctx context.Context, ref, client string) context.Context {
	return context.WithValue(ctx, placeKey{}, place{ref, client})
}

// Ref returns the ref for the calls of a tool that [Resolve] has let through.
func Ref(ctx context.Context) string { return ctx.Value(placeKey{}).(place).ref }

// Check returns an error unless the caller of ctx reaches its ref.
func Check(ctx context.Context, conn grpc.ClientConnInterface) error {
	_, err := registryv1.NewIdentityServiceClient(conn).GetClientContext(ctx, &registryv1.GetClientContextRequest{Ref: Ref(ctx), Check: true})
	return err
}

// Resolve returns middleware that points each tool call at its client's context.
func Resolve(conn grpc.ClientConnInterface) mcp.Middleware {
	identities := registryv1.NewIdentityServiceClient(conn)
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			call, ok := request.(*mcp.CallToolRequest)
			if !ok || call.Params == nil {
				return next(ctx, method, request)
			}
			at := ctx.Value(placeKey{}).(place)
			if info := call.ClientInfo(); info != nil {
				at.client = cmp.Or(info.Name, at.client)
			}
			found, err := identities.GetClientContext(ctx, &registryv1.GetClientContextRequest{Ref: at.ref, Client: strings.ToValidUTF8(at.client, "")})
			if err != nil {
				failure := new(mcp.CallToolResult)
				failure.SetError(errs.From(err))
				return failure, nil
			}
			return next(With(ctx, found.GetContext(), at.client), method, request)
		}
	}
}
