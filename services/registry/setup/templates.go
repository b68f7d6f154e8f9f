package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/tree"
)

// templateKey returns the key of the project's record that has a template for contexts, as JSON.
func templateKey(name string) string {
	return streampath.Record(tree.JournalOf(""), "context-template/"+name)
}

// maxTemplateBytes bounds one template, with its code and its documents.
const maxTemplateBytes = 8 << 20

// storedTemplates returns the project's templates, checked.
func (p *plan) storedTemplates(ctx context.Context) (object, error) {
	found, err := p.records(ctx, templateKey(""), limits.MessageBytes/maxTemplateBytes)
	templates := object{}
	for name, text := range found {
		template, problems := setupfile.Template.Check(value.Value(text), setupfile.Place{templatesSection, name})
		if templates[name] = template; len(problems) > 0 { // An earlier release took it.
			templates[name] = object{undeclarable: problems[0].Message}
		}
	}
	return templates, err
}

func templatesKind() *kind {
	return &kind{
		sections: []string{templatesSection}, step: connecting,
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			if s.parent != nil {
				return nil, nil
			}
			templates, err := s.plan.storedTemplates(ctx)
			current := map[string]object{}
			for name := range templates {
				current[name] = templates.Object(name)
			}
			return current, err
		},
		check: func(_ context.Context, it *item) error {
			record := &streamsv1.Record{Key: templateKey(it.name), Value: []byte(value.Of(it.wanted))}
			it.put = func(ctx context.Context) error {
				return it.in.plan.commit(ctx, &streamsv1.CommitRequest{Records: []*streamsv1.Record{record}})
			}
			if len(record.GetValue()) > maxTemplateBytes {
				return errs.LimitExceeded.Errorf("the template is over the limit of %d MiB; mount a large document in the project", maxTemplateBytes>>20)
			}
			return inField("its name", tree.CheckName(it.name))
		},
		remove: func(ctx context.Context, it *item) error {
			return it.in.plan.commit(ctx, &streamsv1.CommitRequest{DeleteRecords: []string{templateKey(it.name)}})
		},
	}
}

// instanceOf returns the context that a child's record says it is, if the plan has that template.
func (p *plan) instanceOf(name string, record *registryv1.SetupRecord) (_ *setupfile.Declared, body object, _ setupfile.Problems) {
	body, _ = setupfile.Context.Check(value.Value(cmp.Or(record.GetExtra(), "{}")), nil)
	template := p.templates.Object(body.Text("template"))
	if template == nil {
		return nil, nil, nil
	}
	maps.DeleteFunc(body.Object("vars"), func(name string, _ any) bool {
		_, declared := template.Object("vars")[name]
		return !declared
	})
	if len(body.Object("vars")) == 0 {
		delete(body, "vars")
	}
	declared, problems := setupfile.ExpandContext(p.templates, name, setupfile.Layer{Body: body, At: setupfile.Place{templatesSection, body.Text("template")}})
	return declared, body, problems
}

// addFollowers adds the contexts that CreateContext made and that the set-up does not name, so that a change of a
// template reaches them. Otherwise a tool that is added with its gate would reach them without it.
func (p *plan) addFollowers(ctx context.Context) error {
	for _, name := range p.root.recorded(contextsSection) {
		record := p.root.records[contextsSection+"/"+name]
		if !record.GetFollows() || p.scopes[record.GetContext()] != nil {
			continue
		}
		n, err := p.tree.Find(ctx, record.GetContext())
		if err != nil {
			return err
		}
		declared, _, problems := p.instanceOf(name, record)
		if n == nil || declared == nil {
			continue
		}
		for _, problem := range problems {
			p.problems.Add(problem.At, "%s, and contexts that were created from the template follow it", problem.Message)
		}
		child, err := p.root.add(ctx, declared)
		if child != nil {
			child.follows = true
			err = child.grow(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trials returns scopes that try each template which no context uses, so that it is checked all the same.
func (p *plan) trials(ctx context.Context) (trials []*scope, _ error) {
	const name = "example"
	used := map[string]bool{}
	for _, s := range p.root.all() {
		used[s.declared.Template] = true
	}
	before, err := p.storedTemplates(ctx)
	if err != nil {
		return nil, err
	}
	for _, which := range slices.Sorted(maps.Keys(p.templates)) {
		if used[which] || setupfile.Same(p.templates[which], before[which]) {
			continue
		}
		templates, whole := maps.Clone(p.templates), false
		templates[which], whole = setupfile.Sample(p.templates.Object(which))
		trial := p.root.child(name, nil)
		declared, problems := setupfile.ExpandContext(templates, name, setupfile.Layer{Body: object{"template": which}})
		trial.declared, trial.trial, trial.partial, p.scopes[trial.id()] = declared, true, !whole, trial
		if len(problems) > 0 {
			continue // The name may be their cause, and the rest was checked as it was read.
		}
		if err := trial.grow(ctx); err != nil {
			return nil, err
		}
		trials = append(trials, trial.all()...)
	}
	return trials, nil
}
