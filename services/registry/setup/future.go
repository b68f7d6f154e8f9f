package setup

import (
	"context"
	"maps"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/dispatch"
)

// A future is a context as it will be once the plan is carried out, less its gates. It is a [dispatch.Context], so the
// rules that judge a real gate or alias can judge a declared one before anything has changed.
type future struct{ of *scope }

func (f future) Scope() *itxv1.Scope { return f.of.where }

func (f future) Created() *registryv1.ContextCreated {
	if f.of.node != nil {
		return f.of.node.Created()
	}
	return &registryv1.ContextCreated{Id: f.of.id(), Name: f.of.where.GetName(), Parent: f.of.parent.id(), Base: f.of.where.GetBase()}
}

func (f future) Parent() dispatch.Context {
	if f.of.parent == nil {
		return nil
	}
	return future{f.of.parent}
}

func (f future) Guards() []*registryv1.GuardInstalled {
	switch it := f.of.item(allowSection, ""); {
	case it != nil && it.guard != nil:
		return []*registryv1.GuardInstalled{it.guard}
	case it != nil && it.action != "":
		return nil
	}
	return guardsOf(f.of, dispatch.NarrowKind)
}

func (f future) entries() map[string]*registryv1.Provision {
	s := f.of
	if s.entries != nil {
		return s.entries
	}
	if s.entries = map[string]*registryv1.Provision{}; s.node != nil {
		for _, entry := range s.node.Entries() {
			s.entries[dispatch.Key(entry.GetProvided().GetPath())] = entry
		}
	}
	for _, it := range s.items {
		path := strings.Split(it.name, ".")
		switch {
		case !it.is(mountsSection):
		case it.staged != nil:
			s.entries[dispatch.Key(path)] = it.staged.Entry
		case it.action == remove:
			delete(s.entries, dispatch.Key(path))
		case it.given != nil && (it.puts() || it.wanted == nil):
			// It has a problem of its own, and answers anything, so that its gates do not add to that.
			s.entries[dispatch.Key(path)] = &registryv1.Provision{Provided: &registryv1.CapabilityProvided{Path: path}}
		}
	}
	return s.entries
}

func (f future) Entries() []*registryv1.Provision {
	return dispatch.SortByPath(slices.Collect(maps.Values(f.entries())))
}

func (f future) Mounts() []*registryv1.Provision {
	return slices.DeleteFunc(f.Entries(), func(entry *registryv1.Provision) bool { return !dispatch.IsMount(entry) })
}

func (f future) Prefixes(key string) []*registryv1.Provision {
	return dispatch.Prefixes(f.entries(), key)
}

// futureRules returns the rules of dispatch, for contexts as they will be.
func (p *plan) futureRules() *dispatch.Rules {
	rules := *p.editor.Rules
	rules.Resolve = func(ctx context.Context, grant *itxv1.Grant, ref string) (dispatch.Context, error) {
		if s := p.scopes[ref]; s != nil && auth.ReachesContext(grant, s.where) {
			return future{s}, nil
		}
		return p.tree.Context(ctx, grant, ref)
	}
	return &rules
}
