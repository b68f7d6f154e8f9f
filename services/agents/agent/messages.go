package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// MaxMessageBytes bounds the text of a message.
	MaxMessageBytes = 128 << 10
	// These bound each of an agent's lists: its inbox, its timers and its outbox.
	maxWaiting, maxWaitingBytes = 256, 4 << 20
	// timerWork is the kind of due work that gives an agent a scheduled message. Its subject is the agent's path,
	// a space and the timer's id.
	timerWork = "agent-timer"
)

func checkText(text string) error {
	switch {
	case len(text) > MaxMessageBytes:
		return errs.LimitExceeded.Errorf("the message has %d bytes, and the limit is %d (128 KiB); put the rest in a file or a stream", len(text), MaxMessageBytes)
	case strings.TrimSpace(text) == "":
		return errs.BadRequest.Errorf("the message is blank")
	}
	return nil
}

func checkRoom[T proto.Message](waiting []T, what string) error {
	size := 0
	for _, item := range waiting {
		size += proto.Size(item)
	}
	if len(waiting) < maxWaiting && size < maxWaitingBytes {
		return nil
	}
	return errs.LimitExceeded.Errorf("the agent has %d messages %s, with %d bytes, and the limits are %d and 4 MiB; try again later", len(waiting), what, size, maxWaiting)
}

// Message gives the agent a message from the caller of ctx, now or after a delay, and returns its offset.
func (a *Agent) Message(ctx context.Context, request *agentsv1.MessageRequest) (int64, error) {
	if err := checkText(request.GetText()); err != nil {
		return 0, err
	}
	caller := auth.From(ctx)
	message := &agentsv1.MessageReceived{Text: request.GetText(), Kind: journal.FromUser, From: Behind(caller), Interrupt: request.GetInterrupt()}
	// A message that an agent sends through a member's code still counts as an agent's, so it resets no limit.
	if message.GetFrom() != "" || caller.GetAgentWaits() {
		message.Kind = journal.FromAgent
	}
	var key string
	if request.GetIdempotencyKey() != "" {
		key = "itx:message:" + request.GetIdempotencyKey()
	}
	if request.GetAfterMs() > 0 {
		return a.schedule(ctx, message, key, time.Now().Add(time.Duration(request.GetAfterMs())*time.Millisecond))
	}
	return a.Receive(ctx, message, key)
}

// commitOnce commits a decision, with an idempotency key on its first event, and returns the offset of that
// event. If an earlier event has the key, it commits nothing and returns that one's offset. The key may be empty.
func (a *Agent) commitOnce(ctx context.Context, key string, decide decision) (int64, error) {
	if key != "" {
		found, err := a.config.Journal.FindEvents(ctx, &streamsv1.FindEventsRequest{Namespace: a.Project, Path: a.Path, IdempotencyKeys: []string{key}})
		if err != nil {
			return 0, err
		}
		if len(found.GetEvents()) > 0 {
			return found.GetEvents()[0].GetOffset(), nil
		}
	}
	events, err := a.commit(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit, err := decide(state)
		if err == nil {
			commit.Events[0].IdempotencyKey = key
		}
		return commit, err
	})
	if key != "" && errs.Is(err, errs.Conflict) {
		return a.commitOnce(ctx, key, decide) // A concurrent call used the key first.
	}
	if err != nil {
		return 0, err
	}
	return events[0].GetOffset(), nil
}

// Receive journals a message from the caller of ctx, once for each key, and returns its offset.
func (a *Agent) Receive(ctx context.Context, message *agentsv1.MessageReceived, key string) (int64, error) {
	return a.commitOnce(ctx, key, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := journal.Commit(processor.Event(journal.MessageReceived, message))
		commit.Sources = []*streamsv1.Source{auth.Source(auth.From(ctx))}
		return commit, checkRoom(state.GetInbox(), "waiting")
	})
}

func (a *Agent) schedule(ctx context.Context, message *agentsv1.MessageReceived, key string, at time.Time) (int64, error) {
	id, own := ident.New("tmr_"), message.GetFrom() == a.Path
	message.Kind, message.From = journal.FromTimer, id
	scheduled := &agentsv1.MessageScheduled{Id: id, At: timestamppb.New(at), Message: message}
	return a.commitOnce(ctx, key, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := journal.Commit(processor.Event(journal.MessageScheduled, scheduled))
		if own {
			commit.Events = append(commit.Events, journal.WaitFor(journal.Timer))
		}
		commit.Sources = []*streamsv1.Source{factSource(ctx)}
		commit.Due = []*streamsv1.Due{a.timerDue(scheduled)}
		return commit, checkRoom(state.GetTimers(), "scheduled")
	})
}

