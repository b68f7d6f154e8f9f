package dispatch

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// maxSteps bounds the lookups that one call's aliases may cause.
const maxSteps = 8 * maxDepth

// A Route is what answers a call, and what the guards make of the call's path.
type Route struct {
	Match
	// Member is the listed member that the call reaches, here or through aliases.
	Member *catalog.Member
	// Gates cover the path, and either hold the call or depend on more than its path. [Rules.Judge] applies them.
	Gates []Gate
	// Asks says that the call is held by default: confined code makes it, it may write, and no member has decided.
	Asks bool
	// Partly says that a guard covers only a part of what answers.
	Partly bool
	// Shared is set if the call names data outside its grant, which a narrowing shares.
	Shared *itxv1.Basis

	call *Call
	// next is the route from where an alias leads. It is nil if no guard could need it.
	next *Route
	names
	// triggers are the gates whose `after` lists the path.
	triggers []Gate
	// ceiling is the depth of the deepest narrowed context that does not inherit the path, or zero.
	ceiling int
	// undecided says that the call may write, and that no member's guard from here on names the operation.
	undecided bool
	// doomed is the error that the call would meet further on.
	doomed error
}

// A Gate is a gate with the context that has it.
type Gate struct {
	*registryv1.GuardInstalled
	Home Context
}

// Route puts a call in its canonical form, and finds what answers it. It returns an error if a gate denies the path outright.
func (r *Rules) Route(ctx context.Context, c *Call) (route Route, err error) {
	for range maxDepth {
		steps := 0
		if route, err = r.route(ctx, c, &steps); err != nil {
			return route, err
		}
		if errs.Is(route.doomed, errs.LimitExceeded) {
			return route, route.doomed // Its aliases go round in a circle.
		}
		if !route.wrapped && (!route.remote || !route.Partly) {
			c.Path = route.renamed(c.Path)
			return route, nil
		}
		if unwrapped, err := route.unwrap(c); err != nil || !unwrapped {
			return route, err
		}
	}
	return route, errNested(c.Path)
}

// Invocation is the argument of the verb `invoke`.
type Invocation struct {
	Path []string      `json:"path"`
	Args []value.Value `json:"args"`
}

// unwrap turns a call of another context's `invoke` into the call that it would make.
func (route *Route) unwrap(c *Call) (bool, error) {
	last := len(c.Path) - 1
	var inner Invocation
	if route.remote && slices.Contains(c.Path[route.Length:], "provideCapability") {
		return false, errs.Forbidden.Errorf("a guard covers a part of %q, and a new entry there could go round it", Dotted(c.Path[:route.Length]))
	}
	if c.Path[last] != "invoke" || last < route.Length {
		return false, nil
	}
	if err := capability.Arg(c.Args, 0).Decode(&inner); err != nil || len(inner.Path) == 0 {
		// A server that is not an itx may have an `invoke` of its own. An itx refuses these arguments.
		return false, nil //nolint:nilerr // The target says what is wrong.
	}
	c.Path, c.Args = slices.Concat(c.Path[:last], inner.Path), inner.Args
	return true, CheckPath(c.Path)
}

func (r *Rules) route(ctx context.Context, c *Call, steps *int) (Route, error) {
	watched := guarded(c.guardedFrom())
	// A narrowing may hide the entry that was found. Then lookup runs again below it, and may find other spellings.
	for ceiling := r.leastCeiling(c); ; {
		route := Route{Match: r.lookup(c, ceiling), call: c}
		// The aliases are followed now only for a guard, for a default that may ask, or to unwrap the call.
		thorough := watched || auth.IsConfined(c.Grant) || *steps > 0 || c.Path[len(c.Path)-1] == "invoke"
		if err := r.name(ctx, &route, ceiling, steps, thorough); err != nil {
			return route, err
		}
		err := r.pass(c, &route)
		if err != nil || route.ceiling <= ceiling {
			route.ceiling, route.Asks = ceiling, route.undecided && auth.IsConfined(c.Grant)
			return route, err
		}
		ceiling = route.ceiling
	}
}

