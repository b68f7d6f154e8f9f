package erasing_test

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/streamstest"
)

func trim(f *streamstest.Fixture, path string, before int64) int64 {
	reply, err := f.Trim(f.Ctx, &streamsv1.TrimRequest{Namespace: streamstest.Project, Path: path, BeforeOffset: &before})
	require.NoError(f.T, err)
	return reply.GetErased()
}

func retain(f *streamstest.Fixture, path string, age time.Duration) {
	_, err := f.SetRetention(f.Ctx, &streamsv1.SetRetentionRequest{Namespace: streamstest.Project, Path: path, MaxAgeMs: new(age.Milliseconds())})
	require.NoError(f.T, err)
}

func TestOffsetsAndKeysOutliveTheirEvents(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Put("/a", streamstest.Keyed("private", "1"))
		f.Add("/a", slices.Repeat([]string{"t"}, 1499)...)
		assert.EqualValues(t, 1200, trim(f, "/a", 1201))
		assert.EqualValues(t, 1201, f.Events("/a")[0].GetOffset())
		assert.EqualValues(t, 300, trim(f, "/a", math.MaxInt64))
		assert.NotContains(t, strings.Join(f.StoredKeys(), ""), "private")

		f.Restart()
		assert.Empty(t, f.Events("/a"))
		assert.Equal(t, []int64{1, 1501}, streamstest.OffsetsOf(f.Put("/a", streamstest.Keyed("private", "1"), streamstest.Keyed("new", "1"))))
		_, err := f.Try("/a", streamstest.Keyed("private", "2"))
		streamstest.RequireCode(t, errs.Conflict, err)

		_, err = f.Delete(f.Ctx, &streamsv1.DeleteRequest{Namespace: streamstest.Project, Path: "/a"})
		require.NoError(t, err)
		f.Restart()
		assert.Equal(t, []int64{1502}, streamstest.OffsetsOf(f.Put("/a", streamstest.Keyed("private", "2"))), "a deleted stream's keys go with it")
		require.NoError(t, f.Deleting("/")())
		assert.Empty(t, f.StoredKeys())
	})
}

func TestReadersPassOverGaps(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Add("/a", "gone", "x", "gone", "gone", "y", "gone")
		_, err := f.Journal.Erase(f.Ctx, &streamsv1.EraseRequest{Namespace: streamstest.Project, Path: "/a", EventTypes: []string{"gone"}})
		require.NoError(t, err)
		page, err := f.Read(f.Ctx, &streamsv1.ReadRequest{Namespace: streamstest.Project, Path: "/a", AfterOffset: 2, Limit: 1})
		require.NoError(t, err)
		assert.Equal(t, []int64{5}, streamstest.OffsetsOf(page.GetEvents()))

		ctx, cancel := context.WithCancel(f.Ctx)
		defer cancel()
		tail, err := f.Tail(ctx, &streamsv1.TailRequest{Namespace: streamstest.Project, Path: "/a"})
		require.NoError(t, err)
		f.Add("/a", "z")
		var tailed []*streamsv1.Event
		for len(tailed) < 3 {
			reply, err := tail.Recv()
			require.NoError(t, err)
			tailed = append(tailed, reply.GetEvents()...)
		}
		assert.Equal(t, "x y z", streamstest.TypesOf(tailed))

		batches := f.Receive(streamstest.Accept)
		f.MustSubscribe("/a", `{"start": "beginning", "receiver": {"capability": ["r"]}}`)
		assert.Equal(t, []string{"x y z"}, batches())
	})
}

func TestAgeSparesWhatASubscriptionHasYetToDeliver(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		retain(f, "/a", time.Minute)
		f.Add("/a", "old")
		f.MustSubscribe("/a", `{"receiver": {"pull": true}, "eventTypes": ["owed"]}`)
		f.Add("/a", "owed")
		streamstest.Pass(59 * time.Second)
		assert.Len(t, f.Events("/a"), 3)
		f.Restart()
		streamstest.Pass(5 * time.Minute)
		assert.Equal(t, "subscription-configured owed", streamstest.TypesOf(f.Events("/a")))

		_, err := f.Unsubscribe(f.Ctx, &streamsv1.UnsubscribeRequest{Namespace: streamstest.Project, Path: "/a", Key: "k"})
		require.NoError(t, err)
		streamstest.Pass(10 * time.Second)
		assert.Equal(t, "subscription-removed", streamstest.TypesOf(f.Events("/a")))
		streamstest.Pass(time.Minute)
		assert.Empty(t, f.Events("/a"))

		reads := f.Store.Reads.Load()
		streamstest.Pass(5 * time.Minute)
		assert.Equal(t, reads, f.Store.Reads.Load(), "an empty stream costs nothing")
		f.Add("/a", "new")
		streamstest.Pass(61 * time.Second)
		assert.Empty(t, f.Events("/a"))
		f.Add("/a", "kept")
		retain(f, "/a", 0)
		streamstest.Pass(5 * time.Minute)
		assert.Len(t, f.Events("/a"), 1)
	})
}

func TestDiscardedRecordsGoInSmallCommits(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		fill, discard := &streamsv1.CommitRequest{Namespace: streamstest.Project, Path: "/a"}, &streamsv1.CommitRequest{Namespace: streamstest.Project, Path: "/a"}
		for i := range 2*journal.PartWrites + 1 {
			fill.Records, discard.DiscardRecords = append(fill.Records, &streamsv1.Record{Key: strconv.Itoa(i)}), append(discard.DiscardRecords, strconv.Itoa(i))
		}
		commits := f.Store.Commits.Load()
		for _, commit := range []*streamsv1.CommitRequest{fill, discard} {
			_, err := f.Journal.Commit(f.Ctx, commit)
			require.NoError(t, err)
		}
		assert.EqualValues(t, 1+3, f.Store.Commits.Load()-commits)
		assert.Empty(t, f.StoredKeys())
	})
}

func TestAStreamThatThePlatformTakesOverKeepsItsEvents(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Receive(streamstest.Accept)
		retain(f, "/a", time.Second)
		_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{
			Namespace: streamstest.Project, Path: "/a", Events: streamstest.Inputs("created"),
			Subscription: &streamsv1.Subscription{Key: "own", Receiver: &streamsv1.Receiver{Capability: []string{"r"}}},
		})
		require.NoError(t, err)
		streamstest.Pass(time.Minute)
		_, err = f.Trim(f.Ctx, &streamsv1.TrimRequest{Namespace: streamstest.Project, Path: "/a", BeforeOffset: new(int64(2))})
		streamstest.RequireCode(t, errs.Forbidden, err)
		_, err = f.Delete(f.Ctx, &streamsv1.DeleteRequest{Namespace: streamstest.Project, Path: "/a"})
		streamstest.RequireCode(t, errs.Forbidden, err)
		assert.Len(t, f.Events("/a"), 1)
	})
}
