package dispatch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// A Held is a call that must wait for a person.
type Held struct {
	Gates []Gate
	// Reasons are sentences for the approver, where more than its path made a gate hold the call.
	Reasons []string
}

// GateIDs returns the ids of the gates that hold the call.
func (h *Held) GateIDs() []string { return idsOf(h.Gates) }

// A claim is what a gate makes of a call's arguments.
type claim struct {
	amount float64
	// doubt says why the gate counts as applying though its expressions did not say so.
	doubt string
	// boundless says that the call's amount is negative or unknown.
	boundless bool
}

// Judge applies a route's gates to a call, and returns nil if it may go now. It has then been counted, and has
// triggered the gates that wait for it. A call is neither held nor counted if its target is known to refuse it.
//
// A released call is not held again, and is refused if its target or its gates are not those that the approver saw.
func (r *Rules) Judge(ctx context.Context, c *Call, route *Route) (held *Held, err error) {
	if was := c.Released.GetProvisionId(); was != "" && !strings.HasPrefix(route.Provisions()+" ", was+" ") {
		return nil, errs.Forbidden.Errorf("%q was revoked or replaced while the call waited, so the call was not made", Dotted(c.Path)).Because(errs.Revoked)
	}
	asks := route.Asks && c.Released == nil && !c.Permitted
	if route.navigates || !asks && len(route.Gates)+len(route.triggers) == 0 {
		return nil, nil // The gates see each call that is made on a handle.
	}
	gates, claims, err := examiner{r}.claims(ctx, c, route)
	if err != nil {
		return nil, err
	}
	if asks || len(gates)+len(route.triggers) > 0 {
		if err := r.validate(ctx, route); err != nil {
			return nil, err
		}
	}
	key := callKey(ctx, c)
	err = r.remember(ctx, c, route, gates, func(histories []History) (bool, error) {
		held = new(Held)
		for i, gate := range gates {
			guard := gate.GetGuard()
			switch applies, why := claims[i].applies(guard, histories[i], key); {
			case !applies:
			case guard.GetVerdict() == Deny:
				return false, errDenied(guard, c.Path, why)
			case c.Released == nil:
				held.Gates = append(held.Gates, gate)
				if why != "" {
					held.Reasons = append(held.Reasons, fmt.Sprintf("The gate on %q holds the call, since %s.", Dotted(guard.GetPath()), why))
				}
			case !slices.Contains(c.Released.GetGuardIds(), guard.GetId()):
				return false, errs.Forbidden.Errorf("a new gate covers %q since the call was held, or a gate's history has changed, so the call was not made; make it again", Dotted(c.Path))
			}
		}
		if asks || len(held.Gates) > 0 {
			return false, nil
		}
		held = nil
		for i, gate := range gates {
			if gate.GetGuard().GetLimit() != nil {
				histories[i].Count(key, claims[i].amount, c.Released != nil)
				c.Counted = append(c.Counted, gate.GetGuard().GetId())
			}
		}
		return true, nil
	})
	return held, err
}

// callKey names a call of a durable run, or is "" for any other. One key may cover several requests of a mount.
func callKey(ctx context.Context, c *Call) string {
	key := strings.TrimRight(auth.From(ctx).GetCallKey(), Again)
	if key == "" {
		return ""
	}
	return key + "\n" + Key(c.Path) + string(value.Array(c.Args...))
}

// Again is added to the key of a call that has been released or redirected, since it may then need another approval.
const Again = "+"

// applies reports whether a gate's verdict applies to a call that its condition selects.
func (cl claim) applies(gate *registryv1.Guard, history History, key string) (_ bool, why string) {
	var reasons []string
	if cl.doubt != "" {
		reasons = append(reasons, cl.doubt)
	}
	if len(gate.GetAfter()) > 0 {
		if !history.Triggered() {
			return false, ""
		}
		var paths []string
		for _, path := range gate.GetAfter() {
			paths = append(paths, Dotted(path.GetItems()))
		}
		reasons = append(reasons, fmt.Sprintf("%.300s has been called", strings.Join(paths, " or ")))
	}
	if limit := gate.GetLimit(); limit != nil {
		// A call that is made again meets the verdict that it met at first.
		counted, approved := history.Counted(key)
		if counted && (!approved || gate.GetVerdict() == Deny) || !counted && !cl.boundless && history.Fits(cl.amount) {
			return false, ""
		}
		if !cl.boundless {
			reasons = append(reasons, fmt.Sprintf("it would pass the limit of %.15g in %d ms", limit.GetMax(), limit.GetWindowMs()))
		}
	}
	return true, strings.Join(reasons, ", and ")
}

// validate returns the error that a call is sure to meet on its way, or at its target.
func (r *Rules) validate(ctx context.Context, route *Route) error {
	last := route.last()
	c := *last.call
	c.Args = route.call.Args
	switch {
	case route.doomed != nil:
		return route.doomed
	case !last.Found():
		return r.Miss(&c, *last)
	}
	call, err := r.Deliverable(ctx, &c, last.Match)
	if err == nil && last.Member != nil {
		err = last.Member.Check(c.Args)
	}
	if err == nil {
		err = r.checkMethod(&c, last.Match, false)
	}
	if validator, ok := r.targetOf(last.Match, &call).(capability.Validator); ok && err == nil {
		err = validator.Validate(ctx, call)
	}
	return err
}

// targetOf returns the default or the entrypoint that answers a call, or nil. It gives the call of an entrypoint its mount.
func (r *Rules) targetOf(m Match, call *capability.Call) capability.Capability {
	if m.Default != nil {
		return m.Default.Capability
	}
	provided := m.Entry.GetProvided()
	if provided.GetLoopback() == nil {
		return nil
	}
	call.Mount = &capability.Mount{Props: value.Value(provided.GetLoopback().GetProps()), Home: m.Home.Scope(), Installer: provided.GetInstaller()}
	return r.Set.Entrypoints[provided.GetLoopback().GetEntrypoint()]
}

// checkMethod returns an error if a default answers, and has no method at the call's path or, with under, below it.
func (r *Rules) checkMethod(c *Call, m Match, under bool) error {
	lister, ok := r.defaultAt(c.Path).(capability.Lister)
	if !ok || m.Default == nil {
		return nil
	}
	canonical, _ := r.canonical(c.Origin.Scope(), c.Path, nil)
	methods, rest := lister.MethodsAt(canonical[1:])
	if methods == nil {
		return nil
	}
	return methods.CheckPath(c.Path[:max(len(c.Path)-len(rest), 1)], rest, under)
}
