// Package collection keeps each project's catalog of agents, which has a row for each agent.
//
// An agent's facts are its events `created` and `summary-updated`. A subscription delivers them here, they are
// copied to the collection's stream, and the catalog is the fold of that stream.
package collection

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// awaitTimeout bounds [Collections.AwaitFact].
	awaitTimeout = 10 * time.Second
	// maxIdle is how many collections stay in memory with nothing using them.
	maxIdle = 1000
)

// Collections has the collections of the projects that this replica holds. A caller sees only the agents of
// its own project that its grant reaches.
type Collections struct {
	shards  *shard.Holder
	journal processor.Journal
	log     *slog.Logger
	cache   *resident.Cache[shard.Key, collection]
}

// New returns the collections of a holder's shards.
func New(shards *shard.Holder, streams processor.Journal, log *slog.Logger) *Collections {
	return &Collections{shards: shards, journal: streams, log: log, cache: resident.NewCache[shard.Key, collection](maxIdle)}
}

// A collection is a project's catalog of agents, for one tenure.
type collection struct {
	fold    *processor.Fold[*agentsv1.AgentDatabase]
	changed wait.Bell
	// receiving keeps a row from being removed between a delivery's check for staleness and its commit.
	receiving sync.RWMutex
}

func (s *Collections) load(ctx context.Context, project string) (*collection, error) {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.cache.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*collection, error) {
		fold, err := processor.Load(ctx, processor.Processor[*agentsv1.AgentDatabase]{
			Name: "agent-collection", Version: catalogVersion,
			Reduce: func(state *agentsv1.AgentDatabase, e *streamsv1.Event) {
				if err := reduce(state, e); err != nil {
					s.log.Error("the collection's stream has a fact that breaks its data model", "project", project, "offset", e.GetOffset(), "error", err)
				}
			},
		}, s.journal, tenure, project, agentpath.Collection)
		return &collection{fold: fold}, err
	})
}

// Receive copies one agent's facts to its project's collection. Facts that are repeated or stale change nothing.
func (s *Collections) Receive(ctx context.Context, project string, facts []*streamsv1.Event) error {
	c, err := s.load(ctx, project)
	if err != nil {
		return err
	}
	defer c.changed.Ring()
	c.receiving.RLock()
	defer c.receiving.RUnlock()
	if stale, err := s.isStale(ctx, c, project, facts[0]); stale || err != nil {
		return err
	}
	return c.fold.Decide(ctx, func(state *agentsv1.AgentDatabase) (*streamsv1.CommitRequest, error) {
		return copyFacts(state, project, facts)
	})
}

// isStale reports whether a fact is of an agent that was deleted while the fact was on its way.
func (s *Collections) isStale(ctx context.Context, c *collection, project string, fact *streamsv1.Event) (bool, error) {
	var row *agentsv1.AgentCatalogRecord
	c.fold.View(func(state *agentsv1.AgentDatabase) { row = state.GetAgents()[fact.GetPath()] })
	at := fact.GetCreatedAt().AsTime()
	if row != nil && at.After(row.GetTimestamps().GetCreatedAt().AsTime()) {
		return false, nil
	}
	page, err := s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: project, Path: fact.GetPath(), AfterOffset: fact.GetOffset() - 1})
	return len(page.GetEvents()) == 0 || !page.GetEvents()[0].GetCreatedAt().AsTime().Equal(at), err
}

