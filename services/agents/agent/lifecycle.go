package agent

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
)

// subscriptionConfigured is the event by which the streams service says that a subscription was set.
const subscriptionConfigured = processor.TypePrefix + "stream/subscription-configured"

// Subscription returns a subscription of the platform's that delivers to the agents service.
func Subscription(key string, cursor int64, eventTypes ...string) *streamsv1.Subscription {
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

// Narrowing returns the guard that limits an agent to its configuration's allow list, or nil if it has none.
func Narrowing(config *agentsv1.AgentConfig) *registryv1.Guard {
	if config.GetAllow() == nil {
		return nil
	}
	always := []*registryv1.Path{{Items: []string{"workspace"}}, {Items: []string{"search"}}}
	return &registryv1.Guard{Allow: slices.Concat(config.GetAllow().GetItems(), always)}
}

// factSource returns the caller of ctx as the source of an event that the collection receives. It leaves out the
// trail of deliveries, since a long one would halt the collection's subscription.
func factSource(ctx context.Context) *streamsv1.Source {
	source := auth.Source(auth.From(ctx))
	source.Trail = nil
	return source
}

func errExists(a *Agent) error {
	return errs.Conflict.Errorf("the agent %q exists, and cannot be created again; configure changes it", a.Path)
}

// Create makes an agent's context, below that of the caller of ctx. It then commits the agent's first event
// together with the collection's subscription. channel is the kind of channel that the agent serves, or "".
func (s *Set) Create(ctx context.Context, a *Agent, config *agentsv1.AgentConfig, channel string) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.Birth() != nil {
		return errExists(a)
	}
	caller := auth.From(ctx)
	birth := &agentsv1.Created{Config: cmp.Or(config, new(agentsv1.AgentConfig)), Creator: auth.Installed(caller.GetGrant(), a.Project), Channel: channel}
	// The limits of the agent that spawns this one cover it, even if an alias has put it elsewhere.
	if path := Behind(caller); path != "" {
		spawner, err := s.Load(ctx, a.Project, path)
		if err != nil {
			return err
		}
		birth.SpawnedBy = append([]string{path}, spawner.Birth().GetSpawnedBy()...)
	}
	if err := a.Tenure().Check(); err != nil {
		return err
	}
	hosted, err := s.config.Authority.Host(ctx, &registryv1.HostRequest{
		Context: caller.GetOrigin().GetContext(), Creator: birth.GetCreator(), Base: a.Path, Entries: ownEntries(a.Path), Narrow: Narrowing(config),
	})
	if err != nil {
		return err
	}
	if a.offset() > 0 { // The stream had ordinary events. It may have been deleted since, along with a context above it.
		if err := a.fold.Refold(ctx); err != nil {
			return err
		}
	}
	birth.Scope, birth.SpawnedBy = hosted.GetScope(), slices.Compact(slices.Sorted(slices.Values(append(birth.SpawnedBy, hosted.GetHosts()...))))
	subscription := Subscription("agent-collection", 0, journal.Created, journal.SummaryUpdated)
	commit := journal.Commit(processor.Event(journal.Created, birth), processor.Event(subscriptionConfigured, &streamsv1.ControlNotice{
		Key: subscription.GetKey(), EventTypes: subscription.GetEventTypes(), Receiver: subscription.GetReceiver(), Cursor: new(int64(0)),
	}))
	commit.Subscription, commit.Sources = subscription, []*streamsv1.Source{factSource(ctx), {Kind: processor.PlatformKind}}
	_, err = a.commit(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		if a.deletedContext == birth.GetScope().GetContext() {
			return nil, errDeleted
		}
		return commit, nil
	})
	return err
}

// CheckManager returns an error unless the caller of ctx may configure, resume or delete the agent. The agent
// itself may not, and nor may a caller that it was only shared with.
func (a *Agent) CheckManager(ctx context.Context) error {
	if grant := auth.Author(auth.From(ctx)).GetGrant(); !auth.ReachesContext(grant, a.Scope()) || !auth.Overrules(grant, a.Birth().GetCreator()) {
		return errs.Forbidden.Errorf("a wider grant made the agent %q, and only one as wide can configure, resume or delete it", a.Path)
	}
	return nil
}

// Configure sets the fields that a change has, and ends any pause.
func (a *Agent) Configure(ctx context.Context, change *agentsv1.AgentConfig) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	config := proto.CloneOf(a.State().GetConfig())
	if change.GetAllow() != nil {
		config.Allow = nil // Merging would add to the list.
	}
	proto.Merge(config, change)
	return a.setConfig(ctx, config, change.GetAllow() != nil)
}

// Follow gives a channel's agent the whole configuration of its connection, if the connection has been replaced
// since the agent's last message.
func (a *Agent) Follow(ctx context.Context, config *agentsv1.AgentConfig, connectionVersion int64) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	if state := a.State(); state.GetRoute().GetVersion() == connectionVersion || proto.Equal(state.GetConfig(), config) {
		return nil
	}
	return a.setConfig(ctx, config, true)
}

// setConfig replaces the configuration. The caller holds setup.
func (a *Agent) setConfig(ctx context.Context, config *agentsv1.AgentConfig, newAllowList bool) error {
	if newAllowList {
		if _, err := a.config.Authority.Renarrow(ctx, &registryv1.RenarrowRequest{Context: a.Scope().GetContext(), Narrow: Narrowing(config)}); err != nil {
			return err
		}
	}
	return a.unpause(ctx, processor.Event(journal.Configured, &agentsv1.Configured{Config: config}))
}

// Resume resets what the agent has used of its limits, and ends any pause.
func (a *Agent) Resume(ctx context.Context) error {
	return a.unpause(ctx, &streamsv1.EventInput{Type: journal.Resumed, Payload: "{}"})
}

// unpause commits a caller's event that ends any pause, and clears the wait that the pause put in the summary.
func (a *Agent) unpause(ctx context.Context, e *streamsv1.EventInput) error {
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := journal.Commit(e)
		if state.GetPaused() != nil {
			commit.Events = append(commit.Events, journal.ClearWait(state, state.GetWaitingForSinceOffset())...)
		}
		commit.Sources = []*streamsv1.Source{factSource(ctx)}
		return commit
	})
}

// Erase ends the agent at a path if a deleted context was its own, and removes its stream, timers and records.
// The instance in memory commits nothing more, and the next load of the path gives a new one.
func (s *Set) Erase(ctx context.Context, project, path, deletedContext string) error {
	a, err := s.Load(ctx, project, path)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deletedContext = deletedContext
	state, key := a.State(), shard.Key{Name: project + path, Epoch: a.Tenure().Epoch}
	if a.Scope().GetContext() != deletedContext || s.cache.Peek(key) != a {
		return nil
	}
	a.end(errDeleted)
	cleanup := &streamsv1.CommitRequest{Done: []*streamsv1.Due{a.turnDue()}}
	for _, t := range state.GetTimers() {
		cleanup.Done = append(cleanup.Done, a.timerDue(t))
	}
	for _, id := range state.GetAwaits() {
		cleanup.DeleteRecords = append(cleanup.DeleteRecords, journal.AwaitKey(id))
	}
	if err := a.fold.Note(ctx, cleanup); err != nil {
		return err
	}
	if _, err := s.config.Journal.DeleteStream(context.WithoutCancel(ctx), &streamsv1.DeleteStreamRequest{Namespace: project, Path: path}); err != nil {
		return err
	}
	s.cache.Drop(key)
	return a.Tenure().Check()
}
