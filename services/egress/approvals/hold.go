package approvals

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/fetch"
)

// Fetch sends a request and its response. If the request is held, it sends the approval's id, and then waits as
// [Queue.Await] does, except that it returns the call's error and does not send it. A request that has been held
// before under its caller's key gets that approval's outcome, and is not sent. gated is set if a person has
// approved the request for a gate.
func (q *Queue) Fetch(ctx context.Context, caller *itxv1.Envelope, request *fetch.Request, gated *fetch.Approved, send Sink) error {
	asked := &egressv1.ApprovalRecord{Caller: caller, Webhook: webhookID(caller, request)}
	if asked.GetWebhook() != "" || caller.GetCallKey() != "" {
		p, err := q.project(ctx, caller.GetOrigin().GetProject())
		if err != nil {
			return err
		}
		if p.hasAny() {
			asked.Digest = hash(request.Identity()...)
			if first, err := p.earlier(ctx, asked); first != nil || err != nil {
				if err == nil {
					err = q.rejoin(ctx, first, send)
				}
				return err
			}
		}
	}
	result, err := q.config.Fetcher.Do(ctx, caller, request, gated)
	if result.Response != nil {
		defer result.Response.Close()
		return result.Response.Stream(send.response)
	}
	if err := cmp.Or(send.requests(result.Requests), err); err != nil {
		return err
	}
	record := requestApproval(caller, result.Held)
	record.Digest, record.Webhook = hash(request.Identity()...), asked.GetWebhook()
	err = q.hold(ctx, record, send)
	if result.Sent { // A redirect was held, so the request must not be routed and sent again.
		return shard.Unmoved(err)
	}
	return err
}

// HoldCall journals a call of a capability, and waits as [Queue.Fetch] does. If the call is held only by default
// and a permission covers it, it reports that instead.
func (q *Queue) HoldCall(ctx context.Context, request *egressv1.HoldRequest, send Sink) (permitted bool, _ error) {
	record := callApproval(request)
	if need := permittable(record); need != nil {
		found, err := q.config.Permissions.Find(ctx, request.GetCaller(), need)
		if err != nil {
			return false, err
		}
		if found != nil {
			return q.permitOnce(ctx, record, send)
		}
	}
	if len(request.GetArgs()) > fetch.MaxHeldBytes {
		return false, fetch.TooLargeToHold("arguments are")
	}
	if slices.Equal(request.GetPath(), []string{"secrets", "set"}) {
		return false, errs.Forbidden.Errorf("a gate holds secrets.set, whose material cannot be shown to an approver; revoke the gate, or call from a context above it").Because(fetch.CannotHold)
	}
	return false, q.hold(ctx, record, send)
}

// permitOnce lets a call go that a permission covers, unless it was held before under its key. That approval makes it.
func (q *Queue) permitOnce(ctx context.Context, record *egressv1.ApprovalRecord, send Sink) (permitted bool, _ error) {
	p, err := q.project(ctx, record.GetCaller().GetOrigin().GetProject())
	if err != nil {
		return false, err
	}
	first, err := p.earlier(ctx, record)
	if first == nil {
		return err == nil, err
	}
	return false, q.rejoin(ctx, first, send)
}

func (q *Queue) hold(ctx context.Context, record *egressv1.ApprovalRecord, send Sink) error {
	// The caller waits from before anyone can decide, so that it gets the response as it streams.
	w := q.waiters.add(record.GetApproval().GetId())
	defer q.waiters.remove(w)
	p, id, err := q.add(ctx, record)
	switch {
	case err != nil:
		return err
	case record.GetWebhook() != "":
		return errWebhookWaits(id)
	}
	if err := send.approvalID(id); err != nil {
		return err
	}
	if id != w.id {
		return q.Await(ctx, p.id, id, send.returningErrors)
	}
	return q.wait(ctx, p, w, send.returningErrors)
}

// add journals a new approval in its caller's project, as [project.add] does.
func (q *Queue) add(ctx context.Context, record *egressv1.ApprovalRecord) (_ *project, id string, _ error) {
	origin := record.GetCaller().GetOrigin()
	p, err := q.project(ctx, origin.GetProject())
	if err != nil {
		return nil, "", err
	}
	record.Approval.Url = fmt.Sprintf("%s/#/%s/approvals/%s", strings.TrimRight(q.config.ConsoleURL, "/"), origin.GetSlug(), record.GetApproval().GetId())
	id, err = p.add(ctx, record)
	q.reviewer.start(p)
	return p, id, err
}

// rejoin waits for the approval that the same call got before.
func (q *Queue) rejoin(ctx context.Context, first *egressv1.ApprovalRecord, send Sink) error {
	a := first.GetApproval()
	if first.GetWebhook() != "" && (a.GetState() == pending || a.GetPaused()) {
		return errWebhookWaits(a.GetId())
	}
	if err := send.approvalID(a.GetId()); err != nil {
		return err
	}
	return q.Await(ctx, first.GetCaller().GetOrigin().GetProject(), a.GetId(), send.returningErrors)
}

// webhookID returns the id of a subscription's delivery, or "" if a request is not one.
func webhookID(caller *itxv1.Envelope, request *fetch.Request) string {
	if len(caller.GetTrail()) == 0 || caller.GetSession() != "" || caller.GetExecutionId() != "" {
		return ""
	}
	return request.Header("webhook-id")
}

// errWebhookWaits has a subscription wait as it does for a receiver that is offline. A delivery that waited for its
// answer instead would time out, and use up its attempts.
func errWebhookWaits(id string) error {
	return errs.Unavailable.Errorf("the webhook's request waits for the approval %s", id).With("approvalId", id).Because(errs.Offline)
}
