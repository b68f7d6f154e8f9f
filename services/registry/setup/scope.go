package setup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// A scope is the project or one of its contexts, which may be yet to be made.
type scope struct {
	plan     *plan
	parent   *scope
	children []*scope
	declared *setupfile.Declared
	// node is nil until the context exists. where is right even so.
	node  *tree.Node
	where *itxv1.Scope
	isNew bool

	// follows says that CreateContext made it or an ancestor, and that the set-up does not name it.
	follows bool
	// trial says that it only tries a template, and is never made. partial says that it lacks some of that template's entries.
	trial, partial bool

	records map[string]*registryv1.SetupRecord
	items   []*item
	byKey   map[string]*item
	// entries are those that it will have. See [future].
	entries map[string]*registryv1.Provision
}

func (s *scope) id() string { return s.where.GetContext() }

// child returns the scope of a child, which is the node if that is not nil.
func (s *scope) child(name string, n *tree.Node) *scope {
	child := &scope{plan: s.plan, parent: s, node: n, isNew: n == nil, follows: s.follows, trial: s.trial, partial: s.partial}
	if n != nil {
		child.where = n.Scope()
		return child
	}
	id := ident.NewContext(s.where.GetProject())
	child.where = &itxv1.Scope{
		Project: s.where.GetProject(), Slug: s.where.GetSlug(), Context: id, Name: name,
		Base: tree.BaseOfChild(s.where, id), Lineage: append(slices.Clip(s.where.GetLineage()), id),
	}
	return child
}

// find returns the child that has a name, or nil.
func (s *scope) find(ctx context.Context, name string) (*tree.Node, error) {
	if s.node == nil {
		return nil, nil
	}
	n, err := s.plan.tree.Descendant(ctx, s.node, name)
	if errs.Is(err, errs.NotFound) {
		return nil, nil
	}
	return n, err
}

// all returns s and its descendants, each before its children.
func (s *scope) all() []*scope {
	all := []*scope{s}
	for _, child := range s.children {
		all = append(all, child.all()...)
	}
	return all
}

// existing returns the nearest of s and its ancestors that exists.
func (s *scope) existing() *scope {
	for s.node == nil {
		s = s.parent
	}
	return s
}

func (s *scope) within(other *scope) bool { return slices.Contains(s.where.GetLineage(), other.id()) }

// enter returns ctx for the RPCs that set the context up. They have been admitted as a part of the apply, so they do
// not pass the context's own guards, which would keep even its owner from the defaults that it does not inherit.
func (s *scope) enter(ctx context.Context) context.Context {
	caller := auth.At(auth.From(ctx), s.where)
	caller.CallKey, caller.Hops = "", nil
	return auth.With(ctx, caller)
}

// names returns those of the contexts from below the project down to s.
func (s *scope) names() []string {
	if s.parent == nil {
		return nil
	}
	return append(s.parent.names(), s.where.GetName())
}

// label returns what plans call the context.
func (s *scope) label() (label setupfile.Place) {
	for _, name := range s.names() {
		label = label.Field(contextsSection, name)
	}
	return label
}

// item returns what is declared, or was, under a name.
func (s *scope) item(section, name string) *item { return s.byKey[section+"/"+name] }

// needs reports whether the plan must know of what the context has under a name.
func (s *scope) needs(section, name string) bool {
	return s.plan.exporting || s.item(section, name) != nil || s.records[section+"/"+name] != nil
}

// declares reports whether the set-up declares something in this context.
func (s *scope) declares(section, name string) bool {
	it := s.item(section, name)
	return it != nil && it.given != nil
}

// resolve returns the id of the context that a set-up calls ".", "..", "acme/support" or "/acme", or by its id.
func (s *scope) resolve(ctx context.Context, ref string) (string, error) {
	if ident.Parse(ref).Project() == s.where.GetProject() {
		return ref, nil
	}
	at := s
	if strings.HasPrefix(ref, "/") {
		at = s.plan.root
	}
	for name := range strings.SplitSeq(ref, "/") {
		i := slices.IndexFunc(at.children, func(child *scope) bool { return child.where.GetName() == name })
		switch {
		case name == "" || name == ".":
		case name == ".." && at.parent != nil:
			at = at.parent
		case i >= 0:
			at = at.children[i]
		default:
			n, err := at.find(ctx, name)
			if n == nil {
				return "", cmp.Or[error](err, errs.NotFound.Errorf(`there is no context %.80q below this one; write "/NAME" for a child of the project`, ref))
			}
			at = at.child(name, n)
		}
	}
	return at.id(), nil
}

// refOf undoes resolve. It returns "" for a context that has gone.
func (s *scope) refOf(ctx context.Context, id string) (string, error) {
	var names []string
	if planned := s.plan.scopes[id]; planned != nil {
		names = planned.names()
	} else {
		n, err := s.plan.tree.Find(ctx, id)
		if err != nil || n == nil {
			return "", err
		}
		for at := dispatch.Context(n); at.Parent() != nil; at = at.Parent() {
			if names = slices.Insert(names, 0, at.Created().GetName()); at.Created().GetHosted() {
				return id, nil
			}
		}
	}
	own := s.names()
	switch {
	case id == s.id():
		return ".", nil
	case slices.ContainsFunc(names, func(name string) bool { return strings.Trim(name, ".") == "" || strings.Contains(name, "/") }):
		return id, nil
	case hasPrefix(names, own):
		return strings.Join(names[len(own):], "/"), nil
	}
	return "/" + strings.Join(names, "/"), nil
}

// relative returns a path as the context would write it.
func (s *scope) relative(path string) string { return strings.TrimPrefix(path, s.where.GetBase()+"/") }

// stream returns the relative spelling of a stream's ref.
func (s *scope) stream(ref string) (string, error) {
	namespace, path, err := streampath.Resolve(ref, s.where.GetBase())
	if namespace != "" && namespace != s.where.GetSlug() && namespace != s.where.GetProject() {
		return "", errs.BadRequest.Errorf("%.80q is a stream of another project", ref)
	}
	return s.relative(path), err
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}
