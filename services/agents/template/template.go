// Package template keeps each project's templates, which are configurations that agents follow.
package template

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The stream of a project's templates, and its events.
const (
	templatesPath   = "/itx/templates"
	templateSet     = processor.TypePrefix + "agent-template/set"
	templateDeleted = processor.TypePrefix + "agent-template/deleted"
)

const (
	maxTemplates = 1000
	// maxIdle is how many projects' templates stay in memory with nothing using them.
	maxIdle = 1000
)

type fold = processor.Fold[*agentsv1.TemplatesState]

func keyOf(context, name string) string { return context + "/" + name }

func reduce(state *agentsv1.TemplatesState, e *streamsv1.Event) {
	switch e.GetType() {
	case templateSet:
		t := processor.Payload[agentsv1.Template](e)
		t.Version = e.GetOffset()
		if state.Templates == nil {
			state.Templates = map[string]*agentsv1.Template{}
		}
		state.Templates[keyOf(t.GetContext(), t.GetName())] = t
	case templateDeleted:
		t := processor.Payload[agentsv1.Template](e)
		delete(state.GetTemplates(), keyOf(t.GetContext(), t.GetName()))
	}
}

// A Store has the templates of the projects that this replica holds. It checks no grant.
type Store struct {
	shards  *shard.Holder
	journal processor.Journal
	cache   *resident.Cache[shard.Key, fold]
}

// New returns the store of a holder's shards.
func New(shards *shard.Holder, journal processor.Journal) *Store {
	return &Store{shards: shards, journal: journal, cache: resident.NewCache[shard.Key, fold](maxIdle)}
}

func (s *Store) load(ctx context.Context, project string) (*fold, error) {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.cache.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*fold, error) {
		return processor.Load(ctx, processor.Processor[*agentsv1.TemplatesState]{Name: "templates", Version: 1, Reduce: reduce}, s.journal, tenure, project, templatesPath)
	})
}

// Find returns the template with a name in the last of some contexts that has one, or nil.
func (s *Store) Find(ctx context.Context, project string, contexts []string, name string) (found *agentsv1.Template, _ error) {
	f, err := s.load(ctx, project)
	if err != nil {
		return nil, err
	}
	f.View(func(state *agentsv1.TemplatesState) {
		for _, context := range contexts {
			found = cmp.Or(state.GetTemplates()[keyOf(context, name)], found)
		}
	})
	return found, f.Tenure().Check()
}

// List returns the templates that [Store.Find] finds for a context, in no order.
func (s *Store) List(ctx context.Context, at *itxv1.Scope) ([]*agentsv1.Template, error) {
	f, err := s.load(ctx, at.GetProject())
	if err != nil {
		return nil, err
	}
	byName := map[string]*agentsv1.Template{}
	f.View(func(state *agentsv1.TemplatesState) {
		for _, context := range at.GetLineage() {
			for _, t := range state.GetTemplates() {
				if t.GetContext() == context {
					byName[t.GetName()] = t
				}
			}
		}
	})
	return slices.Collect(maps.Values(byName)), f.Tenure().Check()
}

// Set stores a context's template, for the caller of ctx. Setting the same configuration again changes nothing.
// If expected is not nil, it is the version that the template must have, or zero if there must be none.
func (s *Store) Set(ctx context.Context, at *itxv1.Scope, name string, config *agentsv1.AgentConfig, expected *int64) error {
	f, err := s.load(ctx, at.GetProject())
	if err != nil {
		return err
	}
	return f.Decide(ctx, func(state *agentsv1.TemplatesState) (*streamsv1.CommitRequest, error) {
		switch before := state.GetTemplates()[keyOf(at.GetContext(), name)]; {
		case before != nil && proto.Equal(before.GetConfig(), config):
			return nil, nil
		case expected != nil && *expected == 0 && before != nil:
			return nil, errs.Conflict.Errorf("there is a template %q already; edit that one, or choose another name", name)
		case expected != nil && *expected != before.GetVersion():
			return nil, errs.Conflict.Errorf("someone has changed or deleted the template %q meanwhile, so nothing was saved; read it again", name)
		case before == nil && len(state.GetTemplates()) >= maxTemplates:
			return nil, errs.LimitExceeded.Errorf("the project has %d templates, which is the limit; delete one first", maxTemplates)
		}
		return &streamsv1.CommitRequest{
			Events:  []*streamsv1.EventInput{processor.Event(templateSet, &agentsv1.Template{Name: name, Context: at.GetContext(), Config: config})},
			Sources: []*streamsv1.Source{auth.Source(auth.From(ctx))},
		}, nil
	})
}

// Delete removes a context's template, and reports whether there was one.
func (s *Store) Delete(ctx context.Context, at *itxv1.Scope, name string) (deleted bool, _ error) {
	_, deleted, err := s.remove(ctx, at.GetProject(), func(t *agentsv1.Template) bool { return t.GetContext() == at.GetContext() && t.GetName() == name })
	return deleted, err
}

// Forget removes the templates of deleted contexts, and erases their events.
func (s *Store) Forget(ctx context.Context, project string, contexts []string) error {
	f, _, err := s.remove(ctx, project, func(t *agentsv1.Template) bool { return slices.Contains(contexts, t.GetContext()) })
	if err != nil {
		return err
	}
	return f.EraseContexts(ctx, contexts)
}

func (s *Store) remove(ctx context.Context, project string, selects func(*agentsv1.Template) bool) (_ *fold, deleted bool, _ error) {
	f, err := s.load(ctx, project)
	if err != nil {
		return nil, false, err
	}
	err = f.Decide(ctx, func(state *agentsv1.TemplatesState) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{Essential: true}
		for _, t := range state.GetTemplates() {
			if selects(t) {
				commit.Events, deleted = append(commit.Events, processor.Event(templateDeleted, &agentsv1.Template{Name: t.GetName(), Context: t.GetContext()})), true
			}
		}
		if !deleted {
			return nil, nil
		}
		return commit, nil
	})
	return f, deleted, err
}

// Merge returns a configuration with the fields that a change has.
func Merge(config, change *agentsv1.AgentConfig) *agentsv1.AgentConfig {
	merged := proto.CloneOf(cmp.Or(config, new(agentsv1.AgentConfig)))
	if change.GetAllow() != nil {
		merged.Allow = nil // Merging would add to the list.
	}
	proto.Merge(merged, change)
	return merged
}
