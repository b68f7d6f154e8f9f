package runs

import (
	"cmp"
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

// A history is the events of one run that its context's journal has. Any of them may be nil.
type history struct{ requested, started, settled *streamsv1.Event }

func (r *Runner) history(ctx context.Context, n *tree.Node, id string) (history, error) {
	found, err := r.config.Tree.Journal.FindEvents(ctx, &streamsv1.FindEventsRequest{
		Namespace: n.Scope().GetProject(), Path: tree.JournalOf(n.ID()),
		IdempotencyKeys: []string{eventKey(runRequested, id), eventKey(runStarted, id), eventKey(runSettled, id)},
	})
	byType := map[string]*streamsv1.Event{}
	for _, event := range found.GetEvents() {
		byType[event.GetType()] = event
	}
	return history{byType[runRequested], byType[runStarted], byType[runSettled]}, err
}

// state returns what a history says of its run, to a grant that has at least the access of whoever asked for it.
func (h history) state(id string, grant *itxv1.Grant) (*registryv1.GetRunResponse, error) {
	requested, err := processor.Decode[registryv1.ScriptRunRequested](h.requested)
	switch {
	case err != nil:
		return nil, err
	case h.requested == nil || !auth.Overrules(grant, requested.GetGrant()):
		return nil, errs.NotFound.Errorf("no run %q in this context; ask the context that it ran in", id)
	case h.settled != nil:
		settled, err := processor.Decode[registryv1.ScriptRunSettled](h.settled)
		return &registryv1.GetRunResponse{
			ExecutionId: id, State: settled.GetState(), Result: settled.GetResult(), Error: settled.GetError(), Logs: settled.GetLogs(),
			OmittedResultBytes: settled.GetOmittedResultBytes(),
		}, err
	case requested.GetEnqueued() && h.started == nil:
		return &registryv1.GetRunResponse{ExecutionId: id, State: queued}, nil
	}
	return &registryv1.GetRunResponse{ExecutionId: id, State: running}, nil
}

// GetRun implements [registryv1.RegistryServiceServer].
func (r *Runner) GetRun(ctx context.Context, request *registryv1.GetRunRequest) (*registryv1.GetRunResponse, error) {
	n, grant, err := r.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	h, err := r.history(ctx, n, request.GetExecutionId())
	if err != nil {
		return nil, err
	}
	return h.state(request.GetExecutionId(), grant)
}

// awaitSettled returns the state of a run once it has settled. It follows the journal, since the run may be
// queued, or be running on the replica that last held its project.
func (r *Runner) awaitSettled(ctx context.Context, n *tree.Node, id string, grant *itxv1.Grant) (*registryv1.GetRunResponse, error) {
	h, err := r.history(ctx, n, id)
	if err != nil {
		return nil, err
	}
	if state, err := h.state(id, grant); err != nil || h.settled != nil {
		return state, err
	}
	// With its origin set, the tail counts as admitted, so no gate on `streams` stops it.
	project := n.Project()
	ctx, cancel := context.WithCancel(auth.With(ctx, &itxv1.Envelope{Grant: auth.Installed(nil, project.ID()), Origin: project.Scope()}))
	defer cancel()
	events, err := r.config.Streams.Tail(ctx, &streamsv1.TailRequest{
		Namespace: project.ID(), Path: tree.JournalOf(n.ID()), AfterOffset: cmp.Or(h.started, h.requested).GetOffset(), EventTypes: []string{runSettled},
	})
	for err == nil {
		var page *streamsv1.TailResponse
		page, err = events.Recv()
		// A journal that is deleted ends its tails. One that was deleted before the tail opened has lost its events.
		if errs.Is(err, errs.NotFound) || err == nil && page.GetHeadOffset() < h.requested.GetOffset() {
			return nil, tree.NotFound(n.ID())
		}
		for _, event := range page.GetEvents() {
			if event.GetIdempotencyKey() == eventKey(runSettled, id) {
				h.settled = event
				return h.state(id, grant)
			}
		}
	}
	return nil, err
}
