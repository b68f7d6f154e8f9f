package dispatch

import (
	"context"
	"iter"
	"slices"

	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/services/registry/capability"
)

// A Previewer says what would become of calls, and makes none.
type Previewer struct{ Rules *Rules }

// A Preview is what can be known of a call without its arguments, and without making it.
type Preview struct {
	Route
	// Unchecked says that the target lists no members, so that it may lack the rest of the path.
	Unchecked bool
	// Members are the dotted paths of those that lie under the path.
	Members []string
	// Arguments yields the schema of the one argument of each operation at or under the path.
	Arguments iter.Seq2[schema.Table, schema.ID]
}

// Preview follows a call's path to its target, through any aliases. It returns the error that each call of the path
// would meet, which is NOT_FOUND if the target is known to have nothing at or under it.
func (pv Previewer) Preview(ctx context.Context, c *Call) (p Preview, err error) {
	steps := 1 // So that aliases are followed, even if nothing is guarded.
	if p.Route, err = pv.Rules.route(ctx, c, &steps); err != nil {
		return p, err
	}
	if p.doomed != nil {
		return p, p.doomed
	}
	for at := &p.Route; at != nil; at = at.next {
		if !at.Found() {
			return p, pv.Rules.Miss(at.call, *at)
		}
		if err := (coverage{pv.Rules}).checkHas(ctx, &p.Route, at); err != nil {
			return p, err
		}
	}
	members, err := pv.Rules.membersOf(ctx, c, p.Match)
	if err != nil {
		return p, err
	}
	if members != nil && p.Member == nil {
		for _, member := range under(members.visible(), members.rest) {
			p.Members = append(p.Members, Dotted(members.entry)+"."+member.Spelled)
		}
	}
	last := p.last()
	p.Unchecked = len(last.call.Path) > last.Length && !pv.listsMembers(last)
	p.Arguments, err = coverage{pv.Rules}.arguments(ctx, last)
	return p, err
}

// listsMembers reports whether what answers a route's own step says which paths it has.
func (pv Previewer) listsMembers(route *Route) bool {
	if route.Default == nil {
		return route.Entry.GetProvided().GetCatalog() != ""
	}
	lister, ok := route.Default.Capability.(capability.Lister)
	if !ok {
		return false
	}
	canonical, _ := pv.Rules.canonical(route.call.Origin.Scope(), route.call.Path, nil)
	methods, _ := lister.MethodsAt(canonical[1:])
	return methods != nil
}

// Obstacles says what keeps a call's origin from an entry or a default. hidden says that a narrowing inherits no part
// of it. shadow is what answers in its place, unless some call of it, or of a part that is inherited, reaches it.
func (pv Previewer) Obstacles(c *Call, m Match) (shadow Match, hidden bool) {
	hidden = true
	for _, path := range allowedParts(c.Origin, m) {
		probe, route := &Call{Grant: c.Grant, Origin: c.Origin, Path: path}, Route{}
		_ = pv.Rules.pass(probe, &route) // A gate that denies an entry does not hide it.
		answerer := pv.Rules.lookup(probe, route.ceiling)
		if answerer.Found() && answerer.ID() == m.ID() {
			return Match{}, false
		}
		inherited := route.ceiling <= m.Place().Depth || m.Default != nil && m.Default.Everywhere
		if hidden = hidden && !inherited; !shadow.Found() {
			shadow = answerer
		}
	}
	return shadow, hidden
}

// allowedParts returns a match's path, and each path under it that a narrowing lists, from a context upward.
func allowedParts(from Context, m Match) [][]string {
	whole := m.Path()
	paths := [][]string{whole}
	for at := from; at != nil && at != m.Home; at = at.Parent() {
		for _, installed := range at.Guards() {
			for _, allowed := range installed.GetGuard().GetAllow() {
				if path := allowed.GetItems(); hasPrefix(path, whole) && !slices.Equal(path, whole) {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}
