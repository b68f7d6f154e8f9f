package dispatch

import (
	"context"
	"slices"
	"strings"
	"unicode"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// names has all the ways in which a guard may name a call, as paths from the call's own origin.
//
// They come from the entries that the call passes through and from no other, so an entry cannot add a spelling that
// skips a guard.
type names struct {
	// spellings name the same operation.
	spellings [][]string
	effects   []capability.SideEffect
	// undeclared is how many of the path's last segments go to a target that may ignore their case and punctuation.
	undeclared int
	// member is the name that its provider gave the member which the path's last cut segments name.
	member string
	cut    int
	// navigates says that a default answers, and only returns a handle.
	navigates bool
	// wrapped says that the call is of another context's `invoke`. remote says that it goes to a server which may be an itx.
	wrapped, remote bool
}

// canonical returns the one spelling of a path under a default. args is nil for the path of a guard.
func (r *Rules) canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	if speller, ok := r.defaultAt(path).(capability.Canonicalizer); ok {
		rest, navigates := speller.Canonical(origin, path[1:], args)
		return slices.Concat(path[:1], rest), navigates
	}
	return path, false
}

// defaultAt returns the default that a path lies under, whatever shadows it, or nil.
func (r *Rules) defaultAt(path []string) capability.Capability {
	if len(path) == 0 || r.Set.Default(path[0]) == nil {
		return nil
	}
	return r.Set.Default(path[0]).Capability
}

// name fills in what a route's match says of the call. Unless thorough is set, that is only the member.
func (r *Rules) name(ctx context.Context, route *Route, ceiling int, steps *int, thorough bool) (err error) {
	c, provided := route.call, route.Entry.GetProvided()
	switch rest := c.Path[route.Length:]; {
	case provided.GetCatalog() != "":
		err = r.nameMember(ctx, route, ceiling)
	case !thorough:
	case provided.GetAlias() != nil:
		err = r.follow(ctx, route, steps)
	case provided.GetDurableObject() != nil:
		object := provided.GetDurableObject()
		if named := r.Set.Objects[object.GetNamespace()]; named != nil {
			route.effects = sideEffects(named(object.GetName()), c.Origin.Scope(), slices.Concat(object.GetPath(), rest))
		}
	case provided.GetLive() != nil:
		route.undeclared = len(rest)
	case provided.GetLoopback().GetEntrypoint() == capability.RemoteParent, route.Entry == nil && route.Home != nil:
		r.nameRemote(route)
	}
	if err != nil || !thorough {
		return err
	}
	if route.next != nil && !r.sameMatch(route, ceiling) {
		route.cut = 0
	}
	canonical, navigates := r.canonical(c.guardedFrom().Scope(), c.Path, c.Args)
	route.spellings, route.navigates = append(route.spellings, canonical), route.navigates || navigates && route.Default != nil
	route.effects = append(route.effects, sideEffects(r.defaultAt(c.Path), c.Origin.Scope(), canonical[1:])...)
	return nil
}

func sideEffects(target capability.Capability, origin *itxv1.Scope, rest []string) []capability.SideEffect {
	if effector, ok := target.(capability.Effector); ok {
		return effector.SideEffects(origin, rest)
	}
	return nil
}

func (r *Rules) nameMember(ctx context.Context, route *Route, ceiling int) error {
	entry, rest := route.call.Path[:route.Length], route.call.Path[route.Length:]
	listed, err := r.Catalog(ctx, route.Home, route.Entry)
	if err != nil {
		return err
	}
	if route.Member = listed.Find(rest); route.Member == nil {
		return nil
	}
	for _, spelling := range route.Member.Spellings() {
		route.spellings = append(route.spellings, slices.Concat(entry, spelling))
	}
	if route.member, route.cut = route.Member.GetName(), len(rest); !r.sameMatch(route, ceiling) {
		route.cut = 0
	}
	// Only a member can decide that nothing is asked.
	provided := route.Entry.GetProvided()
	asks := provided.GetAsk() == capability.AskWrites || provided.GetAsk() == capability.AskNever && auth.IsConfined(provided.GetInstaller())
	route.undecided = asks && !route.Member.GetReadOnly()
	return nil
}

