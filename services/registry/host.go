package registry

import (
	"context"
	"io"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
)

// host is what the registry does for first-party capabilities. [capability.Host] has the contract.
type host struct{ s *Service }

func (h host) CallLive(ctx context.Context, function value.Live, path []string, args ...value.Value) (value.Value, error) {
	if err := checkPath(path); err != nil {
		return "", err
	}
	ctx, err := nest(ctx, nil, path)
	if err != nil {
		return "", err
	}
	return h.s.live.Call(ctx, live.Of(function), path, args)
}

func (h host) Linger(ctx context.Context, serve func(context.Context, []string) (value.Value, error)) (capability.Work, bool) {
	caller := auth.From(ctx)
	if caller.GetSession() == "" {
		return capability.Work{}, false
	}
	// No script waits for what the work does.
	apart := auth.At(caller, caller.GetOrigin())
	apart.Runs = nil
	ctx, stop := h.s.live.Within(auth.With(ctx, apart), caller.GetSession())
	return capability.Work{Context: ctx, Value: h.s.live.Export(ctx, serve), Stop: stop}, true
}

func (h host) Export(ctx context.Context, serve live.Function) value.Live {
	return h.s.live.ExportFunction(ctx, serve)
}

func (h host) Body(ctx context.Context, body value.Value) (io.ReadCloser, error) {
	return h.s.live.Body(ctx, body)
}

func (h host) Stream(ctx context.Context, r io.ReadCloser) (value.Value, error) {
	if session := auth.From(ctx).GetSession(); session != "" {
		return h.s.live.Stream(ctx, session, r).Value(), nil
	}
	defer context.AfterFunc(ctx, func() { _ = r.Close() })() // That interrupts the reading.
	return live.ReadWhole(r)
}

func (h host) Whole(ctx context.Context, v value.Value) (value.Value, error) {
	return h.s.live.Inline(ctx, v)
}

func (h host) Outlast(ctx context.Context) (_ context.Context, keep, stop func()) {
	session := auth.From(ctx).GetSession()
	if session == "" {
		ctx, stop := context.WithCancel(ctx)
		return ctx, func() {}, stop
	}
	lasting, stop := h.s.live.Within(ctx, session)
	detach := context.AfterFunc(ctx, stop)
	return lasting, func() { detach() }, stop
}

func (h host) Held(ctx context.Context, approvalID string) (resume func(), err error) {
	var resumes []func()
	resume = func() {
		for _, resume := range resumes {
			resume()
		}
	}
	for _, run := range auth.From(ctx).GetRuns() {
		one, err := h.s.live.Hold(ctx, run, approvalID)
		if err != nil {
			resume()
			return nil, err
		}
		resumes = append(resumes, one)
	}
	return resume, nil
}

func (h host) Provide(ctx context.Context, call capability.Call, p capability.Provision, entrypoint string, props value.Value) (value.Value, error) {
	n, provided, err := h.newMount(ctx, call, p)
	if err != nil {
		return "", err
	}
	return h.mount(ctx, n, provided, &registryv1.Loopback{Entrypoint: entrypoint, Props: string(props)})
}

// newMount returns the context that a call may mount on, and a provision that has all but its target.
func (h host) newMount(ctx context.Context, call capability.Call, p capability.Provision) (*node, *registryv1.CapabilityProvided, error) {
	if err := mayWrite(ctx, call.Self.Path[0] == parentVerb, "mount"); err != nil {
		return nil, nil, err
	}
	meta, err := p.Meta.Plain()
	if err != nil {
		return nil, nil, err
	}
	request := &registryv1.ProvideCapabilityRequest{
		Ref: call.Self.Context, Name: p.Name, Path: p.Path, Capability: string(value.Null), Instructions: p.Instructions, Types: p.Types, Meta: string(meta),
	}
	if err := rpc.Validate(request); err != nil {
		return nil, nil, err
	}
	n, grant, err := h.s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, nil, err
	}
	provided, err := h.s.newProvision(n, grant, request)
	return n, provided, err
}

func (h host) mount(ctx context.Context, n *node, provided *registryv1.CapabilityProvided, address *registryv1.Loopback) (value.Value, error) {
	provided.Target = &registryv1.CapabilityProvided_Loopback{Loopback: address}
	return provisionHandle(n.scope.GetContext(), provided.GetPath(), provided.GetProvisionId()), h.s.provide(ctx, n, provided)
}

func (h host) Storage(ctx context.Context, grant *itxv1.Grant, ref string) (capability.Storage, error) {
	n, err := h.s.resolve(ctx, grant, ref)
	if err != nil {
		return capability.Storage{}, err
	}
	return capability.Storage{Scope: n.scope, Journal: h.s.journal, Tenure: n.fold.Tenure()}, nil
}

func (h host) CallProjectCode(ctx context.Context, name string, address *registryv1.Address, path []string, args []value.Value) (value.Value, error) {
	id := auth.From(ctx).GetOrigin().GetProject()
	project, err := h.s.find(ctx, id, id)
	if err != nil {
		return "", err
	}
	return h.s.callCode(ctx, codeOf(project, &registryv1.CapabilityProvided{
		ProvisionId: id + "." + name, Path: []string{name}, Installer: auth.Installed(nil, id), Target: &registryv1.CapabilityProvided_Address{Address: address},
	}), path, args)
}

func (h host) Fetch(ctx context.Context, mount *capability.Mount, request value.Request) (value.Response, error) {
	caller := auth.From(ctx)
	own := auth.At(caller, caller.GetOrigin())
	own.Session = h.s.live.Own()
	request.Headers = append(slices.Clip(request.Headers), [2]string{capability.LiteralBody, "1"})
	result, err := h.s.fetchFor(auth.With(ctx, own), mount, []value.Value{request.Value()})
	if err != nil {
		return value.Response{}, err
	}
	response, err := result.Response()
	if err != nil {
		return response, errs.CapabilityError.Errorf("the shadow of fetch must return a Response")
	}
	return response, nil
}

// fetchFor makes a mount's own request: as its installer, past its home's guards, and to the `fetch` that the
// origin in ctx's envelope sees.
func (s *Service) fetchFor(ctx context.Context, mount *capability.Mount, args []value.Value) (_ value.Value, err error) {
	caller := auth.From(ctx)
	c := &call{grant: mount.Installer, path: []string{capability.Fetch}, args: args}
	if c.home, err = s.resolve(ctx, c.grant, mount.Home.GetContext()); err != nil {
		return "", err
	}
	if c.origin, err = s.resolve(ctx, c.grant, caller.GetOrigin().GetContext()); errs.Is(err, errs.NotFound) {
		c.origin, err = c.home, nil
	}
	if err != nil {
		return "", err
	}
	own := auth.At(caller, c.origin.scope)
	own.Grant, own.Author = mount.Installer, nil
	// "~/x" is that of whoever is served, also through an alias.
	if served := caller.GetAuthor().GetOrigin(); served != nil && auth.ReachesContext(mount.Installer, served) {
		own.Author = &itxv1.Envelope{Grant: mount.Installer, Origin: served}
	}
	return s.dispatch(auth.With(ctx, own), c)
}
