package egress

import (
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
)

// The kinds of outcome.
const (
	completed = "completed"
	failed    = "failed"
	unknown   = "unknown"
)

// unattendedRead is how long the body of a response that no caller waits for is read, to be journaled.
const unattendedRead = 10 * time.Second

var errOutcomeUnknown = errs.Conflict.Errorf("the server stopped while it made the approved call, which may or may not have taken effect; it will not be made again").Because("outcome-unknown")

func failure(kind string, err error) *egressv1.Outcome {
	return &egressv1.Outcome{Kind: kind, Error: string(errs.From(shard.Unmoved(err)).JSON())}
}

// release makes an approved call, at most once: that it is going out is synced before it does.
func (s *Service) release(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	d, err := s.desk(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	id := work.GetSubject()
	record, err := d.read(ctx, id)
	switch {
	case err != nil:
		return err
	case record == nil:
		return d.drop(ctx, work)
	case record.GetApproval().GetOutcome() != nil:
		return nil
	case record.GetReleased():
		if s.waiters.isReleasing(&waiter{id: id}) {
			return errors.New("the call is still out, from an earlier tenure")
		}
		return s.refuse(ctx, d, id, failure(unknown, errOutcomeUnknown))
	}
	caller := record.GetCaller()
	// The call has passed its guards, so no path is given.
	if _, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: caller.GetGrant(), Ref: caller.GetOrigin().GetContext(), CheckToken: true}); errs.IsPassing(err) {
		return err
	} else if err != nil {
		return s.refuse(ctx, d, id, failure(failed, errs.Forbidden.Errorf("the call was approved and not made, since its grant no longer stands: %v", errs.From(err)).Because("grant-ended")))
	}
	mine := false
	if _, err := d.change(ctx, id, func(current *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		if mine = !current.GetReleased(); !mine {
			return nil
		}
		current.Released = true
		return saved(current)
	}); err != nil || !mine {
		return err
	}
	s.waiters.beginRelease(id)
	end := delivery{approval: record.GetApproval()}
	if end.approval.GetCall().GetMethod() != "" {
		end.approval.Outcome = s.releaseRequest(record, &end)
	} else {
		end.approval.Outcome = s.releaseCall(record, &end)
	}
	// Those who wait are told even if the outcome cannot be journaled, and the next holder records it as unknown.
	defer s.waiters.deliver(id, end)
	if d, err = s.desk(s.life, d.project); err == nil {
		_, err = d.settle(s.life, id, end.approval.GetOutcome())
	}
	return err
}

// refuse settles an approval whose call this replica does not make.
func (s *Service) refuse(ctx context.Context, d *desk, id string, outcome *egressv1.Outcome) error {
	record, err := d.settle(ctx, id, outcome)
	if record != nil && err == nil {
		s.waiters.deliver(id, delivery{approval: record.GetApproval()})
	}
	return err
}

// credential finds the tokens and signing secrets that itx itself hands out.
var credential = regexp.MustCompile(`itx_[a-z0-9]{32}_|` + signingKeyPrefix)

// hasLive reports whether a value has a live one in it, whose id is the right to call it.
func hasLive(v value.Value) bool {
	_, err := v.Plain()
	return err != nil
}

func (s *Service) releaseCall(record *egressv1.ApprovalRecord, end *delivery) *egressv1.Outcome {
	a := record.GetApproval()
	reply, err := s.authority.Release(s.life, &registryv1.ReleaseRequest{
		Caller: record.GetCaller(), Context: a.GetCall().GetContext(), Path: a.GetCall().GetPath(), Args: a.GetCall().GetArgs(),
		GuardIds: a.GetGates(), ProvisionId: record.GetProvisionId(),
	})
	if errs.IsPassing(err) {
		return failure(unknown, err)
	} else if err != nil {
		return failure(failed, err)
	}
	result := reply.GetResult()
	end.result = &result
	if len(result) > maxHeldBytes || credential.MatchString(result) || hasLive(value.Value(result)) {
		return &egressv1.Outcome{Kind: completed, Omitted: true}
	}
	return &egressv1.Outcome{Kind: completed, Result: result}
}

func (s *Service) releaseRequest(record *egressv1.ApprovalRecord, end *delivery) *egressv1.Outcome {
	r, caller := requestOf(record), record.GetCaller()
	p, err := s.project(s.life, caller.GetOrigin().GetProject())
	var x *exchange
	if err == nil {
		x, err = s.begin(s.life, p, caller, r.timeout())
	}
	if err != nil {
		return failure(failed, err)
	}
	x.approved = record.GetApproval().GetCall()
	response, stopped, err := x.run(r)
	outcome := &egressv1.Outcome{Kind: completed, Status: int32(x.status), Omitted: true} //nolint:gosec // Three digits.
	if response != nil && s.waiters.any(record.GetApproval().GetId()) {
		end.response = response
		return outcome
	}
	defer x.close()
	switch {
	case response != nil:
		defer time.AfterFunc(unattendedRead, func() { x.cancel(nil) }).Stop()
		if body, err := io.ReadAll(io.LimitReader(response.body, maxHeldBytes+1)); err == nil && len(body) <= maxHeldBytes && utf8.Valid(body) {
			outcome.Body, outcome.Omitted = string(body), false
		}
	case stopped != nil:
		end.next, err = s.holdRedirect(x, stopped)
	}
	switch {
	case err == nil:
	case !x.sent:
		return failure(failed, err)
	case x.status == 0:
		return failure(unknown, err)
	default: // The approved request was answered, and what followed went wrong.
		outcome.Error = failure(completed, err).GetError()
	}
	return outcome
}

// holdRedirect asks for the approval of where an approved request was redirected to, and returns its id.
func (s *Service) holdRedirect(x *exchange, held *stop) (string, error) {
	record, err := x.heldRequest(held)
	if err != nil {
		return "", err
	}
	d, err := s.desk(s.life, x.project.id)
	if err == nil {
		err = d.request(s.life, record, held.rule.GetTimeoutMs())
	}
	if err != nil {
		return "", err
	}
	return record.GetApproval().GetId(), nil
}
