package agents

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// turnWork lists an agent as having work in progress. Its subject is the agent's path.
	turnWork = "agent-turn"
	// restAfter is how long an idle agent stays listed, which spares a busy one two writes for each turn.
	restAfter = time.Second
)

// An agent is one agent in memory, for one tenure of its project's shard. It may not have been created yet.
type agent struct {
	*Service
	project, path string
	fold          *processor.Fold[*agentsv1.AgentState]
	// loadedAt is the offset of the last event that an earlier holder may have acted on.
	loadedAt int64
	changed  wait.Bell
	// life ends when the agent is deleted.
	life context.Context
	end  context.CancelCauseFunc
	// setup is held while the agent is created or configured, which also changes its context.
	setup sync.Mutex

	mu        sync.Mutex // one commit at a time
	committed []*streamsv1.Event
	// awake says that the agent is in the due index and its workers are running.
	awake bool
	// deletedContext is the last that was deleted at this path. A creation that it overtook must fail.
	deletedContext string
}

// load returns the agent at a path, or [shard.ErrMoved]. It checks no grant.
func (s *Service) load(ctx context.Context, project, path string) (*agent, error) {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.agents.Get(ctx, shard.Key{Name: project + path, Epoch: tenure.Epoch}, func() (_ *agent, err error) {
		a := &agent{Service: s, project: project, path: path}
		a.fold, err = processor.Load(ctx, processor.Processor[*agentsv1.AgentState]{
			Name: "agent", Version: agentVersion, Reduce: reduceAgent,
			Effect: func(e *streamsv1.Event) { a.committed = append(a.committed, e) },
		}, s.journal, tenure, project, path)
		if err != nil {
			return nil, err
		}
		a.loadedAt = a.offset()
		a.life, a.end = context.WithCancelCause(context.Background())
		return a, nil
	})
}

func (a *agent) key() shard.Key {
	return shard.Key{Name: a.project + a.path, Epoch: a.fold.Tenure().Epoch}
}

// during returns a context that also ends when the agent is deleted, or its tenure ends.
func (a *agent) during(ctx context.Context) (_ context.Context, release func()) {
	ctx, releaseTenure := wait.Either(ctx, a.fold.Tenure().Context())
	ctx, releaseLife := wait.Either(ctx, a.life)
	return ctx, func() {
		releaseLife()
		releaseTenure()
	}
}

// pathFor returns the path of the agent that a request names, if the caller's grant reaches it.
func pathFor(ctx context.Context, request agentRequest) (string, error) {
	caller := auth.From(ctx)
	path, err := agentpath.Resolve(request.GetPath(), caller.GetOrigin().GetBase())
	if err == nil && !auth.ReachesPath(caller.GetGrant(), path) {
		err = errs.NotFound.Errorf("no agent at %q; this grant's agents lie under %q, and a name with no first slash is one there", path, auth.Territory(caller.GetGrant()))
	}
	return path, err
}

// place returns the agent that a request names, which may not have been created.
func (s *Service) place(ctx context.Context, request agentRequest) (*agent, error) {
	path, err := pathFor(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.load(ctx, projectOf(ctx), path)
}

// open is place for an agent that must exist.
func (s *Service) open(ctx context.Context, request agentRequest) (*agent, error) {
	a, err := s.place(ctx, request)
	if err != nil {
		return nil, err
	}
	if a.birth() == nil {
		return nil, a.errMissing()
	}
	if scope := a.birth().GetScope(); len(scope.GetLineage()) > 2 {
		// An agent that lies outside the base of the context that it was made from is not erased with it.
		if _, err = s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, a.project), Ref: scope.GetContext()}); errs.Is(err, errs.NotFound) {
			err = errs.NotFound.Errorf("the agent %q was made from a context that has been deleted; delete() removes what is left of it", a.path)
		}
	}
	return a, err
}

func (a *agent) errMissing() error {
	missing := errs.NotFound.Errorf("no agent at %q; create it first, and agents.list() shows those that there are", a.path)
	return cmp.Or(a.fold.Tenure().Check(), error(missing))
}

func (a *agent) offset() int64 { return a.fold.View(func(*agentsv1.AgentState) {}) }

func (a *agent) birth() (birth *agentsv1.Created) {
	a.fold.View(func(state *agentsv1.AgentState) { birth = state.GetBirthCertificate() })
	return birth
}

// state returns a shallow copy of the state, which later events leave as it is.
func (a *agent) state() *agentsv1.AgentState {
	kept := new(agentsv1.AgentState).ProtoReflect()
	a.fold.View(func(state *agentsv1.AgentState) {
		state.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
			kept.Set(field, v)
			return true
		})
	})
	return kept.Interface().(*agentsv1.AgentState)
}

// as returns ctx for calls under the agent's own grant.
func (a *agent) as(ctx context.Context) context.Context {
	return auth.With(ctx, &itxv1.Envelope{Grant: &itxv1.Grant{Kind: auth.Confined, Projects: []string{a.project}, Root: a.birth().GetScope()}})
}

func (a *agent) due() []*streamsv1.Due {
	return []*streamsv1.Due{a.fold.Tenure().Due(time.Time{}, turnWork, a.project, a.path)}
}

// A decision makes a commit of the state, or nil to commit nothing. It must not block.
type decision func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error)

// decide commits a decision and returns its events. If they give the agent work, the same commit lists it as due.
func (a *agent) decide(ctx context.Context, decide decision) ([]*streamsv1.Event, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := context.Cause(a.life); err != nil {
		return nil, err
	}
	before, wakes := a.offset(), false
	a.committed = nil
	err := a.fold.Decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit, err := decide(state)
		if slices.ContainsFunc(commit.GetEvents(), essential) {
			commit.Essential = true
		}
		if wakes = !a.awake && slices.ContainsFunc(commit.GetEvents(), givesWork); wakes {
			commit.Due = append(commit.Due, a.due()...)
		}
		return commit, err
	})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(a.committed, func(e *streamsv1.Event) bool { return e.GetOffset() <= before && e.GetIdempotencyKey() == "" }) {
		return nil, errDeleted // The stream went with its project, and has begun again.
	}
	if wakes && slices.ContainsFunc(a.committed, func(e *streamsv1.Event) bool { return e.GetOffset() > before }) {
		a.wake()
	}
	a.changed.Ring()
	return a.committed, nil
}

func givesWork(e *streamsv1.EventInput) bool {
	return slices.Contains([]string{messageReceived, messageSent, configured, resumed}, e.GetType())
}

// record commits events that depend on nothing.
func (a *agent) record(ctx context.Context, events ...*streamsv1.EventInput) error {
	_, err := a.decide(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return commitOf(events...), nil })
	return err
}

// until waits until holds is true of the state, and reports whether it is. It gives up when ctx ends, and at
// the deadline unless that is zero. holds must not block.
func (a *agent) until(ctx context.Context, deadline time.Time, holds func(*agentsv1.AgentState) bool) (held bool) {
	var late <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		late = timer.C
	}
	for {
		changed := a.changed.Next()
		if a.fold.View(func(state *agentsv1.AgentState) { held = holds(state) }); held {
			return true
		}
		select {
		case <-changed:
		case <-late:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