// sameMatch reports whether the same entry answers a call once its member has its own name. A shadow of that name may not.
func (r *Rules) sameMatch(route *Route, ceiling int) bool {
	renamed := *route.call
	renamed.Path = route.renamed(renamed.Path)
	return slices.Equal(renamed.Path, route.call.Path) || r.lookup(&renamed, ceiling) == route.Match
}

// renamed returns a path with its member under the name that its provider gave it.
func (n names) renamed(path []string) []string {
	if n.cut == 0 || n.cut == 1 && path[len(path)-1] == n.member {
		return path
	}
	return append(slices.Clone(path[:len(path)-n.cut]), n.member)
}

// nameRemote names a call as another itx would read it, since nothing says whether the server is one.
func (r *Rules) nameRemote(route *Route) {
	entry, rest := route.call.Path[:route.Length], route.call.Path[route.Length:]
	route.remote, route.undeclared = true, len(rest)
	for len(rest) > 0 && rest[0] == Parent {
		rest = rest[1:]
	}
	if len(rest) == 0 {
		return
	}
	there := &itxv1.Scope{Base: "/"}
	canonical, _ := r.canonical(there, rest, route.call.Args)
	if len(entry)+len(rest) == len(route.call.Path) {
		route.spellings = append(route.spellings, slices.Concat(entry, canonical))
	} else {
		route.effects = append(route.effects, capability.SideEffect{Path: slices.Concat(entry, canonical)})
	}
	for _, effect := range sideEffects(r.defaultAt(rest), there, canonical[1:]) {
		route.effects = append(route.effects, capability.SideEffect{Path: slices.Concat(entry, effect.Path), Within: len(entry) + effect.Within, Later: effect.Later})
	}
}

// under returns the names of a call as they are from the outside of an alias. The alias is at a path, and stands for
// any of some spellings of another. rest segments of the call's path follow it.
func (n names) under(alias []string, rest int, aliased ...[]string) names {
	outer := names{undeclared: min(n.undeclared, rest), navigates: n.navigates, wrapped: n.wrapped, remote: n.remote}
	if n.cut <= rest {
		outer.member, outer.cut = n.member, n.cut
	}
	for i, prefix := range aliased {
		if i > 0 && slices.Equal(prefix, aliased[0]) {
			continue
		}
		for _, spelling := range n.spellings {
			if !hasPrefix(spelling, prefix) {
				continue
			}
			if path := slices.Concat(alias, spelling[len(prefix):]); !anyEqual(outer.spellings, path) {
				outer.spellings = append(outer.spellings, path)
			}
		}
		for _, effect := range n.effects {
			if hasPrefix(effect.Path, prefix) {
				effect.Path, effect.Within = slices.Concat(alias, effect.Path[len(prefix):]), effect.Within-len(prefix)+len(alias)
				outer.effects = append(outer.effects, effect)
			}
		}
	}
	return outer
}

// within reports whether a call's path, under any of its spellings, is at or below a guard's.
func (n names) within(path, guarded []string) bool {
	return hasPrefix(path, guarded) || anyHasPrefix(n.spellings, guarded)
}

// reach reports whether a call may do what a gate's path names: now, or only later.
func (n names) reach(path, gated []string) (now, later bool) {
	exact := len(path) - n.undeclared
	now = n.within(path, gated) || n.undeclared > 0 && resembles(path, gated, exact)
	for _, effect := range n.effects {
		if len(gated) > effect.Within && (hasPrefix(effect.Path, gated) || n.remote && resembles(effect.Path, gated, exact)) {
			now, later = now || !effect.Later, later || effect.Later
		}
	}
	return now, later
}

// resembles reports whether a path is at or below a gate's, if after its first exact segments only letters and digits
// count, in any case.
func resembles(path, gated []string, exact int) bool {
	if len(gated) <= exact || len(path) <= exact || !hasPrefix(path, gated[:exact]) {
		return false
	}
	squash := func(segment string) string {
		return strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				return unicode.ToLower(unicode.ToUpper(r))
			}
			return -1
		}, segment)
	}
	wanted := squash(strings.Join(gated[exact:], ""))
	for _, segment := range path[exact:] {
		rest, ok := strings.CutPrefix(wanted, squash(segment))
		if !ok || rest == "" {
			return ok && wanted != ""
		}
		wanted = rest
	}
	return false
}
