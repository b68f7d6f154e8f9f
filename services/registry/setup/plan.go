package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// A plan has the changes that would make a project match a set-up.
type plan struct {
	*service
	grant *itxv1.Grant
	kinds []*kind
	root  *scope
	// scopes has the contexts that are declared, by id.
	scopes map[string]*scope

	prune, exporting bool
	material         material
	// templates are the checked templates for contexts.
	templates object
	// lists has what [shared] has read, and claims the items that have unique names.
	lists  map[string]any
	claims map[string]*item

	problems setupfile.Problems
	notes    []string
	// failure is set once the plan cannot go on, through no fault of the set-up.
	failure error
}

func newPlan(s *service, project *tree.Node, grant *itxv1.Grant) *plan {
	p := &plan{service: s, grant: grant, kinds: kinds(), lists: map[string]any{}, claims: map[string]*item{}}
	p.root = &scope{plan: p, node: project, where: project.Scope(), declared: new(setupfile.Declared)}
	p.scopes = map[string]*scope{project.ID(): p.root}
	return p
}

// maxNotes bounds the notes of one plan.
const maxNotes = 1000

func (p *plan) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); len(p.notes) < maxNotes && !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// blame adds the problem that an error is, unless that is nil.
func (p *plan) blame(it *item, err error) {
	switch {
	case errors.Is(err, shard.ErrMoved):
		p.failure = err
	case err != nil:
		field, message := shapeOf(it.section).Blame(errs.From(err).Message)
		p.problems.Add(it.at.Field(field...), "%s", message)
	}
}

func (p *plan) err(ctx context.Context) error {
	return cmp.Or(p.failure, ctx.Err(), p.problems.Err(errs.BadRequest, ""))
}

// ofProject plans for a whole set-up.
func (p *plan) ofProject(ctx context.Context, plain value.Value) error {
	setup, problems := setupfile.Project.Check(plain, nil)
	if len(problems) == 0 {
		p.root.declared, problems = setupfile.Expand(setup)
	}
	if p.templates, p.problems = setup.Object(templatesSection), problems; len(problems) > 0 {
		return p.err(ctx)
	}
	if err := p.root.grow(ctx); err != nil {
		return err
	}
	if err := p.addFollowers(ctx); err != nil {
		return err
	}
	trials, err := p.trials(ctx)
	if err != nil {
		return err
	}
	return p.work(ctx, append(p.root.all(), trials...))
}

// ofChild plans for one child of the project, which a stored template makes. It leaves the project as it is.
func (p *plan) ofChild(ctx context.Context, name string, plain value.Value) (_ *scope, err error) {
	if p.templates, err = p.storedTemplates(ctx); err != nil {
		return nil, err
	}
	body, problems := setupfile.Context.Check(plain, nil)
	declared, more := setupfile.ExpandContext(p.templates, name, setupfile.Layer{Body: body})
	if p.problems = append(problems, more...); len(p.problems) > 0 {
		return nil, p.err(ctx)
	}
	key := contextsSection + "/" + name
	if err := p.root.loadLedger(ctx, key); err != nil {
		return nil, err
	}
	child, err := p.root.add(ctx, declared)
	if err != nil || child == nil {
		return nil, cmp.Or(err, p.err(ctx))
	}
	if record := p.root.records[key]; !child.isNew && (record.GetContext() != child.id() || !record.GetFollows()) {
		return nil, errs.Conflict.Errorf("the context %.80q exists, and this call did not make it; choose another name", name)
	}
	if err := child.grow(ctx); err != nil {
		return nil, err
	}
	return child, p.work(ctx, child.all())
}

