package approvals

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
)

// pausedByRestore reports whether a call was approved before the store was restored from a backup, and no owner has
// resumed it since. The server that the backup came from may have made it.
func (q *Queue) pausedByRestore(ctx context.Context, record *egressv1.ApprovalRecord) (bool, error) {
	restored := new(timestamppb.Timestamp)
	found, err := q.config.Journal.ReadRecord(ctx, ident.Global, streampath.Restored, restored)
	allowed := cmp.Or(record.GetResumedAt(), record.GetApproval().GetDecision().GetAt())
	return found && unreleased(record) && allowed.AsTime().Before(restored.AsTime()), err
}

// pause marks an approved call as paused, and drops the work of making it.
func (p *project) pause(ctx context.Context, stale *egressv1.ApprovalRecord) error {
	_, err := p.change(ctx, stale.GetApproval().GetId(), func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		if !unreleased(record) || !proto.Equal(record.GetResumedAt(), stale.GetResumedAt()) {
			return nil
		}
		record.Approval.Paused = true
		commit := saveCommit(record)
		commit.Done = []*streamsv1.Due{p.releaseDue(record)}
		return commit
	})
	return err
}

// Resume lets the approved calls go on that a restore has paused: one, or with no id all that an owner sees.
func (q *Queue) Resume(ctx context.Context, caller *itxv1.Envelope, id string) (resumed []string, _ error) {
	if err := auth.RequireOwner(caller.GetGrant(), "resuming approved calls"); err != nil {
		return nil, err
	}
	v, err := q.viewer(ctx, caller)
	if err != nil {
		return nil, err
	}
	ids := []string{id}
	if id == "" {
		ids = nil
		err = v.eachEntry(ctx, "", false, func(page []*egressv1.ApprovalEntry) (bool, error) {
			for _, entry := range page {
				if entry.GetState() == approved && entry.GetSettledAt() == nil && v.sees(entry.GetLineage()) {
					ids = append(ids, entry.GetId())
				}
			}
			return true, nil
		})
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		var was bool
		if was, err = q.resume(ctx, v, ids[i]); was {
			resumed = append(resumed, ids[i])
		}
	}
	return resumed, err
}

func (q *Queue) resume(ctx context.Context, v viewer, id string) (wasPaused bool, _ error) {
	record, err := v.get(ctx, id)
	if err != nil {
		return false, err
	}
	if paused, err := q.pausedByRestore(ctx, record); err != nil || !paused {
		return false, err
	}
	_, err = v.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		if !unreleased(record) {
			return nil
		}
		done := v.releaseDue(record)
		record.Approval.Paused, record.ResumedAt = false, timestamppb.Now()
		commit := saveCommit(record)
		commit.Done, commit.Due = []*streamsv1.Due{done}, []*streamsv1.Due{v.releaseDue(record)}
		return commit
	})
	return err == nil, err
}
