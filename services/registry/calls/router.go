// Package calls carries a call from a handle to its target. Package dispatch decides where it goes and whether it
// may; this package holds it for approval, delivers it and counts it. Start reading at [Router.Dispatch].
package calls

import (
	"context"
	"errors"
	"log/slog"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/stored"
	"github.com/itx/itx/services/registry/tree"
)

// A Verb answers a call whose path starts with one of [dispatch.Verbs].
type Verb func(ctx context.Context, c *dispatch.Call) (value.Value, error)

// A Router makes the calls of the projects that one replica holds.
type Router struct {
	Tree      *tree.Tree
	Rules     *dispatch.Rules
	Verbs     map[string]Verb
	Sessions  *live.Table
	Editor    *entries.Editor
	Providers *entries.Providers
	Code      *stored.Runtime
	// CheckToken returns FORBIDDEN if the token that a grant came from, or any of its bases, has ended.
	CheckToken func(ctx context.Context, grant *itxv1.Grant, project string) error
	Usage      Usage

	Registry registryv1.RegistryServiceClient
	Streams  streamsv1.StreamsServiceClient
	Holds    egressv1.HoldServiceClient
	Log      *slog.Logger
}

// Usage counts calls.
type Usage interface {
	// Answered sees each call that reached a capability.
	Answered(ctx context.Context, c *dispatch.Call, m dispatch.Match, took time.Duration, result value.Value, err error)
	// Denied sees each call that a gate, a narrowing or an approver kept from its capability.
	Denied(ctx context.Context, c *dispatch.Call, m dispatch.Match, err error)
}

// Invoke implements [registryv1.RegistryServiceServer].
func (r *Router) Invoke(ctx context.Context, request *registryv1.InvokeRequest) (*registryv1.InvokeResponse, error) {
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return nil, errs.From(err).Prefixf("args")
	}
	result, err := r.invoke(ctx, request.GetRef(), &dispatch.Call{Path: request.GetPath(), Args: args})
	return &registryv1.InvokeResponse{Result: string(result)}, err
}

// invokeAnywhere makes a call here if this replica holds its project, and else at the holder.
func (r *Router) invokeAnywhere(ctx context.Context, ref string, path []string, args []value.Value) (value.Value, error) {
	result, err := r.invoke(ctx, ref, &dispatch.Call{Path: path, Args: args})
	if !errors.Is(err, shard.ErrMoved) {
		return result, err
	}
	if err := reached(ctx, capability.Step{}); err != nil {
		return "", err
	}
	r.Sessions.Announce(auth.From(ctx).GetSession())
	reply, err := r.Registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: ref, Path: path, Args: string(value.Array(args...))})
	return value.Value(reply.GetResult()), err
}

// invoke makes a call on the handle of a ref, under the grant in ctx.
func (r *Router) invoke(ctx context.Context, ref string, c *dispatch.Call) (result value.Value, err error) {
	caller := auth.From(ctx)
	c.Grant = caller.GetGrant()
	if c.Origin, err = r.Tree.Context(ctx, c.Grant, ref); err != nil {
		return "", err
	}
	if result, err = r.Dispatch(ctx, c); err != nil || caller.GetSession() != "" {
		return result, err
	}
	return r.Sessions.Inline(ctx, result) // A caller with no session could not come back for a streamed body.
}

// Dispatch makes a call. If it returns shard.ErrMoved, nothing was done.
func (r *Router) Dispatch(ctx context.Context, c *dispatch.Call) (value.Value, error) {
	if len(c.Path) == 0 {
		return "", errs.BadRequest.Errorf("the path is empty; a context is not a function, so name one of its capabilities")
	}
	if err := c.Climb(); err != nil {
		return "", err
	}
	if len(c.Path) == 0 {
		return c.Handle(0).Value(), nil
	}
	ctx, err := dispatch.Nest(ctx, c.Origin.Scope(), c.Path)
	if err != nil {
		return "", err
	}
	if len(c.Grant.GetBases()) > 0 {
		if err := r.CheckToken(ctx, c.Grant, c.Origin.Scope().GetProject()); err != nil {
			return "", err
		}
	}
	if verb := r.Verbs[c.Path[0]]; verb != nil {
		if err := reached(ctx, capability.Step{Path: c.Path, Args: c.Args, Builtin: true}); err != nil {
			return "", err
		}
		return verb(ctx, c)
	}
	if c.Grant.GetPlatform() {
		// The platform's own subscriptions go straight to a default: no tenant may shadow or gate them.
		return r.deliver(ctx, c, &dispatch.Route{Match: dispatch.Match{Default: r.Rules.Set.Default(c.Path[0]), Length: 1}})
	}
	return r.answer(ctx, c)
}