// leastCeiling returns the ceiling of the narrowings that hide a call's path under any spelling, as they inherit
// nothing under its first segment.
func (r *Rules) leastCeiling(c *Call) int {
	for at := c.guardedFrom(); at != nil; at = at.Parent() {
		for _, g := range at.Guards() {
			if r.narrows(c, g) && !slices.ContainsFunc(g.GetCanonical(), func(allowed *registryv1.Path) bool { return allowed.GetItems()[0] == c.Path[0] }) {
				return depth(at)
			}
		}
	}
	return 0
}

// follow finds the route from where an alias leads, and takes over what that says of the call.
func (r *Rules) follow(ctx context.Context, route *Route, steps *int) (err error) {
	c, provided := route.call, route.Entry.GetProvided()
	rest := c.Path[route.Length:]
	if *steps++; *steps > maxSteps || c.aliases >= maxDepth {
		route.doomed = errNested(c.Path)
		if *steps > maxSteps && c.aliases < maxDepth {
			return route.doomed
		}
		return nil
	}
	if climbsOut(provided.GetAlias(), rest) {
		route.doomed = ErrAliasParent
		return nil
	}
	inner := &Call{Grant: provided.GetInstaller(), Path: slices.Concat(provided.GetAlias().GetPath(), rest), Args: c.Args, aliases: c.aliases + 1}
	if inner.Origin, err = r.Resolve(ctx, inner.Grant, provided.GetAlias().GetContext()); err == nil {
		err = inner.climb()
	}
	switch {
	case errs.Is(err, errs.NotFound):
		route.doomed = err
		return nil
	case err != nil || len(inner.Path) == 0:
		return err
	case IsKernel(inner.Path[0]):
		route.wrapped = slices.Equal(inner.Path, []string{"invoke"})
		return nil
	}
	next, err := r.route(ctx, inner, steps)
	switch {
	case errs.ReasonOf(err) == gateDenied:
		route.doomed = err
	case err != nil:
		return err
	default:
		route.doomed = next.doomed
	}
	route.next, route.Member, route.Partly = &next, next.Member, next.Partly
	// Confined code further on is asked there.
	route.undecided = next.undecided && !auth.IsConfined(inner.Grant)
	aliased := inner.Path[:len(inner.Path)-len(rest)]
	canonical, _ := r.canonical(inner.Origin.Scope(), aliased, nil)
	route.names = next.under(c.Path[:route.Length], len(rest), aliased, canonical)
	return nil
}

// last returns the route of the call that reaches the target.
func (route *Route) last() *Route {
	for route.next != nil {
		route = route.next
	}
	return route
}

// Unlisted returns the call as it would reach a mount or an entry that lists its members, if it names none of them and
// nothing refuses it on the way.
func (route *Route) Unlisted() (_ *Call, _ Match, ok bool) {
	last := route.last()
	return last.call, last.Match, route.doomed == nil && last.Member == nil && last.Entry.GetProvided().GetCatalog() != "" && len(last.call.Path) > last.Length
}

// Provisions returns the ids of all that the call passes through, with spaces between.
func (route *Route) Provisions() string {
	if route.next == nil || !route.next.Found() {
		return route.ID()
	}
	return route.ID() + " " + route.next.Provisions()
}

// Bases returns the entries that the call passes through.
func (route *Route) Bases() (bases []*itxv1.Basis) {
	for ; route != nil; route = route.next {
		if route.Home != nil {
			bases = append(bases, route.Basis())
		}
	}
	return bases
}

// Hidden reports whether nothing answers because a narrowing does not inherit the path.
func (route *Route) Hidden() bool { return route.ceiling > 0 && !route.Found() }

// Spellings returns the other paths that name the same operation.
func (route *Route) Spellings() [][]string { return route.spellings }

// GateIDs returns the ids of the route's gates.
func (route *Route) GateIDs() []string { return idsOf(route.Gates) }

func idsOf(gates []Gate) (ids []string) {
	for _, gate := range gates {
		ids = append(ids, gate.GetGuard().GetId())
	}
	return ids
}
