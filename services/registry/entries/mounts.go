package entries

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/stored"
	"github.com/itx/itx/services/registry/tree"
)

// Mount implements [capability.Mounter]. If the call has a mounter of its own, that takes the mount.
func (e *Editor) Mount(
	ctx context.Context, call capability.Call, p capability.Provision, entrypoint string, load func(*capability.Mount) (capability.Loaded, error),
) (value.Value, error) {
	if call.Mounter != nil {
		return call.Mounter.Mount(ctx, call, p, entrypoint, load)
	}
	d, err := e.draftMount(ctx, call, p, entrypoint, load)
	if err != nil {
		return "", err
	}
	return Handle(d.home.ID(), d.GetPath(), d.GetProvisionId()), e.provide(ctx, d)
}

func (e *Editor) draftMount(
	ctx context.Context, call capability.Call, p capability.Provision, entrypoint string, load func(*capability.Mount) (capability.Loaded, error),
) (*draft, error) {
	if err := dispatch.CheckWritable(ctx, call.Self, "mount"); err != nil {
		return nil, err
	}
	meta, err := p.Meta.Plain()
	if err != nil {
		return nil, err
	}
	request := &registryv1.ProvideCapabilityRequest{
		Ref: call.Self.Context, Name: p.Name, Path: p.Path, Capability: string(value.Null), Instructions: p.Instructions, Types: p.Types, Meta: string(meta),
		Ask: p.Ask,
	}
	if err := validate.Request(request); err != nil {
		return nil, err
	}
	d, err := e.newDraft(ctx, request)
	if err != nil {
		return nil, err
	}
	d.ifMatch = p.IfMatch
	if err := d.checkReplaces(d.home.Entry(d.GetPath())); err != nil { // Loading has effects, such as a sign-in's account.
		return nil, err
	}
	loaded, err := load(&capability.Mount{Home: d.home.Scope(), Installer: d.GetInstaller(), Provided: true})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, errs.From(err).Prefixf("mounting %q", dispatch.Dotted(d.GetPath()))
	}
	if loaded.Catalog != nil {
		d.Ask = cmp.Or(d.GetAsk(), capability.AskWrites)
	} else if d.GetAsk() == capability.AskWrites {
		return nil, errAskNeedsMembers
	}
	if err := e.Catalogs.attach(ctx, d, loaded.Catalog); err != nil {
		return nil, err
	}
	d.warn(loaded.Warnings)
	d.Instructions = cmp.Or(d.GetInstructions(), loaded.Instructions)
	d.Target = &registryv1.CapabilityProvided_Loopback{Loopback: &registryv1.Loopback{Entrypoint: entrypoint, Props: string(loaded.Props)}}
	return d, nil
}

// warn puts what a mount had to leave out in a draft's meta, as "warnings", where `describe` shows it.
func (d *draft) warn(warnings []string) {
	if len(warnings) > 0 {
		meta := map[string]value.Value{}
		_ = value.Value(d.GetMeta()).Decode(&meta) // It is an object, or empty.
		meta["warnings"] = value.Of(warnings)
		d.Meta = string(value.Of(meta))
	}
}

// Handle returns the handle whose "revoke" ends one provision, and no newer one at its path.
func Handle(context string, path []string, id string) value.Value {
	return value.Handle{Context: context, Path: slices.Concat([]string{"revokeCapability", id}, path), Disposable: true}.Value()
}

// SetParent checks the outer parent that a child of n is to have, a worker or another server, and sets it on the child.
func (e *Editor) SetParent(ctx context.Context, n *tree.Node, parent value.Value, child *registryv1.ContextCreated) (err error) {
	caller := auth.From(ctx)
	if !stored.IsAddress(parent) {
		checker, ok := e.Rules.Set.Entrypoints[capability.RemoteParent].(capability.PropsChecker)
		if !ok {
			return errs.BadRequest.Errorf("this server cannot reach a remote parent")
		}
		child.RemoteParent = &registryv1.Loopback{Entrypoint: capability.RemoteParent, Props: string(parent)}
		return checker.CheckProps(auth.With(ctx, auth.At(caller, n.Scope())), parent)
	}
	if child.WorkerParent, err = stored.ParseAddress(parent); err != nil {
		return err
	}
	if child.GetWorkerParent().GetType() != stored.Worker {
		return errs.BadRequest.Errorf("a stateful object cannot be a parent; provide it, and call it from a %q", stored.Worker)
	}
	return e.Code.Check(ctx, ParentCode(n, child, auth.Installed(caller.GetGrant(), n.Scope().GetProject())))
}
