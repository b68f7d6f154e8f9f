package schedule

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/inflight"
	"github.com/itx/itx/services/streams/storage"
)

// Fire appends a scheduled event, in the commit that ends or advances its schedule, so exactly once. Ticks of a cron
// schedule that were missed fire as one. A schedule is cancelled if its context is gone, something that it came through
// has ended, or its event conflicts.
func (s *Scheduler) Fire(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	subject := strings.SplitN(work.GetSubject(), "#", 3)
	path, key := subject[0], subject[2]
	st, err := s.Journal.Open(ctx, work.GetNamespace(), path)
	if err != nil {
		return err
	}
	// The registry may be slow to answer, so it is asked before the lock is taken, and the record is read again after.
	installer, release, err := inflight.Read(ctx, s.InFlight, &inflight.Weight{Share: fair.Share{Project: st.Namespace}}, func(int) (*itxv1.Envelope, inflight.Weight, error) {
		record, err := read(ctx, st, key)
		share := fair.ShareOf(st.Namespace, record.GetInstaller().GetGrant())
		return record.GetInstaller(), inflight.Weight{Share: share, Bytes: 2 * storage.SizeOf(record.GetSchedule().GetEvent())}, err
	})
	if err != nil {
		return err
	}
	defer release()
	var refusal error
	if installer != nil {
		refusal = s.Guards.Check(ctx, installer)
	}
	if refusal != nil && !errs.Is(refusal, errs.NotFound) && errs.ReasonOf(refusal) != errs.Revoked {
		return refusal
	}
	st.RecordsMu.Lock()
	defer st.RecordsMu.Unlock()
	current, err := read(ctx, st, key)
	if err != nil {
		return err
	}
	if current == nil || !proto.Equal(workOf(st, current), work) {
		stale := commitOf()
		stale.DeleteDue(work)
		_, err = st.Commit(stale)
		return err
	}
	if refusal == nil {
		c := commitOf(current.GetSchedule().GetEvent())
		c.Sources, c.Writer = []*streamsv1.Source{current.GetSource()}, access.Writer(installer.GetGrant())
		refusal = s.replace(st, c, current, following(current))
		if refusal == nil && c.Repeated() { // The stream has the event already, so that commit wrote nothing.
			return s.replace(st, commitOf(), current, nil)
		}
		if !errs.Is(refusal, errs.Conflict) {
			return refusal
		}
	}
	return s.replace(st, cancellation(key, processor.ErrorText(refusal)), current, nil)
}
