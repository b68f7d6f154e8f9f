package agents

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/collection"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/relay"
	"github.com/itx/itx/services/agents/scripts"
)

const defaultAskTimeout = 10 * time.Minute

// api implements [agentsv1.AgentsServiceServer]. The proto has the contract of each method.
type api struct {
	agentsv1.UnsafeAgentsServiceServer
	// These serve the RPCs about the collection, channels and `ai.chat`.
	*collection.Collections
	*connections.Store
	*ai.Models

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
		Runtime: state.GetRuntimeChange().GetRuntime(), Spent: state.GetSpent(), Paused: state.GetPaused(),
	}
}

func (s *api) Create(ctx context.Context, request *agentsv1.CreateRequest) (*agentsv1.CreateResponse, error) {
	a, err := s.agents.Find(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if err := s.CheckBinding(ctx, request.GetConfig()); err != nil {
		return nil, err
	}
	if err := s.CheckNewAgent(ctx, a); err != nil {
		return nil, err
	}
	if err := s.agents.Create(ctx, a, request.GetConfig(), ""); err != nil {
		return nil, err
	}
	s.AwaitFact(ctx, a, 1)
	return &agentsv1.CreateResponse{Agent: info(a)}, nil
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
	if err := s.CheckBinding(ctx, request.GetConfig()); err != nil {
		return nil, err
	}
	err = a.Configure(ctx, request.GetConfig())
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
		return nil, cmp.Or(s.RemoveRow(ctx, a), agent.ErrMissing(a)) // A row may have outlasted its agent.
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

func (s *api) Message(ctx context.Context, request *agentsv1.MessageRequest) (*agentsv1.MessageResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	offset, err := a.Message(ctx, request)
	return &agentsv1.MessageResponse{Offset: offset}, err
}

func (s *api) Ask(ctx context.Context, request *agentsv1.AskRequest) (*agentsv1.AskResponse, error) {
	caller := auth.From(ctx)
	path, err := agent.Resolve(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if agent.Behind(caller) == path && caller.GetAgentRun() {
		return nil, errs.BadRequest.Errorf("an agent cannot wait for its own answer; use message")
	}
	given, err := s.routed.Message(ctx, &agentsv1.MessageRequest{
		Namespace: caller.GetOrigin().GetContext(), Path: path, Text: request.GetText(), Interrupt: request.GetInterrupt(), IdempotencyKey: request.GetIdempotencyKey(),
	})
	if err != nil {
		return nil, err
	}
	text, err := s.awaitAnswer(ctx, &agentsv1.AwaitAnswerRequest{Project: agent.ProjectOf(ctx), Path: path, Offset: given.GetOffset()}, request.GetTimeoutMs())
	return &agentsv1.AskResponse{Text: text}, err
}

// awaitAnswer waits for an answer, at whichever replica holds the agent meanwhile.
func (s *api) awaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest, timeoutMs int64) (string, error) {
	timeout := cmp.Or(time.Duration(timeoutMs)*time.Millisecond, defaultAskTimeout)
	late := errs.Timeout.Errorf("the agent %q did not answer within %v; it goes on, and its answer will be in its stream", request.GetPath(), timeout)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(timeout, func() { cancel(late) }).Stop()
	for delays := wait.Backoff(20*time.Millisecond, time.Second); ; {
		reply, err := s.inlet.AwaitAnswer(ctx, request)
		switch {
		case err == nil && reply.GetError() != "":
			return "", errs.Parse(reply.GetError())
		case err == nil:
			return reply.GetText(), nil
		case errors.Is(context.Cause(ctx), late):
			return "", late
		case !errs.Is(err, errs.Unavailable):
			return "", err
		}
		if err := wait.For(ctx, delays.NextBackOff()); err != nil {
			return "", err
		}
	}
}

func (s *api) SendMessage(ctx context.Context, request *agentsv1.SendMessageRequest) (*agentsv1.SendMessageResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.SendMessageResponse{}, a.Send(ctx, request.GetText())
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

// inlet implements [agentsv1.InletServiceServer], which only the gateway and the other services call.
type inlet struct {
	agentsv1.UnsafeInletServiceServer
	agents      *agent.Set
	collections *collection.Collections
	scripts     *scripts.Runner
	relay       *relay.Relay
	authority   registryv1.AuthorityServiceClient
}

func (s *inlet) ProcessEvents(ctx context.Context, request *agentsv1.ProcessEventsRequest) (_ *agentsv1.ProcessEventsResponse, err error) {
	// Another subscription may have copied events of these types into the stream, and those are not its own.
	events := slices.DeleteFunc(slices.Clone(request.GetEvents()), func(e *streamsv1.Event) bool { return e.GetSource().GetCopiedFrom() != nil })
	switch {
	case len(events) == 0:
	case events[0].GetPath() == scripts.ApprovalsPath:
		err = s.scripts.ApprovalsSettled(ctx, request.GetProject(), events)
	default:
		err = s.collections.Receive(ctx, request.GetProject(), events)
	}
	return &agentsv1.ProcessEventsResponse{}, err
}

// projectOfHook returns the id of the project that a hook's URL names by its id or its slug.
func (s *inlet) projectOfHook(ctx context.Context, request *agentsv1.HookRequest) (string, error) {
	admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: &itxv1.Grant{Kind: auth.Admin}, Ref: request.GetProject()})
	scope := admitted.GetOrigin()
	if errs.Is(err, errs.NotFound) || request.GetProject() == ident.Self || scope.GetContext() != scope.GetProject() {
		return "", relay.ErrNoHook
	}
	return scope.GetProject(), err
}

func (s *inlet) Hook(ctx context.Context, request *agentsv1.HookRequest) (*agentsv1.HookResponse, error) {
	project, err := s.projectOfHook(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.relay.Hook(ctx, project, request)
}

func (s *inlet) Erase(ctx context.Context, request *agentsv1.EraseRequest) (*agentsv1.EraseResponse, error) {
	if err := s.agents.Erase(ctx, request.GetProject(), request.GetPath(), request.GetContext()); err != nil {
		return nil, err
	}
	a, err := s.agents.Load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.EraseResponse{}, s.collections.RemoveRow(ctx, a)
}

func (s *inlet) AwaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest) (*agentsv1.AwaitAnswerResponse, error) {
	a, err := s.agents.Load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	return a.AwaitAnswer(ctx, request.GetOffset())
}
