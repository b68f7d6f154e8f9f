package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// standIn ends the key of a gate or a rule that an apply keeps only until the entries have changed.
const standIn = " (applying)"

func isStandIn(section, name string) bool {
	return (section == gatesSection || section == rulesSection) && strings.HasSuffix(name, standIn)
}

// guardsOf returns the context's own guards of a kind, but for those that confined code has set.
func guardsOf(s *scope, kind string) []*registryv1.GuardInstalled {
	if s.node == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.node.Guards()), func(g *registryv1.GuardInstalled) bool {
		return g.GetGuard().GetKind() != kind || auth.IsConfined(g.GetInstaller())
	})
}

func allowKind() *kind {
	return &kind{sections: []string{allowSection}, step: guarding, read: func(_ context.Context, s *scope) (map[string]object, error) {
		narrowings := guardsOf(s, dispatch.NarrowKind)
		if len(narrowings) == 0 {
			return nil, nil
		}
		paths := []any{}
		for _, path := range narrowings[len(narrowings)-1].GetGuard().GetAllow() {
			paths = append(paths, path.GetItems())
		}
		current := object{allowSection: paths}
		if len(narrowings) > 1 && !s.plan.exporting { // An apply was cut short.
			current["lists"] = len(narrowings)
		}
		return map[string]object{"": current}, nil
	}}
}

// checkNarrowing makes the guard of an allow list that is to change.
func checkNarrowing(s *scope) {
	it := s.item(allowSection, "")
	if it == nil || !it.puts() {
		return
	}
	request, err := requestOf[registryv1.NarrowRequest](object{"ref": s.id(), allowSection: it.wanted[allowSection]})
	if err == nil {
		it.guard, err = s.plan.editor.Rules.NewNarrowing(tree.NewGuardID(), future{s.parent}, s.plan.grant, request.GetAllow())
	}
	s.plan.blame(it, err)
}

func gatesKind() *kind {
	return &kind{
		sections: []string{gatesSection}, step: guarding,
		name: func(_ context.Context, it *item) (string, error) {
			return checkKey(cmp.Or(it.given.Text("key"), strings.Join(it.given.Path("path"), ".")))
		},
		prepare: func(_ context.Context, it *item) error {
			it.wanted, it.extra = without(it.wanted, "key", "beforeProvided"), only(it.wanted, "beforeProvided")
			return nil
		},
		read: func(_ context.Context, s *scope) (map[string]object, error) {
			current := map[string]object{}
			for name, gate := range gatesOf(s) {
				current[name] = gateOf(gate)
			}
			return current, nil
		},
	}
}

func checkKey(key string) (string, error) {
	if strings.HasSuffix(key, standIn) {
		return "", errs.BadRequest.Errorf("key: one that ends in %q is an apply's own", standIn)
	}
	return key, nil
}

func gateOf(g *registryv1.GuardInstalled) object {
	return without(fromAPI(gatesSection, g.GetGuard()), "key")
}

// gatesOf returns the context's gates by name. One with no key was set by hand. It is named for its path, and counts only if
// it is the very gate that is or was declared under that name, so that a set-up never takes its place by chance.
func gatesOf(s *scope) map[string]*registryv1.GuardInstalled {
	named, all := map[string]*registryv1.GuardInstalled{}, guardsOf(s, dispatch.GateKind)
	for _, g := range slices.Backward(all) {
		if key := g.GetGuard().GetKey(); key != "" {
			named[key] = g
		}
	}
	taken := maps.Clone(named)
	for _, g := range all {
		if g.GetGuard().GetKey() != "" {
			continue
		}
		path := strings.Join(g.GetGuard().GetPath(), ".")
		name := path
		for i := 2; taken[name] != nil; i++ {
			name = fmt.Sprintf("%s#%d", path, i)
		}
		taken[name] = g
		it, record := s.item(gatesSection, name), s.records[gatesSection+"/"+name]
		if s.plan.exporting || it != nil && setupfile.Same(it.wanted, gateOf(g)) || record.GetState() == hashOf(gateOf(g)) {
			named[name] = g
		}
	}
	return named
}

// checkGates makes the guard of each gate that is to change. If any entry is, it checks that the others still cover something.
func (p *plan) checkGates(ctx context.Context, scopes []*scope) {
	entriesChange := slices.ContainsFunc(scopes, func(s *scope) bool {
		return !s.trial && slices.ContainsFunc(s.items, func(it *item) bool { return it.is(mountsSection) && it.action != "" })
	})
	for _, s := range scopes {
		s.entries = nil
	}
	for _, s := range scopes {
		for _, it := range s.items {
			if it.is(gatesSection) && it.wanted != nil && (it.puts() || entriesChange) {
				guard, err := newGate(ctx, s, it.name, it.wanted, it.extra["beforeProvided"] == true || s.partial)
				if p.blame(it, explainGate(ctx, s, it, err)); it.guard == nil {
					it.guard = guard
				}
			}
		}
	}
}

