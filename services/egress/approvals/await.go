package approvals

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// A Sink receives the outcome of an approval: a gated call's result, the parts of a response, or an error.
type Sink func(*egressv1.AwaitResponse) error

func (send Sink) response(part *egressv1.FetchResponse) error {
	return send(&egressv1.AwaitResponse{Response: part})
}

func (send Sink) approvalID(id string) error {
	return send.response(&egressv1.FetchResponse{ApprovalId: id})
}

// requests sends the hops of a request that gets no response, if there were any.
func (send Sink) requests(sent []*egressv1.SentRequest) error {
	if len(sent) == 0 {
		return nil
	}
	return send.response(&egressv1.FetchResponse{Requests: sent})
}

// returningErrors is send, except that it returns the held call's error and does not send it.
func (send Sink) returningErrors(part *egressv1.AwaitResponse) error {
	if part.GetError() != "" {
		return errs.Parse(part.GetError())
	}
	return send(part)
}

// keptResponse sends a stored response in parts that suit a message.
func (send Sink) keptResponse(kept *egressv1.FetchResponse) error {
	const partBytes = 1 << 20
	part, body := proto.CloneOf(kept), kept.GetBody()
	for {
		n := min(len(body), partBytes)
		part.Body, part.More, body = body[:n], n < len(body) || kept.GetMore(), body[n:]
		if err := send.response(part); err != nil || !part.GetMore() {
			return err
		}
		if len(body) == 0 {
			return errs.Unavailable.Errorf("the rest of the approved request's response was not kept")
		}
		part = new(egressv1.FetchResponse)
	}
}

// Await waits for an approval to end, and sends its outcome. If the project moves meanwhile, it goes on
// waiting at the new holder. It returns an error only if the waiting fails, and the approval then stands.
func (q *Queue) Await(ctx context.Context, project, id string, send Sink) error {
	p, err := q.project(ctx, project)
	if err != nil {
		return err
	}
	w := q.waiters.add(id)
	defer q.waiters.remove(w)
	record, err := p.read(ctx, id)
	switch {
	case err != nil:
		return err
	case record == nil:
		return errs.NotFound.Errorf("there is no approval %q", id)
	case isSettled(record.GetApproval()) && !q.waiters.willDeliver(w):
		return q.sendOutcome(ctx, project, delivery{record: record}, send)
	}
	return q.wait(ctx, p, w, send)
}

func (q *Queue) wait(ctx context.Context, p *project, w *waiter, send Sink) error {
	for moved := p.fold.Tenure().Context().Done(); ; moved = nil {
		select {
		case end := <-w.delivered:
			return q.sendOutcome(ctx, p.id, end, send)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-q.life.Done():
			return errs.Unavailable.Errorf("the server is stopping; the approval %s stands", w.id).With("approvalId", w.id).Because(errs.WaitLost)
		case <-moved:
			if !q.waiters.willDeliver(w) {
				q.waiters.remove(w)
				return q.waitAtHolder(ctx, p.id, w.id, send)
			}
		}
	}
}

func (q *Queue) waitAtHolder(ctx context.Context, project, id string, send Sink) error {
	ctx, stop := wait.Either(ctx, q.life)
	defer stop()
	stream, err := q.config.Holders.AwaitOutcome(ctx, &egressv1.AwaitRequest{Namespace: project, ApprovalId: id})
	for err == nil {
		var part *egressv1.AwaitResponse
		part, err = stream.Recv()
		if err != nil {
			break
		}
		if err := send(part); err != nil {
			return err
		}
		id = cmp.Or(part.GetResponse().GetApprovalId(), id) // A held redirect has an approval of its own.
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	lost := errs.From(shard.Unmoved(err)).With("approvalId", id)
	if lost.Code == errs.Unavailable {
		return lost.Because(errs.WaitLost)
	}
	return lost
}

// sendOutcome sends the result, the response or the error of an approval.
func (q *Queue) sendOutcome(ctx context.Context, project string, end delivery, send Sink) error {
	if end.response != nil {
		defer end.response.Close()
		defer context.AfterFunc(ctx, func() { end.response.Abort(context.Cause(ctx)) })()
		return end.response.Stream(send.response)
	}
	a, whole := end.record.GetApproval(), end.whole
	if whole == nil && a.GetOutcome() != nil {
		var err error
		if whole, err = q.kept(ctx, end.record); err != nil {
			return err
		}
	}
	if err := send.requests(whole.GetRequests()); err != nil {
		return err
	}
	var err *errs.Error
	switch outcome, next := a.GetOutcome(), end.record.GetNext(); {
	case next != "":
		if err := send.approvalID(next); err != nil {
			return err
		}
		return q.waitAtHolder(ctx, project, next, send)
	case a.GetState() == withdrawn:
		err = errs.Forbidden.Errorf("the approval %s was withdrawn, and the call was not made: %s", a.GetId(), cmp.Or(a.GetDecision().GetReason(), "it was taken back")).Because(withdrawn)
	case a.GetState() == expired:
		err = errs.Forbidden.Errorf("no one decided the approval %s in time, and the call was not made", a.GetId()).Because(expired)
	case a.GetState() == rejected:
		err = errs.Forbidden.Errorf("the approval %s was rejected: %s", a.GetId(), cmp.Or(a.GetDecision().GetReason(), "no reason was given")).Because(errs.Rejected)
	case outcome.GetError() != "":
		err = errs.Parse(outcome.GetError())
	case whole.GetResponse() != nil:
		return send.keptResponse(whole.GetResponse())
	case len(whole.GetResult()) == 0 && outcome.GetOmitted():
		err = errs.Conflict.Errorf("the approved call was made while its caller was away, and what it returned was not kept; do not repeat it").Because("outcome-omitted")
	case a.GetCall().GetMethod() != "":
		status := outcome.GetStatus()
		return send.response(&egressv1.FetchResponse{Status: status, StatusText: http.StatusText(int(status)), Url: a.GetCall().GetUrl(), Body: []byte(outcome.GetBody())})
	default:
		if result := cmp.Or(string(whole.GetResult()), outcome.GetResult()); result != "" {
			return send(&egressv1.AwaitResponse{Result: result})
		}
		return nil
	}
	return send(&egressv1.AwaitResponse{Error: string(err.With("approvalId", a.GetId()).JSON())})
}
