package dispatch

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// The kinds of guard, and a gate's verdicts.
const (
	GateKind   = "gate"
	NarrowKind = "narrow"
	Deny       = "deny"
	Hold       = "hold"
)

// ErrApprover refuses an approver's token anything but approvals.
var ErrApprover error = errs.Forbidden.Errorf("an approver's token can only see and decide approvals")

// A Route is what answers a call, and what the guards make of the call's path.
type Route struct {
	Match
	// Gates cover the path, and either hold the call or depend on its arguments. [Rules.Judge] applies them.
	Gates []*registryv1.Guard

	// ceiling is the depth of the deepest narrowed context that does not inherit the path, or zero.
	ceiling int
	// navigates says that the default for the path would only return a handle.
	navigates bool
}

// canonical returns the one spelling of a path that guards match. args is nil for the path of a guard.
func (r *Rules) canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	if d := r.Set.Default(path[0]); d != nil {
		if speller, ok := d.Capability.(capability.Canonicalizer); ok {
			rest, navigates := speller.Canonical(origin, path[1:], args)
			return slices.Concat(path[:1], rest), navigates
		}
	}
	return path, false
}

// Route finds what answers a call, and returns an error if a gate denies its path outright.
//
// If a listed member answers, the guards see every spelling of its name. The names come from the matched entry
// only, so another entry cannot add a spelling that skips a guard.
func (r *Rules) Route(ctx context.Context, c *Call) (Route, error) {
	from := cmp.Or(c.Home, c.Origin)
	// A narrowing may hide the entry that was found. Then lookup runs again below it, and may find other spellings.
	for ceiling := 0; ; {
		m := r.lookup(c, ceiling)
		var members *members
		if m.Entry != nil && guarded(from) {
			var err error
			if members, err = r.membersOf(ctx, c, m); err != nil {
				return Route{}, err
			}
		}
		route, err := r.pass(from, c.Grant, c.Path, c.Args, members.spellings())
		if err != nil || route.ceiling <= ceiling {
			route.Match, route.ceiling = m, ceiling
			return route, err
		}
		ceiling = route.ceiling
	}
}

// guarded reports whether a context or one of its ancestors has a guard.
func guarded(at Context) bool {
	for ; at != nil; at = at.Parent() {
		if len(at.Guards()) > 0 {
			return true
		}
	}
	return false
}

// pass takes a path past every guard from a context up to its project, and returns a route with no Match.
// A guard that covers one of the path's other spellings covers the path.
func (r *Rules) pass(from Context, grant *itxv1.Grant, path []string, args []value.Value, spellings [][]string) (route Route, err error) {
	if !r.openTo(grant, path) {
		return route, ErrApprover
	}
	var canonical []string
	for at := from; at != nil; at = at.Parent() {
		for _, installed := range at.Guards() {
			if canonical == nil {
				canonical, route.navigates = r.canonical(from.Scope(), path, args)
			}
			guard := installed.GetGuard()
			covers := slices.ContainsFunc(installed.GetCanonical(), func(listed *registryv1.Path) bool {
				return hasPrefix(canonical, listed.GetItems()) || anyHasPrefix(spellings, listed.GetItems()) ||
					guard.GetKind() == NarrowKind && route.navigates && hasPrefix(listed.GetItems(), canonical)
			})
			switch {
			case guard.GetKind() == NarrowKind:
				if !covers {
					route.ceiling = max(route.ceiling, depth(at))
				}
			case !covers && !hasPrefix(path, guard.GetPath()):
			case guard.GetVerdict() == Deny && guard.GetCondition() == "":
				return route, errDenied(guard, path)
			// A hold shows the call to whoever set it, so it does not apply to a caller with more access.
			case guard.GetVerdict() == Deny || auth.Overrules(installed.GetInstaller(), grant):
				route.Gates = append(route.Gates, guard)
			}
		}
	}
	return route, nil
}

// openTo reports whether a kind of grant may call a path at all.
func (r *Rules) openTo(grant *itxv1.Grant, path []string) bool {
	if grant.GetKind() != auth.Approver {
		return true
	}
	d := r.Set.Default(path[0])
	return d != nil && d.ForApprovers
}

func errDenied(gate *registryv1.Guard, path []string) error {
	return errs.Forbidden.Errorf("the gate on %q denies the call of %q; whoever installed it can lift it", Dotted(gate.GetPath()), Dotted(path)).
		Because("gate-denied").With("guardId", gate.GetId())
}

// Admit applies the guards to an RPC that does what the default at a path would. An RPC cannot be held or judged
// by its arguments, so any gate that covers the path refuses it. unguarded says that every other path would pass too.
func (r *Rules) Admit(from Context, grant *itxv1.Grant, path []string) (unguarded bool, err error) {
	unguarded = !guarded(from) && grant.GetKind() != auth.Approver
	route, err := r.pass(from, grant, path, nil, nil)
	switch {
	case err != nil:
		return false, err
	case route.ceiling > 0:
		return false, errNarrowed(path)
	case len(route.Gates) > 0:
		gate := route.Gates[0]
		return false, errs.Forbidden.Errorf("the gate on %q must see this call; make it through the handle, or with Invoke", Dotted(gate.GetPath())).
			Because("gated").With("guardId", gate.GetId())
	}
	return unguarded, nil
}

// Judge applies a route's gates to the call's arguments, and returns those that hold it. A released call is not
// held again, and is refused if its target or its gates are not those that the approver saw.
func (r *Rules) Judge(c *Call, route Route) (holds []*registryv1.Guard, err error) {
	if c.Released != nil && c.Released.GetProvisionId() != route.ID() {
		return nil, errs.Forbidden.Errorf("%q was revoked or replaced while the call waited, so the call was not made", Dotted(c.Path))
	}
	if route.navigates && route.Default != nil {
		return nil, nil // The gates see each call that is made on the handle.
	}
	for _, gate := range route.Gates {
		switch {
		case !r.applies(gate, c.Args):
		case gate.GetVerdict() == Deny:
			return nil, errDenied(gate, c.Path)
		case c.Released == nil:
			holds = append(holds, gate)
		case !slices.Contains(c.Released.GetGuardIds(), gate.GetId()):
			return nil, errs.Forbidden.Errorf("a new gate covers %q since the call was held, so the call was not made", Dotted(c.Path))
		}
	}
	return holds, nil
}

// applies fails closed: it reports false only if the gate's condition evaluates to false.
func (r *Rules) applies(gate *registryv1.Guard, args []value.Value) bool {
	if gate.GetCondition() == "" {
		return true
	}
	compiled, err := r.Compile(gate.GetCondition())
	if err != nil {
		return true
	}
	data, err := value.Array(args...).RewriteLive(func(value.Live) (value.Value, error) { return value.Null, nil })
	if err == nil {
		data, err = data.Plain()
	}
	return err != nil || compiled.MayHold(map[string]func() value.Value{"args": func() value.Value { return data }})
}
