package dispatch

import (
	"context"
	"iter"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// coverage works out what a new gate would cover.
type coverage struct{ rules *Rules }

// spell returns the paths that a gate on a call's path keeps covering, whatever is provided there later. Unless
// beforeProvided is set, it refuses a gate that would cover nothing, or whose expressions read a field that no call has.
func (cv coverage) spell(ctx context.Context, c *Call, fields []condition.Field, beforeProvided bool) (paths []*registryv1.Path, err error) {
	// A mount's requests meet the gates on fetch even where that is not inherited.
	c.Mounted = c.Path[0] == capability.Fetch
	steps := 1 // So that aliases are followed, though nothing is guarded yet.
	route, err := cv.rules.route(ctx, c, &steps)
	if errs.Is(err, errs.LimitExceeded) && beforeProvided {
		return []*registryv1.Path{{Items: c.Path}}, nil // Its aliases go round in a circle, for now.
	}
	if reason := errs.ReasonOf(err); err != nil && reason != gateDenied && reason != gated {
		return nil, err
	}
	for _, spelling := range route.spellings {
		paths = append(paths, &registryv1.Path{Items: spelling})
	}
	if beforeProvided {
		return paths, nil
	}
	if err := cv.checkCovers(ctx, &route); err != nil {
		return nil, errs.From(err).Prefixf("the gate would cover nothing")
	}
	if err := cv.checkFields(ctx, route.last(), fields); err != nil {
		return nil, errs.From(err).Prefixf("the gate reads what no call of %q has", Dotted(c.Path))
	}
	return paths, nil
}

// checkCovers returns an error that has the nearest name, unless something answers at or under a route's path.
func (cv coverage) checkCovers(ctx context.Context, route *Route) error {
	var miss error
	for at := route; at != nil && miss == nil; at = at.next {
		if miss = cv.missAt(ctx, route, at); miss == nil {
			continue
		}
		// An entry may lie below the path, here or on the way.
		for before := route; before != at.next; before = before.next {
			if slices.ContainsFunc(cv.rules.List(before.call).Matches, func(m Match) bool { return hasPrefix(m.Path(), before.call.Path) }) {
				return nil
			}
		}
	}
	return miss
}

// missAt returns the error of a gate's path that has come as far as one of its route's steps, and is not answered there.
func (cv coverage) missAt(ctx context.Context, route, at *Route) error {
	if !at.Found() {
		return errs.NotFound.Errorf("%s (to gate what is yet to be provided, set beforeProvided)", errs.From(cv.missForGate(at.call, *at)).Message)
	}
	return cv.checkHas(ctx, route, at)
}

// checkHas returns an error if what answers one of a route's steps is known to have nothing at or under the path.
func (cv coverage) checkHas(ctx context.Context, route, at *Route) error {
	c := at.call
	if at.Entry.GetProvided().GetCatalog() != "" && at.Member == nil {
		// The members are those that the route's own context sees.
		members, err := cv.rules.membersOf(ctx, route.call, route.Match)
		if err == nil && members == nil {
			members, err = cv.rules.membersOf(ctx, c, at.Match)
		}
		if err != nil || members == nil || members.anyUnderPath() {
			return err
		}
		return members.miss()
	}
	return cv.rules.checkMethod(c, at.Match, true)
}

// missForGate is [Rules.Miss], but suggests the whole path that was meant.
func (cv coverage) missForGate(c *Call, route Route) error {
	var meant []string
	if without := (&Call{Grant: c.Grant, Origin: c.Origin, Path: c.Path[1:]}); len(without.Path) > 0 && cv.rules.Answerer(without).Found() {
		meant = without.Path // A gate's path does not start with the handle's name.
	} else if nearest, length := cv.rules.nearest(c); nearest != "" {
		meant = append([]string{nearest}, c.Path[length:]...)
	}
	if meant == nil {
		return cv.rules.Miss(c, route)
	}
	return errMeant(c.Path, Dotted(meant))
}

// checkFields returns an error if the schemas of all that lies at or under a route's path lack a field.
func (cv coverage) checkFields(ctx context.Context, route *Route, fields []condition.Field) error {
	if len(fields) == 0 || !route.Found() {
		return nil
	}
	arguments, err := cv.arguments(ctx, route)
	if err != nil {
		return err
	}
	for _, field := range fields {
		for table, id := range arguments {
			if err = checkField(table, id, field); err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkField(table schema.Table, id schema.ID, field condition.Field) error {
	switch {
	case id == 0 || len(field.In) == 0:
		return nil // Nothing is known of the argument, or of where the field is.
	case len(field.In) == 1 || field.In[1] != "0":
		return errs.BadRequest.Errorf("it takes one argument, which is args[0]")
	}
	return capability.CheckField(table, id, append(slices.Clone(field.In[2:]), field.Name))
}

// arguments yields the schema of the one argument of each operation at or under a route's path. The id is zero if
// it is not known.
func (cv coverage) arguments(ctx context.Context, route *Route) (_ iter.Seq2[schema.Table, schema.ID], err error) {
	members, call := []*catalog.Member{route.Member}, capability.Call{}
	if route.Entry.GetProvided().GetCatalog() != "" {
		if call.Catalog, err = cv.rules.Catalog(ctx, route.Home, route.Entry); err != nil {
			return nil, err
		}
		if route.Member == nil {
			members = under(call.Catalog.Members, route.call.Path[route.Length:])
		}
	}
	typed, _ := cv.rules.targetOf(route.Match, &call).(capability.Typed)
	return func(yield func(schema.Table, schema.ID) bool) {
		for _, member := range members {
			table, id, err := member.Argument()
			if typed != nil && id == 0 {
				if member != nil {
					call.Path = []string{member.GetName()}
				}
				table, id, err = typed.Argument(call)
			}
			if err != nil {
				id = 0
			}
			if !yield(table, id) {
				return
			}
		}
	}, nil
}

// under returns the members that have a spelling at or under a path.
func under(members []*catalog.Member, path []string) []*catalog.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *catalog.Member) bool { return !anyHasPrefix(m.Spellings(), path) })
}
