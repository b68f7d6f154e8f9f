package registry

import (
	"context"
	"errors"
	"slices"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// maxDepth bounds the nesting of calls.
const maxDepth = 32

// A call is one invocation on its way from a handle to a target.
type call struct {
	grant  *itxv1.Grant
	origin *node
	// above, if set, is the context above which lookup starts. climbed is how the caller spelled that.
	above   *node
	climbed []string
	path    []string
	args    []value.Value

	// home is set for a mount's own request, which passes that context's guards and not its origin's.
	home *node
	// released is set for a call that a person has approved.
	released *registryv1.ReleaseRequest
}

// handle returns the handle, as the caller would spell it, of the first n segments of the path.
func (c *call) handle(n int) value.Handle {
	return value.Handle{Context: c.origin.scope.GetContext(), Path: slices.Concat(c.climbed, c.path[:n])}
}

// Invoke implements [registryv1.RegistryServiceServer].
func (s *Service) Invoke(ctx context.Context, request *registryv1.InvokeRequest) (*registryv1.InvokeResponse, error) {
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return nil, errs.From(err).Prefixf("args")
	}
	result, err := s.invoke(ctx, request.GetRef(), &call{path: request.GetPath(), args: args})
	return &registryv1.InvokeResponse{Result: string(result)}, err
}

// invokeAnywhere makes a call here if this replica holds its project, and else at the holder.
func (s *Service) invokeAnywhere(ctx context.Context, ref string, path []string, args []value.Value) (value.Value, error) {
	result, err := s.invoke(ctx, ref, &call{path: path, args: args})
	if !errors.Is(err, shard.ErrMoved) {
		return result, err
	}
	s.live.Announce(auth.From(ctx).GetSession())
	reply, err := s.self.Invoke(ctx, &registryv1.InvokeRequest{Ref: ref, Path: path, Args: string(value.Array(args...))})
	return value.Value(reply.GetResult()), err
}

// invoke makes a call on the handle of a ref. If it returns shard.ErrMoved, nothing was done.
func (s *Service) invoke(ctx context.Context, ref string, c *call) (result value.Value, err error) {
	caller := auth.From(ctx)
	c.grant = caller.GetGrant()
	if c.origin, err = s.resolve(ctx, c.grant, ref); err != nil {
		return "", err
	}
	if result, err = s.dispatch(ctx, c); err != nil || caller.GetSession() != "" {
		return result, err
	}
	return s.live.Inline(ctx, result) // The caller could not come back for a body.
}

// nest returns the context of what a call leads to.
func nest(ctx context.Context, origin *itxv1.Scope, path []string) (context.Context, error) {
	inner := auth.At(auth.From(ctx), origin)
	if inner.Depth++; inner.GetDepth() > maxDepth {
		return nil, errs.LimitExceeded.Errorf("calls are nested more than %d deep at %q, which suggests a cycle; a shadow reaches what it hides through itx.parent", maxDepth, dotted(path))
	}
	return auth.With(ctx, inner), nil
}

func (s *Service) dispatch(ctx context.Context, c *call) (value.Value, error) {
	if err := checkPath(c.path); err != nil {
		return "", err
	}
	if len(c.path) == 0 {
		return "", errs.BadRequest.Errorf("the path is empty; a context is not a function, so name one of its capabilities")
	}
	if err := c.climb(); err != nil {
		return "", err
	}
	if len(c.path) == 0 {
		return c.handle(0).Value(), nil
	}
	ctx, err := nest(ctx, c.origin.scope, c.path)
	if err != nil {
		return "", err
	}
	if v, ok := s.kernel[c.path[0]]; ok {
		return v.call(ctx, c)
	}
	if c.grant.GetPlatform() {
		return s.deliver(ctx, c, match{builtIn: s.defaultsBy[c.path[0]], length: 1})
	}
	return s.answer(ctx, c)
}

// climb takes each "parent" off the front of the path. Within the grant it leads to the parent's own
// handle. Beyond, and above a project, it only starts lookup one level up.
func (c *call) climb() error {
	for ; len(c.path) > 0 && c.path[0] == parentVerb; c.path = c.path[1:] {
		switch parent := c.origin.parent; {
		case c.above != nil:
			if c.above = c.above.parent; c.above == nil {
				return errs.NotFound.Errorf("the defaults have no parent")
			}
		case parent != nil && !c.origin.hasOuterParent() && auth.ReachesContext(c.grant, parent.scope):
			c.origin = parent
			continue
		default:
			c.above = c.origin
		}
		c.climbed = append(c.climbed, parentVerb)
	}
	return nil
}

// errStale says that an entry changed, or moved to another replica, before a call reached it.
var errStale error = errs.Unavailable.Errorf("the capability changed or moved before the call reached it; try again")