// add adds the scope of a declared child. It returns nil if there is a problem with that.
func (s *scope) add(ctx context.Context, d *setupfile.Declared) (*scope, error) {
	p := s.plan
	narrow := &registryv1.NarrowRequest{Ref: s.id(), Name: d.Name, IdleTtlMs: idleTTL(d)}
	if err := cmp.Or(tree.CheckName(d.Name), validate.Request(narrow)); err != nil {
		p.problems.Add(d.At, "%s", errs.From(err).Message)
		return nil, nil
	}
	n, err := s.find(ctx, d.Name)
	switch {
	case err != nil:
		return nil, err
	case n == nil:
	case auth.IsConfined(n.Created().GetCreator()):
		p.problems.Add(d.At, "confined code made the context that has this name; delete it, or choose another name")
	case n.Created().GetIdleTtlMs() != idleTTL(d) && s.parent == nil && s.records[contextsSection+"/"+d.Name].GetFollows():
	case n.Created().GetIdleTtlMs() != idleTTL(d) && !s.follows:
		p.problems.Add(d.At.Field("idleTtl"), "the context has the idleTtl %d ms, and that cannot be changed", n.Created().GetIdleTtlMs())
	}
	child := s.child(d.Name, n)
	child.declared, s.children, p.scopes[child.id()] = d, append(s.children, child), child
	return child, nil
}

func idleTTL(d *setupfile.Declared) (ms int64) {
	for _, layer := range d.Layers {
		if text := layer.Body.Text("idleTtl"); text != "" {
			ms, _ = setupfile.Milliseconds(text)
		}
	}
	return ms
}

