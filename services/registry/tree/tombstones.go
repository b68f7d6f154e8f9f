package tree

import (
	"context"
	"strings"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/shard"
)

// A hosted context's base, unlike any other, can be used again. So a deleted one has a tombstone until it is
// swept, and whatever is made at, above or below that base sweeps it first. A late sweep then removes nothing new.
const sweepHostedWork = "sweep-hosted"

// tombstoneKey returns the key of a tombstone, whose value is the deleted context's id.
func tombstoneKey(base string) string { return "deleted" + base }

// addTombstone makes a commit the one that decides a hosted context's deletion.
func addTombstone(commit *streamsv1.CommitRequest, tenure *shard.Tenure, project, id, base string) {
	commit.DeleteRecords = append(commit.DeleteRecords, baseKey(base))
	commit.Records = append(commit.Records, &streamsv1.Record{Key: tombstoneKey(base), Value: []byte(id)})
	commit.Due = append(commit.Due, tenure.Due(time.Now().Add(sweepAfter), sweepHostedWork, project, base))
}

// Handle has a runner sweep deleted hosted contexts.
func (h *Hosting) Handle(runner *due.Runner) {
	runner.Handle(sweepHostedWork, 4, func(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
		project, base := work.GetNamespace(), work.GetSubject()
		defer h.lock(project, base)()
		if _, err := h.sweep(ctx, tenure, &streamsv1.ReadRecordsRequest{Namespace: project, Keys: []string{tombstoneKey(base)}}); err != nil {
			return err
		}
		return h.Tree.Finish(ctx, tenure, work)
	})
}

// purgeLeftovers removes the data of a hosted context that no longer exists. Either its deletion was cut short, or
// it was deleted with a parent whose base it did not lie under.
func (h *Hosting) purgeLeftovers(ctx context.Context, project, id, base string) error {
	tenure, err := h.Tree.Shards.Tenure(project)
	if err != nil {
		return err
	}
	var listed registryv1.ContextInfo
	if _, err := h.Tree.Journal.ReadRecord(ctx, project, baseKey(base), &listed); err != nil {
		return err
	}
	if listed.GetId() == id {
		commit := new(streamsv1.CommitRequest)
		addTombstone(commit, tenure, project, id, base)
		if err := h.Tree.write(ctx, tenure, project, commit); err != nil {
			return err
		}
	}
	_, err = h.sweep(ctx, tenure, &streamsv1.ReadRecordsRequest{Namespace: project, Keys: []string{tombstoneKey(base)}})
	return err
}

// sweepAround sweeps each deleted context whose base is at, above or below one that is about to be used.
func (h *Hosting) sweepAround(ctx context.Context, tenure *shard.Tenure, project, base string) error {
	atOrAbove := &streamsv1.ReadRecordsRequest{Namespace: project}
	for above := base; above != ""; above = above[:strings.LastIndexByte(above, '/')] {
		atOrAbove.Keys = append(atOrAbove.Keys, tombstoneKey(above))
	}
	_, err := h.sweep(ctx, tenure, atOrAbove)
	for found := true; found && err == nil; {
		found, err = h.sweep(ctx, tenure, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: tombstoneKey(childrenOf(base))})
	}
	return err
}

// sweep purges, for the last time, the contexts whose tombstones a request finds. The caller holds their lock.
func (h *Hosting) sweep(ctx context.Context, tenure *shard.Tenure, request *streamsv1.ReadRecordsRequest) (found bool, _ error) {
	project := request.GetNamespace()
	tombstones, err := h.Tree.Journal.ReadRecords(ctx, request)
	if err != nil {
		return false, err
	}
	for _, tombstone := range tombstones.GetRecords() {
		if err := tenure.Check(); err != nil {
			return false, err
		}
		if err := h.Retention.purge(ctx, tenure, project, string(tombstone.GetValue()), strings.TrimPrefix(tombstone.GetKey(), tombstoneKey("")), true); err != nil {
			return false, err
		}
		if err := h.Tree.write(ctx, tenure, project, &streamsv1.CommitRequest{DeleteRecords: []string{tombstone.GetKey()}}); err != nil {
			return false, err
		}
	}
	return len(tombstones.GetRecords()) > 0, nil
}
