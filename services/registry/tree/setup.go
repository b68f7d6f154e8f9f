package tree

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// NewGuardID returns the id for a new guard.
func NewGuardID() string { return newGuardID() }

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

// Children returns the children of a context that have names, by name. Agents' contexts are not among them.
func (t *Tree) Children(ctx context.Context, n *Node) (children []*Node, _ error) {
	request := &streamsv1.ReadRecordsRequest{Namespace: n.scope.GetProject(), Prefix: nameKey(n.ID(), "")}
	for {
		page, err := ReadRecords[registryv1.ContextInfo](ctx, t.Journal, request)
		if err != nil || len(page) == 0 {
			return children, err
		}
		for _, info := range page {
			child, err := t.Find(ctx, info.GetId())
			if err != nil {
				return nil, err
			}
			if request.After = nameKey(n.ID(), info.GetName()); child != nil {
				children = append(children, child)
			}
		}
	}
}