// copyFacts returns the commit that copies one agent's facts to the collection, except those that it already has.
func copyFacts(state *agentsv1.AgentDatabase, project string, facts []*streamsv1.Event) (*streamsv1.CommitRequest, error) {
	commit, path := journal.Commit(), facts[0].GetPath()
	if !state.GetCreated() {
		commit.Events, commit.Sources = []*streamsv1.EventInput{{Type: collectionCreated, Payload: "{}"}}, []*streamsv1.Source{{Kind: processor.PlatformKind}}
	}
	exists := state.GetAgents()[path] != nil
	for _, fact := range facts {
		if fact.GetOffset() <= state.GetReceivedOffsets()[path] {
			continue
		}
		source := &streamsv1.Source{Kind: processor.PlatformKind, CopiedFrom: &streamsv1.Provenance{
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

// RemoveRow removes an agent's row from the catalog and erases its facts, unless the agent exists. context is the id
// of the one that it had, if that is known. With traceless, the event of the deletion is erased too.
func (s *Collections) RemoveRow(ctx context.Context, a *agent.Agent, context string, traceless bool) error {
	c, err := s.load(ctx, a.Project)
	if err != nil {
		return err
	}
	c.receiving.Lock()
	defer c.receiving.Unlock()
	err = c.fold.Decide(ctx, func(state *agentsv1.AgentDatabase) (*streamsv1.CommitRequest, error) {
		if state.GetAgents()[a.Path] == nil || a.Birth() != nil {
			return nil, nil
		}
		commit := journal.Commit(processor.Event(agentDeleted, &agentsv1.AgentDeleted{Path: a.Path, Context: context}))
		commit.Essential = true // A full project can still delete.
		if caller := auth.From(ctx); caller.GetGrant() != nil {
			commit.Sources = []*streamsv1.Source{auth.Source(caller)}
		}
		return commit, nil
	})
	if err != nil || a.Birth() != nil || context == "" {
		return err
	}
	erase := []*streamsv1.EraseRequest{{CopiedFrom: []string{a.Path}}}
	if traceless {
		erase = append(erase, &streamsv1.EraseRequest{EventTypes: []string{agentDeleted}, Field: "path", Values: []string{a.Path}})
	}
	_, err = c.fold.Erase(ctx, erase...)
	return err
}

// Forget erases the deletions of the agents that had some contexts.
func (s *Collections) Forget(ctx context.Context, project string, contexts []string) error {
	c, err := s.load(ctx, project)
	if err != nil {
		return err
	}
	return c.fold.EraseContexts(ctx, contexts, agentDeleted)
}

// Paths returns the paths of all of a project's agents.
func (s *Collections) Paths(ctx context.Context, project string) (paths []string, _ error) {
	c, err := s.load(ctx, project)
	if err != nil {
		return nil, err
	}
	c.fold.View(func(state *agentsv1.AgentDatabase) { paths = slices.Collect(maps.Keys(state.GetAgents())) })
	return paths, nil
}

// AwaitFact waits a little for the collection to receive an agent's fact, so that the caller's next read has it.
// The fact arrives whether or not the wait times out.
func (s *Collections) AwaitFact(ctx context.Context, a *agent.Agent, offset int64) {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	if c, err := s.load(ctx, a.Project); err == nil {
		agent.WaitUntil(ctx, c.fold, &c.changed, time.Time{}, func(state *agentsv1.AgentDatabase) bool { return state.GetReceivedOffsets()[a.Path] >= offset })
	}
}

// reach returns a function that reports whether the caller of ctx may see an agent.
func reach(ctx context.Context) func(path string) bool {
	grant := auth.From(ctx).GetGrant()
	return func(path string) bool { return auth.ReachesPath(grant, path) }
}

// List returns a page of the catalog's rows, in the order of their paths.
func (s *Collections) List(ctx context.Context, request *agentsv1.ListRequest) (*agentsv1.ListResponse, error) {
	c, err := s.load(ctx, agent.ProjectOf(ctx))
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

// SnapshotCollection returns the catalog, once it has consumed the event at an offset.
func (s *Collections) SnapshotCollection(ctx context.Context, request *agentsv1.SnapshotCollectionRequest) (*agentsv1.SnapshotCollectionResponse, error) {
	c, err := s.load(ctx, agent.ProjectOf(ctx))
	if err == nil {
		err = agent.CatchUp(ctx, c.fold, request.GetOffset())
	}
	if err != nil {
		return nil, err
	}
	shown, offset := viewOf(c.fold, reach(ctx))
	return &agentsv1.SnapshotCollectionResponse{Offset: offset, State: shown.json()}, c.fold.Tenure().Check()
}

// WatchCollection sends the catalog, and then a patch for each change. A patch is made from the new events, so its
// cost does not grow with the number of agents.
func (s *Collections) WatchCollection(_ *agentsv1.WatchCollectionRequest, stream agentsv1.AgentsService_WatchCollectionServer) error {
	ctx, project := stream.Context(), agent.ProjectOf(stream.Context())
	c, err := s.load(ctx, project)
	if err != nil {
		return err
	}
	reaches := reach(ctx)
	shown, offset := viewOf(c.fold, reaches)
	if err := stream.Send(&agentsv1.WatchCollectionResponse{Offset: offset, State: shown.json()}); err != nil {
		return err
	}
	for {
		if err := c.fold.WaitUntilProcessed(ctx, offset+1); err != nil {
			return err
		}
		page, err := s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: project, Path: agentpath.Collection, AfterOffset: offset})
		if err != nil {
			return err
		}
		if page.GetHeadOffset() <= offset {
			return errs.NotFound.Errorf("the project has been deleted")
		}
		events, through := page.GetEvents(), page.GetHeadOffset()
		if len(events) > 0 {
			through = events[len(events)-1].GetOffset()
		}
		var patch []operation
		consumed := c.fold.View(func(state *agentsv1.AgentDatabase) {
			paths := subjectsOf(events)
			if through-offset > int64(len(events)) { // Some have been erased, and may have been about any agent.
				paths = slices.AppendSeq(slices.Collect(maps.Keys(shown.rows)), maps.Keys(state.GetAgents()))
			}
			patch = shown.patch(state, paths, reaches)
		})
		// The page may have events that the fold has yet to consume, and those are read again.
		offset = min(through, consumed)
		if len(patch) > 0 {
			if err := stream.Send(&agentsv1.WatchCollectionResponse{Offset: offset, Patch: string(value.Of(patch))}); err != nil {
				return err
			}
		}
	}
}
