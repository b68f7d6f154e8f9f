package agents

import (
	"context"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

var errDeleted error = errs.NotFound.Errorf("the agent has been deleted")

// Delete implements [agentsv1.AgentsServiceServer]. The deletion of the agent's context decides it, and the
// registry then has each agent within that context erased, as often as it takes.
func (s *Service) Delete(ctx context.Context, request *agentsv1.DeleteRequest) (*agentsv1.DeleteResponse, error) {
	a, err := s.place(ctx, request)
	if err != nil {
		return nil, err
	}
	birth := a.birth()
	if birth == nil {
		if err := s.unlist(ctx, a); err != nil { // A row may have outlasted its agent.
			return nil, err
		}
		return nil, a.errMissing()
	}
	if err := a.checkManager(ctx); err != nil {
		return nil, err
	}
	id := birth.GetScope().GetContext()
	if _, err := s.authority.Unhost(ctx, &registryv1.UnhostRequest{Context: id, Base: a.path, Grant: auth.Author(auth.From(ctx)).GetGrant()}); err != nil {
		return nil, err
	}
	// The registry leaves for later what it could not finish, and this call is not to return before it is.
	_, err = s.inlet.Erase(ctx, &agentsv1.EraseRequest{Project: a.project, Path: a.path, Context: id})
	return &agentsv1.DeleteResponse{}, shard.Unmoved(err)
}

func (i inlet) Erase(ctx context.Context, request *agentsv1.EraseRequest) (*agentsv1.EraseResponse, error) {
	a, err := i.s.load(ctx, request.GetProject(), request.GetPath())
	if err == nil {
		err = a.erase(ctx, request.GetContext())
	}
	if err == nil {
		a, err = i.s.load(ctx, a.project, a.path)
	}
	if err != nil {
		return nil, err
	}
	return &agentsv1.EraseResponse{}, i.s.unlist(ctx, a)
}

// erase ends the agent, if a deleted context was its own, and removes its stream and the work that it was owed.
// This instance commits nothing more, and the next load of its path gives another.
func (a *agent) erase(ctx context.Context, deletedContext string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deletedContext = deletedContext
	state, tenure := a.state(), a.fold.Tenure()
	if state.GetBirthCertificate().GetScope().GetContext() != deletedContext || a.agents.Peek(a.key()) != a {
		return nil
	}
	a.end(errDeleted)
	owed := &streamsv1.CommitRequest{Done: a.due()}
	for _, t := range state.GetTimers() {
		owed.Done = append(owed.Done, a.timerDue(t))
	}
	for _, id := range state.GetAwaits() {
		owed.DeleteRecords = append(owed.DeleteRecords, awaitKey(id))
	}
	if err := a.fold.Note(ctx, owed); err != nil {
		return err
	}
	if _, err := a.journal.DeleteStream(context.WithoutCancel(ctx), &streamsv1.DeleteStreamRequest{Namespace: a.project, Path: a.path}); err != nil {
		return err
	}
	a.agents.Drop(a.key())
	return tenure.Check()
}

// unlist removes an agent's row from the catalog, unless the agent exists.
func (s *Service) unlist(ctx context.Context, a *agent) error {
	c, err := s.collection(ctx, a.project)
	if err != nil {
		return err
	}
	c.receiving.Lock()
	defer c.receiving.Unlock()
	return c.fold.Decide(ctx, func(state *agentsv1.AgentDatabase) (*streamsv1.CommitRequest, error) {
		if state.GetAgents()[a.path] == nil || a.birth() != nil {
			return nil, nil
		}
		commit := commitOf(event(agentDeleted, &agentsv1.AgentDeleted{Path: a.path}))
		commit.Essential = true // A full project can still delete.
		if caller := auth.From(ctx); caller.GetGrant() != nil {
			commit.Sources = []*streamsv1.Source{auth.Source(caller)}
		}
		return commit, nil
	})
}
