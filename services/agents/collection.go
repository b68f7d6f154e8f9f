package agents

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/value"
)

// catalogWait is how long a call waits for the collection to receive its fact, so that the caller's next read has it.
const catalogWait = 10 * time.Second

// A collection is a project's catalog of agents, for one tenure.
type collection struct {
	fold    *processor.Fold[*agentsv1.AgentDatabase]
	changed wait.Bell
	// receiving is shared by deliveries, and excludes the removal of a row between their check and their commit.
	receiving sync.RWMutex
}

func (s *Service) collection(ctx context.Context, project string) (*collection, error) {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.collections.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*collection, error) {
		fold, err := processor.Load(ctx, processor.Processor[*agentsv1.AgentDatabase]{
			Name: "agent-collection", Version: catalogVersion,
			Reduce: func(state *agentsv1.AgentDatabase, e *streamsv1.Event) {
				if err := reduceCatalog(state, e); err != nil {
					s.config.Log.Error("the collection's stream has a fact that breaks its data model", "project", project, "offset", e.GetOffset(), "error", err)
				}
			},
		}, s.journal, tenure, project, agentpath.Collection)
		return &collection{fold: fold}, err
	})
}

func (i inlet) ProcessEvents(ctx context.Context, request *agentsv1.ProcessEventsRequest) (*agentsv1.ProcessEventsResponse, error) {
	// A subscription may have copied events of these types into the stream, and those are no facts of its own.
	events := without(request.GetEvents(), func(e *streamsv1.Event) bool { return e.GetSource().GetCopiedFrom() != nil })
	if len(events) == 0 {
		return &agentsv1.ProcessEventsResponse{}, nil
	}
	if events[0].GetPath() == approvalsPath {
		return &agentsv1.ProcessEventsResponse{}, i.s.wakeAwaiting(ctx, request.GetProject(), events)
	}
	c, err := i.s.collection(ctx, request.GetProject())
	if err != nil {
		return nil, err
	}
	defer c.changed.Ring()
	c.receiving.RLock()
	defer c.receiving.RUnlock()
	if stale, err := i.s.isStale(ctx, c, request.GetProject(), events[0]); stale || err != nil {
		return &agentsv1.ProcessEventsResponse{}, err
	}
	return &agentsv1.ProcessEventsResponse{}, c.fold.Decide(ctx, func(state *agentsv1.AgentDatabase) (*streamsv1.CommitRequest, error) {
		return copyFacts(state, request.GetProject(), events)
	})
}

// isStale reports whether a fact is of an agent that was deleted while the fact was on its way.
func (s *Service) isStale(ctx context.Context, c *collection, project string, fact *streamsv1.Event) (bool, error) {
	var row *agentsv1.AgentCatalogRecord
	c.fold.View(func(state *agentsv1.AgentDatabase) { row = state.GetAgents()[fact.GetPath()] })
	at := fact.GetCreatedAt().AsTime()
	if row != nil && at.After(row.GetTimestamps().GetCreatedAt().AsTime()) {
		return false, nil
	}
	page, err := s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: project, Path: fact.GetPath(), AfterOffset: fact.GetOffset() - 1})
	return len(page.GetEvents()) == 0 || !page.GetEvents()[0].GetCreatedAt().AsTime().Equal(at), err
}

// copyFacts returns the commit that copies one agent's facts to the collection, less those that it has.
func copyFacts(state *agentsv1.AgentDatabase, project string, facts []*streamsv1.Event) (*streamsv1.CommitRequest, error) {
	commit, path := commitOf(), facts[0].GetPath()
	if !state.GetCreated() {
		commit.Events, commit.Sources = []*streamsv1.EventInput{{Type: collectionCreated, Payload: "{}"}}, []*streamsv1.Source{{Kind: platform}}
	}
	exists := state.GetAgents()[path] != nil
	for _, fact := range facts {
		if fact.GetOffset() <= state.GetReceivedOffsets()[path] {
			continue
		}
		source := &streamsv1.Source{Kind: platform, CopiedFrom: &streamsv1.Provenance{
			Namespace: project, Path: path, Offset: fact.GetOffset(), Type: fact.GetType(), CreatedAt: fact.GetCreatedAt(),
		}}
		if err := checkFact(&streamsv1.Event{Type: fact.GetType(), Payload: fact.GetPayload(), Source: source}, exists); err != nil {
			return nil, err
		}
		exists = true
		commit.Events, commit.Sources = append(commit.Events, &streamsv1.EventInput{Type: fact.GetType(), Payload: fact.GetPayload()}), append(commit.Sources, source)
	}
	if len(commit.GetEvents()) == 0 {
		return nil, nil
	}
	return commit, nil
}

