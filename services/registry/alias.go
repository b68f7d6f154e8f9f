package registry

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// aliasOf returns the alias that stands for a handle, which the grant must reach, in a context.
func (s *Service) aliasOf(ctx context.Context, home *node, grant *itxv1.Grant, handle value.Handle) (*registryv1.Alias, *node, error) {
	project, err := s.projectOf(ctx, grant, handle.Context)
	if err != nil {
		return nil, nil, err
	}
	if project != home.scope.GetProject() {
		return nil, nil, errs.BadRequest.Errorf("the handle is of another project, and an alias runs as a member of its own; use remote.mount with a token of that project")
	}
	c := &call{grant: grant, path: handle.Path}
	if c.origin, err = s.resolve(ctx, grant, handle.Context); err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(checkPath(c.path), c.climb()); err != nil {
		return nil, nil, err
	}
	if len(c.path) > 0 && s.isKernel(c.path[0]) {
		return nil, nil, errs.BadRequest.Errorf("%q is a verb of the kernel, and cannot be lent; provide a function that calls it", c.path[0])
	}
	return &registryv1.Alias{Context: c.origin.scope.GetContext(), Path: c.handle(len(c.path)).Path}, c.origin, nil
}

var errAliasParent error = errs.Forbidden.Errorf("an alias lends its context, and not that context's parent")

// callAlias calls what an alias stands for, as its installer. A handle in the result that lies under the
// alias's target comes back as one under the alias.
func (s *Service) callAlias(ctx context.Context, c *call, m match) (value.Value, error) {
	provided, rest := m.entry.GetProvided(), c.path[m.length:]
	alias := provided.GetAlias()
	if len(rest) > 0 && rest[0] == parentVerb && !slices.ContainsFunc(alias.GetPath(), func(segment string) bool { return segment != parentVerb }) {
		return "", errAliasParent
	}
	caller := auth.From(ctx)
	lent := auth.At(caller, nil)
	lent.Grant, lent.Author = provided.GetInstaller(), auth.Author(caller)
	if !auth.Overrules(lent.GetGrant(), lent.GetAuthor().GetGrant()) {
		// A narrower installer chose where the call goes, so it must not act with the caller's reach.
		lent.Author = &itxv1.Envelope{Grant: lent.GetGrant(), Origin: m.home.scope}
	}
	result, err := s.invokeAnywhere(auth.With(ctx, lent), alias.GetContext(), slices.Concat(alias.GetPath(), rest), c.args)
	if err != nil {
		return "", err
	}
	return result.Rewrite(func(kind value.Kind, tag value.Value) (value.Value, error) {
		if kind != value.KindHandle {
			return tag, nil
		}
		handle, err := tag.Handle()
		if err != nil || handle.Context != alias.GetContext() || !hasPrefix(handle.Path, alias.GetPath()) {
			return tag, err
		}
		under := c.handle(m.length).At(handle.Path[len(alias.GetPath()):]...)
		under.Disposable = handle.Disposable
		return under.Value(), nil
	})
}
