package agents

import (
	"cmp"
	"context"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/collection"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/spending"
)

// api implements [agentsv1.AgentsServiceServer]. The proto has the contract of each method.
type api struct {
	agentsv1.UnsafeAgentsServiceServer
	// These serve the RPCs about the collection, channels, models, budgets and templates.
	*collection.Collections
	*connections.Store
	*ai.Models
	*spending.Service
	*templatesAPI

	agents    *agent.Set
	authority registryv1.AuthorityServiceClient
	// These two reach this service at whichever replica holds the project.
	routed agentsv1.AgentsServiceClient
	inlet  agentsv1.InletServiceClient
}

var _ agentsv1.AgentsServiceServer = (*api)(nil)

func info(a *agent.Agent) *agentsv1.Agent {
	state := a.State()
	return &agentsv1.Agent{
		Path: a.Path, Context: state.GetBirthCertificate().GetScope().GetContext(), Config: state.GetConfig(), Summary: state.GetSummary(),
		Runtime: state.GetRuntimeChange().GetRuntime(), Spent: state.GetSpent(), Paused: state.GetPaused(), Total: state.GetTotal(), WaitingRuns: state.GetWaitingRuns(),
	}
}

func (s *api) Create(ctx context.Context, request *agentsv1.CreateRequest) (*agentsv1.CreateResponse, error) {
	a, err := s.agents.Find(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(s.checkConfig(ctx, request.GetConfig()), s.CheckNewAgent(ctx, a)); err != nil {
		return nil, err
	}
	if err := s.agents.Create(ctx, a, agent.Spec{Config: request.GetConfig()}); err != nil {
		return nil, err
	}
	s.AwaitFact(ctx, a, 1)
	return &agentsv1.CreateResponse{Agent: info(a)}, nil
}

// checkConfig returns an error unless the caller may give an agent what a configuration and its template name.
func (s *api) checkConfig(ctx context.Context, config *agentsv1.AgentConfig) error {
	if name := config.GetTemplate(); name != "" {
		t, err := s.templates.Find(ctx, agent.ProjectOf(ctx), auth.From(ctx).GetOrigin().GetLineage(), name)
		if err != nil {
			return err
		}
		// A member chose the template's model, but a context may have been narrowed to keep it from the binding.
		if err := s.CheckBinding(ctx, &agentsv1.AgentConfig{Binding: new(t.GetConfig().GetBinding())}); err != nil && config.Binding == nil {
			return err
		}
	}
	return s.CheckBinding(ctx, config)
}

func (s *api) Fork(ctx context.Context, request *agentsv1.ForkRequest) (*agentsv1.ForkResponse, error) {
	from, err := s.manage(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	to, err := s.agents.Find(ctx, request.GetTo())
	if err != nil {
		return nil, errs.From(err).Prefixf("the fork's path")
	}
	// A fork is a creation, so it passes the guards of one.
	author := auth.Author(auth.From(ctx))
	_, err = s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: author.GetGrant(), Ref: author.GetOrigin().GetContext(), Path: []string{"agents", "get", to.Path, "create"}})
	if err := cmp.Or(err, s.checkConfig(ctx, request.GetConfig()), s.CheckNewAgent(ctx, to)); err != nil {
		return nil, err
	}
	if err := s.agents.Fork(ctx, from, to, request.GetAtOffset(), request.GetConfig()); err != nil {
		return nil, err
	}
	s.AwaitFact(ctx, to, 1)
	return &agentsv1.ForkResponse{Agent: info(to)}, nil
}

// manage opens an agent for a caller that must be allowed to manage it.
func (s *api) manage(ctx context.Context, ref string) (*agent.Agent, error) {
	a, err := s.agents.Open(ctx, ref)
	if err != nil {
		return nil, err
	}
	return a, a.CheckManager(ctx)
}

func (s *api) Configure(ctx context.Context, request *agentsv1.ConfigureRequest) (*agentsv1.ConfigureResponse, error) {
	a, err := s.manage(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if err := s.checkConfig(ctx, request.GetConfig()); err != nil {
		return nil, err
	}
	err = a.Configure(ctx, request.GetConfig(), request.GetExpected())
	return &agentsv1.ConfigureResponse{Agent: info(a)}, err
}

func (s *api) Resume(ctx context.Context, request *agentsv1.ResumeRequest) (*agentsv1.ResumeResponse, error) {
	a, err := s.manage(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.ResumeResponse{}, a.Resume(ctx)
}

// Delete deletes the agent's context, which commits the deletion. The registry then calls Erase for each agent
// within that context, until it succeeds.
func (s *api) Delete(ctx context.Context, request *agentsv1.DeleteRequest) (*agentsv1.DeleteResponse, error) {
	a, err := s.agents.Find(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if a.Birth() == nil {
		return nil, cmp.Or(s.RemoveRow(ctx, a, "", false), agent.ErrMissing(a)) // A row may have outlasted its agent.
	}
	if err := a.CheckManager(ctx); err != nil {
		return nil, err
	}
	id := a.Scope().GetContext()
	if _, err := s.authority.Unhost(ctx, &registryv1.UnhostRequest{Context: id, Base: a.Path, Grant: auth.Author(auth.From(ctx)).GetGrant()}); err != nil {
		return nil, err
	}
	// The registry may leave the erasing for later, but the agent must be gone when this call returns.
	_, err = s.inlet.Erase(ctx, &agentsv1.EraseRequest{Project: a.Project, Path: a.Path, Context: id})
	return &agentsv1.DeleteResponse{}, shard.Unmoved(err)
}

func (s *api) Get(ctx context.Context, request *agentsv1.GetRequest) (*agentsv1.GetResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.GetResponse{Agent: info(a)}, a.Tenure().Check()
}

func (s *api) Append(ctx context.Context, request *agentsv1.AppendRequest) (*agentsv1.AppendResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	events, err := a.Append(ctx, request.GetEvents())
	var lastSummary int64
	for _, e := range events {
		if e.GetType() == journal.SummaryUpdated {
			lastSummary = max(lastSummary, e.GetOffset())
		}
	}
	if lastSummary > 0 {
		s.AwaitFact(ctx, a, lastSummary)
	}
	return &agentsv1.AppendResponse{Events: events}, err
}

func (s *api) Snapshot(ctx context.Context, request *agentsv1.SnapshotRequest) (*agentsv1.SnapshotResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return a.Snapshot(ctx, request.GetOffset())
}

func (s *api) Watch(request *agentsv1.WatchRequest, stream grpc.ServerStreamingServer[agentsv1.WatchResponse]) error {
	a, err := s.agents.Open(stream.Context(), request.GetPath())
	if err != nil {
		return err
	}
	return a.Watch(stream.Context(), func(update processor.Update) error {
		return stream.Send(&agentsv1.WatchResponse{Offset: update.Offset, State: string(update.State), Patch: string(update.Patch)})
	})
}
