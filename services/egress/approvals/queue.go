// Package approvals keeps the calls that rules and gates hold until a person decides. It makes each approved
// call at most once, and gives its outcome to whoever waits.
package approvals

import (
	"context"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/fetch"
)

const (
	// idleProjects is how many projects' approvals stay in memory with nothing using them.
	idleProjects = 10_000
	// maxReleases is how many approved calls of one project are made at once.
	maxReleases = 1024
)

// Authority checks that a caller's grant still stands, and makes the calls that gates held.
type Authority interface {
	Admit(context.Context, *registryv1.AdmitRequest, ...grpc.CallOption) (*registryv1.AdmitResponse, error)
	Release(context.Context, *registryv1.ReleaseRequest, ...grpc.CallOption) (*registryv1.ReleaseResponse, error)
}

// Holders calls [Queue.Await] at whichever replica holds the project.
type Holders interface {
	AwaitOutcome(context.Context, *egressv1.AwaitRequest, ...grpc.CallOption) (egressv1.HoldService_AwaitOutcomeClient, error)
}

// Config is what a [Queue] needs.
type Config struct {
	Shards *shard.Holder
	// Journal must have a runner of due work, on which the queue registers expiry and release.
	Journal   processor.Journal
	Authority Authority
	Fetcher   fetch.Client
	Holders   Holders
}

// A Queue has the approvals of the projects that this replica holds.
type Queue struct {
	config   Config
	life     context.Context
	projects *resident.Cache[shard.Key, project]
	waiters  *waiters
	// unsaved has, by approval, the failures that could not be journaled at once. A caller that waits again must
	// get the same error, and not [errOutcomeUnknown].
	unsaved *lru.Cache[string, *egressv1.Outcome]
}

// NewQueue returns a queue. Its approved calls outlast their callers and tenures, and stop only when life ends.
func NewQueue(life context.Context, config Config) *Queue {
	q := &Queue{config: config, life: life, projects: resident.NewCache[shard.Key, project](idleProjects), waiters: newWaiters()}
	q.unsaved, _ = lru.New[string, *egressv1.Outcome](maxReleases) // It fails only for a size below one.
	config.Journal.Due.Handle(expiryWork, 64, q.onDue(expire))
	config.Journal.Due.Handle(releaseWork, maxReleases, q.onDue(q.release))
	return q
}

// project returns the approvals of a project, or [shard.ErrMoved] if another replica holds it.
func (q *Queue) project(ctx context.Context, id string) (*project, error) {
	tenure, err := q.config.Shards.Tenure(id)
	if err != nil {
		return nil, err
	}
	return q.projects.Get(ctx, shard.Key{Name: id, Epoch: tenure.Epoch}, func() (*project, error) {
		fold, err := processor.Load(ctx, pendingProcessor, q.config.Journal, tenure, id, approvalsPath)
		return &project{id: id, journal: q.config.Journal, fold: fold, waiters: q.waiters}, err
	})
}

// HoldRequest journals a request that a rule holds. It sends the approval's id, and then waits as [Queue.Await]
// does, except that it returns the call's error and does not send it.
func (q *Queue) HoldRequest(ctx context.Context, caller *itxv1.Envelope, held *fetch.Held, send Sink) error {
	return q.hold(ctx, requestApproval(caller, held), send)
}

// HoldCall is [Queue.HoldRequest] for a call of a capability that gates hold.
func (q *Queue) HoldCall(ctx context.Context, request *egressv1.HoldRequest, send Sink) error {
	if len(request.GetArgs()) > fetch.MaxHeldBytes {
		return fetch.TooLargeToHold("arguments are")
	}
	if slices.Equal(request.GetPath(), []string{"secrets", "set"}) {
		return errs.Forbidden.Errorf("a gate holds secrets.set, whose material cannot be shown to an approver; revoke the gate, or call from a context above it").Because(fetch.CannotHold)
	}
	record := newApproval(request.GetCaller(), &egressv1.Call{Context: request.GetContext(), Path: request.GetPath(), Args: request.GetArgs()}, request.GetTimeoutMs())
	record.Approval.Gates, record.ProvisionId = request.GetGuardIds(), request.GetProvisionId()
	return q.hold(ctx, record, send)
}

func (q *Queue) hold(ctx context.Context, record *egressv1.ApprovalRecord, send Sink) error {
	// The caller waits from before anyone can decide, so that it gets the response as it streams.
	w := q.waiters.add(record.GetApproval().GetId())
	defer q.waiters.remove(w)
	p, err := q.add(ctx, record)
	if err == nil {
		err = send.approvalID(w.id)
	}
	if err != nil {
		return err
	}
	return q.wait(ctx, p, w, func(part *egressv1.AwaitResponse) error {
		if part.GetError() != "" {
			return errs.Parse(part.GetError())
		}
		return send(part)
	})
}

// add journals a new approval in its caller's project.
func (q *Queue) add(ctx context.Context, record *egressv1.ApprovalRecord) (*project, error) {
	p, err := q.project(ctx, record.GetCaller().GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	return p, p.add(ctx, record)
}

// onDue returns a handler that calls do with the approval that some work is for. If the approval was deleted with
// its project, the work is marked as done instead.
func (q *Queue) onDue(do func(context.Context, *project, *egressv1.ApprovalRecord) error) due.Handler {
	return func(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
		p, err := q.project(ctx, work.GetNamespace())
		if err != nil {
			return err
		}
		record, err := p.read(ctx, work.GetSubject())
		switch {
		case err != nil:
			return err
		case record == nil:
			return p.fold.Note(ctx, &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}})
		}
		return do(ctx, p, record)
	}
}

func expire(ctx context.Context, p *project, record *egressv1.ApprovalRecord) error {
	_, err := p.decide(ctx, record.GetApproval().GetId(), nil)
	return err
}
