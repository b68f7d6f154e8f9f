package agents

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The event of the streams service that says that a subscription was set.
const subscriptionConfigured = processor.TypePrefix + "stream/subscription-configured"

// inletSubscription returns a subscription of the platform's that delivers to this service.
func inletSubscription(key string, cursor int64, eventTypes ...string) *streamsv1.Subscription {
	return &streamsv1.Subscription{Key: key, Cursor: cursor, EventTypes: eventTypes, Receiver: &streamsv1.Receiver{Capability: []string{"agents", "processEvent"}}}
}

// ownEntries returns the capabilities by which an agent reaches itself.
func ownEntries(path string) []*registryv1.CapabilityProvided {
	entry := func(name, instructions string, member ...string) *registryv1.CapabilityProvided {
		object := &registryv1.DurableObject{Namespace: agentpath.Namespace, Name: path, Path: member}
		return &registryv1.CapabilityProvided{Path: []string{name}, Instructions: instructions, Target: &registryv1.CapabilityProvided_DurableObject{DurableObject: object}}
	}
	return []*registryv1.CapabilityProvided{
		entry("agent", "This agent: append(event) updates its summary, and message(text, { afterMs }) wakes it later."),
		entry("sendMessage", "sendMessage(text) says something at once, without ending the turn.", "sendMessage"),
		entry("stream", "This agent's own stream of events.", "stream"),
	}
}

// narrowing returns the guard that a configuration asks for, or nil.
func narrowing(config *agentsv1.AgentConfig) *registryv1.Guard {
	if config.GetAllow() == nil {
		return nil
	}
	allow := slices.Clone(config.GetAllow().GetItems())
	for _, always := range []string{"workspace", "search"} {
		allow = append(allow, &registryv1.Path{Items: []string{always}})
	}
	return &registryv1.Guard{Allow: allow}
}

// Create implements [agentsv1.AgentsServiceServer].
func (s *Service) Create(ctx context.Context, request *agentsv1.CreateRequest) (*agentsv1.CreateResponse, error) {
	a, err := s.place(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := s.checkBinding(ctx, request.GetConfig()); err != nil {
		return nil, err
	}
	if err := s.checkNotAboveChannel(ctx, a); err != nil {
		return nil, err
	}
	if err := a.create(ctx, request.GetConfig(), ""); err != nil {
		return nil, err
	}
	s.awaitCatalog(ctx, a, 1)
	return &agentsv1.CreateResponse{Agent: a.info()}, nil
}

func (a *agent) errExists() error {
	return errs.Conflict.Errorf("the agent %q exists, and cannot be created again; configure changes it", a.path)
}

// create makes the agent's context, and then commits its birth and its subscription together.
func (a *agent) create(ctx context.Context, config *agentsv1.AgentConfig, channel string) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.birth() != nil {
		return a.errExists()
	}
	caller := auth.From(ctx)
	birth := &agentsv1.Created{Config: cmp.Or(config, new(agentsv1.AgentConfig)), Creator: auth.Installed(caller.GetGrant(), a.project), Channel: channel}
	// An agent is covered by the limits of one that made it by an alias, wherever it lies.
	if maker := agentOf(caller); maker != "" {
		made, err := a.load(ctx, a.project, maker)
		if err != nil {
			return err
		}
		birth.SpawnedBy = append([]string{maker}, made.birth().GetSpawnedBy()...)
	}
	if err := a.fold.Tenure().Check(); err != nil {
		return err
	}
	hosted, err := a.authority.Host(ctx, &registryv1.HostRequest{
		Context: caller.GetOrigin().GetContext(), Creator: birth.GetCreator(), Base: a.path, Entries: ownEntries(a.path), Narrow: narrowing(config),
	})
	if err != nil {
		return err
	}
	if a.offset() > 0 { // Those events are not an agent's, and may have been swept since, with one that was deleted.
		if err := a.fold.Refold(ctx); err != nil {
			return err
		}
	}
	birth.Scope, birth.SpawnedBy = hosted.GetScope(), slices.Compact(slices.Sorted(slices.Values(append(birth.SpawnedBy, hosted.GetHosts()...))))
	subscription := inletSubscription("agent-collection", 0, created, summaryUpdated)
	commit := commitOf(event(created, birth), event(subscriptionConfigured, &streamsv1.ControlNotice{
		Key: subscription.GetKey(), EventTypes: subscription.GetEventTypes(), Receiver: subscription.GetReceiver(), Cursor: new(int64(0)),
	}))
	commit.Subscription, commit.Sources = subscription, []*streamsv1.Source{factSource(caller), {Kind: platform}}
	_, err = a.decide(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		if a.deletedContext == birth.GetScope().GetContext() {
			return nil, errDeleted
		}
		return commit, nil
	})
	return err
}

