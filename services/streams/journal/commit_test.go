package journal_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestOffsetsCountFromOneAcrossRestarts(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		assert.Equal(t, []int64{1, 2}, streamstest.OffsetsOf(f.Add("/a", "x", "y")))
		assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Add("/a/b", "x")))
		f.Restart()
		assert.Equal(t, []int64{3}, streamstest.OffsetsOf(f.Add("a", "z")))
		assert.Equal(t, "x y z", streamstest.TypesOf(f.Events("/a")))
		assert.Equal(t, "tok_test", f.Events("/a")[0].GetSource().GetTokenId())
	})
}

func TestALoneWriterWaitsOnNoTimer(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		began := time.Now()
		f.Add("/a", "x")
		assert.Zero(t, time.Since(began))
	})
}

func TestConcurrentCommitsShareOneSync(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		var calls []func() error
		for i := range 15 {
			calls = append(calls, f.Appending(fmt.Sprint("/s", i%5), streamstest.Inputs("x")...))
		}
		require.NoError(t, errors.Join(f.Together(calls...)...))
		assert.EqualValues(t, 2, f.Store.Commits.Load())
		assert.Equal(t, []int64{1, 2, 3}, streamstest.OffsetsOf(f.Events("/s3")))
	})
}

func TestManyCommitsPassAGroupButNoneOfItsStreamsDoes(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		release := f.HoldNextCommit()
		var running sync.WaitGroup
		for _, path := range append(slices.Repeat([]string{"/slow"}, 40), slices.Repeat([]string{"/other"}, 16)...) {
			running.Go(func() { assert.NoError(t, f.Appending(path, streamstest.Inputs("x")...)()) })
			synctest.Wait()
		}
		assert.Len(t, f.Events("/other"), 16)
		assert.Empty(t, f.Events("/slow"))
		release()
		running.Wait()
		assert.Len(t, f.Events("/slow"), 40)
		assert.EqualValues(t, 3, f.Store.Commits.Load())
	})
}

func TestOneProjectsBacklogDoesNotHoldUpAnother(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		large := &streamsv1.EventInput{Type: "x", Payload: `"` + strings.Repeat("x", 900<<10) + `"`}
		calls := slices.Repeat([]func() error{f.Appending("/loud", large)}, 14)
		head := func() int64 {
			reply, err := f.Read(f.Ctx, &streamsv1.ReadRequest{Namespace: streamstest.Project, Path: "/loud", Limit: 1})
			require.NoError(t, err)
			return reply.GetHeadOffset()
		}
		var passed atomic.Bool
		calls = append(calls, func() error {
			_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{Namespace: "prj_quiet", Path: "/s", Events: streamstest.Inputs("x")})
			passed.Store(true)
			return err
		})
		release := f.HoldNextCommit()
		var running sync.WaitGroup
		running.Go(func() { f.Put("/ahead", streamstest.Inputs("t")...) })
		for _, call := range calls {
			synctest.Wait()
			running.Go(func() { assert.NoError(t, call()) })
		}
		synctest.Wait()
		f.Store.AroundNextCommit(func(commit func() error) error { // The group after this one is slow.
			f.Store.AroundNextCommit(func(commit func() error) error {
				time.Sleep(time.Second)
				return commit()
			})
			return commit()
		})
		release()
		synctest.Wait()
		assert.True(t, passed.Load())
		assert.EqualValues(t, 3, head())
		running.Wait()
		assert.EqualValues(t, 14, head())
	})
}

func TestAnEventIsInvisibleUntilItIsSynced(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Store.AroundNextCommit(func(commit func() error) error {
			err := commit()
			assert.Empty(t, f.Events("/a"))
			return err
		})
		f.Add("/a", "x")
		assert.Len(t, f.Events("/a"), 1)
	})
}

func TestIdempotencyKeys(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		first := f.Put("/a", streamstest.Keyed("k", "1"))[0]
		streamstest.Pass(time.Second)
		f.Restart()
		again := f.Put("/a", streamstest.Keyed("new", "2"), streamstest.Keyed("k", "1"), streamstest.Keyed("new", "2"))
		assert.Equal(t, []int64{2, 1, 2}, streamstest.OffsetsOf(again))
		assert.Equal(t, first.GetCreatedAt().AsTime(), again[1].GetCreatedAt().AsTime())
		assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Put("/other", streamstest.Keyed("k", "3"))), "a key belongs to one stream")

		for _, other := range []*streamsv1.EventInput{
			streamstest.Keyed("k", "1.0"), {Type: "u", IdempotencyKey: "k", Payload: "1"}, {Type: "t", IdempotencyKey: "k", Payload: "1", Metadata: "{}"},
		} {
			_, err := f.Try("/a", streamstest.Keyed("lost", ""), other)
			streamstest.RequireCode(t, errs.Conflict, err)
		}
		assert.Len(t, f.Events("/a"), 2)
	})
}