func (a *Agent) timerDue(t *agentsv1.MessageScheduled) *streamsv1.Due {
	return a.Tenure().Due(t.GetAt().AsTime(), timerWork, a.Project, a.Path+" "+t.GetId())
}

// fireTimer gives an agent a scheduled message, in the commit that ends its timer.
func (s *Set) fireTimer(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	path, id, _ := strings.Cut(work.GetSubject(), " ")
	return s.decideAt(ctx, work.GetNamespace(), path, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}}
		if i := slices.IndexFunc(state.GetTimers(), func(t *agentsv1.MessageScheduled) bool { return t.GetId() == id }); i >= 0 {
			commit.Events = append(commit.Events, processor.Event(journal.MessageReceived, state.GetTimers()[i].GetMessage()))
		}
		return commit
	})
}

// Send says something as the agent, for the caller of ctx, without ending the turn.
func (a *Agent) Send(ctx context.Context, text string) error {
	if err := checkText(text); err != nil {
		return err
	}
	if !auth.ReachesPath(auth.Author(auth.From(ctx)).GetGrant(), a.Path) {
		return errs.Forbidden.Errorf("an agent that is shared can be given messages, and cannot be spoken for; use message")
	}
	_, err := a.commit(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := journal.Commit(journal.Say(journal.Progress, text))
		commit.Sources = []*streamsv1.Source{auth.Source(auth.From(ctx))}
		return commit, checkRoom(state.GetOutbox(), "on their way out")
	})
	return err
}

// Append appends a caller's events. Of the platform's types it takes only a valid update of the summary, so the
// collection never receives an event that it cannot fold.
func (a *Agent) Append(ctx context.Context, events []*streamsv1.EventInput) ([]*streamsv1.Event, error) {
	if err := processor.CheckBatch(events); err != nil {
		return nil, err
	}
	commit := journal.Commit(events...)
	for i, e := range events {
		source, err := auth.Source(auth.From(ctx)), processor.CheckEvent(e, journal.SummaryUpdated)
		switch {
		case e.GetType() == journal.Created:
			err = errExists(a)
		case e.GetType() == journal.SummaryUpdated && err == nil:
			_, err = journal.ParseSummary(e.GetPayload())
			source = factSource(ctx)
		}
		if err != nil {
			return nil, errs.From(err).Prefixf("events[%d]", i)
		}
		commit.Sources = append(commit.Sources, source)
	}
	return a.commit(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return commit, nil })
}

// AwaitAnswer waits for the end of the turn that deals with the message at an offset, and returns the last thing
// that the agent said in it. It fails if the agent pauses first.
func (a *Agent) AwaitAnswer(ctx context.Context, message int64) (*agentsv1.AwaitAnswerResponse, error) {
	if a.Birth() == nil {
		return nil, cmp.Or(a.Tenure().Check(), errDeleted)
	}
	ctx, release := a.during(ctx)
	defer release()
	var pause *agentsv1.Paused
	ended := a.Until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool {
		if state.GetEndedThroughOffset() >= message {
			return true
		}
		if !journal.Working(state) {
			pause = state.GetPaused()
		}
		return pause != nil
	})
	switch {
	case !ended:
		return nil, context.Cause(ctx)
	case pause != nil:
		return nil, errs.LimitExceeded.Errorf("the agent is paused: %s", pause.GetMessage()).Because(errs.Reason(pause.GetReason()))
	}
	return a.readAnswer(ctx, message)
}

func (a *Agent) readAnswer(ctx context.Context, message int64) (*agentsv1.AwaitAnswerResponse, error) {
	var said *streamsv1.Event
	for after := message; ; {
		page, err := a.config.Journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: a.Project, Path: a.Path, AfterOffset: after})
		if err != nil || len(page.GetEvents()) == 0 {
			return nil, cmp.Or(err, errDeleted)
		}
		for _, e := range page.GetEvents() {
			after = e.GetOffset()
			switch {
			case e.GetSource().GetCopiedFrom() != nil:
			case e.GetType() == journal.MessageSent:
				said = e
			case e.GetType() == journal.TurnEnded:
				ended, err := processor.Decode[agentsv1.TurnEnded](e)
				if err != nil {
					return nil, err
				}
				if ended.GetThroughOffset() >= message {
					sent, err := processor.Decode[agentsv1.MessageSent](said)
					return &agentsv1.AwaitAnswerResponse{Text: sent.GetText(), Error: ended.GetError()}, err
				}
				said = nil
			}
		}
	}
}