func newGate(ctx context.Context, s *scope, key string, gate object, beforeProvided bool) (*registryv1.GuardInstalled, error) {
	fields := shapeOf(gatesSection).ToAPI(gate)
	fields["ref"], fields["key"], fields["beforeProvided"] = s.id(), key, beforeProvided
	request, err := requestOf[registryv1.GateRequest](fields)
	if err != nil {
		return nil, err
	}
	return s.plan.futureRules().NewGate(s.enter(ctx), tree.NewGuardID(), future{s}, s.plan.grant, request)
}

// explainGate gives the error of a gate the field that causes it: the one without which the gate is good, or else the path.
func explainGate(ctx context.Context, s *scope, it *item, err error) error {
	if err == nil {
		return nil
	}
	if field, _ := shapeOf(gatesSection).Blame(errs.From(err).Message); field != nil {
		return err
	}
	for _, field := range []string{"condition", "limit"} {
		if _, still := newGate(ctx, s, it.name, without(it.wanted, field, "per"), it.extra["beforeProvided"] == true); still == nil && it.wanted[field] != nil {
			return inField(field, err)
		}
	}
	return inField("path", err)
}

// addGuards makes the new contexts, each with all of its guards, and gives the others their new ones. A guard that is to
// be replaced stays for now, so calls pass both.
func (p *plan) addGuards(ctx context.Context) error {
	for _, s := range p.root.all() {
		created := &registryv1.ContextCreated{Id: s.id(), Name: s.where.GetName(), IdleTtlMs: idleTTL(s.declared)}
		var guards []*registryv1.GuardInstalled
		for _, it := range s.items {
			switch {
			case !it.puts() || it.guard == nil:
			case it.is(allowSection) && s.isNew:
				created.Narrow = it.guard
			case it.is(gatesSection) && it.action == update:
				guards = append(guards, standInFor(it.guard))
			default:
				guards = append(guards, it.guard)
			}
		}
		var err error
		if s.isNew {
			err = s.make(ctx, created, guards)
		} else {
			err = p.tree.ChangeGuards(ctx, s.node, guards, func(*registryv1.GuardInstalled) bool { return false })
		}
		if err != nil {
			return p.failedAt(s, err)
		}
	}
	return nil
}

func (p *plan) failedAt(s *scope, err error) error {
	visible := errs.From(shard.Unmoved(err))
	p.problems.Add(s.declared.At, "%s", visible.Message)
	return p.stopped(visible.Code)
}

func (s *scope) make(ctx context.Context, created *registryv1.ContextCreated, gates []*registryv1.GuardInstalled) error {
	n, err := s.plan.tree.Child(ctx, s.parent.node, s.plan.grant, created, gates...)
	switch {
	case err != nil:
		return err
	case n.ID() != s.id():
		return errs.Conflict.Errorf("someone else has made a context with this name meanwhile")
	}
	s.node, s.where = n, n.Scope()
	return nil
}

// standInFor returns a gate that does what another will, beside the one that has its key now.
func standInFor(gate *registryv1.GuardInstalled) *registryv1.GuardInstalled {
	gate = proto.CloneOf(gate)
	gate.Guard.Id, gate.Guard.Key = tree.NewGuardID(), gate.GetGuard().GetKey()+standIn
	if gate.GetHistory() != "" {
		gate.History = gate.GetGuard().GetId()
	}
	return gate
}

// settleGuards puts each changed gate in the place of the old one and of its stand-in, and lifts what is pruned. That is
// one commit for each context.
func (p *plan) settleGuards(ctx context.Context) error {
	for _, s := range p.root.all() {
		changed := slices.DeleteFunc(slices.Clone(s.items), func(it *item) bool { return it.action == "" || !it.is(gatesSection) && !it.is(allowSection) })
		var install []*registryv1.GuardInstalled
		ids, keys := map[string]bool{}, map[string]bool{}
		for _, it := range changed {
			switch {
			case it.is(allowSection):
				for _, g := range guardsOf(s, dispatch.NarrowKind) {
					ids[g.GetGuard().GetId()] = g.GetGuard().GetId() != it.guard.GetGuard().GetId()
				}
			case it.action == create:
			default:
				old := gateNamed(s, it)
				if ids[old.GetGuard().GetId()], keys[it.name] = true, true; it.action == remove {
					continue
				}
				if old.GetHistory() != "" && it.guard.GetHistory() != "" {
					it.guard.History = old.GetHistory()
				}
				install, keys[it.name+standIn] = append(install, it.guard), true
			}
		}
		err := p.tree.ChangeGuards(ctx, s.node, install, func(g *registryv1.GuardInstalled) bool {
			return ids[g.GetGuard().GetId()] || keys[g.GetGuard().GetKey()] && !auth.IsConfined(g.GetInstaller())
		})
		if err != nil {
			return p.failedAt(s, err)
		}
		for _, it := range changed {
			it.done = true
		}
	}
	return nil
}

// gateNamed returns the gate that an item found when it was planned, or nil.
func gateNamed(s *scope, it *item) *registryv1.GuardInstalled {
	for _, g := range guardsOf(s, dispatch.GateKind) {
		if key := g.GetGuard().GetKey(); key == it.name || key == "" && setupfile.Same(gateOf(g), it.current) {
			return g
		}
	}
	return nil
}
