package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/attachment"
	"github.com/itx/itx/services/agents/journal"
)

// timerWork is the kind of due work that gives an agent a scheduled message. Its subject is the agent's path, a
// space and the timer's id.
const timerWork = "agent-timer"

func timerDue(a *Agent, t *agentsv1.MessageScheduled) *streamsv1.Due {
	return a.Tenure().Due(t.GetAt().AsTime(), timerWork, a.Project, a.Path+" "+t.GetId())
}

// timerHold returns the key of the record that keeps the contexts above the agent from expiring while it has timers.
func timerHold(a *Agent) string { return streampath.Hold(a.Path, "timers") }

func (a *Agent) schedule(ctx context.Context, message *agentsv1.MessageReceived, key string, at time.Time, attachments []*agentsv1.Attachment) (int64, error) {
	refs, records, err := attachment.Pack(a.Path, attachments)
	if err != nil {
		return 0, err
	}
	id, own := ident.New("tmr_"), message.GetFrom() == a.Path
	message.Kind, message.From, message.Attachments = journal.FromTimer, id, refs
	scheduled := &agentsv1.MessageScheduled{Id: id, At: timestamppb.New(at), Message: message, Grant: auth.Installed(auth.From(ctx).GetGrant(), a.Project)}
	return a.commitOnce(ctx, key, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := journal.Commit(processor.Event(journal.MessageScheduled, scheduled))
		if own {
			commit.Events = append(commit.Events, journal.WaitFor(journal.Timer))
		}
		commit.Sources, commit.Due = []*streamsv1.Source{factSource(ctx)}, []*streamsv1.Due{timerDue(a, scheduled)}
		commit.Records = append(slices.Clip(records), &streamsv1.Record{Key: timerHold(a)})
		return commit, checkRoom(state.GetTimers(), "scheduled")
	})
}

func timerOf(state *agentsv1.AgentState, id string) *agentsv1.MessageScheduled {
	if i := slices.IndexFunc(state.GetTimers(), func(t *agentsv1.MessageScheduled) bool { return t.GetId() == id }); i >= 0 {
		return state.GetTimers()[i]
	}
	return nil
}

// endTimer returns the commit that ends one of a state's timers, and with deliver gives the agent its message.
func endTimer(a *Agent, state *agentsv1.AgentState, t *agentsv1.MessageScheduled, deliver bool) *streamsv1.CommitRequest {
	commit, last := &streamsv1.CommitRequest{Done: []*streamsv1.Due{timerDue(a, t)}}, len(state.GetTimers()) == 1
	if last {
		commit.DeleteRecords = []string{timerHold(a)}
	}
	if deliver {
		commit.Events = append(commit.Events, processor.Event(journal.MessageReceived, t.GetMessage()))
		return commit
	}
	commit.Events = append(commit.Events, processor.Event(journal.TimerCancelled, &agentsv1.TimerCancelled{Id: t.GetId()}))
	if last && state.GetSummary().GetWaitingFor() == journal.Timer {
		commit.Events = append(commit.Events, journal.ClearWait(state, state.GetWaitingForSinceOffset())...)
	}
	return commit
}

// fireTimer gives an agent a scheduled message, unless the agent or whoever scheduled it has been revoked.
func (s *Set) fireTimer(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	path, id, _ := strings.Cut(work.GetSubject(), " ")
	a, err := s.Load(ctx, work.GetNamespace(), path)
	if err != nil {
		return err
	}
	var refused error
	if t := timerOf(a.State(), id); t != nil {
		refused = cmp.Or(a.CheckSource(ctx), checkGrant(ctx, a, t.GetGrant()))
	}
	if errs.IsTransient(refused) {
		return refused
	}
	return s.decideAt(ctx, a.Project, path, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := new(streamsv1.CommitRequest)
		if t := timerOf(state, id); t != nil {
			commit = endTimer(a, state, t, refused == nil)
		}
		commit.Done = []*streamsv1.Due{work}
		return commit
	})
}

// Timers returns the messages that the agent will be given later, soonest first.
func (a *Agent) Timers() (timers []*agentsv1.Timer) {
	for _, t := range a.State().GetTimers() {
		timers = append(timers, &agentsv1.Timer{Id: t.GetId(), At: t.GetAt(), Text: t.GetMessage().GetText()})
	}
	slices.SortStableFunc(timers, func(a, b *agentsv1.Timer) int { return a.GetAt().AsTime().Compare(b.GetAt().AsTime()) })
	return timers
}

// CancelTimer drops a scheduled message, for the caller of ctx. A caller that the agent is only shared with may not.
func (a *Agent) CancelTimer(ctx context.Context, id string) error {
	if !auth.ReachesPath(auth.Author(auth.From(ctx)).GetGrant(), a.Path) {
		return errs.Forbidden.Errorf("an agent that is shared can be given messages, and its timers cannot be cancelled")
	}
	_, err := a.commitOnce(ctx, callKey(ctx, "call"), func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		t := timerOf(state, id)
		if t == nil {
			return nil, errs.NotFound.Errorf("the agent has no timer %.100q; it may have fired, and timers() lists those that are left", id)
		}
		commit := endTimer(a, state, t, false)
		commit.Sources = []*streamsv1.Source{factSource(ctx)}
		return commit, nil
	})
	return err
}
