package entries

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/stored"
	"github.com/itx/itx/services/registry/tree"
)

// CodeOf returns the stored code of an entry.
func CodeOf(home *tree.Node, provided *registryv1.CapabilityProvided) *stored.Code {
	return &stored.Code{
		ID: provided.GetProvisionId(), Address: provided.GetAddress(), Path: provided.GetPath(),
		Home: home.Scope(), Installer: provided.GetInstaller(), Tenure: home.Tenure(),
	}
}

// ParentCode returns the worker that answers what a child lacks. Its home is the context that made the child.
func ParentCode(home *tree.Node, child *registryv1.ContextCreated, creator *itxv1.Grant) *stored.Code {
	return &stored.Code{
		ID: child.GetId(), Address: child.GetWorkerParent(), Path: []string{dispatch.Parent}, Home: home.Scope(), Installer: creator, Tenure: home.Tenure(),
	}
}

// setAddress makes stored code the target of a draft.
func (d *draft) setAddress(target value.Value) (*stored.Code, error) {
	plain, err := target.Plain()
	if err != nil {
		return nil, err
	}
	address, err := stored.ParseAddress(plain)
	d.Target = &registryv1.CapabilityProvided_Address{Address: address}
	return CodeOf(d.home, d.CapabilityProvided), err
}

func (e *Editor) provideCode(ctx context.Context, d *draft, target value.Value) error {
	code, err := d.setAddress(target)
	if err != nil {
		return err
	}
	if err := e.Code.Check(ctx, code); err != nil {
		return err
	}
	if err := e.provide(ctx, d); err != nil || code.Address.GetType() != stored.Object {
		return err
	}
	return e.Code.Resume(ctx, code)
}

// RingAlarm is the due work of a stateful object's alarm. An object that is no longer provided is not woken.
func (e *Editor) RingAlarm(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	next, err := e.Code.Ring(ctx, work, func(place *registryv1.ObjectCreated) (*stored.Code, error) {
		n, err := e.Tree.Find(ctx, place.GetContext())
		if err != nil || n == nil {
			return nil, err
		}
		if provided := n.Entry(place.GetPath()).GetProvided(); provided.GetAddress().GetType() == stored.Object {
			return CodeOf(n, provided), nil
		}
		return nil, nil
	})
	if err != nil {
		return err
	}
	return e.Tree.Finish(ctx, tenure, work, next...)
}

// DeleteObjectState implements [registryv1.RegistryServiceServer].
func (e *Editor) DeleteObjectState(ctx context.Context, request *registryv1.DeleteObjectStateRequest) (*registryv1.DeleteObjectStateResponse, error) {
	n, grant, err := e.Tree.Enter(ctx, request.GetRef(), "admin", "deleteObjectState")
	if err != nil {
		return nil, err
	}
	path, err := dispatch.PathOf(request)
	if err != nil {
		return nil, err
	}
	if err := dispatch.CheckOverrules(grant, "delete the state of", n.Entry(path)); err != nil {
		return nil, err
	}
	return &registryv1.DeleteObjectStateResponse{}, e.Code.DeleteState(ctx, stored.Code{Path: path, Home: n.Scope(), Installer: grant, Tenure: n.Tenure()})
}
