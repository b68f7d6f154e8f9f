package registry

import (
	"context"
	"errors"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/stored"
)

// codeOf returns the stored code of an entry.
func codeOf(home *node, provided *registryv1.CapabilityProvided) *stored.Code {
	return &stored.Code{
		ID: provided.GetProvisionId(), Address: provided.GetAddress(), Path: provided.GetPath(),
		Home: home.scope, Installer: provided.GetInstaller(), Tenure: home.fold.Tenure(),
	}
}

// parentCode returns the worker that answers what a child lacks. Its home is the context that made the child.
func parentCode(parent *node, child *registryv1.ContextCreated, creator *itxv1.Grant) *stored.Code {
	return &stored.Code{
		ID: child.GetId(), Address: child.GetWorkerParent(), Path: []string{parentVerb}, Home: parent.scope, Installer: creator, Tenure: parent.fold.Tenure(),
	}
}

func (s *Service) provideCode(ctx context.Context, n *node, provided *registryv1.CapabilityProvided, target value.Value) error {
	plain, err := target.Plain()
	if err != nil {
		return err
	}
	address, err := stored.ParseAddress(plain)
	if err != nil {
		return err
	}
	provided.Target = &registryv1.CapabilityProvided_Address{Address: address}
	code := codeOf(n, provided)
	if err := s.stored.Check(ctx, code); err != nil {
		return err
	}
	if err := s.provide(ctx, n, provided); err != nil || address.GetType() != stored.Object {
		return err
	}
	return s.stored.Resume(ctx, code)
}

// workerParent returns the address of a worker that can be a parent.
func (s *Service) workerParent(ctx context.Context, n *node, grant *itxv1.Grant, plain value.Value) (*registryv1.Address, error) {
	address, err := stored.ParseAddress(plain)
	if err != nil {
		return nil, err
	}
	if address.GetType() != stored.Worker {
		return nil, errs.BadRequest.Errorf("a stateful object cannot be a parent; provide it, and call it from a %q", stored.Worker)
	}
	return address, s.stored.Check(ctx, parentCode(n, &registryv1.ContextCreated{WorkerParent: address}, auth.Installed(grant, n.scope.GetProject())))
}

func (s *Service) callCode(ctx context.Context, code *stored.Code, path []string, args []value.Value) (value.Value, error) {
	result, err := s.stored.Call(ctx, code, path, args)
	if errors.Is(err, stored.ErrMoved) {
		return "", errStale
	}
	return result, err
}

// serveCode answers a call that stored code makes. Its global fetch is a mount's own request.
func (s *Service) serveCode(ctx context.Context, code *stored.Code, owner *itxv1.Envelope, call live.Call) (value.Value, error) {
	caller := callerOf(owner, call)
	if call.Ref == sandbox.CallerContext && slices.Equal(call.Path, []string{capability.Fetch}) {
		caller.Origin = owner.GetOrigin()
		return s.fetchFor(auth.With(ctx, caller), &capability.Mount{Home: code.Home, Installer: code.Installer}, call.Args)
	}
	caller.Author = nil
	return s.serveAs(ctx, caller, call)
}

func (s *Service) ringAlarm(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	next, err := s.stored.Ring(ctx, work, func(place *registryv1.ObjectCreated) (*stored.Code, error) {
		n, err := s.find(ctx, work.GetNamespace(), place.GetContext())
		if errors.Is(err, errNoContext) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if provided := n.entry(keyOf(place.GetPath())).GetProvided(); provided.GetAddress().GetType() == stored.Object {
			return codeOf(n, provided), nil
		}
		return nil, nil
	})
	if err != nil {
		return err
	}
	return s.reschedule(ctx, tenure, work, next...)
}

// DeleteObjectState implements [registryv1.RegistryServiceServer].
func (s *Service) DeleteObjectState(ctx context.Context, request *registryv1.DeleteObjectStateRequest) (*registryv1.DeleteObjectStateResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef(), "admin", "deleteObjectState")
	if err != nil {
		return nil, err
	}
	path, err := s.pathOf(request)
	if err != nil {
		return nil, err
	}
	if entry := n.entry(keyOf(path)); entry != nil && !auth.Overrules(grant, entry.GetProvided().GetInstaller()) {
		return nil, errWider("delete the state of", path)
	}
	return &registryv1.DeleteObjectStateResponse{}, s.stored.DeleteState(ctx, stored.Code{Path: path, Home: n.scope, Installer: grant, Tenure: n.fold.Tenure()})
}
