// Package history erases what the platform has recorded about a project: when it is older than the project's
// historyDays, and when an owner asks.
package history

import (
	"context"
	"errors"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/registry/tree"
)

const day = 24 * time.Hour

// A project's history is erased in rounds. The pause between two is a part of its age, within these bounds.
const (
	pausesPerAge = 16
	minPause     = time.Second
	maxPause     = day
)

// An Eraser serves the projects that one replica holds.
type Eraser struct {
	Tree *tree.Tree
	// Retention lists the histories.
	Retention *tree.Retention
}

// Handle has a runner erase by age.
func (e Eraser) Handle(runner *due.Runner) { runner.Handle(tree.HistoryWork, 1, e.eraseByAge) }

func (e Eraser) eraseByAge(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	project, err := e.Tree.Find(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	if project == nil || project.Settings().GetHistoryDays() == 0 {
		return e.Tree.Finish(ctx, tenure, work)
	}
	age := time.Duration(project.Settings().GetHistoryDays() * float64(day))
	if err := e.eraseBefore(ctx, project, time.Now().Add(-age)); err != nil {
		return err
	}
	// Each change of the setting starts a round. Rounds that agree on the next time become one, and projects differ.
	pause := min(max(age/pausesPerAge, minPause), maxPause)
	shift := pause / shard.Count * time.Duration(tenure.Index)
	next := time.Now().Add(-shift).Truncate(pause).Add(pause + shift)
	return e.Tree.Finish(ctx, tenure, work, tenure.Due(next, tree.HistoryWork, project.ID(), ""))
}

func (e Eraser) eraseBefore(ctx context.Context, project *tree.Node, before time.Time) (err error) {
	for _, history := range e.Retention.Histories {
		err = errors.Join(err, history.EraseBefore(ctx, project, before))
	}
	return err
}

// EraseHistory implements [registryv1.RegistryServiceServer].
func (e Eraser) EraseHistory(ctx context.Context, request *registryv1.EraseHistoryRequest) (*registryv1.EraseHistoryResponse, error) {
	n, err := e.Tree.EnterAsOwner(ctx, request.GetRef(), "erasing a project's history", "admin", "eraseHistory")
	if err != nil {
		return nil, err
	}
	before := time.Now().Add(-time.Duration(request.GetOlderThanMs()) * time.Millisecond)
	return &registryv1.EraseHistoryResponse{}, e.eraseBefore(ctx, n.Project(), before)
}
