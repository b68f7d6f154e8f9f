package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
)

// export returns the set-up that the project has.
func (p *plan) export(ctx context.Context) (_ object, err error) {
	p.exporting = true
	if p.templates, err = p.storedTemplates(ctx); err != nil {
		return nil, err
	}
	if err := p.root.explore(ctx); err != nil {
		return nil, err
	}
	for _, s := range p.root.all() {
		if err := s.readAll(s.enter(ctx)); err != nil {
			return nil, err
		}
	}
	return p.root.export(ctx), cmp.Or(p.failure, ctx.Err(), p.root.node.Tenure().Check())
}

// explore adds the scopes of the descendants that a set-up can declare.
func (s *scope) explore(ctx context.Context) error {
	children, err := s.plan.tree.Children(ctx, s.node)
	if err = cmp.Or(err, s.loadLedger(ctx, "")); err != nil {
		return err
	}
	for _, n := range children {
		created := n.Created()
		child := s.child(created.GetName(), n)
		switch {
		case auth.IsConfined(created.GetCreator()):
		case created.GetRemoteParent() != nil || created.GetWorkerParent() != nil:
			s.plan.note("%s is left out: its parent is another server or a worker", child.label())
		default:
			s.children, s.plan.scopes[child.id()] = append(s.children, child), child
			if err := child.explore(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// readAll makes an item of each thing of the context's that a set-up can declare, with what that would say as given.
func (s *scope) readAll(ctx context.Context) error {
	kept := future{s}.entries() // The scope keeps this map, and the exported gates are checked against it.
	for _, k := range s.plan.kinds {
		current, err := k.read(ctx, s)
		if err != nil {
			return err
		}
		for _, name := range namesInOrder(ctx, s, k, current) {
			it := &item{kind: k, in: s, section: k.sections[0], name: name, current: current[name]}
			if why := it.describe(); why == "" {
				s.items = append(s.items, it)
			} else if s.plan.note("%s is left out: %s", it.label(), why); it.is(mountsSection) {
				delete(kept, dispatch.Key(strings.Split(name, ".")))
			}
		}
	}
	return nil
}

func namesInOrder(ctx context.Context, s *scope, k *kind, current map[string]object) (names []string) {
	if k.sections[0] != rulesSection || len(current) == 0 {
		return slices.Sorted(maps.Keys(current))
	}
	rules, _ := s.plan.standingRules(ctx) // They have been read.
	for _, rule := range rules {
		names = append(names, rule.GetKey())
	}
	return names
}

// describe sets what a set-up would say of an item that exists, or returns why it cannot say it.
func (it *item) describe() (why string) {
	if it.given = maps.Clone(it.current); it.current.Text("type") == codeSection {
		it.section, it.given = codeSection, without(it.current, "type")
	}
	switch {
	case it.current[undeclarable] != nil:
		return it.current.Text(undeclarable)
	case isStandIn(it.section, it.name):
		return "an apply was cut short, and the next one removes it"
	case it.is(allowSection) || it.is(templatesSection):
		return ""
	case it.is(gatesSection) && it.name != strings.Join(it.current.Path("path"), "."):
		it.given["key"] = it.name
	}
	it.extra = shapeOf(it.section).FromAPI(value.Value(cmp.Or(it.in.records[it.key()].GetExtra(), "{}")))
	maps.Copy(it.given, it.extra)
	// The check also finds a key that an earlier release let someone paste into a URL or a header.
	if _, problems := shapeOf(it.section).Check(value.Of(it.given), nil); len(problems) > 0 {
		return strings.TrimPrefix(problems[0].At.String()+": ", ": ") + problems[0].Message
	}
	return ""
}

// export returns the context with its descendants.
func (s *scope) export(ctx context.Context) object {
	body, items := underTemplate(ctx, s)
	if ttl := s.node.Created().GetIdleTtlMs(); ttl > 0 {
		maps.Copy(body, setupfile.Context.FromAPI(value.Of(object{"idleTtlMs": ttl})))
	}
	set := func(section, name string, v object) {
		if body[section] == nil {
			body[section] = object{}
		}
		body.Object(section)[name] = v
	}
	for _, it := range items {
		if it.is(gatesSection) && errOf(newGate(ctx, s, it.name, it.current, false)) != nil {
			it.given["beforeProvided"] = true // What it covers is not in the set-up.
		}
		switch shape := sectionShape(it.section); {
		case it.is(allowSection):
			maps.Copy(body, it.given)
		case shape.IsList():
			body[it.section] = append(body.List(it.section), it.given)
		case shape.IsMap():
			set(it.section, it.name, it.given)
		default:
			body[it.section] = it.given
		}
	}
	for _, child := range s.children {
		set(contextsSection, child.where.GetName(), child.export(ctx))
	}
	return body
}

// underTemplate names the template that the context came from, and returns the items that must be laid over it. If the
// template would change the context even so, it names none and returns them all.
func underTemplate(ctx context.Context, s *scope) (body object, items []*item) {
	if s.parent == nil || s.parent.records[contextsSection+"/"+s.where.GetName()].GetContext() != s.id() {
		return object{}, s.items
	}
	p := s.plan
	declared, body, problems := p.instanceOf(s.where.GetName(), s.parent.records[contextsSection+"/"+s.where.GetName()])
	if declared == nil || len(problems) > 0 || len(declared.Children) > 0 || idleTTL(declared) > 0 && s.node.Created().GetIdleTtlMs() == 0 {
		return object{}, s.items
	}
	instance := s.parent.child(s.where.GetName(), s.node)
	instance.declared, instance.records, instance.trial = declared, s.records, true
	instance.declare(s.enter(ctx))
	covered := 0
	for _, it := range s.items {
		under := instance.byKey[it.key()]
		if under == nil {
			items = append(items, it)
			continue
		}
		covered++
		switch under.decide(it.current); {
		case under.wanted == nil || under.action != "" && it.is(secretsSection):
			return object{}, s.items
		case under.action != "":
			items = append(items, it)
		case it.is(secretsSection) && len(it.extra) > 0 && !setupfile.Same(it.extra, under.extra):
			items = append(items, &item{kind: it.kind, section: it.section, name: it.name, given: it.extra})
		}
	}
	if covered < len(instance.items) {
		return object{}, s.items
	}
	return body, items
}
