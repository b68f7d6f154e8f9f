package egress

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// A sink takes what comes of an approval: a gated call's result, or the parts of a response.
type sink func(*egressv1.AwaitResponse) error

func (send sink) response(part *egressv1.FetchResponse) error {
	return send(&egressv1.AwaitResponse{Response: part})
}

func (send sink) approvalID(id string) error {
	return send.response(&egressv1.FetchResponse{ApprovalId: id})
}

// wait sends what comes of an approval. If the project moves meanwhile, it waits on at the new holder.
func (s *Service) wait(ctx context.Context, d *desk, w *waiter, send sink) error {
	for moved := d.fold.Tenure().Context().Done(); ; moved = nil {
		select {
		case end := <-w.delivered:
			return s.pass(ctx, d.project, end, send)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.life.Done():
			return errs.Unavailable.Errorf("the server is stopping; the approval %s stands", w.id).With("approvalId", w.id).Because(errs.WaitLost)
		case <-moved:
			if !s.waiters.isReleasing(w) {
				s.waiters.remove(w)
				return s.waitAtHolder(ctx, d.project, w.id, send)
			}
		}
	}
}

func (s *Service) waitAtHolder(ctx context.Context, project, id string, send sink) error {
	ctx, stop := wait.Either(ctx, s.life)
	defer stop()
	stream, err := s.holds.Await(ctx, &egressv1.AwaitRequest{Namespace: project, ApprovalId: id})
	for err == nil {
		var part *egressv1.AwaitResponse
		if part, err = stream.Recv(); err == nil {
			err = send(part)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if known := errs.From(shard.Unmoved(err)); known.Details["approvalId"] == nil {
		if known.Code == errs.Unavailable {
			known = known.Because(errs.WaitLost)
		}
		return known.With("approvalId", id)
	}
	return err
}

// pass sends the end of an approval, or returns it as an error.
func (s *Service) pass(ctx context.Context, project string, end delivery, send sink) error {
	a, outcome := end.approval, end.approval.GetOutcome()
	var err *errs.Error
	switch {
	case end.response != nil:
		x := end.response.exchange
		defer x.close()
		defer context.AfterFunc(ctx, func() { x.cancel(context.Cause(ctx)) })()
		return end.response.stream(send.response)
	case end.next != "":
		if err := send.approvalID(end.next); err != nil {
			return err
		}
		return s.waitAtHolder(ctx, project, end.next, send)
	case a.GetState() == expired:
		err = errs.Forbidden.Errorf("no one decided the approval %s in time, and the call was not made", a.GetId()).Because(expired)
	case a.GetState() == rejected:
		err = errs.Forbidden.Errorf("the approval %s was rejected: %s", a.GetId(), cmp.Or(a.GetDecision().GetReason(), "no reason was given")).Because(rejected)
	case outcome.GetError() != "":
		err = errs.Parse(outcome.GetError())
	case end.result == nil && outcome.GetOmitted():
		err = errs.Conflict.Errorf("the approved call was made while its caller was away, and what it returned was not kept; do not repeat it").Because("outcome-omitted")
	case a.GetCall().GetMethod() != "":
		status := outcome.GetStatus()
		return send.response(&egressv1.FetchResponse{Status: status, StatusText: http.StatusText(int(status)), Url: a.GetCall().GetUrl(), Body: []byte(outcome.GetBody())})
	default:
		if result := *cmp.Or(end.result, &outcome.Result); result != "" {
			return send(&egressv1.AwaitResponse{Result: result})
		}
		return nil
	}
	return err.With("approvalId", a.GetId())
}
