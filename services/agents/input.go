package agents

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
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	maxMessageBytes = 128 << 10
	// These bound each of an agent's lists: its inbox, its timers and its outbox.
	maxWaiting, maxWaitingBytes = 256, 4 << 20
	// timerWork gives an agent a scheduled message. Its subject is the agent's path, a space and the timer's id.
	timerWork = "agent-timer"
)

// agentOf returns the path of the agent whose script or installed code makes a call, or "".
func agentOf(caller *itxv1.Envelope) string {
	grant := auth.Author(caller).GetGrant()
	if base := grant.GetRoot().GetBase(); grant.GetTokenId() == "" && agentpath.Is(base) {
		return base
	}
	return ""
}

func checkText(text string) error {
	switch {
	case len(text) > maxMessageBytes:
		return errs.LimitExceeded.Errorf("the message has %d bytes, and the limit is %d (128 KiB); put the rest in a file or a stream", len(text), maxMessageBytes)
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

// Message implements [agentsv1.AgentsServiceServer].
func (s *Service) Message(ctx context.Context, request *agentsv1.MessageRequest) (*agentsv1.MessageResponse, error) {
	a, err := s.open(ctx, request)
	if err = cmp.Or(err, checkText(request.GetText())); err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	message := &agentsv1.MessageReceived{Text: request.GetText(), Kind: fromUser, From: agentOf(caller), Interrupt: request.GetInterrupt()}
	// An agent does not become a person by calling through a member's code.
	if message.GetFrom() != "" || slices.ContainsFunc(caller.GetRuns(), isAgentsRun) {
		message.Kind = fromAgent
	}
	var key string
	if request.GetIdempotencyKey() != "" {
		key = "itx:message:" + request.GetIdempotencyKey()
	}
	var offset int64
	if request.GetAfterMs() > 0 {
		offset, err = a.schedule(ctx, message, key, time.Now().Add(time.Duration(request.GetAfterMs())*time.Millisecond))
	} else {
		offset, err = a.receive(ctx, message, key)
	}
	return &agentsv1.MessageResponse{Offset: offset}, err
}

// once commits a caller's decision, unless its first event has a key that an earlier one had, and returns the
// offset of that event.
func (a *agent) once(ctx context.Context, key string, decide decision) (int64, error) {
	if key != "" {
		found, err := a.journal.FindEvents(ctx, &streamsv1.FindEventsRequest{Namespace: a.project, Path: a.path, IdempotencyKeys: []string{key}})
		if err != nil {
			return 0, err
		}
		if len(found.GetEvents()) > 0 {
			return found.GetEvents()[0].GetOffset(), nil
		}
	}
	events, err := a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit, err := decide(state)
		if err == nil {
			commit.Events[0].IdempotencyKey = key
		}
		return commit, err
	})
	if key != "" && errs.Is(err, errs.Conflict) {
		return a.once(ctx, key, decide) // Another was first.
	}
	if err != nil {
		return 0, err
	}
	return events[0].GetOffset(), nil
}

// receive journals a message from the caller of ctx.
func (a *agent) receive(ctx context.Context, message *agentsv1.MessageReceived, key string) (int64, error) {
	return a.once(ctx, key, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := commitOf(event(messageReceived, message))
		commit.Sources = []*streamsv1.Source{auth.Source(auth.From(ctx))}
		return commit, checkRoom(state.GetInbox(), "waiting")
	})
}

func (a *agent) schedule(ctx context.Context, message *agentsv1.MessageReceived, key string, at time.Time) (int64, error) {
	id, own := ident.New("tmr_"), message.GetFrom() == a.path
	message.Kind, message.From = fromTimer, id
	scheduled := &agentsv1.MessageScheduled{Id: id, At: timestamppb.New(at), Message: message}
	return a.once(ctx, key, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := commitOf(event(messageScheduled, scheduled))
		if own {
			commit.Events = append(commit.Events, waitFor(timer))
		}
		commit.Sources = []*streamsv1.Source{factSource(auth.From(ctx))}
		commit.Due = []*streamsv1.Due{a.timerDue(scheduled)}
		return commit, checkRoom(state.GetTimers(), "scheduled")
	})
}

func (a *agent) timerDue(t *agentsv1.MessageScheduled) *streamsv1.Due {
	return a.fold.Tenure().Due(t.GetAt().AsTime(), timerWork, a.project, a.path+" "+t.GetId())
}

// ring gives an agent a scheduled message, in the commit that ends its timer.
func (s *Service) ring(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	path, id, _ := strings.Cut(work.GetSubject(), " ")
	a, err := s.load(ctx, work.GetNamespace(), path)
	if err != nil {
		return err
	}
	_, err = a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}}
		if i := slices.IndexFunc(state.GetTimers(), func(t *agentsv1.MessageScheduled) bool { return t.GetId() == id }); i >= 0 {
			commit.Events = append(commit.Events, event(messageReceived, state.GetTimers()[i].GetMessage()))
		}
		return commit, nil
	})
	if errs.Is(err, errs.NotFound) {
		return nil
	}
	return err
}

// SendMessage implements [agentsv1.AgentsServiceServer].
func (s *Service) SendMessage(ctx context.Context, request *agentsv1.SendMessageRequest) (*agentsv1.SendMessageResponse, error) {
	a, err := s.open(ctx, request)
	if err = cmp.Or(err, checkText(request.GetText())); err != nil {
		return nil, err
	}
	if !auth.ReachesPath(auth.Author(auth.From(ctx)).GetGrant(), a.path) {
		return nil, errs.Forbidden.Errorf("an agent that is shared can be given messages, and cannot be spoken for; use message")
	}
	_, err = a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := commitOf(say(progress, request.GetText()))
		commit.Sources = []*streamsv1.Source{auth.Source(auth.From(ctx))}
		return commit, checkRoom(state.GetOutbox(), "on their way out")
	})
	return &agentsv1.SendMessageResponse{}, err
}

// Append implements [agentsv1.AgentsServiceServer]. It is the door that keeps the collection's facts valid.
func (s *Service) Append(ctx context.Context, request *agentsv1.AppendRequest) (*agentsv1.AppendResponse, error) {
	a, err := s.open(ctx, request)
	if err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	commit, hasSummary := commitOf(request.GetEvents()...), false
	if err := processor.CheckBatch(commit.GetEvents()); err != nil {
		return nil, err
	}
	for i, e := range commit.GetEvents() {
		source, err := auth.Source(caller), processor.CheckEvent(e, summaryUpdated)
		switch {
		case e.GetType() == created:
			err = a.errExists()
		case e.GetType() == summaryUpdated && err == nil:
			_, err = parseSummary(e.GetPayload())
			source, hasSummary = factSource(caller), true
		}
		if err != nil {
			return nil, errs.From(err).Prefixf("events[%d]", i)
		}
		commit.Sources = append(commit.Sources, source)
	}
	events, err := a.decide(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return commit, nil })
	if err == nil && hasSummary {
		var last int64
		for _, e := range events {
			if e.GetType() == summaryUpdated {
				last = max(last, e.GetOffset())
			}
		}
		s.awaitCatalog(ctx, a, last)
	}
	return &agentsv1.AppendResponse{Events: events}, err
}