// factSource returns the source of an event that the collection receives. It has no trail, since a long one
// would halt that delivery.
func factSource(caller *itxv1.Envelope) *streamsv1.Source {
	source := auth.Source(caller)
	source.Trail = nil
	return source
}

// checkBinding returns an error unless the caller could itself ask the provider that a configuration names.
func (s *Service) checkBinding(ctx context.Context, config *agentsv1.AgentConfig) error {
	name := config.GetBinding()
	if name == "" || name == DefaultBinding {
		return nil
	}
	author := auth.Author(auth.From(ctx))
	if _, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: author.GetGrant(), Ref: author.GetOrigin().GetContext(), Path: []string{name, "chat"}}); err != nil {
		return errs.From(err).Prefixf("binding")
	}
	_, err := s.binding(name, "any")
	return err
}

// checkManager returns an error unless the caller may delete the agent, or change its configuration and its
// limits. The agent itself may not, and nor may one that was only lent it.
func (a *agent) checkManager(ctx context.Context) error {
	if grant := auth.Author(auth.From(ctx)).GetGrant(); !auth.ReachesContext(grant, a.birth().GetScope()) || !auth.Overrules(grant, a.birth().GetCreator()) {
		return errs.Forbidden.Errorf("a wider grant made the agent %q, and only one as wide can configure, resume or delete it", a.path)
	}
	return nil
}

// managed is open for a caller that must be the agent's manager.
func (s *Service) managed(ctx context.Context, request agentRequest) (*agent, error) {
	a, err := s.open(ctx, request)
	if err != nil {
		return nil, err
	}
	return a, a.checkManager(ctx)
}

// Configure implements [agentsv1.AgentsServiceServer].
func (s *Service) Configure(ctx context.Context, request *agentsv1.ConfigureRequest) (*agentsv1.ConfigureResponse, error) {
	a, err := s.managed(ctx, request)
	if err == nil {
		err = s.checkBinding(ctx, request.GetConfig())
	}
	if err != nil {
		return nil, err
	}
	a.setup.Lock()
	defer a.setup.Unlock()
	config, change := proto.CloneOf(a.state().GetConfig()), request.GetConfig()
	if change.GetAllow() != nil {
		config.Allow = nil // Merging would add to the list.
	}
	proto.Merge(config, change)
	if err := a.configure(ctx, config, change.GetAllow() != nil); err != nil {
		return nil, err
	}
	return &agentsv1.ConfigureResponse{Agent: a.info()}, nil
}

// configure replaces the configuration. The caller holds setup.
func (a *agent) configure(ctx context.Context, config *agentsv1.AgentConfig, narrows bool) error {
	if narrows {
		if _, err := a.authority.Renarrow(ctx, &registryv1.RenarrowRequest{Context: a.birth().GetScope().GetContext(), Narrow: narrowing(config)}); err != nil {
			return err
		}
	}
	return a.unpause(ctx, event(configured, &agentsv1.Configured{Config: config}))
}

// unpause commits an event that ends any pause, as the caller's.
func (a *agent) unpause(ctx context.Context, e *streamsv1.EventInput) error {
	_, err := a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := commitOf(e)
		if state.GetPaused() != nil {
			commit.Events = append(commit.Events, clearWait(state, state.GetWaitingForSinceOffset())...)
		}
		commit.Sources = []*streamsv1.Source{factSource(auth.From(ctx))}
		return commit, nil
	})
	return err
}

// Resume implements [agentsv1.AgentsServiceServer].
func (s *Service) Resume(ctx context.Context, request *agentsv1.ResumeRequest) (*agentsv1.ResumeResponse, error) {
	a, err := s.managed(ctx, request)
	if err != nil {
		return nil, err
	}
	return &agentsv1.ResumeResponse{}, a.unpause(ctx, &streamsv1.EventInput{Type: resumed, Payload: "{}"})
}