func TestOneCommitsFailureLeavesItsGroupAlone(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		outcomes := f.Together(
			f.Appending("/a", streamstest.Keyed("first", "1")),
			f.Appending("/a", streamstest.Keyed("freed", "2"), streamstest.Keyed("first", "9")),
			f.Appending("/a", &streamsv1.EventInput{Type: "t", Offset: new(int64(1))}),
			func() error {
				_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{
					Namespace: streamstest.Project, Path: "/a", Events: streamstest.Inputs("stale"), Fences: []*streamsv1.Fence{{Service: "registry", Epoch: 7}},
				})
				return err
			},
			f.Appending("/a", streamstest.Keyed("first", "1"), streamstest.Keyed("freed", "3")),
			f.Appending("/a", &streamsv1.EventInput{Type: "last", Offset: new(int64(3))}),
		)
		require.NoError(t, outcomes[0])
		streamstest.RequireCode(t, errs.Conflict, outcomes[1])
		streamstest.RequireCode(t, errs.Conflict, outcomes[2])
		assert.Equal(t, shard.Fenced, errs.ReasonOf(outcomes[3]))
		require.NoError(t, outcomes[4])
		require.NoError(t, outcomes[5])
		assert.Equal(t, "t t last", streamstest.TypesOf(f.Events("/a")))
		assert.Equal(t, "3", f.Events("/a")[1].GetPayload())
	})
}

func TestAStaleHolderWritesNothing(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Add("/a", "x")
		tenure, err := f.Shards.Tenure(streamstest.Project + "/a")
		require.NoError(t, err)
		f.Store.AroundNextCommit(func(commit func() error) error {
			// Another replica takes the shard while this one's commit is on its way.
			_, freeErr := f.Store.Renew(f.Ctx, []store.Fence{tenure.Fence}, 0)
			_, claimErr := f.Store.Claim(f.Ctx, "other", []store.Shard{tenure.Shard}, time.Minute)
			assert.NoError(t, errors.Join(freeErr, claimErr))
			return commit()
		})
		_, err = f.Try("/a", streamstest.Inputs("stale")...)
		streamstest.RequireCode(t, errs.Unavailable, err)
		streamstest.Pass(time.Minute)
		assert.Equal(t, "x", streamstest.TypesOf(f.Events("/a")))
	})
}

func TestACommitThatTheStoreRefusesLeavesNoGap(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Store.AroundNextCommit(func(func() error) error { return store.ErrNotCommitted })
		_, err := f.Try("/a", streamstest.Inputs("lost")...)
		streamstest.RequireCode(t, errs.Unavailable, err)
		assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Add("/a", "x")))
	})
}

func TestACommitWhoseOutcomeIsUnknown(t *testing.T) {
	for _, written := range []bool{true, false} {
		t.Run(fmt.Sprint("written=", written), func(t *testing.T) {
			streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
				hide := func(commit func() error) error {
					if written {
						assert.NoError(t, commit())
					}
					return errors.New("the connection broke")
				}
				f.Store.AroundNextCommit(hide)
				assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Put("/keyed", streamstest.Keyed("k", "1"))), "a key lets the service find out")
				assert.Len(t, f.Events("/keyed"), 1)

				f.Store.AroundNextCommit(hide)
				_, err := f.Try("/plain", streamstest.Inputs("unsure")...)
				streamstest.RequireCode(t, errs.Unavailable, err)
				f.Add("/plain", "next")
				assert.Equal(t, map[bool]string{true: "unsure next", false: "next"}[written], streamstest.TypesOf(f.Events("/plain")))
			})
		})
	}
}

func TestARepeatedCommitWritesNoRecords(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		for _, text := range []string{"first", "second"} {
			_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{
				Namespace: streamstest.Project, Path: "/a", Events: []*streamsv1.EventInput{streamstest.Keyed("k", "")}, Records: []*streamsv1.Record{{Key: "r", Value: []byte(text)}},
			})
			require.NoError(t, err)
		}
		found, err := f.Journal.ReadRecords(f.Ctx, &streamsv1.ReadRecordsRequest{Namespace: streamstest.Project, Keys: []string{"none", "r"}})
		require.NoError(t, err)
		require.Len(t, found.GetRecords(), 1)
		assert.Equal(t, "first", string(found.GetRecords()[0].GetValue()))
	})
}

func TestAFullDiskFailsOnlyWhatIsNotEssential(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		commit := func(request *streamsv1.CommitRequest) error {
			f.Store.AroundNextCommit(func(func() error) error { return store.ErrFull })
			request.Namespace, request.Path = streamstest.Project, "/s"
			_, err := f.Journal.Commit(f.Ctx, request)
			return err
		}
		record := func(bytes int) []*streamsv1.Record {
			return []*streamsv1.Record{{Key: "r", Value: make([]byte, bytes)}}
		}
		events := streamstest.Inputs("events.iterate.com/token/revoked") // Its type does not make an event essential.
		assert.Equal(t, errs.DiskFull, errs.ReasonOf(commit(&streamsv1.CommitRequest{Events: events})))
		assert.Equal(t, errs.DiskFull, errs.ReasonOf(commit(&streamsv1.CommitRequest{Records: record(1025)})))
		require.NoError(t, commit(&streamsv1.CommitRequest{Records: record(1024)}))
		require.NoError(t, commit(&streamsv1.CommitRequest{Events: events, Records: record(1025), Essential: true}))
		assert.Len(t, f.Events("/s"), 1)
	})
}