// answer takes a call past its guards to the entry that answers it.
func (s *Service) answer(ctx context.Context, c *call) (value.Value, error) {
	m, found, passed, err := s.reach(ctx, c)
	if err != nil {
		return "", err
	}
	if err := c.origin.fold.Tenure().Check(); err != nil {
		return "", err
	}
	if !found {
		return "", s.miss(c, passed)
	}
	if d := s.defaultsBy[c.path[0]]; d != nil && (m.builtIn == nil || len(passed.gates) > 0) {
		if inspector, ok := d.Capability.(capability.Inspector); ok {
			if c.args, err = inspector.Inspect(ctx, c.path[1:], c.args); err != nil {
				return "", err
			}
		}
	}
	if holds, err := s.judge(c, m, passed); err != nil {
		return "", err
	} else if len(holds) > 0 {
		return s.hold(ctx, c, m, holds)
	}

	began := time.Now()
	result, err := s.deliver(ctx, c, m)
	if errors.Is(err, errStale) {
		return s.answer(ctx, c)
	}
	s.observe(ctx, c, m, time.Since(began), err)
	if errors.Is(err, shard.ErrMoved) && (m.builtIn == nil || !m.builtIn.Follows) {
		// The target has run, so the call must not be routed again.
		return "", errs.Unavailable.Errorf("%s", errs.From(err).Message)
	}
	return result, err
}

func (s *Service) deliver(ctx context.Context, c *call, m match) (_ value.Value, err error) {
	var listed *catalog.Catalog
	if m.entry.GetProvided().GetCatalog() != "" {
		if c, listed, err = s.byName(ctx, c, m); err != nil {
			return "", err
		}
	}
	rest := c.path[m.length:]
	if m.builtIn != nil && m.builtIn.Binding != nil {
		return s.dialBinding(ctx, m.builtIn.Binding, capability.Call{Self: c.handle(m.length), Path: rest, Args: c.args})
	}
	if m.builtIn != nil {
		return m.builtIn.Capability.Call(ctx, capability.Call{Self: c.handle(m.length), Path: rest, Args: c.args})
	}
	if m.entry == nil {
		options := value.Of(map[string]any{"path": c.path, "args": value.Array(c.args...)})
		return s.askRemoteParent(ctx, m.home, capability.Call{Self: c.handle(0), Path: []string{"invoke"}, Args: []value.Value{options}})
	}
	switch provided := m.entry.GetProvided(); target := provided.GetTarget().(type) {
	case *registryv1.CapabilityProvided_Alias:
		return s.callAlias(ctx, c, m)
	case *registryv1.CapabilityProvided_Address:
		return s.callCode(ctx, codeOf(m.home, provided), rest, c.args)
	case *registryv1.CapabilityProvided_DurableObject:
		return s.dialObject(ctx, target.DurableObject, capability.Call{Self: c.handle(m.length), Path: rest, Args: c.args})
	case *registryv1.CapabilityProvided_Loopback:
		return s.dial(ctx, m.home, m.entry, provided.GetInstaller(), target.Loopback, capability.Call{Self: c.handle(m.length), Path: rest, Args: c.args, Catalog: listed})
	}
	return s.callProviders(ctx, m, rest, c.args)
}

// dial calls a first-party entrypoint as it was mounted. entry is nil for a context's parent.
func (s *Service) dial(
	ctx context.Context, home *node, entry *registryv1.Provision, installer *itxv1.Grant, address *registryv1.Loopback, call capability.Call,
) (value.Value, error) {
	entrypoint := s.entrypoints[address.GetEntrypoint()]
	if entrypoint == nil {
		return "", errs.Unavailable.Errorf("this server has no entrypoint %q; it may be older than the one that mounted it", address.GetEntrypoint())
	}
	call.Mount = &capability.Mount{Props: value.Value(address.GetProps()), Home: home.scope, Installer: installer}
	call.Mount.Stands = func(ctx context.Context) error { return s.stands(ctx, home.scope.GetContext(), entry) }
	return entrypoint.Call(ctx, call)
}

// stands is [capability.Mount.Stands]. It finds the context again, since a node that has left the cache is stale.
func (s *Service) stands(ctx context.Context, home string, entry *registryv1.Provision) error {
	n, err := s.existing(ctx, home)
	if err == nil {
		if path := entry.GetProvided().GetPath(); entry != nil && n.entry(keyOf(path)).GetId() != entry.GetId() {
			return errs.NotFound.Errorf("this value came from %q, which has been revoked or replaced", dotted(path))
		}
		err = n.fold.Tenure().Check()
	}
	if errors.Is(err, shard.ErrMoved) {
		return errs.Unavailable.Errorf("this value ended when its project moved to another replica; call its mount again")
	}
	return err
}

func (s *Service) askRemoteParent(ctx context.Context, child *node, call capability.Call) (value.Value, error) {
	if child.created.GetWorkerParent() != nil {
		return s.callCode(ctx, parentCode(child.parent, child.created, child.created.GetCreator()), call.Path, call.Args)
	}
	return s.dial(ctx, child, nil, child.created.GetCreator(), child.created.GetRemoteParent(), call)
}
