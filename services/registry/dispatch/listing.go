package dispatch

import (
	"maps"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/auth"
)

// FromDefaults is what a description calls the context that has the defaults.
const FromDefaults = "defaults"

// A Listing has what a caller can reach from a context.
type Listing struct {
	// Matches are the entries, nearest context first, and then the defaults.
	Matches []Match
	// Outer is the context whose outer parent answers the rest, or nil.
	Outer Context

	filters map[Context]filter // as it was at each context
	atOuter filter
}

// A filter says what the contexts nearer to a caller leave visible of those further up.
type filter struct {
	shadowed map[string]bool      // the keys of nearer entries, which hide all under them
	allows   [][]*registryv1.Path // of each narrowing
}

func (f filter) shows(path []string) bool {
	key, end := Key(path), 0
	for _, segment := range path {
		end += len(segment) + 1
		if f.shadowed[key[:end]] {
			return false
		}
	}
	return f.allAllow(func(allowed []string) bool { return hasPrefix(path, allowed) || hasPrefix(allowed, path) })
}

// inherits reports whether every narrowing inherits all that is under a path.
func (f filter) inherits(path []string) bool {
	return f.allAllow(func(allowed []string) bool { return hasPrefix(path, allowed) })
}

// allAllow reports whether every narrowing allows some path that matches.
func (f filter) allAllow(matches func(allowed []string) bool) bool {
	return !slices.ContainsFunc(f.allows, func(allow []*registryv1.Path) bool {
		return !slices.ContainsFunc(allow, func(p *registryv1.Path) bool { return matches(p.GetItems()) })
	})
}

// redact replaces what a provider says of a whole entry by the paths that are left, if a narrowing hides part of it.
func (f filter) redact(entry *registryv1.Entry) {
	if f.inherits(entry.GetPath()) {
		return
	}
	var left []string
	for _, p := range slices.Concat(f.allows...) {
		if hasPrefix(p.GetItems(), entry.GetPath()) && f.inherits(p.GetItems()) {
			left = append(left, Dotted(p.GetItems()))
		}
	}
	slices.Sort(left)
	entry.Types, entry.Meta, entry.Members = "", "", 0
	entry.Instructions = naming.Clip("This context has only a part of it: "+strings.Join(slices.Compact(left), ", "), 2048)
}

// List returns what a call's origin offers its caller, with each context's entries in the order of their paths.
func (r *Rules) List(c *Call) *Listing {
	return r.list(c, func(at Context) []*registryv1.Provision { return SortByPath(at.Entries()) })
}

// visible is List without the cost of sorting.
func (r *Rules) visible(c *Call) *Listing { return r.list(c, Context.Entries) }

// SortByPath sorts entries in place, and returns them.
func SortByPath(entries []*registryv1.Provision) []*registryv1.Provision {
	slices.SortFunc(entries, func(a, b *registryv1.Provision) int {
		return slices.Compare(a.GetProvided().GetPath(), b.GetProvided().GetPath())
	})
	return entries
}

func (r *Rules) list(c *Call, entriesOf func(Context) []*registryv1.Provision) *Listing {
	l, f := &Listing{filters: map[Context]filter{}}, filter{shadowed: map[string]bool{}}
	shows := func(path []string) bool {
		return f.shows(path) && (l.Outer == nil || r.staysHere(path)) && r.openTo(c.Grant, path)
	}
	first, own := c.start()
	for at := c.Origin; at != nil; at = at.Parent() {
		l.filters[at] = f
		if depth(at) < depth(first) || at == first && own {
			for _, entry := range slices.DeleteFunc(entriesOf(at), func(p *registryv1.Provision) bool { return !shows(p.GetProvided().GetPath()) }) {
				l.Matches = append(l.Matches, matchOf(at, entry))
				if auth.Overrules(entry.GetProvided().GetInstaller(), c.Grant) {
					f.shadowed[Key(entry.GetProvided().GetPath())] = true
				}
			}
		}
		for _, g := range at.Guards() {
			if g.GetGuard().GetKind() == NarrowKind {
				f.allows = append(f.allows, g.GetGuard().GetAllow())
			}
		}
		if l.Outer == nil && depth(at) <= depth(first) && hasOuterParent(at) &&
			c.Grant.GetKind() != auth.Approver && auth.Overrules(at.Created().GetCreator(), c.Grant) {
			l.Outer, l.atOuter = at, filter{shadowed: maps.Clone(f.shadowed), allows: f.allows}
		}
	}
	for i, d := range r.Set.Defaults {
		if shows([]string{d.Name}) {
			l.Matches = append(l.Matches, Match{Default: &r.Set.Defaults[i], Length: 1})
		}
	}
	return l
}

// Redact removes from the description of a match what a narrowing hides.
func (l *Listing) Redact(m Match, entry *registryv1.Entry) { l.filters[m.Home].redact(entry) }

// FilterOuter returns, redacted, those entries of a listing's outer parent that the caller can reach.
func (r *Rules) FilterOuter(l *Listing, entries []*registryv1.Entry) (shown []*registryv1.Entry) {
	for _, entry := range entries {
		if path := entry.GetPath(); len(path) > 0 && !r.staysHere(path) && l.atOuter.shows(path) {
			l.atOuter.redact(entry)
			shown = append(shown, entry)
		}
	}
	return shown
}

// Answerer returns what would answer a call if it had no gates. Narrowings still apply.
func (r *Rules) Answerer(c *Call) Match {
	route, _ := r.pass(c.Origin, c.Grant, c.Path, nil, nil) // A gate that denies an entry does not shadow it.
	return r.lookup(c, route.ceiling)
}

// From returns how a description of the call's origin names a match's home: "" for the origin itself.
func (c *Call) From(home Context) string {
	switch home {
	case nil:
		return FromDefaults
	case c.Origin:
		return ""
	}
	return home.Scope().GetContext()
}
