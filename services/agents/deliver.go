package agents

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
)

const (
	// maxDeliveries bounds the attempts at one part, which then have taken about a quarter of an hour.
	maxDeliveries = 36
	// landing is how long a request has to arrive once its sender has stopped. Only then is the channel asked whether it did.
	landing     = 2 * time.Second
	findTimeout = 15 * time.Second
)

// deliver takes a step in sending the oldest message of the outbox. That a part is going out is journaled
// before it does, so none is sent again unless it is known not to have arrived.
func (a *agent) deliver(ctx context.Context, state *agentsv1.AgentState) error {
	if len(state.GetOutbox()) == 0 {
		a.until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool { return len(state.GetOutbox()) > 0 })
		return nil
	}
	out := state.GetOutbox()[0]
	if out.GetRetryAt() != nil && wait.For(ctx, time.Until(out.GetRetryAt().AsTime())) != nil {
		return nil
	}
	to, step := out.GetRoute(), &agentsv1.Delivery{Offset: out.GetOffset(), Part: out.GetPart()}
	settle := func(outcome string, why error) error {
		if step.Outcome = outcome; why != nil {
			step.Error = clip(why.Error(), 1024)
		}
		if outcome == failed || outcome == unknown {
			a.config.Log.Warn("an agent's message may not have been delivered", "project", a.project, "agent", a.path, "outcome", outcome, "error", why)
		}
		return a.record(ctx, event(deliverySettled, step))
	}
	connection, err := a.connection(ctx, a.project, to.GetKind(), to.GetConnection())
	if err != nil {
		return err
	}
	if connection == nil {
		return settle(failed, errors.New("the channel has been disconnected"))
	}
	kind, link := a.config.Channels[to.GetKind()], a.link(a.project, connection.GetChannel())
	parts := kind.Split(out.GetText())
	if out.GetPart() >= count(parts) {
		return settle(failed, errors.New("the message is blank"))
	}
	id, text := fmt.Sprintf("%x-%d-%d", xxhash.Sum64String(a.project+a.path), out.GetOffset(), out.GetPart()), parts[out.GetPart()]
	step.Last = out.GetPart() == count(parts)-1

	if out.GetAttempts() > 0 {
		found, err := find(ctx, kind, link, out, id, text)
		switch {
		case ctx.Err() != nil:
			return nil
		case found:
			return settle(sent, nil)
		case err != nil && out.GetStarted():
			return settle(unknown, fmt.Errorf("the message was cut off on its way, and is not sent again: %w", err))
		case out.GetAttempts() >= maxDeliveries:
			return settle(failed, errors.New("the channel kept refusing the message"))
		}
	}
	if err := a.record(ctx, event(deliveryStarted, step)); err != nil {
		return err
	}
	// The shard's next holder will not send it again, so a handover does not cut it off at once.
	sending, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(landing, cutOff) })()
	err = kind.Send(sending, link, to, id, text)
	again, refused := errors.AsType[*channels.Again](err)
	switch {
	case err == nil:
		return settle(sent, nil)
	case refused:
		step.RetryAt = retryAt(out.GetAttempts()+1, again.After)
		return settle(retry, err)
	case errs.IsPassing(err):
		return nil // The next step finds it as a crash would have left it.
	}
	return settle(failed, errs.From(err))
}

// find asks a channel whether a part has arrived.
func find(ctx context.Context, kind channels.Kind, link channels.Link, out *agentsv1.AgentState_Outgoing, id, text string) (found bool, err error) {
	finder, ok := kind.(channels.Finder)
	if !ok {
		return false, errors.New("the channel cannot say whether it arrived")
	}
	if out.GetStarted() {
		_ = wait.For(ctx, landing) // The call below fails too.
	}
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	return finder.Find(ctx, link, out.GetRoute(), id, text)
}
