package dispatch

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The kinds of guard, a gate's verdicts, and the value of `per` that keeps a history for each child.
const (
	GateKind   = "gate"
	NarrowKind = "narrow"
	Deny       = "deny"
	Hold       = "hold"
	PerChild   = "child"
)

const gateDenied errs.Reason = "gate-denied"

// ErrApprover refuses an approver's token anything but approvals.
var ErrApprover error = errs.Forbidden.Errorf("an approver's token can only see and decide approvals")

// guarded reports whether a context or one of its ancestors has a guard.
func guarded(at Context) bool {
	for ; at != nil; at = at.Parent() {
		if len(at.Guards()) > 0 {
			return true
		}
	}
	return false
}

// pass takes a call, under all the names that its route has, past every guard from its context up to its project.
func (r *Rules) pass(c *Call, route *Route) (refusal error) {
	if !r.openTo(c.Grant, c.Path) {
		return ErrApprover
	}
	for at := c.guardedFrom(); at != nil; at = at.Parent() {
		for _, installed := range at.Guards() {
			for _, listed := range installed.GetCanonical() {
				path := listed.GetItems()
				route.Partly = route.Partly || route.Home != nil && len(path) > route.Length && hasPrefix(path, c.Path[:route.Length])
				if route.undecided && !auth.IsConfined(installed.GetInstaller()) && !installed.GetForConfined() && anyEqual(route.spellings, path) {
					route.undecided = false
				}
			}
			if r.narrows(c, installed) {
				r.passNarrowing(c, route, at, installed)
			} else if installed.GetGuard().GetKind() == GateKind {
				refusal = cmp.Or(refusal, passGate(c, route, Gate{installed, at}))
			}
		}
	}
	return refusal
}

// narrows reports whether a guard is a narrowing that binds a call. None binds an owner who sets the context up, or
// the requests of a mount whose installer could widen it.
func (r *Rules) narrows(c *Call, g *registryv1.GuardInstalled) bool {
	if g.GetGuard().GetKind() != NarrowKind || c.Mounted && auth.Overrules(c.Grant, g.GetInstaller()) {
		return false
	}
	d := r.Set.Default(c.Path[0])
	return d == nil || !d.Manages && !d.OwnerVerbs || !c.Grant.GetOwner()
}

func (r *Rules) passNarrowing(c *Call, route *Route, at Context, installed *registryv1.GuardInstalled) {
	canonical, navigates := r.canonical(c.guardedFrom().Scope(), c.Path, c.Args)
	inherits := slices.ContainsFunc(installed.GetCanonical(), func(listed *registryv1.Path) bool {
		allowed := listed.GetItems()
		return hasPrefix(canonical, allowed) || anyHasPrefix(route.spellings, allowed) || navigates && hasPrefix(allowed, canonical) ||
			route.navigates && slices.ContainsFunc(route.spellings, func(handle []string) bool { return hasPrefix(allowed, handle) })
	})
	if !inherits {
		route.ceiling = max(route.ceiling, depth(at))
		return
	}
	if route.Default != nil && route.Default.Shareable && len(canonical) >= dataSegments {
		if data := canonical[:dataSegments]; !auth.ReachesPath(c.Grant, data[dataSegments-1]) && shares(installed, data) {
			route.Shared = &itxv1.Basis{Context: at.Scope().GetContext(), Path: data}
		}
	}
}

func passGate(c *Call, route *Route, gate Gate) error {
	guard := gate.GetGuard()
	// A hold shows the call to whoever set it, so it does not apply to a caller with more access.
	if guard.GetVerdict() != Deny && !auth.Overrules(gate.GetInstaller(), c.Grant) {
		return nil
	}
	reach := func(paths []*registryv1.Path) (now, later bool) {
		for _, path := range paths {
			n, l := route.reach(c.Path, path.GetItems())
			now, later = now || n, later || l
		}
		return now, later
	}
	if now, later := reach(gate.GetTriggers()); now || later {
		route.triggers = append(route.triggers, gate)
	}
	now, later := reach(gate.GetCanonical())
	now = now || hasPrefix(c.Path, guard.GetPath())
	switch always := guard.GetCondition() == "" && !Remembers(guard); {
	case !now && !later:
	case always && guard.GetVerdict() == Deny:
		return errDenied(guard, c.Path, "")
	case later && (!now || !always):
		return errs.Forbidden.Errorf("the gate on %q must see each call, and would not see those that %q makes later", Dotted(guard.GetPath()), Dotted(c.Path)).
			Because(gated).With("guardId", guard.GetId())
	default:
		route.Gates = append(route.Gates, gate)
	}
	return nil
}

// Remembers reports whether a gate depends on the calls that went before.
func Remembers(gate *registryv1.Guard) bool {
	return gate.GetLimit() != nil || len(gate.GetAfter()) > 0
}

// openTo reports whether a kind of grant may call a path at all.
func (r *Rules) openTo(grant *itxv1.Grant, path []string) bool {
	if grant.GetKind() != auth.Approver {
		return true
	}
	d := r.Set.Default(path[0])
	return d != nil && d.ForApprovers
}

// errDenied takes why, if it is not empty, as the end of a sentence.
func errDenied(gate *registryv1.Guard, path []string, why string) error {
	if why != "" {
		why = ", since " + why
	}
	return errs.Forbidden.Errorf("the gate on %q denies the call of %q%s; whoever installed it can lift it", Dotted(gate.GetPath()), Dotted(path), why).
		Because(gateDenied).With("guardId", gate.GetId())
}

// gated is the reason for refusing a call that a gate cannot see.
const gated errs.Reason = "gated"

// Admit applies the guards to an RPC that does what the default at a path would. An RPC cannot be held, counted or
// judged by its arguments, so a gate that would do so refuses it.
func (r *Rules) Admit(ctx context.Context, from Context, grant *itxv1.Grant, path []string) (*registryv1.AdmitResponse, error) {
	admitted := &registryv1.AdmitResponse{Origin: from.Scope(), Unguarded: !guarded(from) && grant.GetKind() != auth.Approver}
	if admitted.GetUnguarded() {
		return admitted, nil
	}
	c, steps := &Call{Grant: grant, Origin: from, Path: path}, 0
	route := &Route{Match: Match{Default: r.Set.Default(path[0]), Length: 1}, call: c}
	if err := cmp.Or(r.name(ctx, route, 0, &steps, true), r.pass(c, route)); err != nil {
		return nil, err
	}
	if route.ceiling > 0 {
		return nil, errNarrowed(path)
	}
	if route.Shared != nil {
		admitted.Shared = Share(grant, route.Shared)
	}
	return admitted, r.remember(ctx, c, route, route.Gates, func(histories []History) (bool, error) {
		for i, gate := range route.Gates {
			if guard := gate.GetGuard(); len(guard.GetAfter()) == 0 || guard.GetLimit() != nil || histories[i].Triggered() {
				return false, errs.Forbidden.Errorf("the gate on %q must see this call; make it through the handle, or with Invoke", Dotted(guard.GetPath())).
					Because(gated).With("guardId", guard.GetId())
			}
		}
		return true, nil
	})
}
