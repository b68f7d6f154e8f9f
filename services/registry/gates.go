package registry

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// maxGuards bounds the guards of one context, which every call from it passes.
const maxGuards = 1000

// newGuard returns a guard over some paths, as a grant installs it from a context.
func (s *Service) newGuard(from *node, grant *itxv1.Grant, guard *registryv1.Guard, paths ...*registryv1.Path) *registryv1.GuardInstalled {
	guard.Id = ident.New("grd_")
	installed := &registryv1.GuardInstalled{Guard: guard, Installer: auth.Installed(grant, from.scope.GetProject())}
	installed.Installer.Owner = grant.GetOwner() // Only for who may lift it: a guard makes no calls.
	for _, path := range paths {
		canonical, _ := s.canonical(from.scope, path.GetItems(), nil)
		installed.Canonical = append(installed.Canonical, &registryv1.Path{Items: canonical})
	}
	return installed
}

// mayLift reports whether a grant is as wide as a guard's installer.
func mayLift(grant, installer *itxv1.Grant) bool {
	return auth.AsWide(grant, installer) && (grant.GetOwner() || !installer.GetOwner())
}

// Gate implements [registryv1.RegistryServiceServer].
func (s *Service) Gate(ctx context.Context, request *registryv1.GateRequest) (*registryv1.GateResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	path, err := s.pathOf(request)
	if err != nil {
		return nil, err
	}
	if s.hasOwnerVerbs(path) {
		if request.GetVerdict() == holdCalls {
			return nil, errs.BadRequest.Errorf("calls of %q cannot be held: an approval would journal their keys, and could not grant the owner verbs; deny them", path[0])
		}
		if !auth.IsConfined(grant) {
			if err := auth.RequireOwner(grant, "gating "+path[0]); err != nil {
				return nil, err
			}
		}
	}
	if request.GetCondition() != "" {
		if _, err := s.compile(request.GetCondition()); err != nil {
			return nil, err
		}
	}
	spellings, err := s.gateSpellings(ctx, &call{grant: grant, origin: n, path: path})
	if err != nil {
		return nil, err
	}
	installed := s.newGuard(n, grant, &registryv1.Guard{
		Kind: gateKind, Path: path, Verdict: request.GetVerdict(), Condition: request.GetCondition(), TimeoutMs: request.GetTimeoutMs(),
	}, spellings...)
	err = n.decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if len(state.GetGuards()) >= maxGuards {
			return nil, errs.LimitExceeded.Errorf("the context has %d guards, which is the limit; lift some", maxGuards)
		}
		return commitOf(ctx, guardInstalled, installed), nil
	})
	return &registryv1.GateResponse{GuardId: installed.GetGuard().GetId()}, err
}

// gateSpellings returns the paths that a gate keeps covering, whatever is provided there later. It refuses a gate
// that would cover nothing of an entry which lists its members.
func (s *Service) gateSpellings(ctx context.Context, c *call) ([]*registryv1.Path, error) {
	paths := []*registryv1.Path{{Items: c.path}}
	m, _ := s.lookup(c, 0)
	r, err := s.rosterOf(ctx, c, m)
	if err != nil || r == nil || r.hidden() {
		return paths, err
	}
	below := func(entry *registryv1.Entry) bool { return hasPrefix(entry.GetPath(), c.path) }
	if !r.covers() && !slices.ContainsFunc(s.list(c, 0, nil).entries, below) {
		return nil, r.miss().Prefixf("the gate would cover nothing")
	}
	for _, spelling := range r.spellings() {
		paths = append(paths, &registryv1.Path{Items: spelling})
	}
	return paths, nil
}

// LiftGuard implements [registryv1.RegistryServiceServer]. Lifting one that has gone does nothing.
func (s *Service) LiftGuard(ctx context.Context, request *registryv1.LiftGuardRequest) (*registryv1.LiftGuardResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	named := func(g *registryv1.GuardInstalled) bool { return g.GetGuard().GetId() == request.GetGuardId() }
	for above := n.parent; above != nil; above = above.parent {
		if slices.ContainsFunc(above.guards(), named) {
			return nil, errs.Forbidden.Errorf("the guard is inherited from %s, and can be lifted only there", above.scope.GetContext())
		}
	}
	return &registryv1.LiftGuardResponse{}, n.decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		i := slices.IndexFunc(state.GetGuards(), named)
		if i < 0 {
			return nil, nil
		}
		if !mayLift(grant, state.GetGuards()[i].GetInstaller()) {
			return nil, errs.Forbidden.Errorf("a wider grant installed this guard, and only one as wide can lift it")
		}
		return commitOf(ctx, guardLifted, &registryv1.GuardLifted{GuardId: request.GetGuardId()}), nil
	})
}