// grow reads the ledger of a scope, and adds the scopes of the descendants that it declares.
func (s *scope) grow(ctx context.Context) error {
	if err := s.loadLedger(ctx, ""); err != nil {
		return err
	}
	for _, d := range s.declared.Children {
		child, err := s.add(ctx, d)
		if child != nil {
			err = child.grow(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// work compares some scopes with what they declare, and checks all that would change.
func (p *plan) work(ctx context.Context, scopes []*scope) error {
	for _, s := range scopes {
		s.declare(s.enter(ctx))
	}
	for _, s := range scopes {
		if err := cmp.Or(s.compare(s.enter(ctx)), s.leftContexts(ctx)); err != nil {
			return err
		}
	}
	p.material.checkUsed(p)
	p.checkRules(ctx)
	check := func(entries bool) {
		for _, s := range scopes {
			for _, it := range s.items {
				if it.puts() && it.kind.check != nil && it.is(mountsSection) == entries && p.failure == nil && ctx.Err() == nil {
					p.blame(it, it.kind.check(s.enter(ctx), it))
				}
			}
		}
	}
	check(true) // The others are checked against the entries that there will be.
	for _, s := range scopes {
		checkNarrowing(s)
	}
	check(false)
	p.checkGates(ctx, scopes)
	p.keepGuards(scopes)
	return p.err(ctx)
}

// declare makes an item of each thing that the scope's layers declare.
func (s *scope) declare(ctx context.Context) {
	s.byKey = map[string]*item{}
	for _, k := range s.plan.kinds {
		first := len(s.items)
		for _, layer := range s.declared.Layers {
			inLayer := map[string]*item{}
			for _, it := range itemsOf(s, k, layer) {
				var err error
				if k.name != nil {
					it.name, err = k.name(ctx, it)
				}
				if other := inLayer[it.name]; err == nil && other != nil {
					err = errs.BadRequest.Errorf("%s has the name or the key %.100q too; each needs its own", other.at, it.name)
				}
				if s.plan.blame(it, err); err == nil {
					inLayer[it.name] = it
					s.lay(it)
				}
			}
		}
		for _, it := range s.items[first:] {
			s.plan.prepare(ctx, it)
		}
	}
}

func itemsOf(s *scope, k *kind, layer setupfile.Layer) (items []*item) {
	for _, section := range k.sections {
		add := func(name string, at setupfile.Place, given any) {
			body, _ := given.(object)
			items = append(items, &item{kind: k, in: s, section: section, name: name, at: at, given: body})
		}
		at, shape := layer.At.Field(section), sectionShape(section)
		switch {
		case layer.Body[section] == nil:
		case section == allowSection:
			add("", at, only(layer.Body, section))
		case shape.IsList():
			for i, given := range layer.Body.List(section) {
				add("", at.Index(i), given)
			}
		case shape.IsMap():
			for _, name := range slices.Sorted(maps.Keys(layer.Body.Object(section))) {
				add(name, at.Field(name), layer.Body.Object(section)[name])
			}
		default:
			add("", at, layer.Body[section])
		}
	}
	return items
}

// lay adds an item, in place of one with its name. A secret keeps the fields that it does not give.
func (s *scope) lay(it *item) {
	under := s.byKey[it.key()]
	if under == nil {
		s.items, s.byKey[it.key()] = append(s.items, it), it
		return
	}
	if it.is(secretsSection) {
		merged := maps.Clone(under.given)
		maps.Copy(merged, it.given)
		it.given = merged
	}
	*under = *it
}

// prepare works out what is wanted of a declared item. If there is a problem with that, wanted stays nil.
func (p *plan) prepare(ctx context.Context, it *item) {
	if it.wanted = it.given; !it.is(allowSection) && !it.is(templatesSection) {
		it.wanted = shapeOf(it.section).Tidy(it.given)
	}
	var err error
	if it.kind.prepare != nil {
		err = it.kind.prepare(ctx, it)
	}
	if it.kind.unique != nil && err == nil && !it.in.trial {
		name := it.section + "/" + it.kind.unique(it)
		if other := p.claims[name]; other != nil {
			err = errs.Conflict.Errorf("%s and %s are one and the same for the whole project; in a template, put ${name} in it", other.label(), it.label())
		} else {
			p.claims[name] = it
		}
	}
	if p.blame(it, err); err != nil {
		it.wanted = nil
	}
}

// compare reads what the context has, and decides what becomes of each thing that is declared or was.
func (s *scope) compare(ctx context.Context) error {
	used := map[string]bool{}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(s.byKey)), slices.Collect(maps.Keys(s.records))) {
		section, _, _ := strings.Cut(key, "/")
		used[section] = true
	}
	for _, k := range s.plan.kinds {
		var current map[string]object
		if section := k.sections[0]; used[section] && s.node != nil {
			var err error
			if current, err = k.read(ctx, s); err != nil {
				return err
			}
		}
		for _, it := range s.items {
			if it.kind == k && it.wanted != nil {
				it.decide(current[it.name])
			}
		}
		s.leftOver(k, current)
	}
	return nil
}

// decide sets the action of a declared item.
func (it *item) decide(current object) {
	record := it.in.records[it.key()]
	it.current, it.made = current, record.GetMade() || current == nil
	switch {
	case current == nil && it.is(schedulesSection) && hasPassed(it):
		if record == nil && !it.in.trial {
			it.in.plan.note("%s is not set, since its time has passed", it.label())
		}
	case current == nil:
		it.action = create
	case it.otherMaterial:
		it.action = update
	case setupfile.Same(it.wanted, current):
	case record.GetDeclared() != hashOf(it.wanted) || record.GetState() != hashOf(current):
		it.action = update
	}
}

// changes returns what the plan does, for people to read.
func (p *plan) changes() (changes []*registryv1.SetupChange) {
	for _, s := range p.root.all() {
		if s.isNew {
			changes = append(changes, &registryv1.SetupChange{Action: create, At: s.label().String()})
		}
		for _, it := range s.items {
			if it.action != "" {
				deletes := it.action == remove && (it.is(secretsSection) || it.is(contextsSection))
				changes = append(changes, &registryv1.SetupChange{Action: it.action, At: it.label(), Fields: it.differences(), DeletesData: deletes, Url: it.url})
			}
		}
	}
	return changes
}

// differences returns the fields that an update changes.
func (it *item) differences() (fields []*registryv1.SetupChange_Field) {
	if it.action != update {
		return nil
	}
	if it.otherMaterial {
		fields = append(fields, &registryv1.SetupChange_Field{Name: "material"})
	}
	names := slices.Concat(slices.Collect(maps.Keys(it.wanted)), slices.Collect(maps.Keys(it.current)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !setupfile.Same(it.wanted[name], it.current[name]) {
			fields = append(fields, &registryv1.SetupChange_Field{Name: name, From: preview(it.current[name]), To: preview(it.wanted[name])})
		}
	}
	return fields
}

// previewBytes is the size past which a plan gives only the size of a value.
const previewBytes = 200

func preview(v any) string {
	text := string(value.Of(v))
	switch path, isPath := v.([]string); {
	case v == nil:
		return "none"
	case isPath:
		return dispatch.Dotted(path)
	case len(text) > previewBytes:
		return fmt.Sprintf("%d bytes", len(text))
	}
	return text
}
