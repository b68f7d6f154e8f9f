package tree

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
)

// records is the [tally.Store] of a tree.
type records struct{ journal processor.Journal }

func (records) Place(home dispatch.Context) (string, int64) {
	return streampath.Record(JournalOf(home.Scope().GetContext()), ""), NodeOf(home).Tenure().Epoch
}

func (r records) ReadRecords(ctx context.Context, home dispatch.Context, prefix string) (all []*streamsv1.Record, _ error) {
	for record, err := range (bulk.Reader{Journal: r.journal, Namespace: home.Scope().GetProject()}).Scan(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		all = append(all, record)
	}
	return all, nil
}

func (records) WriteRecords(ctx context.Context, home dispatch.Context, commit *streamsv1.CommitRequest) error {
	return NodeOf(home).Fold.Note(ctx, commit)
}

// ShownGuards returns all that may be shown of some guards. from is as in [registryv1.Guard].
func ShownGuards(installed []*registryv1.GuardInstalled, from string) (guards []*registryv1.Guard) {
	for _, g := range installed {
		guard := proto.CloneOf(g.GetGuard())
		guard.From = from
		guards = append(guards, guard)
	}
	return guards
}

// ListGuards implements [registryv1.RegistryServiceServer].
func (g Gates) ListGuards(ctx context.Context, request *registryv1.ListGuardsRequest) (*registryv1.ListGuardsResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	reply, c := new(registryv1.ListGuardsResponse), &dispatch.Call{Origin: n}
	for at := n; at != nil; at = at.parent {
		installed := at.Guards()
		for i, guard := range ShownGuards(installed, c.From(at)) {
			reply.Guards = append(reply.Guards, guard)
			if !dispatch.Remembers(guard) {
				continue
			}
			gate := dispatch.Gate{GuardInstalled: installed[i], Home: at}
			if err := g.showHistories(ctx, n, gate, guard, at == n && dispatch.MayLift(grant, installed[i])); err != nil {
				return nil, err
			}
		}
	}
	return reply, n.Tenure().Check()
}

// showHistories adds to a guard what its gate remembers of the calls from a context, and with children of those from each child.
func (g Gates) showHistories(ctx context.Context, from *Node, gate dispatch.Gate, guard *registryv1.Guard, children bool) error {
	own, err := g.Tree.rules.ChildOf(ctx, gate, from.scope)
	if err != nil {
		return err
	}
	var others []string
	if children && guard.GetPer() == dispatch.PerChild {
		if others, err = g.Tree.book.Children(ctx, gate); err != nil {
			return err
		}
	}
	for i, child := range append([]string{own}, others...) {
		shown, err := g.Tree.book.Show(ctx, dispatch.HistoryOf{Gate: gate, Child: child})
		switch {
		case err != nil:
			return err
		case i == 0:
			guard.Used, guard.Triggered = shown.Used, shown.Triggered
		default:
			guard.Children = append(guard.Children, shown)
		}
	}
	return nil
}

// ResetGuard implements [registryv1.RegistryServiceServer].
func (g Gates) ResetGuard(ctx context.Context, request *registryv1.ResetGuardRequest) (*registryv1.ResetGuardResponse, error) {
	n, grant, err := g.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	guard, err := dispatch.FindGuard(n, grant, request.GetGuardId())
	switch {
	case err != nil:
		return nil, err
	case guard == nil:
		return nil, capability.NoGuard(request.GetGuardId())
	case !dispatch.Remembers(guard.GetGuard()):
		return nil, errs.BadRequest.Errorf("the guard has neither a limit nor after, so it remembers nothing")
	}
	gate := dispatch.Gate{GuardInstalled: guard, Home: n}
	children, err := g.Tree.book.Children(ctx, gate)
	if err != nil {
		return nil, err
	}
	if wanted := request.GetChild(); wanted == "" {
		children = append(children, "")
	} else if children, err = g.historyNamed(ctx, gate, children, wanted); err != nil {
		return nil, err
	}
	for _, child := range children {
		if err := g.Tree.book.Reset(ctx, dispatch.HistoryOf{Gate: gate, Child: child}); err != nil {
			return nil, err
		}
	}
	return &registryv1.ResetGuardResponse{}, n.Fold.Note(ctx, EssentialCommit(ctx, guardReset, &registryv1.ResetGuardRequest{GuardId: guard.GetGuard().GetId(), Child: request.GetChild()}))
}

// historyNamed returns, as a list of one, the history of the child with a name or an id. stored has those of deleted children too.
func (g Gates) historyNamed(ctx context.Context, gate dispatch.Gate, stored []string, idOrName string) ([]string, error) {
	if slices.Contains(stored, idOrName) {
		return []string{idOrName}, nil
	}
	n, err := g.Tree.Descendant(ctx, NodeOf(gate.Home), idOrName)
	if err != nil {
		return nil, err
	}
	child, err := g.Tree.rules.ChildOf(ctx, gate, n.scope)
	if err == nil && child == "" {
		err = errs.BadRequest.Errorf("the gate keeps no history of its own for %.80q; leave out the child to reset all", idOrName)
	}
	return []string{child}, err
}
