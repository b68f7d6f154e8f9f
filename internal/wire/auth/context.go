package auth

import (
	"context"
	"strings"

	"google.golang.org/grpc/metadata"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/errs"
)

type envelopeKey struct{}

// With returns a context whose calls, to any service, carry an envelope. The envelope must not change.
func With(ctx context.Context, e *itxv1.Envelope) context.Context {
	return context.WithValue(ctx, envelopeKey{}, e)
}

// From returns the envelope of a call, or nil before it is authenticated.
func From(ctx context.Context) *itxv1.Envelope {
	e, _ := ctx.Value(envelopeKey{}).(*itxv1.Envelope)
	return e
}

// At returns a copy of e with another origin.
func At(e *itxv1.Envelope, origin *itxv1.Scope) *itxv1.Envelope {
	return &itxv1.Envelope{
		Grant: e.GetGrant(), Origin: origin, Author: e.GetAuthor(),
		Depth: e.GetDepth(), Trail: e.GetTrail(), ExecutionId: e.GetExecutionId(), Runs: e.GetRuns(), Session: e.GetSession(),
		AgentWaits: e.GetAgentWaits(), AgentRun: e.GetAgentRun(), CallKey: e.GetCallKey(), Asker: e.GetAsker(), Hops: e.GetHops(),
	}
}

// IsConfinedTokensOwn reports whether a request came straight from the holder of a confined token.
func IsConfinedTokensOwn(e *itxv1.Envelope) bool { return e.GetDirect() && IsConfined(e.GetGrant()) }

// Author returns the envelope of whoever chose a call's arguments. A call through an alias has the installer's
// grant for the alias's target only. What the arguments name, such as a secret or a receiver, is checked against the author.
func Author(e *itxv1.Envelope) *itxv1.Envelope {
	if e.GetAuthor() != nil {
		return e.GetAuthor()
	}
	return e
}

// Asker returns the envelope of whoever first asked for a call, whichever mounts and aliases carried it.
func Asker(e *itxv1.Envelope) *itxv1.Envelope {
	for e.GetAsker() != nil {
		e = e.GetAsker()
	}
	return Author(e)
}

// Source returns the source of the events that a call appends.
func Source(e *itxv1.Envelope) *streamsv1.Source {
	author := Author(e)
	source := &streamsv1.Source{
		Kind: author.GetGrant().GetKind(), TokenId: author.GetGrant().GetTokenId(),
		Person: author.GetGrant().GetPerson(), Agent: author.GetGrant().GetAgent(),
		ExecutionId: e.GetExecutionId(), Trail: e.GetTrail(),
	}
	if origin := author.GetOrigin(); origin.GetContext() != origin.GetProject() {
		source.Context = origin.GetContext()
	}
	return source
}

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

type resourceKey struct{}

// WithResource records the path of the MCP URL that a token was sent to. A token that is for one resource is refused
// without it.
func WithResource(ctx context.Context, path string) context.Context {
	return context.WithValue(ctx, resourceKey{}, path)
}

// Resource returns what [WithResource] put in ctx, or "".
func Resource(ctx context.Context) string {
	path, _ := ctx.Value(resourceKey{}).(string)
	return path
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
