package dispatch

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// newGuard returns a guard over some paths, as a grant installs it from a context.
func (r *Rules) newGuard(from Context, grant *itxv1.Grant, guard *registryv1.Guard, paths []*registryv1.Path) *registryv1.GuardInstalled {
	installed := &registryv1.GuardInstalled{Guard: guard, Installer: auth.Installed(grant, from.Scope().GetProject())}
	installed.Installer.Owner = grant.GetOwner() // This only decides who may lift it: a guard makes no calls.
	for _, path := range paths {
		canonical, _ := r.canonical(from.Scope(), path.GetItems(), nil)
		installed.Canonical = append(installed.Canonical, &registryv1.Path{Items: canonical})
	}
	return installed
}

// NewNarrowing returns the guard of a child of parent that inherits only some paths.
func (r *Rules) NewNarrowing(id string, parent Context, grant *itxv1.Grant, allow []*registryv1.Path) (*registryv1.GuardInstalled, error) {
	for i, path := range allow {
		if err := CheckEntryPath(path.GetItems()); err != nil {
			return nil, errs.From(err).Prefixf("allow[%d]", i)
		}
	}
	return r.newGuard(parent, grant, &registryv1.Guard{Id: id, Kind: NarrowKind, Allow: allow}, allow), nil
}

// NewGate returns the gate that a request asks for, or an error if the grant may not set it there.
func (r *Rules) NewGate(ctx context.Context, id string, at Context, grant *itxv1.Grant, request *registryv1.GateRequest) (*registryv1.GuardInstalled, error) {
	path, err := PathOf(request)
	if err != nil {
		return nil, err
	}
	if r.hasOwnerVerbs(path) && request.GetVerdict() == Hold {
		return nil, errs.BadRequest.Errorf("calls of %q cannot be held: an approval would journal their keys, and could not grant the owner verbs; deny them", path[0])
	}
	if !auth.IsConfined(grant) {
		if err := r.CheckOwnerVerbs(grant, "gating", path); err != nil {
			return nil, err
		}
	}
	if request.GetCondition() != "" {
		if _, err := r.Compile(request.GetCondition()); err != nil {
			return nil, err
		}
	}
	spellings, err := r.gateSpellings(ctx, &Call{Grant: grant, Origin: at, Path: path})
	if err != nil {
		return nil, err
	}
	return r.newGuard(at, grant, &registryv1.Guard{
		Id: id, Kind: GateKind, Path: path, Verdict: request.GetVerdict(), Condition: request.GetCondition(), TimeoutMs: request.GetTimeoutMs(),
	}, spellings), nil
}

// gateSpellings returns the paths that a gate keeps covering, whatever is provided there later. Under an entry
// that lists its members, it refuses a gate that would cover none.
func (r *Rules) gateSpellings(ctx context.Context, c *Call) ([]*registryv1.Path, error) {
	paths := []*registryv1.Path{{Items: c.Path}}
	members, err := r.membersOf(ctx, c, r.Lookup(c))
	if err != nil || members == nil || members.hidden() {
		return paths, err
	}
	if !members.anyUnderPath() && !slices.ContainsFunc(r.visible(c).Matches, func(m Match) bool { return hasPrefix(m.Path(), c.Path) }) {
		return nil, members.miss().Prefixf("the gate would cover nothing")
	}
	for _, spelling := range members.spellings() {
		paths = append(paths, &registryv1.Path{Items: spelling})
	}
	return paths, nil
}

// mayLift reports whether a grant has at least the access of whoever installed a guard.
func mayLift(grant *itxv1.Grant, guard *registryv1.GuardInstalled) bool {
	return auth.AtLeastAsWide(grant, guard.GetInstaller()) && (grant.GetOwner() || !guard.GetInstaller().GetOwner())
}

// CheckLift reports whether a context has the guard with an id, and returns an error if the grant may not lift it there.
func CheckLift(at Context, grant *itxv1.Grant, id string) (found bool, err error) {
	for home := at; home != nil; home = home.Parent() {
		for _, guard := range home.Guards() {
			switch {
			case guard.GetGuard().GetId() != id:
			case home != at:
				return false, errs.Forbidden.Errorf("the guard is inherited from %s, and can be lifted only there", home.Scope().GetContext())
			case !mayLift(grant, guard):
				return true, errs.Forbidden.Errorf("a wider grant installed this guard, and only one as wide can lift it")
			default:
				return true, nil
			}
		}
	}
	return false, nil
}
