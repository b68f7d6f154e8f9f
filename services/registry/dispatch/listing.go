package dispatch

import (
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/auth"
)

// FromDefaults is what a description calls the context that has the defaults.
const FromDefaults = "defaults"

// A Listing has what a caller can reach from a context.
type Listing struct {
	// Matches are the entries, nearest context first and each context's in the order of their paths, and then the defaults.
	Matches []Match
	// Outer is the context whose outer parent answers the rest, or nil.
	Outer Context

	filters map[Context]filter // as it was at each context
	atOuter filter
}

// A Page selects a part of a listing. The zero Page selects all of it.
type Page struct {
	// After, if it has a path, is the place of the last match that is left out.
	After Place
	// Limit, unless it is zero, is the most matches. Listing then takes no longer for there being more.
	Limit int
	// Mounts selects only what [Context.Mounts] has.
	Mounts bool
}

// A Place is where a match is in a listing: the depth of its context, which is zero for the defaults, and its path.
type Place struct {
	Depth int
	Path  []string
}

// Place returns where an entry or a default is in a listing.
func (m Match) Place() Place {
	if m.Home == nil {
		return Place{0, m.Path()}
	}
	return Place{depth(m.Home), m.Path()}
}

// A filter says what the contexts nearer to a caller leave visible of those further up.
type filter struct {
	grant  *itxv1.Grant
	nearer []Context            // whose entries hide all under them
	allows [][]*registryv1.Path // of each narrowing
}

func (f filter) shows(path []string) bool {
	if !f.allAllow(func(allowed []string) bool { return hasPrefix(path, allowed) || hasPrefix(allowed, path) }) {
		return false
	}
	return !slices.ContainsFunc(f.nearer, func(at Context) bool {
		return slices.ContainsFunc(at.Prefixes(Key(path)), func(p *registryv1.Provision) bool { return auth.Overrules(p.GetProvided().GetInstaller(), f.grant) })
	})
}

// candidates returns the runs of some sorted entries that a narrowing may leave visible, in order.
func (f filter) candidates(entries []*registryv1.Provision) (runs [][]*registryv1.Provision) {
	if len(f.allows) == 0 {
		return [][]*registryv1.Provision{entries}
	}
	var names []string
	for _, allowed := range f.allows[0] {
		names = append(names, allowed.GetItems()[0])
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		runs = append(runs, entries[indexOf(entries, []string{name}):indexOf(entries, []string{name + "\x00"})])
	}
	return runs
}

// indexOf returns the index of the first of some sorted entries whose path is not before a path.
func indexOf(entries []*registryv1.Provision, path []string) int {
	i, _ := slices.BinarySearchFunc(entries, path, func(p *registryv1.Provision, path []string) int {
		return slices.Compare(p.GetProvided().GetPath(), path)
	})
	return i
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

// SortByPath sorts entries in place, and returns them.
func SortByPath(entries []*registryv1.Provision) []*registryv1.Provision {
	slices.SortFunc(entries, func(a, b *registryv1.Provision) int {
		return slices.Compare(a.GetProvided().GetPath(), b.GetProvided().GetPath())
	})
	return entries
}

// List returns all that a call's origin offers its caller.
func (r *Rules) List(c *Call) *Listing { return r.ListPage(c, Page{}) }

// ListPage returns a part of what [Rules.List] does.
func (r *Rules) ListPage(c *Call, page Page) *Listing {
	l, f := &Listing{filters: map[Context]filter{}}, filter{grant: c.Grant}
	full := func() bool { return page.Limit > 0 && len(l.Matches) >= page.Limit }
	add := func(m Match) {
		if path := m.Path(); f.shows(path) && (l.Outer == nil || r.staysHere(path)) && r.openTo(c.Grant, path) {
			l.Matches = append(l.Matches, m)
		}
	}
	first, own := c.start()
	for at := c.Origin; at != nil; at = at.Parent() {
		l.filters[at] = f
		if depth(at) < depth(first) || at == first && own {
			for _, run := range f.candidates(page.entriesOf(at)) {
				for i := 0; i < len(run) && !full(); i++ {
					add(matchOf(at, run[i]))
				}
			}
			f.nearer = append(f.nearer, at)
		}
		for _, g := range at.Guards() {
			if g.GetGuard().GetKind() == NarrowKind {
				f.allows = append(f.allows, g.GetGuard().GetAllow())
			}
		}
		if l.Outer == nil && depth(at) <= depth(first) && hasOuterParent(at) &&
			c.Grant.GetKind() != auth.Approver && auth.Overrules(at.Created().GetCreator(), c.Grant) {
			l.Outer, l.atOuter = at, f
		}
	}
	skipping := page.After.Path != nil && page.After.Depth <= 0
	for i, d := range r.Set.Defaults {
		if !skipping && !page.Mounts && !full() {
			add(Match{Default: &r.Set.Defaults[i], Length: 1})
		}
		skipping = skipping && (page.After.Depth < 0 || d.Name != page.After.Path[0])
	}
	return l
}

// entriesOf returns those of a context's entries that a page may have.
func (p Page) entriesOf(at Context) []*registryv1.Provision {
	if p.After.Path != nil && depth(at) > p.After.Depth {
		return nil
	}
	entries := at.Entries()
	if p.Mounts {
		entries = at.Mounts()
	}
	if p.After.Path != nil && depth(at) == p.After.Depth {
		entries = entries[indexOf(entries, append(slices.Clone(p.After.Path), "")):]
	}
	return entries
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
	var route Route
	_ = r.pass(c, &route) // A gate that denies an entry does not shadow it.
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
