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
	result, err := r.fetchAs(auth.With(ctx, own), mount.Home, mount.Installer, []value.Value{request.Value()})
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
func (r *Router) fetchAs(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, args []value.Value) (_ value.Value, err error) {
	caller := auth.From(ctx)
	c := &dispatch.Call{Grant: installer, Path: []string{capability.Fetch}, Args: args}
	if c.Home, err = r.Tree.Context(ctx, installer, home.GetContext()); err != nil {
		return "", err
	}
	if c.Origin, err = r.Tree.Context(ctx, installer, caller.GetOrigin().GetContext()); errs.Is(err, errs.NotFound) {
		c.Origin, err = c.Home, nil
	}
	if err != nil {
		return "", err
	}
	own := auth.At(caller, c.Origin.Scope())
	own.Grant, own.Author = installer, nil
	// The secret "~/x" is that of the context being served, also through an alias.
	if served := caller.GetAuthor().GetOrigin(); served != nil && auth.ReachesContext(installer, served) {
		own.Author = &itxv1.Envelope{Grant: installer, Origin: served}
	}
	return r.Dispatch(auth.With(ctx, own), c)
}
