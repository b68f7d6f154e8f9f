package tree

import (
	"context"
	"errors"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
)

// maxGuards bounds the guards of one context, since every call from it passes them all.
const maxGuards = 1000

// Gates serves the RPCs that set and lift guards.
type Gates struct{ Tree *Tree }

// Gate implements [registryv1.RegistryServiceServer].
func (g Gates) Gate(ctx context.Context, request *registryv1.GateRequest) (*registryv1.GateResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	gate, err := g.Tree.rules.NewGate(ctx, newGuardID(), n, grant, request)
	if err != nil {
		return nil, err
	}
	return &registryv1.GateResponse{GuardId: gate.GetGuard().GetId()}, n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if len(state.GetGuards()) >= maxGuards {
			return nil, errs.LimitExceeded.Errorf("the context has %d guards, which is the limit; lift some", maxGuards)
		}
		return EssentialCommit(ctx, GuardInstalled, gate), nil
	})
}

// LiftGuard implements [registryv1.RegistryServiceServer]. Lifting a guard that has gone does nothing.
func (g Gates) LiftGuard(ctx context.Context, request *registryv1.LiftGuardRequest) (*registryv1.LiftGuardResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id := request.GetGuardId()
	found, err := dispatch.CheckLift(n, grant, id)
	if err != nil {
		return nil, err
	}
	return &registryv1.LiftGuardResponse{}, n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if !found || !slices.ContainsFunc(state.GetGuards(), func(g *registryv1.GuardInstalled) bool { return g.GetGuard().GetId() == id }) {
			return nil, nil
		}
		return Commit(ctx, GuardLifted, &registryv1.GuardLifted{GuardId: id}), nil
	})
}

// ListGuards implements [registryv1.RegistryServiceServer].
func (g Gates) ListGuards(context.Context, *registryv1.ListGuardsRequest) (*registryv1.ListGuardsResponse, error) {
	return nil, errors.ErrUnsupported
}

// ResetGuard implements [registryv1.RegistryServiceServer].
func (g Gates) ResetGuard(context.Context, *registryv1.ResetGuardRequest) (*registryv1.ResetGuardResponse, error) {
	return nil, errors.ErrUnsupported
}

// SetAllow implements [registryv1.RegistryServiceServer].
func (g Gates) SetAllow(context.Context, *registryv1.SetAllowRequest) (*registryv1.SetAllowResponse, error) {
	return nil, errors.ErrUnsupported
}
