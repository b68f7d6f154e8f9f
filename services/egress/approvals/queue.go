// Package approvals keeps the calls that are held until a person decides. It makes each approved
// call at most once, and gives its outcome to whoever waits.
package approvals

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/seal"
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

// Holders calls [Queue.Await] and [Queue.Settle] at whichever replica holds the project.
type Holders interface {
	Settle(context.Context, *egressv1.SettleRequest, ...grpc.CallOption) (*egressv1.SettleResponse, error)
	AwaitOutcome(context.Context, *egressv1.AwaitRequest, ...grpc.CallOption) (egressv1.HoldService_AwaitOutcomeClient, error)
}

// Config is what a [Queue] needs.
type Config struct {
	Shards *shard.Holder
	// Journal must have a runner of due work, on which the queue registers expiry and release.
	Journal     processor.Journal
	Authority   Authority
	Fetcher     fetch.Client
	Holders     Holders
	Permissions *permissions.Store
	// Keys seal the outcomes that have a credential.
	Keys *seal.Keys
	// ConsoleURL is where people reach the console. If it is not known, an approval's address is relative.
	ConsoleURL string
}

// A Queue has the approvals of the projects that this replica holds.
type Queue struct {
	config   Config
	life     context.Context
	projects *resident.Cache[shard.Key, project]
	waiters  *waiters
	reviewer reviewer
	// releases counts the approved calls that are out, so that [Queue.Drain] can wait for none.
	releases *semaphore.Weighted
	draining atomic.Bool
}

// NewQueue returns a queue. Its approved calls outlast their callers and tenures, and stop only when life ends.
func NewQueue(life context.Context, config Config) *Queue {
	q := &Queue{config: config, life: life, projects: resident.NewCache[shard.Key, project](idleProjects), waiters: newWaiters(), releases: semaphore.NewWeighted(math.MaxInt64)}
	q.reviewer = reviewer{life, config.Authority, config.Permissions}
	config.Journal.Due.Handle(reviewWork, 1, q.resumeReview)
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
		fold, err := processor.Load(ctx, pendingProcessor, q.config.Journal, tenure, id, streampath.Approvals)
		if err != nil {
			return nil, err
		}
		p := &project{id: id, journal: q.config.Journal, fold: fold, waiters: q.waiters}
		if err := p.loadInbox(ctx); err != nil {
			return nil, err
		}
		q.reviewer.start(p)
		return p, nil
	})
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
	_, _, err := p.decide(ctx, record.GetApproval().GetId(), nil)
	return err
}
