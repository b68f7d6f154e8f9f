package agent

import (
	"cmp"
	"context"
	"slices"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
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
		entry("agent", "This agent: message(text, { afterMs }) wakes it later. It has timers() and cancelTimer(id)."),
		entry("sendMessage", "sendMessage(text) says something at once, without ending the turn.", "sendMessage"),
		entry("stream", "This agent's own stream of events.", "stream"),
	}
}

// Narrowing returns the guard that limits an agent to its configuration's allow list, or nil if it has none.
func Narrowing(config *agentsv1.AgentConfig) *registryv1.Guard {
	if config.GetAllow() == nil {
		return nil
	}
	always := []*registryv1.Path{{Items: []string{"workspace"}}, {Items: []string{"search"}}, {Items: []string{"runs", "cancel"}}, {Items: []string{"approvals", "withdraw"}}}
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

// A Spec is what an agent is made with.
type Spec struct {
	Config *agentsv1.AgentConfig
	// Channel is the kind of the channel that it serves, and Connection the name of the connection, if any.
	Channel, Connection string
	// Parent is the context to make it from, if not the caller's.
	Parent string
	// Start has events and records that are committed with its creation.
	Start *streamsv1.CommitRequest
}

// Create makes an agent's context, below that of the caller of ctx. It then commits the agent's first event
// together with the collection's subscription. A call that is repeated under its key succeeds, and does nothing.
func (s *Set) Create(ctx context.Context, a *Agent, spec Spec) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	caller := auth.From(ctx)
	if a.Birth() != nil {
		if offset, err := a.findKey(ctx, callKey(ctx, "create")); offset > 0 || err != nil {
			return err
		}
		return errExists(a)
	}
	parent := cmp.Or(spec.Parent, caller.GetOrigin().GetContext())
	birth, err := s.newBirth(ctx, a, parent, spec)
	if err != nil {
		return err
	}
	if err := a.Tenure().Check(); err != nil {
		return err
	}
	host := &registryv1.HostRequest{Context: parent, Creator: birth.GetCreator(), Base: a.Path, Entries: ownEntries(a.Path), Narrow: Narrowing(birth.GetConfig())}
	switch link := birth.GetTemplate(); {
	case spec.Connection != "":
		host.AgentSource = &itxv1.AgentSource{Context: parent, Channel: spec.Connection}
	case link != nil && !auth.IsConfined(auth.Author(caller).GetGrant()): // Confined code would gain the template's permissions.
		host.AgentSource = &itxv1.AgentSource{Context: link.GetContext(), Template: link.GetName()}
	}
	hosted, err := s.config.Authority.Host(ctx, host)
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
	commit.Events[0].IdempotencyKey, commit.Records = callKey(ctx, "create"), spec.Start.GetRecords()
	commit.Subscription, commit.Sources = subscription, []*streamsv1.Source{factSource(ctx), {Kind: processor.PlatformKind}}
	for _, e := range spec.Start.GetEvents() {
		commit.Events, commit.Sources = append(commit.Events, e), append(commit.Sources, auth.Source(caller))
	}
	_, err = a.commit(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		if a.deletedContext == birth.GetScope().GetContext() {
			return nil, errDeleted
		}
		return commit, nil
	})
	return err
}

// newBirth returns the payload of an agent's creation, but for what its context adds.
func (s *Set) newBirth(ctx context.Context, a *Agent, parent string, spec Spec) (*agentsv1.Created, error) {
	caller := auth.From(ctx)
	configured, err := resolve(ctx, a, parent, cmp.Or(spec.Config, new(agentsv1.AgentConfig)))
	if err != nil {
		return nil, err
	}
	birth := &agentsv1.Created{Config: configured.GetConfig(), Template: configured.GetTemplate(), Creator: auth.Installed(caller.GetGrant(), a.Project), Channel: spec.Channel}
	// The limits of whoever spawns this agent cover it, even if an alias has put it elsewhere.
	if path := Behind(caller); path != "" {
		spawner, err := s.Load(ctx, a.Project, path)
		if err != nil {
			return nil, err
		}
		birth.SpawnedBy, birth.Sponsors = append([]string{path}, spawner.Birth().GetSpawnedBy()...), spawner.Birth().GetSponsors()
	}
	if author := auth.Author(caller).GetGrant(); auth.IsConfined(author) && caller.GetAuthor() != nil {
		birth.Sponsors = append(slices.Clip(birth.GetSponsors()), author.GetRoot())
	}
	return birth, nil
}

// CheckManager returns an error unless the caller of ctx may configure, resume or delete the agent. The agent
// itself may not, and nor may a caller that it was only shared with.
func (a *Agent) CheckManager(ctx context.Context) error {
	if grant := auth.Author(auth.From(ctx)).GetGrant(); !auth.ReachesContext(grant, a.Scope()) || !auth.Overrules(grant, a.Birth().GetCreator()) {
		return errs.Forbidden.Errorf("a wider grant made the agent %q, and only one as wide can configure, resume or delete it", a.Path)
	}
	return nil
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
		cleanup.Done = append(cleanup.Done, timerDue(a, t))
	}
	cleanup.DeleteRecords = []string{timerHold(a), lastMessagePrefix + path}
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
