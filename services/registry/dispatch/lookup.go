package dispatch

import (
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
)

// A Match is what answers a path: a default, an entry of Home, or if it has neither, Home's outer parent.
// The zero Match answers nothing.
type Match struct {
	Default *capability.Default
	Home    Context
	Entry   *registryv1.Provision
	// Length is the number of the path's segments that matched.
	Length int
}

// Found reports whether anything answers.
func (m Match) Found() bool { return m.Default != nil || m.Home != nil }

// ID names the provision that answers.
func (m Match) ID() string {
	switch {
	case m.Default != nil:
		return "default:" + m.Default.Name
	case m.Entry == nil:
		return "parent:" + m.Home.Scope().GetContext()
	}
	return m.Entry.GetId()
}

// Path returns the path of the default or the entry.
func (m Match) Path() []string {
	if m.Default != nil {
		return []string{m.Default.Name}
	}
	return m.Entry.GetProvided().GetPath()
}

func matchOf(home Context, entry *registryv1.Provision) Match {
	return Match{Home: home, Entry: entry, Length: len(entry.GetProvided().GetPath())}
}

// staysHere reports whether this deployment answers a path even in a context that has an outer parent.
func (r *Rules) staysHere(path []string) bool {
	d := r.Set.Default(path[0])
	return d != nil && (d.OwnerVerbs || d.Everywhere)
}

// Lookup returns what would answer a call if there were no guards.
func (r *Rules) Lookup(c *Call) Match { return r.lookup(c, 0) }

// lookup finds the longest provided prefix of a call's path, in the nearest context that has one. What was
// provided with less access than the caller has answers only if nothing else does.
//
// A ceiling other than zero hides the defaults, and the contexts whose depth is below it.
func (r *Rules) lookup(c *Call, ceiling int) (fallback Match) {
	// A newline would run two segments together in the key. No entry has one, so the search can stop before it.
	plain := c.Path
	if i := slices.IndexFunc(plain, func(segment string) bool { return strings.Contains(segment, "\n") }); i >= 0 {
		plain = plain[:i]
	}
	key := Key(plain)
	staysHere := c.Home != nil || r.staysHere(c.Path) // A mount reaches its server from this deployment.

	wins := func(m Match, installer *itxv1.Grant) bool {
		wins := auth.Overrules(installer, c.Grant)
		if wins || !fallback.Found() {
			fallback = m
		}
		return wins
	}
	for at, own := c.start(); at != nil && depth(at) >= ceiling; at, own = at.Parent(), true {
		for _, entry := range at.Prefixes(key) {
			if own && wins(matchOf(at, entry), entry.GetProvided().GetInstaller()) {
				return fallback
			}
		}
		if hasOuterParent(at) && !staysHere && depth(at) > ceiling && wins(Match{Home: at}, at.Created().GetCreator()) {
			return fallback
		}
	}
	if d := r.Set.Default(c.Path[0]); d != nil && (ceiling == 0 || d.Everywhere) {
		return Match{Default: d, Length: 1}
	}
	return fallback
}

// Miss returns the error of a call that nothing answers. It suggests only what the caller can see.
func (r *Rules) Miss(c *Call, route Route) error {
	if nearest, _ := r.nearest(c); nearest != "" {
		return errMeant(c.Path, nearest)
	}
	if route.ceiling > 0 {
		return errNarrowed(c.Path)
	}
	return errs.NotFound.Errorf("no capability at %q; itx.search(\"a few words\") finds what there is", Dotted(c.Path))
}

// nearest returns the dotted name that a call which nothing answers most likely meant, or "", and how many of the
// path's segments that stands for.
func (r *Rules) nearest(c *Call) (_ string, length int) {
	names := slices.Clone(Verbs)
	for _, m := range r.List(c).Matches {
		switch path := m.Path(); {
		case hasPrefix(path, c.Path):
			return strings.Join(path, "."), len(c.Path)
		case !hasPrefix(c.Path, path):
			names = append(names, strings.Join(path, "."))
		}
	}
	var prefixes []string
	for length := len(c.Path); length > 0; length-- {
		prefixes = append(prefixes, Dotted(c.Path[:length]))
	}
	nearest := naming.Nearest(names, prefixes...)
	return nearest, min(strings.Count(nearest, ".")+1, len(c.Path))
}

func errMeant(path []string, meant string) error {
	return errs.NotFound.Errorf("no capability at %q; did you mean %q?", Dotted(path), meant)
}

func errNarrowed(path []string) error {
	return errs.NotFound.Errorf("no capability at %q; this context is narrowed, and itx.search(\"a few words\") finds what it has", Dotted(path))
}
