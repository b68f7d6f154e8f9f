package tree

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
)

const (
	expireWork = "expire-context"
	// savesPerTTL is how often, within a context's idle time, its last use is stored.
	savesPerTTL = 4
)

func idleTTL(created *registryv1.ContextCreated) time.Duration {
	return time.Duration(created.GetIdleTtlMs()) * time.Millisecond
}

func usedKey(id string) string { return streampath.Record(JournalOf(id), "used") }

// Touch notes that a context, and so each of its ancestors, is in use. When that is to be stored, it waits for the
// commit, so that a stop cannot lose a use that was acknowledged.
func (t *Tree) Touch(n *Node) {
	if !n.expires {
		return
	}
	now := time.Now()
	for ; n.expires; n = n.parent {
		n.used.Store(now.UnixMilli())
		ttl, saved := n.created.GetIdleTtlMs(), n.saved.Load()
		if ttl == 0 || now.UnixMilli()-saved < ttl/savesPerTTL || !n.saved.CompareAndSwap(saved, now.UnixMilli()) {
			continue
		}
		commit := &streamsv1.CommitRequest{
			Namespace: n.scope.GetProject(), Path: JournalOf(n.ID()), Records: []*streamsv1.Record{processor.Record(usedKey(n.ID()), timestamppb.New(now))},
		}
		if _, err := t.Journal.Write(t.ctx, n.Tenure(), commit); err != nil {
			n.saved.Store(0) // The next use tries again.
		}
	}
}

// lastUse returns a time no earlier than a context's last use.
func (t *Tree) lastUse(ctx context.Context, n *Node) (time.Time, error) {
	if used := n.used.Load(); used != 0 {
		return time.UnixMilli(used), nil
	}
	saved := proto.CloneOf(n.info.GetCreatedAt())
	_, err := t.Journal.ReadRecord(ctx, n.scope.GetProject(), usedKey(n.ID()), saved)
	return saved.AsTime().Add(idleTTL(n.created) / savesPerTTL), err
}

// expire deletes a context that has been idle for its time and that nothing needs, or else looks again later.
func (r *Retention) expire(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	project, id := work.GetNamespace(), work.GetSubject()
	n, err := r.Tree.Find(ctx, id)
	if err != nil {
		return err
	}
	if n == nil {
		return r.Tree.Finish(ctx, tenure, work)
	}
	holds, err := r.Tree.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: streampath.Holds(n.scope.GetBase()), Limit: 1})
	if err != nil {
		return err
	}
	used, err := r.Tree.lastUse(ctx, n)
	if err != nil {
		return err
	}
	next := used.Add(idleTTL(n.created))
	if len(holds.GetRecords()) > 0 || r.Dependents.Busy(id) {
		next = time.Now().Add(max(idleTTL(n.created), time.Second))
	}
	if next.After(time.Now()) {
		return r.Tree.Finish(ctx, tenure, work, tenure.Due(next, expireWork, project, id))
	}
	if err := r.delete(ctx, n, "expired", false); err != nil {
		return err
	}
	return r.Tree.Finish(ctx, tenure, work)
}
