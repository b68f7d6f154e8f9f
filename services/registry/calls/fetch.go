package calls

import (
	"context"
	"io"
	"slices"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
)

// Fetch implements [capability.Fetcher].
func (r *Router) Fetch(ctx context.Context, mount *capability.Mount, request value.Request) (value.Response, io.ReadCloser, error) {
	caller := auth.From(ctx)
	own := auth.At(caller, caller.GetOrigin())
	own.Session = r.Sessions.Own()
	request.Headers = append(slices.Clip(request.Headers), [2]string{capability.LiteralBody, "1"})
	result, err := r.fetchAs(auth.With(ctx, own), mount, []value.Value{request.Value()})
	if err != nil {
		return value.Response{}, nil, err
	}
	response, err := result.Response()
	if err != nil {
		return response, nil, errs.CapabilityError.Errorf("the shadow of fetch must return a Response")
	}
	body, err := r.Sessions.Body(ctx, response.Body)
	return response, body, err
}

// fetchAs makes a mount's own request: as its installer, past its home's guards, and to the `fetch` that the
// origin in ctx's envelope sees.
func (r *Router) fetchAs(ctx context.Context, mount *capability.Mount, args []value.Value) (_ value.Value, err error) {
	caller, installer := auth.From(ctx), mount.Installer
	if mount.Basis != nil {
		installer = auth.Through(installer, caller.GetGrant(), mount.Basis)
	}
	c := &dispatch.Call{Grant: installer, Path: []string{capability.Fetch}, Args: args, Mounted: mount.Provided}
	if c.Home, err = r.Tree.Context(ctx, installer, mount.Home.GetContext()); err != nil {
		return "", err
	}
	if c.Origin, err = r.Tree.Context(ctx, installer, caller.GetOrigin().GetContext()); errs.Is(err, errs.NotFound) {
		c.Origin, err = c.Home, nil
	}
	if err != nil {
		return "", err
	}
	own := auth.At(caller, c.Origin.Scope())
	own.Grant, own.Author, own.Asker, own.Hops = installer, nil, caller, nil
	// The secret "~/x" is that of the context being served, also through an alias.
	if served := caller.GetAuthor().GetOrigin(); served != nil && auth.ReachesContext(installer, served) {
		own.Author = &itxv1.Envelope{Grant: installer, Origin: served}
	}
	return r.Dispatch(auth.With(ctx, own), c)
}

// callFetch gives a request to the default `fetch`. If a gate has seen it, each redirect comes back to be seen too.
func (r *Router) callFetch(ctx context.Context, c *dispatch.Call, route *dispatch.Route, call capability.Call) (value.Value, error) {
	caller := auth.From(ctx)
	hops := caller.GetHops()
	// An alias that confined code made may have shown the approver any name.
	call.Approved = c.Released != nil ||
		!auth.IsConfined(c.Grant) && slices.ContainsFunc(hops, func(hop *itxv1.Hop) bool { return len(hop.GetApproved()) > 0 })
	if len(route.Gates) > 0 || slices.ContainsFunc(hops, (*itxv1.Hop).GetGated) {
		call.Again = func(ctx context.Context, args []value.Value) (value.Value, error) {
			again := auth.At(caller, nil)
			again.Depth, again.Hops = caller.GetDepth()-1, nil
			if again.GetCallKey() != "" {
				again.CallKey += dispatch.Again
			}
			if len(hops) == 0 {
				return r.Dispatch(auth.With(ctx, again), c.With(args))
			}
			first := hops[0]
			again.Grant, again.Author = first.GetGrant(), nil
			again.Depth -= min(again.GetDepth(), uint32(len(hops))) //nolint:gosec // The depth bounds them.
			return r.invoke(auth.With(ctx, again), first.GetContext(), &dispatch.Call{Path: first.GetPath(), Args: args})
		}
	}
	return route.Default.Capability.Call(dispatch.WithHop(ctx, c, route), call)
}
