package approvals

import (
	"context"
	"errors"
	"math"
	"regexp"
	"time"
	"unicode/utf8"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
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

const (
	// readTime is how long the body of a response is read, to be stored. A durable run that does not wait for it
	// has no other way to get it, and is given keptReadTime.
	readTime     = 10 * time.Second
	keptReadTime = time.Minute
	// settleTime is how long a replica tries to journal an outcome.
	settleTime = time.Minute
	// abroadTime is how long the holder waits for the outcome of a call that another live replica is making.
	abroadTime = 10 * time.Minute
)

var (
	errOutcomeUnknown = errs.Conflict.Errorf("the server stopped while it made the approved call, which may or may not have taken effect; it will not be made again").Because("outcome-unknown")
	errStillOut       = errors.New("the call is still out, from an earlier tenure")
	errInterrupted    = errors.New("the call was cut short while it may have waited for another approval")
	errDraining       = errors.New("the replica is stopping, and leaves the call to the next holder")
)

func failure(kind string, err error) *egressv1.Outcome {
	return &egressv1.Outcome{Kind: kind, Error: string(errs.From(shard.Unmoved(err)).JSON())}
}

// Drain starts no more approved calls, and waits until those that are out have their outcomes journaled, or ctx ends.
func (q *Queue) Drain(ctx context.Context) {
	q.draining.Store(true)
	_ = q.releases.Acquire(ctx, math.MaxInt64) // It fails only when ctx ends.
}

// release makes an approved call at most once: it commits the Released flag before the call goes out.
func (q *Queue) release(ctx context.Context, p *project, record *egressv1.ApprovalRecord) error {
	id := record.GetApproval().GetId()
	switch {
	case isSettled(record.GetApproval()):
		return nil
	case record.GetReleased() && q.isOut(record):
		return errStillOut
	case record.GetReleased():
		if again, err := p.recoverRelease(ctx, record); err != nil || !again {
			return err
		}
		record.Released = false
		return q.release(ctx, p, record)
	case q.draining.Load() || !q.releases.TryAcquire(1):
		return errDraining
	}
	defer q.releases.Release(1)
	if paused, err := q.pausedByRestore(ctx, record); err != nil {
		return err
	} else if paused {
		return p.pause(ctx, record)
	}
	if refusal, err := q.judgeAgain(ctx, record); err != nil {
		return err
	} else if refusal != nil {
		return p.settle(ctx, &egressv1.SettleRequest{ApprovalId: id, Outcome: failure(failed, refusal)})
	}
	mine := false
	_, err := p.change(ctx, id, func(current *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		mine = unreleased(current)
		if !mine {
			return nil
		}
		current.Released, current.ReleasedBy, current.ReleasedAt = true, q.config.Shards.ID(), now()
		return saveCommit(current)
	})
	if err != nil || !mine {
		return err
	}
	return q.send(p, record)
}

// isOut reports whether a replica is still making a released call, and will journal its outcome.
func (q *Queue) isOut(record *egressv1.ApprovalRecord) bool {
	by := record.GetReleasedBy()
	return q.waiters.isReleasing(record.GetApproval().GetId()) ||
		by != q.config.Shards.ID() && q.config.Shards.IsAlive(by) && time.Since(record.GetReleasedAt().AsTime()) < abroadTime
}

// judgeAgain returns why an approved call may no longer be made, or an error if that cannot be told now. The rules
// judge a request as it is sent, and the guards a call as it is released.
func (q *Queue) judgeAgain(ctx context.Context, record *egressv1.ApprovalRecord) (refusal, _ error) {
	for _, s := range sourcesOf(record.GetCaller(), record.GetEntries()) {
		if _, err := q.config.Authority.Admit(ctx, s.check); hasEnded(err) {
			return errs.Forbidden.Errorf("the call was approved and not made, since its grant no longer stands: %v", errs.From(err)).Because("grant-ended"), nil
		} else if err != nil {
			return nil, err
		}
	}
	if record.GetApproval().GetCall().GetMethod() == "" {
		return nil, nil
	}
	// With no path, this only passes the guards that stand now on the way that the request came.
	_, err := q.config.Authority.Release(ctx, &registryv1.ReleaseRequest{Caller: record.GetCaller()})
	if errs.IsTransient(err) {
		return nil, err
	}
	return err, nil
}

// send makes a call that is marked as released, journals its outcome at whichever replica then holds the project,
// and tells those who wait here.
func (q *Queue) send(p *project, record *egressv1.ApprovalRecord) (err error) {
	a := record.GetApproval()
	q.waiters.beginRelease(a.GetId())
	end := delivery{record: record, whole: new(egressv1.KeptOutcome)}
	settled := &egressv1.SettleRequest{Namespace: record.GetCaller().GetOrigin().GetProject(), ApprovalId: a.GetId()}
	if a.GetCall().GetMethod() != "" {
		a.Outcome = q.sendRequest(record, &end, settled)
	} else {
		a.Outcome = q.sendCall(record, &end, settled)
	}
	if a.GetOutcome().GetKind() == unknown {
		if next, err := p.heldAgain(q.life, record); err != nil || canRejoin(record, next) {
			q.waiters.abortRelease(a.GetId())
			return errInterrupted
		}
	}
	settled.Outcome, settled.Next = a.GetOutcome(), record.GetNext()
	if record.GetCaller().GetCallKey() == "" {
		settled.Kept = nil
	}
	// Those who wait are told even if the outcome cannot be journaled. The holder then records it as unknown.
	defer q.waiters.deliver(a.GetId(), end)
	ctx, cancel := context.WithTimeout(q.life, settleTime)
	defer cancel()
	for delays := wait.Backoff(20*time.Millisecond, time.Second); ; {
		if _, err = q.config.Holders.Settle(ctx, settled); err == nil || wait.For(ctx, delays.NextBackOff()) != nil {
			return err
		}
	}
}

// Settle journals the outcome of a call that this replica or another has made.
func (q *Queue) Settle(ctx context.Context, request *egressv1.SettleRequest) error {
	p, err := q.project(ctx, request.GetNamespace())
	if err != nil {
		return err
	}
	return p.settle(ctx, request)
}

// credential finds the tokens and signing secrets that itx itself hands out. They are never stored in clear.
var credential = regexp.MustCompile(`itx_[a-z0-9]{32}_|` + secrets.SigningKeyPrefix)

// hasLive reports whether v contains a live value. Its id grants the right to call it, so it is never stored.
func hasLive(v value.Value) bool {
	_, err := v.Plain()
	return err != nil
}

func (q *Queue) sendCall(record *egressv1.ApprovalRecord, end *delivery, settled *egressv1.SettleRequest) *egressv1.Outcome {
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
	end.whole.Result = []byte(result)
	switch {
	case hasLive(value.Value(result)):
	case credential.MatchString(result):
		settled.Kept = &egressv1.KeptOutcome{Result: q.config.Keys.Keep(sealPurpose, end.whole.GetResult()), Sealed: true}
	case len(result) > fetch.MaxHeldBytes:
		settled.Kept = end.whole
	default:
		return &egressv1.Outcome{Kind: completed, Result: result}
	}
	return &egressv1.Outcome{Kind: completed, Omitted: true}
}

func (q *Queue) sendRequest(record *egressv1.ApprovalRecord, end *delivery, settled *egressv1.SettleRequest) *egressv1.Outcome {
	a := record.GetApproval()
	request := fetch.RequestOf(a.GetCall(), record.GetOptions(), record.GetWebhook() != "")
	result, err := q.config.Fetcher.Do(q.life, record.GetCaller(), request, &fetch.Approved{Call: a.GetCall(), Rule: a.GetRule(), Approvers: a.GetApprovers()})
	outcome := &egressv1.Outcome{Kind: completed, Status: result.Status, Omitted: true}
	settled.Kept = end.whole
	if result.Response != nil {
		q.takeResponse(record, result.Response, end, outcome)
		return outcome
	}
	end.whole.Requests = result.Requests
	if result.Held != nil {
		next := requestApproval(record.GetCaller(), result.Held)
		if result.Held.Rule == nil && result.Held.Need == nil { // The same people decide where their call goes on to.
			addApprovers(next, record.GetApprovers()...)
		}
		var id string
		if _, id, err = q.add(q.life, next); err == nil {
			record.Next = id
		}
	}
	switch {
	case err == nil && !result.Sent:
		return failure(failed, errs.Forbidden.Errorf("another rule now holds the request, which waits for the approval %s", record.GetNext()))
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

// takeResponse reads as much of a response as is to be stored: all of it for a durable run, and its text if no one
// waits. It passes the response on to a waiter, or closes it.
func (q *Queue) takeResponse(record *egressv1.ApprovalRecord, response *fetch.Response, end *delivery, outcome *egressv1.Outcome) {
	id, durable := record.GetApproval().GetId(), record.GetCaller().GetCallKey() != ""
	end.response, outcome.Status = response, response.Status()
	limit, patience := fetch.MaxHeldBytes, readTime
	switch awaited := q.waiters.any(id); {
	case awaited && !durable:
		return
	case awaited && response.IsEventStream():
		limit = 0
	case awaited:
		limit = maxKeptBytes
	case durable:
		limit, patience = maxKeptBytes, keptReadTime
	}
	start := response.Buffer(limit, patience)
	end.whole.Response = start
	if body := start.GetBody(); !q.waiters.any(id) && !start.GetMore() && len(body) <= fetch.MaxHeldBytes && utf8.Valid(body) {
		outcome.Body, outcome.Omitted = string(body), false
	}
}
