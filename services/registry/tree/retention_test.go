package tree

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/services/streams/streamstest"
)

type noDependents struct{ Dependents }

func (noDependents) Stop(string)                                                     {}
func (noDependents) RevokeTokens(context.Context, string, string) error              { return nil }
func (noDependents) Release(context.Context, string, *registryv1.ContextState) error { return nil }

type countingHistory struct {
	History
	forgotten int
}

func (h *countingHistory) Forget(context.Context, *registryv1.Deletion) error {
	h.forgotten++
	return nil
}

func TestASweepLeavesTheHistoriesOfADeletedProjectAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const id = "prj_aaaaaaaaaaaaaaaa"
		ctx, node, log := t.Context(), streamstest.Start(t), slog.New(slog.DiscardHandler)
		shards := shard.NewHolder("registry", store.Replica{ID: "replica"}, node.Store, shard.SoleTTL, log)
		require.NoError(t, shards.Start(ctx))
		defer func() { require.NoError(t, shards.Close(ctx)) }()
		time.Sleep(time.Second) // The shards are taken.
		tenure, err := shards.Tenure(id)
		require.NoError(t, err)

		history := new(countingHistory)
		tree := New(ctx, processor.Journal{JournalServiceClient: node.Journal, Due: due.NewRunner(node.Journal, log)}, shards, nil)
		retention := &Retention{Tree: tree, Dependents: noDependents{}, Histories: []History{history}, Log: log}
		settle := func(deleted bool) {
			request := &registryv1.SettleProjectRequest{Project: &registryv1.Project{Id: id, Slug: "shop"}, Deleted: deleted}
			_, err := (&Projects{Tree: tree, Retention: retention}).SettleProject(ctx, request)
			require.NoError(t, err)
		}
		sweep := func(base string) {
			require.NoError(t, retention.sweep(ctx, tenure, tenure.Due(time.Now(), sweepWork, id, base)))
		}
		records := func() []*streamsv1.Record {
			found, err := node.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: id, Prefix: deletionKey("")})
			require.NoError(t, err)
			return found.GetRecords()
		}

		settle(false)
		sweep("/itx/ctx_aaaaaaaaaaaaaaaabbbbbbbbbbbbbbbb")
		require.Equal(t, 1, history.forgotten)

		settle(true)
		sweep("/itx/ctx_aaaaaaaaaaaaaaaacccccccccccccccc")
		require.Equal(t, 1, history.forgotten)

		// The project's own sweep still removes what calls in flight added.
		late := processor.Record(deletionKey("ctx_late"), &registryv1.Deletion{Root: "ctx_late"})
		require.NoError(t, tree.write(ctx, tenure, id, &streamsv1.CommitRequest{Records: []*streamsv1.Record{late}}))
		require.Len(t, records(), 1)
		sweep("/")
		require.Empty(t, records())
	})
}
