package setup

import (
	"context"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// leftOver adds an item for each thing of a kind that an earlier apply declared, and this set-up does not.
func (s *scope) leftOver(k *kind, current map[string]object) {
	section := k.sections[0]
	names := s.recorded(section)
	for name := range current {
		if isStandIn(section, name) {
			names = append(names, name)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if s.item(section, name) != nil {
			continue
		}
		it := &item{kind: k, in: s, section: section, name: name, current: current[name]}
		s.items, s.byKey[it.key()] = append(s.items, it), it
		if it.current.Text("type") == codeSection {
			it.section = codeSection
		}
		record := s.records[it.key()]
		switch {
		case it.current == nil:
		case isStandIn(section, name):
			it.action = remove
		case k.remove == nil && k.step != guarding, s.plan.moved(it, record):
			it.current = nil // It is forgotten.
		default:
			s.plan.decideLeft(it, record.GetMade(), record.GetState() == "" || record.GetState() == hashOf(it.current))
		}
	}
}

// recorded returns the names of a section's things in the context's ledger.
func (s *scope) recorded(section string) (names []string) {
	for key := range s.records {
		if name, ok := strings.CutPrefix(key, section+"/"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// moved reports whether another context now declares a thing that is one for the whole project, and takes it over.
func (p *plan) moved(it *item, record *registryv1.SetupRecord) bool {
	if it.kind.unique == nil || it.is(channelsSection) { // A channel must be disconnected first.
		return false
	}
	heir := p.claims[it.section+"/"+it.kind.unique(it)]
	if heir != nil {
		heir.made = heir.made || record.GetMade()
	}
	return heir != nil
}

// decideLeft decides whether something that the set-up no longer has is removed.
func (p *plan) decideLeft(it *item, made, untouched bool) {
	switch {
	case !made:
		if p.prune {
			p.note("%s is no longer declared, and stays: no apply made it", it.label())
		}
	case !untouched:
		p.note("%s is no longer declared, and stays: it was changed after the last apply", it.label())
	case !p.prune:
		p.note("%s is no longer declared; --prune removes it", it.label())
	default:
		it.action = remove
	}
}

// leftContexts adds an item for each child that an earlier apply declared, and this set-up does not.
func (s *scope) leftContexts(ctx context.Context) error {
	declared := map[string]bool{}
	for _, child := range s.children {
		declared[child.where.GetName()] = true
	}
	k := &kind{sections: []string{contextsSection}, remove: func(ctx context.Context, it *item) error {
		return errOf(s.plan.registry.DeleteContext(ctx, &registryv1.DeleteContextRequest{Ref: s.id(), Id: it.current.Text("id")}))
	}}
	for _, name := range s.recorded(contextsSection) {
		if declared[name] {
			continue
		}
		it := &item{kind: k, in: s, section: contextsSection, name: name}
		record := s.records[it.key()]
		n, err := s.plan.tree.Find(ctx, record.GetContext())
		if err != nil {
			return err
		}
		if s.items = append(s.items, it); n != nil {
			if it.current = (object{"id": n.ID()}); !record.GetFollows() {
				s.plan.decideLeft(it, record.GetMade(), true)
			}
		}
	}
	return nil
}

// keepGuards sees to it that no gate leaves an entry which the set-up no longer has, and which stays even so.
func (p *plan) keepGuards(scopes []*scope) {
	var staying, leaving []*item
	for _, s := range scopes {
		for _, it := range s.items {
			switch {
			case it.is(mountsSection) && it.given == nil && it.current != nil && it.action == "":
				staying = append(staying, it)
			case it.is(gatesSection) && (it.action == remove || it.action == update):
				leaving = append(leaving, it)
			}
		}
	}
	for _, entry := range staying {
		covers := func(gate object) bool {
			path := strings.Split(entry.name, ".")
			return gate != nil && (hasPrefix(gate.Path("path"), path) || hasPrefix(path, gate.Path("path")))
		}
		for _, gate := range leaving {
			switch related := gate.in.within(entry.in) || entry.in.within(gate.in); {
			case !related || !covers(gate.current) || covers(gate.wanted):
			case gate.action == update:
				p.problems.Add(gate.at.Field("path"), "the gate would leave %s, which is no longer declared and would stay; prune or revoke that, or give this gate a new key", entry.label())
			default:
				gate.action = ""
				p.note("%s stays for as long as %s does", gate.label(), entry.label())
			}
		}
	}
}
