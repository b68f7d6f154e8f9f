package auth

import (
	"context"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/itx/itx/internal/wire/errs"
)

// AuthorizationKey is the gRPC metadata key that carries a token.
const AuthorizationKey = "authorization"

// ErrNoToken is the error of a call that needs a token and has none.
var ErrNoToken error = errs.Unauthenticated.Errorf(`the call has no token; send "Authorization: Bearer TOKEN"`)

// WithAuthorization returns a context whose calls carry the value of an Authorization header, and no
// other metadata.
func WithAuthorization(ctx context.Context, header string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.MD{AuthorizationKey: {header}})
}

// Token returns the token that [WithAuthorization] put in ctx, or "". The "Bearer" scheme may be left out.
func Token(ctx context.Context) string {
	md, _ := metadata.FromOutgoingContext(ctx)
	if values := md[AuthorizationKey]; len(values) > 0 {
		scheme, token, ok := strings.Cut(values[0], " ")
		if !ok {
			return scheme
		}
		if strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(token)
		}
	}
	return ""
}

type depthKey struct{}

// WithDepth records that calls made with a token are already nested in this many calls of another deployment.
// The caller is trusted with the number, because it can only lower its own nesting limit.
func WithDepth(ctx context.Context, depth uint16) context.Context {
	return context.WithValue(ctx, depthKey{}, depth)
}

// Depth returns what [WithDepth] put in ctx, or zero.
func Depth(ctx context.Context) uint16 {
	depth, _ := ctx.Value(depthKey{}).(uint16)
	return depth
}
