package tree

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/services/registry/dispatch"
)

// maxGuards bounds the guards that confined code sets on one context, and those that members set, since every call from
// it passes them all.
const maxGuards = 1000

// Gates serves the RPCs that set, list and lift guards.
type Gates struct{ Tree *Tree }

// Gate implements [registryv1.RegistryServiceServer].
func (g Gates) Gate(ctx context.Context, request *registryv1.GateRequest) (*registryv1.GateResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	gate, err := g.Tree.rules.NewGate(ctx, NewGuardID(), n, grant, request)
	if err != nil {
		return nil, err
	}
	err = n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		same, replaced := dispatch.Replace(state.GetGuards(), grant, gate)
		if same != nil {
			gate = same
			return nil, nil
		}
		if err := validate.IfMatch(request.GetIfMatch(), firstID(replaced), fmt.Sprintf("the gate %q", request.GetKey())); err != nil {
			return nil, err
		}
		alike := 0
		for _, other := range state.GetGuards() {
			if auth.IsConfined(other.GetInstaller()) == auth.IsConfined(grant) {
				alike++
			}
		}
		if alike >= maxGuards && len(replaced) == 0 {
			return nil, errs.LimitExceeded.Errorf("the context has %d guards, which is the limit; lift some", maxGuards)
		}
		return g.Tree.swapGuards(ctx, n, gate, replaced...), nil
	})
	return &registryv1.GateResponse{GuardId: gate.GetGuard().GetId()}, err
}

// firstID returns the id of the first of some guards, or "".
func firstID(guards []*registryv1.GuardInstalled) string {
	if len(guards) == 0 {
		return ""
	}
	return guards[0].GetGuard().GetId()
}

// swapGuards returns the commit that installs a guard, unless that is nil, and lifts others. There is no moment
// between. What the lifted ones remember goes too, unless the new one has taken it over.
func (t *Tree) swapGuards(ctx context.Context, n *Node, installed *registryv1.GuardInstalled, lifted ...*registryv1.GuardInstalled) *streamsv1.CommitRequest {
	commit := EssentialCommit(ctx, GuardInstalled, installed)
	if installed == nil {
		commit.Events = nil
	}
	for _, guard := range lifted {
		commit.Events = append(commit.Events, processor.Event(GuardLifted, &registryv1.GuardLifted{GuardId: guard.GetGuard().GetId()}))
		if history := guard.GetHistory(); history != "" && history != installed.GetHistory() {
			commit.DeleteRecordPrefixes = append(commit.DeleteRecordPrefixes, t.book.Prefix(dispatch.Gate{GuardInstalled: guard, Home: n}))
		}
	}
	return commit
}

// LiftGuard implements [registryv1.RegistryServiceServer]. Lifting a guard that has gone does nothing.
func (g Gates) LiftGuard(ctx context.Context, request *registryv1.LiftGuardRequest) (*registryv1.LiftGuardResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	guard, err := dispatch.FindGuard(n, grant, request.GetGuardId())
	if err != nil {
		return nil, err
	}
	reply := new(registryv1.LiftGuardResponse)
	return reply, n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if reply.Lifted = slices.Contains(state.GetGuards(), guard); !reply.GetLifted() {
			return nil, nil
		}
		return g.Tree.swapGuards(ctx, n, nil, guard), nil
	})
}

// SetAllow implements [registryv1.RegistryServiceServer].
func (g Gates) SetAllow(ctx context.Context, request *registryv1.SetAllowRequest) (*registryv1.SetAllowResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	switch {
	case err != nil:
		return nil, err
	case n.parent == nil:
		return nil, errs.BadRequest.Errorf("a project inherits only the defaults, and cannot be narrowed; name one of its contexts")
	case n.created.GetHosted():
		return nil, errs.BadRequest.Errorf("the context is that of the agent %q; use agents.get(path).configure({ allow })", n.scope.GetBase())
	}
	next, err := g.Tree.rules.NewNarrowing(NewGuardID(), n.parent, grant, request.GetAllow())
	if err != nil {
		return nil, err
	}
	err = n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		current, err := dispatch.Narrowings(state.GetGuards(), grant)
		if len(current) == 1 && dispatch.MayLift(current[0].GetInstaller(), next) &&
			proto.Equal(&registryv1.Guard{Allow: current[0].GetGuard().GetAllow()}, &registryv1.Guard{Allow: request.GetAllow()}) {
			next = current[0]
			return nil, nil
		}
		return g.Tree.swapGuards(ctx, n, next, current...), cmp.Or(err, validate.IfMatch(request.GetIfMatch(), firstID(current), "the list of what the context inherits"))
	})
	return &registryv1.SetAllowResponse{GuardId: next.GetGuard().GetId()}, err
}

// ChangeGuards installs some of an owner's guards in a context and lifts those that lifts accepts, all in one commit.
// What a lifted gate remembers goes too, unless a new one has its history.
func (t *Tree) ChangeGuards(ctx context.Context, n *Node, install []*registryv1.GuardInstalled, lifts func(*registryv1.GuardInstalled) bool) error {
	return n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		var lifted []*registryv1.GuardInstalled
		staying := len(install)
		for _, guard := range state.GetGuards() {
			switch {
			case lifts(guard):
				inherited := slices.ContainsFunc(install, func(heir *registryv1.GuardInstalled) bool { return heir.GetHistory() == guard.GetHistory() })
				if inherited {
					guard = &registryv1.GuardInstalled{Guard: guard.GetGuard()}
				}
				lifted = append(lifted, guard)
			case !auth.IsConfined(guard.GetInstaller()):
				staying++
			}
		}
		switch {
		case len(install)+len(lifted) == 0:
			return nil, nil
		case staying > maxGuards && len(install) > len(lifted):
			return nil, errs.LimitExceeded.Errorf("the context would have more than %d guards, which is the limit; lift some", maxGuards)
		}
		commit := t.swapGuards(ctx, n, nil, lifted...)
		commit.Events = append(eventsOf(GuardInstalled, install), commit.Events...)
		return commit, nil
	})
}
