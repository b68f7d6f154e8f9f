package dispatch

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// CheckWritable returns an error unless a call came by a handle through which its context can be changed.
// An alias is not one, and neither is a parent that the grant does not reach.
func CheckWritable(ctx context.Context, by value.Handle, verb string) error {
	switch {
	case by.Path[0] == Parent:
		return errs.Forbidden.Errorf("this parent is only for calling what it inherits, and takes no %s; use the context's own handle", verb)
	case auth.From(ctx).GetAuthor() != nil:
		return errs.Forbidden.Errorf("an alias lends a context's capabilities, and takes no %s", verb)
	}
	return nil
}

func (r *Rules) hasOwnerVerbs(path []string) bool {
	d := r.Set.Default(path[0])
	return d != nil && d.OwnerVerbs
}

// CheckOwnerVerbs returns an error if a path is under a default that is only for owners, and the grant is not one.
// doing is a phrase such as "shadowing".
func (r *Rules) CheckOwnerVerbs(grant *itxv1.Grant, doing string, path []string) error {
	if !r.hasOwnerVerbs(path) {
		return nil
	}
	return auth.RequireOwner(grant, doing+" "+path[0])
}

// CheckOverrules returns an error if an entry was provided with more access than a grant has. entry may be nil.
// verb says what the grant would do to it, such as "revoke".
func CheckOverrules(grant *itxv1.Grant, verb string, entry *registryv1.Provision) error {
	if entry == nil || auth.Overrules(grant, entry.GetProvided().GetInstaller()) {
		return nil
	}
	return errs.Forbidden.Errorf("a wider grant provided %q, and this one cannot %s it; extend the context and shadow it there", Dotted(entry.GetProvided().GetPath()), verb)
}

// NothingToRevoke returns the error that says why a call's origin has no entry of its own at the call's path.
func (r *Rules) NothingToRevoke(c *Call) error {
	for _, m := range r.List(c).Matches {
		switch {
		case !hasPrefix(c.Path, m.Path()):
		case m.Home == c.Origin:
			return errs.NotFound.Errorf("no entry at exactly %q; revoke %q, or shadow that part of it", Dotted(c.Path), strings.Join(m.Path(), "."))
		default:
			return errs.BadRequest.Errorf("%q is inherited from %s, and cannot be revoked here; shadow it with provideCapability, or gate it", Dotted(c.Path), c.From(m.Home))
		}
	}
	return errs.NotFound.Errorf("this context has no entry at %q; describe() lists those that it has", Dotted(c.Path))
}

// CheckDelete returns an error if a context has anything that the grant could not remove piece by piece.
func CheckDelete(at Context, grant *itxv1.Grant) error {
	// The platform installs a hosted context's narrowing and domain objects, on behalf of whoever made the context.
	guarded := slices.ContainsFunc(at.Guards(), func(g *registryv1.GuardInstalled) bool {
		return !MayLift(grant, g) && (!at.Created().GetHosted() || g.GetGuard().GetKind() != NarrowKind)
	})
	provided := slices.ContainsFunc(at.Entries(), func(p *registryv1.Provision) bool {
		return !auth.Overrules(grant, p.GetProvided().GetInstaller()) && p.GetProvided().GetDurableObject() == nil
	})
	if guarded || provided || !auth.Overrules(grant, at.Created().GetCreator()) {
		return errs.Forbidden.Errorf("a wider grant made, guarded or provided in the context %s, and only one as wide can delete it", at.Scope().GetContext())
	}
	return nil
}

// CheckReuse returns an error unless an existing context has the narrowing and the outer parent that a new one
// of the same name was asked to have.
func CheckReuse(existing Context, wanted *registryv1.ContextCreated) error {
	keys := func(g *registryv1.GuardInstalled) (keys []string) {
		for _, path := range g.GetCanonical() {
			keys = append(keys, Key(path.GetItems()))
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	}
	sameNarrowing := func(g *registryv1.GuardInstalled) bool {
		return g.GetGuard().GetKind() == NarrowKind && slices.Equal(keys(g), keys(wanted.GetNarrow())) && auth.AtLeastAsWide(g.GetInstaller(), wanted.GetNarrow().GetInstaller())
	}
	if wanted.GetNarrow() != nil && !slices.ContainsFunc(existing.Guards(), sameNarrowing) {
		return errs.Conflict.Errorf("the context %q exists, and is not narrowed to the same paths; change them with its guards.setAllow(paths), or choose another name", wanted.GetName())
	}
	if wanted.GetRemoteParent() != nil && !proto.Equal(wanted.GetRemoteParent(), existing.Created().GetRemoteParent()) ||
		wanted.GetWorkerParent() != nil && !proto.Equal(wanted.GetWorkerParent(), existing.Created().GetWorkerParent()) {
		return errs.Conflict.Errorf("the context %q exists, and has another parent; choose another name, or delete it", wanted.GetName())
	}
	return nil
}
