// Package agent keeps agents in memory. It is the only writer of their streams: it creates them, takes their
// input, enforces their budgets and runs their workers. What the workers do is up to other packages.
package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/journal"
)

var errDeleted error = errs.NotFound.Errorf("the agent has been deleted")

// An Agent is the agent at a path, for one tenure of its project's shard. It may not have been created yet.
type Agent struct {
	Project, Path string
	// LoadedAt is the offset of the last event that an earlier holder may have acted on.
	LoadedAt int64
	// Draft is what the model is saying now.
	Draft Draft

	config  *Config
	fold    *processor.Fold[*agentsv1.AgentState]
	changed wait.Bell
	// life ends when the agent is deleted.
	life context.Context
	end  context.CancelCauseFunc
	// setup is held while the agent is created or configured, which also changes its context.
	setup sync.Mutex

	mu        sync.Mutex         // allows one commit at a time, and guards the fields below
	committed []*streamsv1.Event // the events of the commit in progress
	// awake says that the agent is in the due index and its workers are running.
	awake bool
	// deletedContext is the last context that was deleted at this path. A creation still in progress with it must fail.
	deletedContext string
}

// Tenure returns the tenure that the agent belongs to.
func (a *Agent) Tenure() *shard.Tenure { return a.fold.Tenure() }

func (a *Agent) offset() int64 { return a.fold.View(func(*agentsv1.AgentState) {}) }

// Birth returns the payload of the event that created the agent, or nil if it does not exist.
func (a *Agent) Birth() (birth *agentsv1.Created) {
	a.fold.View(func(state *agentsv1.AgentState) { birth = state.GetBirthCertificate() })
	return birth
}

// Scope returns the scope of the agent's own context.
func (a *Agent) Scope() *itxv1.Scope { return a.Birth().GetScope() }

// State returns a shallow copy of the state, which later events do not change.
func (a *Agent) State() *agentsv1.AgentState {
	kept := new(agentsv1.AgentState).ProtoReflect()
	a.fold.View(func(state *agentsv1.AgentState) {
		for field, v := range state.ProtoReflect().Range {
			kept.Set(field, v)
		}
	})
	return kept.Interface().(*agentsv1.AgentState)
}

// Grant returns the agent's own grant, which stands only as long as what the agent was made through does.
func (a *Agent) Grant() *itxv1.Grant {
	grant := auth.ConfinedTo(a.Scope())
	grant.Agent, grant.Bases = a.Path, a.Birth().GetCreator().GetBases()
	return grant
}

// As returns ctx for calls under the agent's own grant.
func (a *Agent) As(ctx context.Context) context.Context {
	return auth.With(ctx, &itxv1.Envelope{Grant: a.Grant()})
}

// CheckSource returns an error once a token, an alias or a mount that the agent was made through has been revoked.
func (a *Agent) CheckSource(ctx context.Context) error {
	err := checkGrant(ctx, a, a.Grant())
	if errs.ReasonOf(err) == errs.Revoked {
		return errs.Forbidden.Errorf("the agent %q has ended with the token, alias or mount that it was made through; its data stays until it is deleted", a.Path).Because(errs.Revoked)
	}
	return err
}

func checkGrant(ctx context.Context, a *Agent, grant *itxv1.Grant) error {
	if !auth.Revocable(grant) {
		return nil
	}
	_, err := a.config.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: grant, Ref: cmp.Or(grant.GetRoot().GetContext(), a.Project), CheckToken: true})
	return err
}

// Warn logs a warning about the agent.
func (a *Agent) Warn(message string, args ...any) {
	a.config.Log.With("project", a.Project, "agent", a.Path).Warn(message, args...)
}

// A decision returns what to commit, given the state, or nil to commit nothing. It must not block.
type decision func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error)

