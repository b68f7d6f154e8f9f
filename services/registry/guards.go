package registry

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// The kinds of guard, and a gate's verdicts.
const (
	gateKind   = "gate"
	narrowKind = "narrow"
	denyCalls  = "deny"
	holdCalls  = "hold"
)

var errApprover error = errs.Forbidden.Errorf("an approver's token can only see and decide approvals")

// A passage is what the guards make of a path.
type passage struct {
	// ceiling is the depth of the deepest narrowed context that does not inherit the path, or zero.
	ceiling int
	// gates are those that cover the path, and hold the call or depend on its arguments.
	gates []*registryv1.Guard
	// navigates says that the default for the path would only return a handle.
	navigates bool
	guarded   bool
}

// canonical returns the one spelling of a path that guards match. args is nil for the path of a guard.
func (s *Service) canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	if d := s.defaultsBy[path[0]]; d != nil {
		if speller, ok := d.Capability.(capability.Canonicalizer); ok {
			rest, navigates := speller.Canonical(origin, path[1:], args)
			return slices.Concat(path[:1], rest), navigates
		}
	}
	return path, false
}

// reach takes a call past its guards, and finds what answers it. If that is a member, the guards see each of its
// spellings. Those come from the very entry that is found, so no other can lend it a name.
func (s *Service) reach(ctx context.Context, c *call) (m match, found bool, passed passage, err error) {
	from := cmp.Or(c.home, c.origin)
	for ceiling := 0; ; ceiling = passed.ceiling {
		var r *roster
		if m, found = s.lookup(c, ceiling); m.entry != nil && from.guarded() {
			if r, err = s.rosterOf(ctx, c, m); err != nil {
				return m, false, passed, err
			}
		}
		if passed, err = s.pass(from, c.grant, c.path, c.args, r.spellings()...); err != nil || passed.ceiling <= ceiling {
			passed.ceiling = ceiling
			return m, found, passed, err
		}
	}
}

// guarded reports whether n or an ancestor has a guard.
func (n *node) guarded() bool {
	for ; n != nil; n = n.parent {
		if len(n.guards()) > 0 {
			return true
		}
	}
	return false
}

// pass takes a path past every guard from a context up to its project. A guard that covers one of the path's other
// spellings covers the path.
func (s *Service) pass(from *node, grant *itxv1.Grant, path []string, args []value.Value, spellings ...[]string) (p passage, err error) {
	if grant.GetKind() == auth.Approver {
		if d := s.defaultsBy[path[0]]; d == nil || !d.ForApprovers {
			return p, errApprover
		}
	}
	var canonical []string
	for n := from; n != nil; n = n.parent {
		for _, installed := range n.guards() {
			if !p.guarded {
				p.guarded = true
				canonical, p.navigates = s.canonical(from.scope, path, args)
			}
			guard := installed.GetGuard()
			covers := slices.ContainsFunc(installed.GetCanonical(), func(listed *registryv1.Path) bool {
				return hasPrefix(canonical, listed.GetItems()) || anyHasPrefix(spellings, listed.GetItems()) ||
					guard.GetKind() == narrowKind && p.navigates && hasPrefix(listed.GetItems(), canonical)
			})
			switch {
			case guard.GetKind() == narrowKind:
				if !covers {
					p.ceiling = max(p.ceiling, n.depth())
				}
			case !covers && !hasPrefix(path, guard.GetPath()):
			case guard.GetVerdict() == denyCalls && guard.GetCondition() == "":
				return p, errDenied(guard, path)
			// A hold shows the call to its installer, so it does not bind a wider caller.
			case guard.GetVerdict() == denyCalls || auth.Overrules(installed.GetInstaller(), grant):
				p.gates = append(p.gates, guard)
			}
		}
	}
	return p, nil
}

func errDenied(gate *registryv1.Guard, path []string) error {
	return errs.Forbidden.Errorf("the gate on %q denies the call of %q; whoever installed it can lift it", dotted(gate.GetPath()), dotted(path)).
		Because("gate-denied").With("guardId", gate.GetId())
}

// admit is pass for a door other than dispatch, which goes straight to what the default would.
// unguarded says that any other path would have passed too.
func (s *Service) admit(n *node, grant *itxv1.Grant, path []string) (unguarded bool, err error) {
	passed, err := s.pass(n, grant, path, nil)
	switch {
	case err != nil:
	case passed.ceiling > 0:
		err = errs.NotFound.Errorf("no capability at %q; this context is narrowed, and describe() lists what it has", dotted(path))
	case len(passed.gates) > 0:
		gate := passed.gates[0]
		err = errs.Forbidden.Errorf("the gate on %q must see this call; make it through the handle, or with Invoke", dotted(gate.GetPath())).
			Because("gated").With("guardId", gate.GetId())
	}
	return !passed.guarded && grant.GetKind() != auth.Approver, cmp.Or(n.fold.Tenure().Check(), err)
}

// judge applies the gates that depend on a call, and returns those that hold it.
func (s *Service) judge(c *call, m match, passed passage) (holds []*registryv1.Guard, err error) {
	if c.released != nil && c.released.GetProvisionId() != m.id() {
		return nil, errs.Forbidden.Errorf("%q was revoked or replaced while the call waited, so the call was not made", dotted(c.path))
	}
	if passed.navigates && m.builtIn != nil {
		return nil, nil // The gates see each call that is made on the handle.
	}
	for _, gate := range passed.gates {
		if !s.applies(gate, c.args) {
			continue
		}
		switch {
		case gate.GetVerdict() == denyCalls:
			return nil, errDenied(gate, c.path)
		case c.released == nil:
			holds = append(holds, gate)
		case !slices.Contains(c.released.GetGuardIds(), gate.GetId()):
			return nil, errs.Forbidden.Errorf("a new gate covers %q since the call was held, so the call was not made", dotted(c.path))
		}
	}
	return holds, nil
}

// applies reports false only if a gate's condition is false of the arguments.
func (s *Service) applies(gate *registryv1.Guard, args []value.Value) bool {
	if gate.GetCondition() == "" {
		return true
	}
	compiled, err := s.compile(gate.GetCondition())
	if err != nil {
		return true
	}
	data, err := value.Array(args...).RewriteLive(func(value.Live) (value.Value, error) { return value.Null, nil })
	if err == nil {
		data, err = data.Plain()
	}
	return err != nil || compiled.MayHold(map[string]func() value.Value{"args": func() value.Value { return data }})
}

func (s *Service) compile(source string) (*condition.Condition, error) {
	return s.conditions.Get(source, func() (*condition.Condition, error) { return s.language.Compile(source) })
}
