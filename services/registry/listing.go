package registry

import (
	"maps"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/auth"
)

// A listing gathers the entries that a caller can reach, nearest first.
type listing struct {
	entries []*registryv1.Entry
	matches []match              // one for each entry
	taken   map[string]bool      // the keys of nearer entries, which hide all under them
	allows  [][]*registryv1.Path // of each narrowed context so far
	// remote is the context whose parent is another server, and atRemote is the listing as it was there.
	remote   *node
	atRemote *listing
}

func (l *listing) shows(path []string) bool {
	for length := range path {
		if l.taken[keyOf(path[:length+1])] {
			return false
		}
	}
	return !slices.ContainsFunc(l.allows, func(allow []*registryv1.Path) bool {
		return !slices.ContainsFunc(allow, func(p *registryv1.Path) bool { return hasPrefix(path, p.GetItems()) || hasPrefix(p.GetItems(), path) })
	})
}

// redacted returns an entry that is shown. If a narrowing hides a part of it, what its provider says of the whole
// is replaced by the paths that are left.
func (l *listing) redacted(entry *registryv1.Entry) *registryv1.Entry {
	if l.inherits(entry.GetPath()) {
		return entry
	}
	var left []string
	for _, p := range slices.Concat(l.allows...) {
		if hasPrefix(p.GetItems(), entry.GetPath()) && l.inherits(p.GetItems()) {
			left = append(left, dotted(p.GetItems()))
		}
	}
	slices.Sort(left)
	entry.Types, entry.Meta, entry.Members = "", "", 0
	entry.Instructions = naming.Clip("This context has only a part of it: "+strings.Join(slices.Compact(left), ", "), 2048)
	return entry
}

// inherits reports whether each narrowed context so far has all that is under a path.
func (l *listing) inherits(path []string) bool {
	return !slices.ContainsFunc(l.allows, func(allow []*registryv1.Path) bool {
		return !slices.ContainsFunc(allow, func(p *registryv1.Path) bool { return hasPrefix(path, p.GetItems()) })
	})
}

// list returns the entries that a call can reach: of each context at most limit, unless that is zero.
func (s *Service) list(c *call, limit int, gone map[string]bool) *listing {
	l := &listing{taken: map[string]bool{}}
	shows := func(path []string) bool {
		d := s.defaultsBy[path[0]]
		return l.shows(path) && (l.remote == nil || s.staysHere(path)) && (c.grant.GetKind() != auth.Approver || d != nil && d.ForApprovers)
	}
	first, own := c.start()
	for n := c.origin; n != nil; n = n.parent {
		if n.depth() < first.depth() || n == first && own {
			provisions := n.provisions(limit)
			provisions = slices.DeleteFunc(provisions, func(p *registryv1.Provision) bool { return !shows(p.GetProvided().GetPath()) })
			for _, p := range provisions {
				l.entries = append(l.entries, l.redacted(entryOf(p, c.from(n), gone)))
				l.matches = append(l.matches, match{home: n, entry: p, length: len(p.GetProvided().GetPath())})
				if auth.Overrules(p.GetProvided().GetInstaller(), c.grant) {
					l.taken[keyOf(p.GetProvided().GetPath())] = true
				}
			}
		}
		for _, g := range n.guards() {
			if g.GetGuard().GetKind() == narrowKind {
				l.allows = append(l.allows, g.GetGuard().GetAllow())
			}
		}
		if l.remote == nil && n.depth() <= first.depth() && n.hasOuterParent() &&
			c.grant.GetKind() != auth.Approver && auth.Overrules(n.created.GetCreator(), c.grant) {
			l.remote, l.atRemote = n, &listing{taken: maps.Clone(l.taken), allows: l.allows}
		}
	}
	for i, d := range s.defaults {
		if shows([]string{d.Name}) {
			l.entries = append(l.entries, entryOfDefault(d))
			l.matches = append(l.matches, match{builtIn: &s.defaults[i], length: 1})
		}
	}
	return l
}

// provisions returns a context's entries by path: at most limit of them, unless that is zero.
func (n *node) provisions(limit int) (provisions []*registryv1.Provision) {
	n.fold.View(func(state *registryv1.ContextState) { provisions = provisionsOf(state, limit) })
	return provisions
}

func provisionsOf(state *registryv1.ContextState, limit int) (provisions []*registryv1.Provision) {
	for _, p := range state.GetEntries() {
		if provisions = append(provisions, p); len(provisions) == limit {
			break
		}
	}
	slices.SortFunc(provisions, func(a, b *registryv1.Provision) int {
		return slices.Compare(a.GetProvided().GetPath(), b.GetProvided().GetPath())
	})
	return provisions
}
