package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// maxDeliveries bounds the attempts at one part, which then have taken about a quarter of an hour.
	maxDeliveries = 36
	// sendGrace is how long a request in flight is given to arrive after its replica stops. Only then is the
	// channel asked whether it did.
	sendGrace   = 2 * time.Second
	findTimeout = 15 * time.Second
)

// Deliver is the [agent.Step] that sends the oldest message of the outbox, a part at a time. It journals each
// attempt before making it, so a part is sent again only if it is known not to have arrived.
func (r *Relay) Deliver(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	if len(state.GetOutbox()) == 0 {
		a.Until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool { return len(state.GetOutbox()) > 0 })
		return nil
	}
	out := state.GetOutbox()[0]
	if out.GetRetryAt() != nil && wait.For(ctx, time.Until(out.GetRetryAt().AsTime())) != nil {
		return nil
	}
	to, step := out.GetRoute(), &agentsv1.Delivery{Offset: out.GetOffset(), Part: out.GetPart()}
	settle := func(outcome string, why error) error {
		step.Outcome = outcome
		if why != nil {
			step.Error = journal.Clip(why.Error(), 1024)
		}
		if outcome == journal.Failed || outcome == journal.Unknown {
			a.Warn("an agent's message may not have been delivered", "outcome", outcome, "error", why)
		}
		return a.Record(ctx, processor.Event(journal.DeliverySettled, step))
	}
	connection, err := r.Connections.Find(ctx, a.Project, to.GetKind(), to.GetConnection())
	if err != nil {
		return err
	}
	if connection == nil {
		return settle(journal.Failed, errors.New("the channel has been disconnected"))
	}
	parts := connection.Kind.Render(out.GetText())
	if int(out.GetPart()) >= len(parts) {
		return settle(journal.Failed, errors.New("the message is blank"))
	}
	id, text := fmt.Sprintf("%x-%d-%d", xxhash.Sum64String(a.Project+a.Path), out.GetOffset(), out.GetPart()), parts[out.GetPart()]
	step.Last = int(out.GetPart()) == len(parts)-1

	if out.GetAttempts() > 0 {
		found, err := find(ctx, connection, out, id, text)
		switch {
		case ctx.Err() != nil:
			return nil
		case found:
			return settle(journal.Sent, nil)
		case err != nil && out.GetStarted():
			return settle(journal.Unknown, fmt.Errorf("the message was cut off on its way, and is not sent again: %w", err))
		case out.GetAttempts() >= maxDeliveries:
			return settle(journal.Failed, errors.New("the channel kept refusing the message"))
		}
	}
	if err := a.Record(ctx, processor.Event(journal.DeliveryStarted, step)); err != nil {
		return err
	}
	// The shard's next holder will not send it again, so a handover does not cut it off at once.
	sending, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(sendGrace, cutOff) })()
	err = connection.Kind.Send(sending, connection.Link, to, id, text)
	refusal, refused := errors.AsType[*channels.RetryError](err)
	switch {
	case err == nil:
		return settle(journal.Sent, nil)
	case refused:
		step.RetryAt = agent.RetryAt(out.GetAttempts()+1, refusal.After)
		return settle(journal.Retry, err)
	case errs.IsTransient(err):
		return nil // The outcome is unknown, as after a crash, and the next step finds it out.
	}
	return settle(journal.Failed, errs.From(err))
}

// find asks a channel whether a part has arrived.
func find(ctx context.Context, connection *connections.Connection, out *agentsv1.AgentState_Outgoing, id, text string) (found bool, err error) {
	finder, ok := connection.Kind.(channels.Finder)
	if !ok {
		return false, errors.New("the channel cannot say whether it arrived")
	}
	if out.GetStarted() {
		_ = wait.For(ctx, sendGrace) // If ctx has ended, the call below fails.
	}
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	return finder.Find(ctx, connection.Link, out.GetRoute(), id, text)
}
