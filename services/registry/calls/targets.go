package calls

import (
	"context"
	"errors"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/stored"
	"github.com/itx/itx/services/registry/tree"
)

// deliver gives a call to the target that it matched.
func (r *Router) deliver(ctx context.Context, c *dispatch.Call, route *dispatch.Route) (value.Value, error) {
	m := route.Match
	call, err := r.Rules.Deliverable(ctx, c, m)
	switch {
	case err != nil:
		return "", err
	case m.Default != nil && m.Default.Binding != nil:
		return r.callBinding(ctx, m.Default.Binding, call)
	case m.Default != nil && m.Default.Name == capability.Fetch:
		return r.callFetch(ctx, c, route, call)
	case m.Default != nil && route.Shared != nil:
		shared := auth.At(auth.From(ctx), c.Origin.Scope())
		shared.Grant = dispatch.Share(c.Grant, route.Shared)
		return m.Default.Capability.Call(auth.With(ctx, shared), call)
	case m.Default != nil:
		return m.Default.Capability.Call(ctx, call)
	case m.Entry == nil:
		call.Path, call.Args = []string{"invoke"}, []value.Value{value.Of(map[string]any{"path": c.Path, "args": value.Array(c.Args...)})}
		return r.CallOuterParent(dispatch.WithHop(ctx, c, route), m.Home, call)
	}
	home, provided := tree.NodeOf(m.Home), m.Entry.GetProvided()
	switch target := provided.GetTarget().(type) {
	case *registryv1.CapabilityProvided_Alias:
		return r.callAlias(ctx, c, route)
	case *registryv1.CapabilityProvided_Address:
		return r.callCode(toProvider(ctx, c, route), entries.CodeOf(home, provided), call.Path, call.Args)
	case *registryv1.CapabilityProvided_DurableObject:
		return r.callObject(ctx, target.DurableObject, call)
	case *registryv1.CapabilityProvided_Loopback:
		return r.callMount(dispatch.WithHop(ctx, c, route), home, m.Entry, provided.GetInstaller(), target.Loopback, call)
	}
	return r.Providers.Deliver(toProvider(ctx, c, route), home, m.Entry, call.Path, call.Args)
}

func (r *Router) callAlias(ctx context.Context, c *dispatch.Call, route *dispatch.Route) (value.Value, error) {
	ctx, next, err := dispatch.FollowAlias(ctx, c, route)
	if err != nil {
		return "", err
	}
	result, err := r.invokeAnywhere(ctx, next.Context, next.Path, c.Args)
	if err != nil {
		return "", err
	}
	return dispatch.UnderAlias(c, route.Match, result)
}

func (r *Router) callCode(ctx context.Context, code *stored.Code, path []string, args []value.Value) (value.Value, error) {
	result, err := r.Code.Call(ctx, code, path, args)
	if errors.Is(err, stored.ErrMoved) {
		return "", entries.ErrStale
	}
	return result, err
}

// CallProjectCode calls a worker that is the project's own, as if a member had provided it there under a name.
func (r *Router) CallProjectCode(ctx context.Context, name string, address *registryv1.Address, path []string, args []value.Value) (value.Value, error) {
	id := auth.From(ctx).GetOrigin().GetProject()
	project, err := r.Tree.Get(ctx, id)
	if err != nil {
		return "", err
	}
	return r.callCode(ctx, entries.CodeOf(project, &registryv1.CapabilityProvided{
		ProvisionId: id + "." + name, Path: []string{name}, Installer: auth.Installed(nil, id), Target: &registryv1.CapabilityProvided_Address{Address: address},
	}), path, args)
}

// callBinding calls an operator's resource, under the caller's own grant.
func (r *Router) callBinding(ctx context.Context, address *registryv1.EnvBinding, call capability.Call) (value.Value, error) {
	binding := r.Rules.Set.Bindings[address.GetBinding()]
	if binding == nil {
		return "", errs.Unavailable.Errorf("this server has no binding %q", address.GetBinding())
	}
	call.Path = slices.Concat(address.GetPath(), call.Path)
	return binding.Call(ctx, call)
}

// callObject calls a domain object, under the caller's own grant.
func (r *Router) callObject(ctx context.Context, address *registryv1.DurableObject, call capability.Call) (value.Value, error) {
	named := r.Rules.Set.Objects[address.GetNamespace()]
	if named == nil {
		return "", errs.Unavailable.Errorf("this server has no objects of the kind %q; it may be older than the one that made the entry", address.GetNamespace())
	}
	call.Path = slices.Concat(address.GetPath(), call.Path)
	return named(address.GetName()).Call(ctx, call)
}

// CallOuterParent calls the worker or the server that answers a context's misses.
func (r *Router) CallOuterParent(ctx context.Context, child dispatch.Context, call capability.Call) (value.Value, error) {
	created := child.Created()
	if created.GetWorkerParent() != nil {
		return r.callCode(ctx, entries.ParentCode(tree.NodeOf(child.Parent()), created, created.GetCreator()), call.Path, call.Args)
	}
	return r.callMount(ctx, tree.NodeOf(child), nil, created.GetCreator(), created.GetRemoteParent(), call)
}

// callMount calls a first-party entrypoint as it was mounted. entry is nil for a context's outer parent.
func (r *Router) callMount(
	ctx context.Context, home *tree.Node, entry *registryv1.Provision, installer *itxv1.Grant, address *registryv1.Loopback, call capability.Call,
) (value.Value, error) {
	entrypoint := r.Rules.Set.Entrypoints[address.GetEntrypoint()]
	if entrypoint == nil {
		return "", errs.Unavailable.Errorf("this server has no entrypoint %q; it may be older than the one that mounted it", address.GetEntrypoint())
	}
	call.Mount, call.Partly = r.mountOf(home, entry, installer, address), slices.ContainsFunc(auth.From(ctx).GetHops(), (*itxv1.Hop).GetPartly)
	return entrypoint.Call(ctx, call)
}

func (r *Router) mountOf(home *tree.Node, entry *registryv1.Provision, installer *itxv1.Grant, address *registryv1.Loopback) *capability.Mount {
	mount := &capability.Mount{
		Props: value.Value(address.GetProps()), Home: home.Scope(), Installer: installer, Provided: true, Basis: dispatch.Match{Home: home, Entry: entry}.Basis(),
		Check: func(ctx context.Context) error { return r.checkMount(ctx, home.ID(), entry) },
	}
	if entry != nil {
		mount.SetCatalog = func(ctx context.Context, listed *registryv1.Catalog) error {
			return r.Editor.SetCatalog(ctx, home, entry, listed)
		}
	}
	return mount
}

// checkMount is [capability.Mount.Check]. It finds the context again, since a node that has left the cache is stale.
func (r *Router) checkMount(ctx context.Context, home string, entry *registryv1.Provision) error {
	n, err := r.Tree.Get(ctx, home)
	if err == nil {
		if path := entry.GetProvided().GetPath(); entry != nil && n.Entry(path).GetId() != entry.GetId() {
			return errs.NotFound.Errorf("this value came from %q, which has been revoked or replaced", dispatch.Dotted(path))
		}
		err = n.Tenure().Check()
	}
	if errors.Is(err, shard.ErrMoved) {
		return errs.Unavailable.Errorf("this value ended when its project moved to another replica; call its mount again")
	}
	return err
}
