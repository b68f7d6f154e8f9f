package dispatch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// members is the catalog that a call's path leads to, in an entry or through aliases, as the caller sees it.
type members struct {
	*catalog.Catalog
	// The call's path is entry, which leads to the catalog, followed by rest.
	entry, rest []string
	// limits has one item for each narrowing on the way that inherits only part of the entry: the paths of that part.
	limits [][][]string
}

// membersOf returns the members of what answers a call, or nil if that lists none.
func (r *Rules) membersOf(ctx context.Context, c *Call, m Match) (_ *members, err error) {
	type hop struct {
		*Call
		home Context
	}
	path, outerRest := c.Path, len(c.Path)-m.Length
	hops := []hop{{c, m.Home}}
	for provided := m.Entry.GetProvided(); provided.GetCatalog() == ""; provided = m.Entry.GetProvided() {
		alias := provided.GetAlias()
		if alias == nil || len(hops) > maxDepth {
			return nil, nil
		}
		c = &Call{Grant: provided.GetInstaller(), Path: slices.Concat(alias.GetPath(), c.Path[m.Length:])}
		if c.Origin, err = r.Resolve(ctx, c.Grant, alias.GetContext()); err != nil && !errs.Is(err, errs.NotFound) {
			return nil, err
		}
		if err != nil || c.climb() != nil || len(c.Path) == 0 {
			return nil, nil //nolint:nilerr // The alias leads to no entry, and a call through it says why.
		}
		m = r.Lookup(c)
		hops = append(hops, hop{c, m.Home})
	}
	rest := c.Path[m.Length:]
	if len(rest) > outerRest {
		return nil, nil // An alias stands for one member.
	}
	found := &members{entry: path[:len(path)-len(rest)], rest: rest}
	for _, h := range hops {
		found.limits = append(found.limits, limitsOf(h.Origin, h.home, h.Path[:max(len(h.Path)-len(rest), 0)])...)
	}
	found.Catalog, err = r.Catalog(ctx, m.Home, m.Entry)
	return found, err
}

// limitsOf returns what each narrowing between from and an entry's home inherits under the entry's path. It leaves
// out those that inherit all of it.
func limitsOf(from, home Context, path []string) (limits [][][]string) {
	for at := from; at != nil && depth(at) > depth(home); at = at.Parent() {
		for _, installed := range at.Guards() {
			whole, parts := installed.GetGuard().GetKind() != NarrowKind, [][]string{}
			for _, allowed := range installed.GetGuard().GetAllow() {
				if hasPrefix(path, allowed.GetItems()) {
					whole = true
				} else if hasPrefix(allowed.GetItems(), path) {
					parts = append(parts, allowed.GetItems()[len(path):])
				}
			}
			if !whole {
				limits = append(limits, parts)
			}
		}
	}
	return limits
}

// visible returns the members that no narrowing hides.
func (ms *members) visible() []*catalog.Member {
	if len(ms.limits) == 0 {
		return ms.Members
	}
	return slices.DeleteFunc(slices.Clone(ms.Members), func(m *catalog.Member) bool {
		spellings := m.Spellings()
		return slices.ContainsFunc(ms.limits, func(parts [][]string) bool {
			return !slices.ContainsFunc(parts, func(part []string) bool { return anyHasPrefix(spellings, part) })
		})
	})
}

// anyUnderPath reports whether a visible member lies at or under the call's path.
func (ms *members) anyUnderPath() bool {
	at := ms.Find(ms.rest)
	return len(ms.rest) == 0 || slices.ContainsFunc(ms.visible(), func(m *catalog.Member) bool { return m == at || anyHasPrefix(m.Spellings(), ms.rest) })
}

// An error lists all the names of up to maxNamed members, and the usage of maxSuggested.
const maxNamed, maxSuggested = 20, 4

// miss returns the error of a path that names no member. It suggests only what the caller can see.
func (ms *members) miss() *errs.Error {
	var names, own []string
	name := strings.Join(ms.rest, ".")
	ranking := catalog.NewRanking[*catalog.Member](name)
	for _, m := range ms.visible() {
		names, own = append(names, m.Spelled, m.GetName()), append(own, m.GetName())
		ranking.Add(m, m.Words, catalog.Words{}, false)
	}
	remedy := `itx.search("a few words") finds those that it had when it was provided`
	if nearest := naming.Nearest(names, name); nearest != "" {
		remedy = fmt.Sprintf("did you mean %q?", nearest)
	} else if len(own) > 0 && len(own) <= maxNamed {
		remedy = fmt.Sprintf("it has %.1000s", strings.Join(own, ", "))
	}
	// A model that guessed the name has guessed the arguments too.
	for _, m := range ranking.Best(maxSuggested) {
		remedy += m.Usage()
	}
	return errs.NotFound.Errorf("%q has no member %.200q; %s", Dotted(ms.entry), name, remedy)
}

// Members returns the members of a listed entry that the caller can see. lists is false if it has no catalog.
func (r *Rules) Members(ctx context.Context, c *Call, m Match) (_ []*catalog.Member, lists bool, err error) {
	members, err := r.membersOf(ctx, &Call{Grant: c.Grant, Origin: c.Origin, Path: m.Path()}, m)
	if err != nil || members == nil {
		return nil, false, err
	}
	return members.visible(), true, nil
}

// Deliverable returns a call as its target gets it: with the path after the match, and with a listed member under
// the name that its provider gave it.
func (r *Rules) Deliverable(ctx context.Context, c *Call, m Match) (call capability.Call, err error) {
	call = capability.Call{Self: c.Handle(m.Length), Path: c.Path[m.Length:], Args: c.Args}
	if m.Entry.GetProvided().GetCatalog() == "" {
		return call, nil
	}
	if call.Catalog, err = r.Catalog(ctx, m.Home, m.Entry); err != nil || len(call.Path) == 0 {
		return call, err
	}
	if member := call.Catalog.Find(call.Path); member != nil {
		call.Path = []string{member.GetName()}
		return call, nil
	}
	members, err := r.membersOf(ctx, c, m)
	if err != nil {
		return call, err
	}
	return call, members.miss()
}