// commit commits a decision and returns its events. If they give an idle agent work, the same commit puts it in
// the due index, and its workers start.
func (a *Agent) commit(ctx context.Context, decide decision) ([]*streamsv1.Event, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := context.Cause(a.life); err != nil {
		return nil, err
	}
	before, wakes := a.offset(), false
	a.committed = nil
	err := a.fold.Decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit, err := decide(state)
		if commit == nil || err != nil {
			return nil, err
		}
		commit.Essential = slices.ContainsFunc(commit.GetEvents(), journal.IsEssential)
		if slices.ContainsFunc(commit.GetEvents(), isMessage) {
			commit.Records = append(slices.Clip(commit.GetRecords()), lastMessage(a.Path))
		}
		wakes = !a.awake && slices.ContainsFunc(commit.GetEvents(), journal.GivesWork)
		if wakes {
			commit.Due = append(commit.Due, a.turnDue())
		}
		return commit, nil
	})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(a.committed, func(e *streamsv1.Event) bool { return e.GetOffset() <= before && e.GetIdempotencyKey() == "" }) {
		return nil, errDeleted // The stream was deleted with its project, so its offsets have started again.
	}
	if wakes && slices.ContainsFunc(a.committed, func(e *streamsv1.Event) bool { return e.GetOffset() > before }) {
		a.wake()
	}
	a.changed.Ring()
	return a.committed, nil
}

// Decide commits what decide returns for the current state, unless that is nil. Decisions are made one at a time,
// and must not block. Once the agent has been deleted, Decide fails with NOT_FOUND.
func (a *Agent) Decide(ctx context.Context, decide func(*agentsv1.AgentState) *streamsv1.CommitRequest) error {
	_, err := a.commit(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return decide(state), nil })
	return err
}

// Record commits events that do not depend on the state.
func (a *Agent) Record(ctx context.Context, events ...*streamsv1.EventInput) error {
	return a.Decide(ctx, func(*agentsv1.AgentState) *streamsv1.CommitRequest { return journal.Commit(events...) })
}

// Until is [WaitUntil] for the agent's state.
func (a *Agent) Until(ctx context.Context, deadline time.Time, holds func(*agentsv1.AgentState) bool) bool {
	return WaitUntil(ctx, a.fold, &a.changed, deadline, holds)
}

// during returns a context that also ends when the agent is deleted, or its tenure ends.
func (a *Agent) during(ctx context.Context) (_ context.Context, release func()) {
	ctx, releaseTenure := wait.Either(ctx, a.Tenure().Context())
	ctx, releaseLife := wait.Either(ctx, a.life)
	return ctx, func() {
		releaseLife()
		releaseTenure()
	}
}

// Snapshot returns the whole state, once it has consumed the event at an offset.
func (a *Agent) Snapshot(ctx context.Context, offset int64) (*agentsv1.SnapshotResponse, error) {
	ctx, release := a.during(ctx)
	defer release()
	if err := CatchUp(ctx, a.fold, offset); err != nil {
		return nil, err
	}
	reply := new(agentsv1.SnapshotResponse)
	reply.Offset = a.fold.View(func(state *agentsv1.AgentState) { reply.State = string(apijson.Marshal(state)) })
	return reply, a.Tenure().Check()
}

// Watch sends what the agent is doing, and then a patch for each change, until the agent is deleted.
func (a *Agent) Watch(ctx context.Context, send func(processor.Update) error) error {
	ctx, release := a.during(ctx)
	defer release()
	return a.fold.Watch(ctx, func(state *agentsv1.AgentState) (value.Value, error) {
		return `{"runtimeChange":` + value.Value(apijson.Marshal(state.GetRuntimeChange())) + "}", nil
	}, send)
}

// WaitUntil waits until holds is true of a fold's state, and reports whether it is. It looks again each time that
// changed rings. It gives up when ctx ends, and at the deadline unless that is zero. holds must not block.
func WaitUntil[S proto.Message](ctx context.Context, fold *processor.Fold[S], changed *wait.Bell, deadline time.Time, holds func(S) bool) (held bool) {
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(time.Until(deadline))
	}
	for {
		next := changed.Next()
		fold.View(func(state S) { held = holds(state) })
		if held {
			return true
		}
		select {
		case <-next:
		case <-late:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// CatchUp returns once a fold has consumed the event at an offset. Callers can append ordinary events to the
// stream without going through the fold, so it reads the stream again now and then.
func CatchUp[S proto.Message](ctx context.Context, fold *processor.Fold[S], offset int64) error {
	for delays := wait.Backoff(50*time.Millisecond, time.Second); ; {
		attempt, cancel := context.WithTimeout(ctx, delays.NextBackOff())
		err := fold.WaitUntilProcessed(attempt, offset)
		expired := attempt.Err() != nil
		cancel()
		if err == nil || !expired || ctx.Err() != nil {
			return err
		}
	}
}
