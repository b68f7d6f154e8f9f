package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/answer"
	"github.com/itx/itx/services/agents/attachment"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// MaxMessageBytes bounds the text of a message.
	MaxMessageBytes = 128 << 10
	// These bound each of an agent's lists: its inbox, its timers and its outbox.
	maxWaiting, maxWaitingBytes = 256, 4 << 20
	// stopWait bounds how long a caller waits for an agent to stop.
	stopWait = 30 * time.Second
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

// CheckMessage returns an error if a message's text is too long, or is blank and comes with no attachment.
func CheckMessage(text string, attachments []*agentsv1.Attachment) error {
	if err := checkText(text); len(attachments) == 0 || !errs.Is(err, errs.BadRequest) {
		return err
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

// callKey returns the idempotency key of a write that a durable run makes, or "" for any other caller.
func callKey(ctx context.Context, write string) string {
	if key := auth.From(ctx).GetCallKey(); key != "" {
		return processor.KeyPrefix + write + ":" + key
	}
	return ""
}

// Message gives the agent a message from the caller of ctx, now or after a delay, and returns its offset.
func (a *Agent) Message(ctx context.Context, request *agentsv1.MessageRequest) (int64, error) {
	if err := CheckMessage(request.GetText(), request.GetAttachments()); err != nil {
		return 0, err
	}
	schema, err := answer.Check(request.GetSchema())
	if err != nil {
		return 0, err
	}
	caller := auth.From(ctx)
	message := &agentsv1.MessageReceived{Text: request.GetText(), Kind: journal.FromUser, From: Behind(caller), Interrupt: request.GetInterrupt(), Schema: schema}
	// A message that an agent sends through a member's code still counts as an agent's, so it resets no limit.
	if message.GetFrom() != "" || caller.GetAgentWaits() {
		message.Kind = journal.FromAgent
	}
	key := callKey(ctx, "call")
	if request.GetIdempotencyKey() != "" {
		key = "itx:message:" + request.GetIdempotencyKey()
	}
	if request.GetAfterMs() > 0 {
		return a.schedule(ctx, message, key, time.Now().Add(time.Duration(request.GetAfterMs())*time.Millisecond), request.GetAttachments())
	}
	return a.Receive(ctx, message, key, request.GetAttachments()...)
}

// findKey returns the offset of the event that has an idempotency key, or zero if there is none or the key is empty.
func (a *Agent) findKey(ctx context.Context, key string) (int64, error) {
	if key == "" {
		return 0, nil
	}
	found, err := a.config.Journal.FindEvents(ctx, &streamsv1.FindEventsRequest{Namespace: a.Project, Path: a.Path, IdempotencyKeys: []string{key}})
	if len(found.GetEvents()) == 0 {
		return 0, err
	}
	return found.GetEvents()[0].GetOffset(), nil
}

// commitOnce commits a decision, with an idempotency key on its first event, and returns the offset of that
// event. If an earlier event has the key, it commits nothing and returns that one's offset. The key may be empty.
func (a *Agent) commitOnce(ctx context.Context, key string, decide decision) (int64, error) {
	if offset, err := a.findKey(ctx, key); offset > 0 || err != nil {
		return offset, err
	}
	events, err := a.commit(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit, err := decide(state)
		if commit != nil {
			commit.Events[0].IdempotencyKey = key
		}
		return commit, err
	})
	if key != "" && errs.Is(err, errs.Conflict) { // A concurrent call may have used the key first.
		if offset, _ := a.findKey(ctx, key); offset > 0 {
			return offset, nil
		}
	}
	if err != nil || len(events) == 0 {
		return 0, err
	}
	return events[0].GetOffset(), nil
}

// Receive journals a message from the caller of ctx with its attachments, once for each key, and returns its offset.
func (a *Agent) Receive(ctx context.Context, message *agentsv1.MessageReceived, key string, attachments ...*agentsv1.Attachment) (int64, error) {
	refs, records, err := attachment.Pack(a.Path, attachments)
	if err != nil {
		return 0, err
	}
	message.Attachments = refs
	return a.commitOnce(ctx, key, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := journal.Commit(processor.Event(journal.MessageReceived, message))
		commit.Sources, commit.Records = []*streamsv1.Source{auth.Source(auth.From(ctx))}, records
		return commit, checkRoom(state.GetInbox(), "waiting")
	})
}

// Attachment returns the data of an attachment of the agent's, and reports whether there is one with the id.
func (a *Agent) Attachment(ctx context.Context, id string) (data []byte, found bool, _ error) {
	read, err := a.config.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: a.Project, Keys: []string{attachment.Key(a.Path, id)}})
	if len(read.GetRecords()) == 0 {
		return nil, false, err
	}
	return read.GetRecords()[0].GetValue(), true, nil
}

// Send says something as the agent, for the caller of ctx, without ending the turn.
func (a *Agent) Send(ctx context.Context, text string) error {
	if err := checkText(text); err != nil {
		return err
	}
	if !auth.ReachesPath(auth.Author(auth.From(ctx)).GetGrant(), a.Path) {
		return errs.Forbidden.Errorf("an agent that is shared can be given messages, and cannot be spoken for; use message")
	}
	_, err := a.commitOnce(ctx, callKey(ctx, "call"), func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := journal.Commit(journal.Say(journal.Progress, text))
		commit.Sources = []*streamsv1.Source{auth.Source(auth.From(ctx))}
		return commit, checkRoom(state.GetOutbox(), "on their way out")
	})
	return err
}

// Stop ends the agent's turn and its waiting runs, for the caller of ctx, and returns once they have ended.
func (a *Agent) Stop(ctx context.Context) error {
	offset, err := a.commitOnce(ctx, callKey(ctx, "call"), func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		if !journal.Working(state) && len(state.GetInbox())+len(state.GetWaitingRuns())+int(state.GetUnseenResults()) == 0 {
			return nil, nil
		}
		commit := journal.Commit(&streamsv1.EventInput{Type: journal.Stopped, Payload: "{}"})
		commit.Sources = []*streamsv1.Source{auth.Source(auth.From(ctx))}
		return commit, nil
	})
	if err != nil || offset == 0 {
		return err
	}
	ctx, release := a.during(ctx)
	defer release()
	a.Until(ctx, time.Now().Add(stopWait), func(state *agentsv1.AgentState) bool { return state.GetStopOffset() == 0 })
	return nil // The stop is journaled, so it takes effect even if the wait was cut short.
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
			err = checkSummary(e.GetPayload())
			source = factSource(ctx)
		}
		if err != nil {
			return nil, errs.From(err).Prefixf("events[%d]", i)
		}
		commit.Sources = append(commit.Sources, source)
		e.IdempotencyKey = cmp.Or(e.GetIdempotencyKey(), callKey(ctx, fmt.Sprint("append-", i)))
	}
	return a.commit(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return commit, nil })
}

func checkSummary(payload string) error {
	update, err := journal.ParseSummary(payload)
	if err == nil && update.Approvals != nil {
		return errs.Forbidden.Errorf("only the platform sets a summary's approvals")
	}
	return err
}