// awaitCatalog waits a little for the collection to receive an agent's fact. It will arrive in any case.
func (s *Service) awaitCatalog(ctx context.Context, a *agent, offset int64) {
	ctx, cancel := context.WithTimeout(ctx, catalogWait)
	defer cancel()
	c, err := s.collection(ctx, a.project)
	for received := false; err == nil; err = ctx.Err() {
		changed := c.changed.Next()
		if c.fold.View(func(state *agentsv1.AgentDatabase) { received = state.GetReceivedOffsets()[a.path] >= offset }); received {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// reach returns the test of which agents the caller of ctx may see.
func reach(ctx context.Context) func(path string) bool {
	grant := auth.From(ctx).GetGrant()
	return func(path string) bool { return auth.ReachesPath(grant, path) }
}

func (c *collection) view(reaches func(string) bool) (view catalogView, offset int64) {
	offset = c.fold.View(func(state *agentsv1.AgentDatabase) { view = viewOf(state, reaches) })
	return view, offset
}

// List implements [agentsv1.AgentsServiceServer].
func (s *Service) List(ctx context.Context, request *agentsv1.ListRequest) (*agentsv1.ListResponse, error) {
	c, err := s.collection(ctx, projectOf(ctx))
	if err != nil {
		return nil, err
	}
	var rows []*agentsv1.AgentCatalogRecord
	reaches := reach(ctx)
	c.fold.View(func(state *agentsv1.AgentDatabase) {
		for path, row := range state.GetAgents() {
			if strings.HasPrefix(path, request.GetPrefix()) && reaches(path) {
				rows = append(rows, row)
			}
		}
	})
	return &agentsv1.ListResponse{Agents: paging.Of(rows, (*agentsv1.AgentCatalogRecord).GetPath, request.GetAfter(), request.GetLimit())}, c.fold.Tenure().Check()
}

// SnapshotCollection implements [agentsv1.AgentsServiceServer].
func (s *Service) SnapshotCollection(ctx context.Context, request *agentsv1.SnapshotCollectionRequest) (*agentsv1.SnapshotCollectionResponse, error) {
	c, err := s.collection(ctx, projectOf(ctx))
	if err == nil {
		err = catchUp(ctx, c.fold, request.GetOffset())
	}
	if err != nil {
		return nil, err
	}
	view, offset := c.view(reach(ctx))
	return &agentsv1.SnapshotCollectionResponse{Offset: offset, State: view.json()}, c.fold.Tenure().Check()
}

// WatchCollection implements [agentsv1.AgentsServiceServer]. A patch is made from the new events, so it costs
// the same among any number of agents.
func (s *Service) WatchCollection(_ *agentsv1.WatchCollectionRequest, stream grpc.ServerStreamingServer[agentsv1.WatchCollectionResponse]) error {
	ctx := stream.Context()
	c, err := s.collection(ctx, projectOf(ctx))
	if err != nil {
		return err
	}
	reaches := reach(ctx)
	shown, offset := c.view(reaches)
	for err = stream.Send(&agentsv1.WatchCollectionResponse{Offset: offset, State: shown.json()}); err == nil; {
		if err := c.fold.WaitUntilProcessed(ctx, offset+1); err != nil {
			return err
		}
		var page *streamsv1.ReadEventsResponse
		if page, err = s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: projectOf(ctx), Path: agentpath.Collection, AfterOffset: offset}); err != nil {
			return err
		}
		if len(page.GetEvents()) == 0 {
			return errs.NotFound.Errorf("the project has been deleted")
		}
		var patch []operation
		consumed := c.fold.View(func(state *agentsv1.AgentDatabase) { patch = shown.patch(state, page.GetEvents(), reaches) })
		// The page may have events that the fold has yet to consume, and those are read again.
		if offset = min(offset+int64(len(page.GetEvents())), consumed); len(patch) > 0 {
			err = stream.Send(&agentsv1.WatchCollectionResponse{Offset: offset, Patch: string(value.Of(patch))})
		}
	}
	return err
}

// An operation is a step of a JSON Patch.
type operation struct {
	Op    string      `json:"op"`
	Path  string      `json:"path"`
	Value value.Value `json:"value,omitzero"`
}

// patch brings the view up to date for the agents that some events are about, and returns what changed.
func (v *catalogView) patch(state *agentsv1.AgentDatabase, events []*streamsv1.Event, reaches func(string) bool) (patch []operation) {
	if !v.created && state.GetCreated() {
		v.created, patch = true, append(patch, operation{"add", "/birthCertificate", "{}"})
	}
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	for _, e := range events {
		path := subjectOf(e)
		row, since, key := state.GetAgents()[path], state.GetWaitingForSinceOffsets()[path], escape.Replace(path)
		if row == v.rows[path] || !reaches(path) {
			continue
		}
		if row == nil {
			patch = append(patch, operation{Op: "remove", Path: "/agents/" + key})
		} else {
			patch = append(patch, operation{"add", "/agents/" + key, value.Value(apijson.Marshal(row))})
		}
		switch since {
		case v.since[path]:
		case 0:
			patch = append(patch, operation{Op: "remove", Path: "/waitingForSinceOffsets/" + key})
		default:
			patch = append(patch, operation{"add", "/waitingForSinceOffsets/" + key, value.Of(since)})
		}
		set(&v.rows, path, row)
		set(&v.since, path, since)
	}
	return patch
}
