package approvals

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"time"
	"unicode/utf8"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/secrets"
)

// The kinds of outcome.
const (
	completed = "completed"
	failed    = "failed"
	unknown   = "unknown"
)

// unattendedReadTime is how long the body of a response that no caller waits for is read, to be journaled.
const unattendedReadTime = 10 * time.Second

var errOutcomeUnknown = errs.Conflict.Errorf("the server stopped while it made the approved call, which may or may not have taken effect; it will not be made again").Because("outcome-unknown")

func failure(kind string, err error) *egressv1.Outcome {
	return &egressv1.Outcome{Kind: kind, Error: string(errs.From(shard.Unmoved(err)).JSON())}
}

// release makes an approved call at most once: it commits the Released flag before the call goes out.
func (q *Queue) release(ctx context.Context, p *project, record *egressv1.ApprovalRecord) error {
	id := record.GetApproval().GetId()
	switch {
	case record.GetApproval().GetOutcome() != nil:
		return nil
	case record.GetReleased():
		if q.waiters.isReleasing(id) {
			return errors.New("the call is still out, from an earlier tenure")
		}
		outcome, _ := q.unsaved.Get(id)
		return p.abandon(ctx, id, cmp.Or(outcome, failure(unknown, errOutcomeUnknown)))
	}
	caller := record.GetCaller()
	// The call has passed its guards, so no path is given.
	_, err := q.config.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: caller.GetGrant(), Ref: caller.GetOrigin().GetContext(), CheckToken: true})
	if errs.IsTransient(err) {
		return err
	} else if err != nil {
		return p.abandon(ctx, id, failure(failed, errs.Forbidden.Errorf("the call was approved and not made, since its grant no longer stands: %v", errs.From(err)).Because("grant-ended")))
	}
	mine := false
	_, err = p.change(ctx, id, func(current *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		mine = !current.GetReleased()
		if !mine {
			return nil
		}
		current.Released = true
		return saveCommit(current)
	})
	if err != nil || !mine {
		return err
	}
	q.waiters.beginRelease(id)
	end := delivery{approval: record.GetApproval()}
	if end.approval.GetCall().GetMethod() != "" {
		end.approval.Outcome = q.releaseRequest(record, &end)
	} else {
		end.approval.Outcome = q.releaseCall(record, &end)
	}
	// Those who wait are told even if the outcome cannot be journaled. Another holder records it as unknown.
	defer q.waiters.deliver(id, end)
	p, err = q.project(q.life, p.id) // The tenure may have changed during the call.
	if err == nil {
		_, err = p.settle(q.life, id, end.approval.GetOutcome())
	}
	if err != nil && end.approval.GetOutcome().GetError() != "" {
		q.unsaved.Add(id, end.approval.GetOutcome())
	}
	return err
}

// credential finds the tokens and signing secrets that itx itself hands out. They are never journaled.
var credential = regexp.MustCompile(`itx_[a-z0-9]{32}_|` + secrets.SigningKeyPrefix)

// hasLive reports whether v contains a live value. Its id grants the right to call it, so it is never journaled.
func hasLive(v value.Value) bool {
	_, err := v.Plain()
	return err != nil
}

func (q *Queue) releaseCall(record *egressv1.ApprovalRecord, end *delivery) *egressv1.Outcome {
	a := record.GetApproval()
	reply, err := q.config.Authority.Release(q.life, &registryv1.ReleaseRequest{
		Caller: record.GetCaller(), Context: a.GetCall().GetContext(), Path: a.GetCall().GetPath(), Args: a.GetCall().GetArgs(),
		GuardIds: a.GetGates(), ProvisionId: record.GetProvisionId(),
	})
	if errs.IsTransient(err) {
		return failure(unknown, err)
	} else if err != nil {
		return failure(failed, err)
	}
	result := reply.GetResult()
	end.result = &result
	if len(result) > fetch.MaxHeldBytes || credential.MatchString(result) || hasLive(value.Value(result)) {
		return &egressv1.Outcome{Kind: completed, Omitted: true}
	}
	return &egressv1.Outcome{Kind: completed, Result: result}
}

func (q *Queue) releaseRequest(record *egressv1.ApprovalRecord, end *delivery) *egressv1.Outcome {
	result, err := q.config.Fetcher.DoApproved(q.life, record.GetCaller(), record.GetApproval().GetCall(), record.GetOptions())
	outcome := &egressv1.Outcome{Kind: completed, Status: result.Status, Omitted: true}
	switch response := result.Response; {
	case response != nil && q.waiters.any(record.GetApproval().GetId()):
		end.response = response
	case response != nil:
		defer response.Close()
		defer time.AfterFunc(unattendedReadTime, func() { response.Abort(nil) }).Stop()
		body, err := io.ReadAll(io.LimitReader(response, fetch.MaxHeldBytes+1))
		if err == nil && len(body) <= fetch.MaxHeldBytes && utf8.Valid(body) {
			outcome.Body, outcome.Omitted = string(body), false
		}
	case result.Held != nil:
		next := requestApproval(record.GetCaller(), result.Held)
		_, err = q.add(q.life, next)
		if err == nil {
			end.next = next.GetApproval().GetId()
		}
	}
	switch {
	case err == nil:
	case !result.Sent:
		return failure(failed, err)
	case result.Status == 0:
		return failure(unknown, err)
	default: // The approved request was answered, and what followed went wrong.
		outcome.Error = failure(completed, err).GetError()
	}
	return outcome
}
