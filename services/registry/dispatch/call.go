package dispatch

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// maxDepth bounds the nesting of calls.
const maxDepth = 32

// A Call is one invocation on its way from a handle to a target.
type Call struct {
	Grant  *itxv1.Grant
	Origin Context
	Path   []string
	Args   []value.Value

	// Home is set for a request that a mount makes to its server. Such a request passes the guards of the
	// mount's home, and not those of Origin.
	Home Context
	// Mounted says that the request passes each narrowing that its grant could lift: whoever mounts in a narrowed
	// context need not lend it fetch.
	Mounted bool
	// Released is set for a held call that a person has approved.
	Released *registryv1.ReleaseRequest
	// Permitted says that an owner's permission covers the call, so that it is not held by default.
	Permitted bool
	// Counted has the ids of the gates whose limits have counted the call.
	Counted []string

	// If above is set, lookup starts above that context. climbed has the "parent" segments that led there.
	above   Context
	climbed []string
	// aliases is how many aliases were followed to find the call.
	aliases int
}

// With returns a new call of the same path, with other arguments.
func (c *Call) With(args []value.Value) *Call {
	return &Call{Grant: c.Grant, Origin: c.Origin, Path: c.Path, Args: args, Home: c.Home, Mounted: c.Mounted, above: c.above, climbed: c.climbed}
}

// guardedFrom returns the context whose guards the call passes, with its ancestors'.
func (c *Call) guardedFrom() Context { return cmp.Or(c.Home, c.Origin) }

// Handle returns the handle of the first n segments of the path, as the caller would spell it.
func (c *Call) Handle(n int) value.Handle {
	return value.Handle{Context: c.Origin.Scope().GetContext(), Path: slices.Concat(c.climbed, c.Path[:n])}
}

// Climb checks the path, and takes each "parent" off its front. A parent that the grant reaches becomes the
// call's origin. Any other only makes lookup start one level up, so the origin's guards still apply.
func (c *Call) Climb() error {
	if err := CheckPath(c.Path); err != nil {
		return err
	}
	return c.climb()
}

func (c *Call) climb() error {
	for ; len(c.Path) > 0 && c.Path[0] == Parent; c.Path = c.Path[1:] {
		switch parent := c.Origin.Parent(); {
		case c.above != nil:
			if c.above = c.above.Parent(); c.above == nil {
				return errs.NotFound.Errorf("the defaults have no parent")
			}
		case parent != nil && !hasOuterParent(c.Origin) && auth.ReachesContext(c.Grant, parent.Scope()):
			c.Origin = parent
			continue
		default:
			c.above = c.Origin
		}
		c.climbed = append(c.climbed, Parent)
	}
	return nil
}

// start returns the first context that lookup visits, and whether its own entries count. Its outer parent always does.
func (c *Call) start() (first Context, own bool) {
	if c.above != nil {
		return c.above, false
	}
	return c.Origin, true
}

// Nest returns the context for what a call leads to: ctx, with the envelope one level deeper and at an origin.
func Nest(ctx context.Context, origin *itxv1.Scope, path []string) (context.Context, error) {
	inner := auth.At(auth.From(ctx), origin)
	inner.Depth++
	if inner.GetDepth() > maxDepth {
		return nil, errNested(path)
	}
	return auth.With(ctx, inner), nil
}

func errNested(path []string) error {
	return errs.LimitExceeded.Errorf("calls are nested more than %d deep at %q, which suggests a cycle; a shadow reaches what it hides through itx.parent", maxDepth, Dotted(path))
}

// WithHop returns ctx with an envelope that says how a call got past its guards, for whoever holds what it leads to.
// A mount's own request adds nothing, since the call of the mount is its asker's last hop.
func WithHop(ctx context.Context, c *Call, route *Route) context.Context {
	if c.Home != nil {
		return ctx
	}
	caller, called := auth.From(ctx), c.Handle(len(c.Path))
	next := auth.At(caller, caller.GetOrigin())
	next.Hops = append(slices.Clip(next.GetHops()), &itxv1.Hop{
		Grant: c.Grant, Context: called.Context, Path: called.Path, Approved: c.Released.GetGuardIds(), Counted: c.Counted,
		Gated: len(route.Gates) > 0, Partly: route.Partly,
	})
	return auth.With(ctx, next)
}
