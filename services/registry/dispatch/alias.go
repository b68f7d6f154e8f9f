package dispatch

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// ErrAliasParent refuses a call that would climb from an aliased context to its parent.
var ErrAliasParent error = errs.Forbidden.Errorf("an alias lends its context, and not that context's parent")

// NewAlias returns the alias, for a path in home, of a handle that the grant reaches in the same project.
// It also returns the context that the alias leads to.
func (r *Rules) NewAlias(ctx context.Context, home Context, path []string, grant *itxv1.Grant, handle value.Handle) (*registryv1.Alias, Context, error) {
	origin, err := r.Resolve(ctx, grant, handle.Context)
	if err != nil {
		return nil, nil, err
	}
	c := &Call{Grant: grant, Origin: origin, Path: handle.Path}
	if err := c.Climb(); err != nil {
		return nil, nil, err
	}
	if len(c.Path) > 0 && IsKernel(c.Path[0]) {
		return nil, nil, errs.BadRequest.Errorf("%q is a verb of the kernel, and cannot be lent; provide a function that calls it", c.Path[0])
	}
	target := c.Handle(len(c.Path))
	if c.Origin == home && hasPrefix(target.Path, path) {
		return nil, nil, errs.BadRequest.Errorf("the alias %q would call itself; alias the handle under itx.parent, or give it another name", Dotted(path))
	}
	return &registryv1.Alias{Context: target.Context, Path: target.Path}, c.Origin, nil
}

// climbsOut reports whether a call through an alias of a context, with a remainder, would go to that context's parent.
func climbsOut(alias *registryv1.Alias, rest []string) bool {
	return len(rest) > 0 && rest[0] == Parent && !slices.ContainsFunc(alias.GetPath(), func(segment string) bool { return segment != Parent })
}

// FollowAlias returns where a call that matched an alias goes next, and ctx with the envelope that it goes under:
// the installer's grant for as long as the alias stands, with the caller as the author of the arguments.
func FollowAlias(ctx context.Context, c *Call, route *Route) (context.Context, value.Handle, error) {
	m := route.Match
	provided, rest := m.Entry.GetProvided(), c.Path[m.Length:]
	alias := provided.GetAlias()
	if climbsOut(alias, rest) {
		return nil, value.Handle{}, ErrAliasParent
	}
	caller := auth.From(ctx)
	lent := auth.At(auth.From(WithHop(ctx, c, route)), nil)
	lent.Grant, lent.Author = auth.Through(provided.GetInstaller(), c.Grant, m.Basis()), auth.Author(caller)
	if !auth.Overrules(lent.GetGrant(), lent.GetAuthor().GetGrant()) {
		// The installer has less access than the caller and chose where the call goes, so it must not borrow the caller's.
		lent.Author = &itxv1.Envelope{Grant: lent.GetGrant(), Origin: m.Home.Scope()}
	}
	return auth.With(ctx, lent), value.Handle{Context: alias.GetContext(), Path: slices.Concat(alias.GetPath(), rest)}, nil
}

// UnderAlias returns the result of a call through an alias, with each handle that lies under the alias's
// target rewritten to lie under the alias. The caller's grant may not reach the target itself.
func UnderAlias(c *Call, m Match, result value.Value) (value.Value, error) {
	alias := m.Entry.GetProvided().GetAlias()
	return result.Rewrite(func(kind value.Kind, tag value.Value) (value.Value, error) {
		if kind != value.KindHandle {
			return tag, nil
		}
		handle, err := tag.Handle()
		if err != nil || handle.Context != alias.GetContext() || !hasPrefix(handle.Path, alias.GetPath()) {
			return tag, err
		}
		under := c.Handle(m.Length).At(handle.Path[len(alias.GetPath()):]...)
		under.Disposable = handle.Disposable
		return under.Value(), nil
	})
}
