package streams_test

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
)

func keyed(key, payload string) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: "t", IdempotencyKey: key, Payload: payload}
}

// together makes the calls queue, in order, behind a commit that is being synced, so that they are one group.
func (f *fixture) together(calls ...func() error) []error {
	release := f.holdNextCommit()
	outcomes := make([]error, len(calls))
	var running sync.WaitGroup
	running.Go(func() { _, _ = f.try("/ahead", inputs("t")...) })
	for i, call := range calls {
		synctest.Wait()
		running.Go(func() { outcomes[i] = call() })
	}
	synctest.Wait()
	release()
	running.Wait()
	return outcomes
}

func (f *fixture) appending(path string, events ...*streamsv1.EventInput) func() error {
	return func() error {
		_, err := f.try(path, events...)
		return err
	}
}

func TestOffsetsCountFromOneAcrossRestarts(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		assert.Equal(t, []int64{1, 2}, offsetsOf(f.add("/a", "x", "y")))
		assert.Equal(t, []int64{1}, offsetsOf(f.add("/a/b", "x")))
		f.Restart()
		assert.Equal(t, []int64{3}, offsetsOf(f.add("a", "z")))
		assert.Equal(t, "x y z", typesOf(f.read("/a")))
		assert.Equal(t, "tok_test", f.read("/a")[0].GetSource().GetTokenId())
	})
}

func TestALoneWriterWaitsOnNoTimer(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		began := time.Now()
		f.add("/a", "x")
		assert.Zero(t, time.Since(began))
	})
}

func TestConcurrentCommitsShareOneSync(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var calls []func() error
		for i := range 15 {
			calls = append(calls, f.appending(fmt.Sprint("/s", i%5), inputs("x")...))
		}
		require.NoError(t, errors.Join(f.together(calls...)...))
		assert.EqualValues(t, 2, f.Store.Commits.Load())
		assert.Equal(t, []int64{1, 2, 3}, offsetsOf(f.read("/s3")))
	})
}

func TestManyCommitsPassAGroupButNoneOfItsStreamsDoes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		release := f.holdNextCommit()
		var running sync.WaitGroup
		for _, path := range append(slices.Repeat([]string{"/slow"}, 40), slices.Repeat([]string{"/other"}, 16)...) {
			running.Go(func() { assert.NoError(t, f.appending(path, inputs("x")...)()) })
			synctest.Wait()
		}
		assert.Len(t, f.read("/other"), 16)
		assert.Empty(t, f.read("/slow"))
		release()
		running.Wait()
		assert.Len(t, f.read("/slow"), 40)
		assert.EqualValues(t, 3, f.Store.Commits.Load())
	})
}

func TestOneProjectsBacklogDoesNotHoldUpAnother(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		large := &streamsv1.EventInput{Type: "x", Payload: `"` + strings.Repeat("x", 900<<10) + `"`}
		calls := slices.Repeat([]func() error{f.appending("/loud", large)}, 14)
		head := func() int64 {
			reply, err := f.Read(f.ctx, &streamsv1.ReadRequest{Namespace: project, Path: "/loud", Limit: 1})
			require.NoError(t, err)
			return reply.GetHeadOffset()
		}
		var passed atomic.Bool
		calls = append(calls, func() error {
			_, err := f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{Namespace: "prj_quiet", Path: "/s", Events: inputs("x")})
			passed.Store(true)
			return err
		})
		release := f.holdNextCommit()
		var running sync.WaitGroup
		running.Go(func() { f.put("/ahead", inputs("t")...) })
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
	inBubble(t, func(t *testing.T, f *fixture) {
		f.Store.AroundNextCommit(func(commit func() error) error {
			err := commit()
			assert.Empty(t, f.read("/a"))
			return err
		})
		f.add("/a", "x")
		assert.Len(t, f.read("/a"), 1)
	})
}

func TestIdempotencyKeys(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		first := f.put("/a", keyed("k", "1"))[0]
		pass(time.Second)
		f.Restart()
		again := f.put("/a", keyed("new", "2"), keyed("k", "1"), keyed("new", "2"))
		assert.Equal(t, []int64{2, 1, 2}, offsetsOf(again))
		assert.Equal(t, first.GetCreatedAt().AsTime(), again[1].GetCreatedAt().AsTime())
		assert.Equal(t, []int64{1}, offsetsOf(f.put("/other", keyed("k", "3"))), "a key belongs to one stream")

		for _, other := range []*streamsv1.EventInput{
			keyed("k", "1.0"), {Type: "u", IdempotencyKey: "k", Payload: "1"}, {Type: "t", IdempotencyKey: "k", Payload: "1", Metadata: "{}"},
		} {
			_, err := f.try("/a", keyed("lost", ""), other)
			requireCode(t, errs.Conflict, err)
		}
		assert.Len(t, f.read("/a"), 2)
	})
}

func TestOneCommitsFailureLeavesItsGroupAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		outcomes := f.together(
			f.appending("/a", keyed("first", "1")),
			f.appending("/a", keyed("freed", "2"), keyed("first", "9")),
			f.appending("/a", &streamsv1.EventInput{Type: "t", Offset: new(int64(1))}),
			func() error {
				_, err := f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{
					Namespace: project, Path: "/a", Events: inputs("stale"), Fences: []*streamsv1.Fence{{Service: "registry", Epoch: 7}},
				})
				return err
			},
			f.appending("/a", keyed("first", "1"), keyed("freed", "3")),
			f.appending("/a", &streamsv1.EventInput{Type: "last", Offset: new(int64(3))}),
		)
		require.NoError(t, outcomes[0])
		requireCode(t, errs.Conflict, outcomes[1])
		requireCode(t, errs.Conflict, outcomes[2])
		assert.Equal(t, shard.Fenced, errs.ReasonOf(outcomes[3]))
		require.NoError(t, outcomes[4])
		require.NoError(t, outcomes[5])
		assert.Equal(t, "t t last", typesOf(f.read("/a")))
		assert.Equal(t, "3", f.read("/a")[1].GetPayload())
	})
}

func TestAStaleHolderWritesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.add("/a", "x")
		tenure, err := f.Shards.Tenure(project + "/a")
		require.NoError(t, err)
		f.Store.AroundNextCommit(func(commit func() error) error {
			// Another replica takes the shard while this one's commit is on its way.
			_, freeErr := f.Store.Renew(f.ctx, []store.Fence{tenure.Fence}, 0)
			_, claimErr := f.Store.Claim(f.ctx, "other", []store.Shard{tenure.Shard}, time.Minute)
			assert.NoError(t, errors.Join(freeErr, claimErr))
			return commit()
		})
		_, err = f.try("/a", inputs("stale")...)
		requireCode(t, errs.Unavailable, err)
		pass(time.Minute)
		assert.Equal(t, "x", typesOf(f.read("/a")))
	})
}

func TestACommitThatTheStoreRefusesLeavesNoGap(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.Store.AroundNextCommit(func(func() error) error { return store.ErrNotCommitted })
		_, err := f.try("/a", inputs("lost")...)
		requireCode(t, errs.Unavailable, err)
		assert.Equal(t, []int64{1}, offsetsOf(f.add("/a", "x")))
	})
}

func TestACommitWhoseOutcomeIsUnknown(t *testing.T) {
	for _, written := range []bool{true, false} {
		t.Run(fmt.Sprint("written=", written), func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				hide := func(commit func() error) error {
					if written {
						assert.NoError(t, commit())
					}
					return errors.New("the connection broke")
				}
				f.Store.AroundNextCommit(hide)
				assert.Equal(t, []int64{1}, offsetsOf(f.put("/keyed", keyed("k", "1"))), "a key lets the service find out")
				assert.Len(t, f.read("/keyed"), 1)

				f.Store.AroundNextCommit(hide)
				_, err := f.try("/plain", inputs("unsure")...)
				requireCode(t, errs.Unavailable, err)
				f.add("/plain", "next")
				assert.Equal(t, map[bool]string{true: "unsure next", false: "next"}[written], typesOf(f.read("/plain")))
			})
		})
	}
}

func TestARepeatedCommitWritesNoRecords(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for _, text := range []string{"first", "second"} {
			_, err := f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{
				Namespace: project, Path: "/a", Events: []*streamsv1.EventInput{keyed("k", "")}, Records: []*streamsv1.Record{{Key: "r", Value: []byte(text)}},
			})
			require.NoError(t, err)
		}
		found, err := f.Journal.ReadRecords(f.ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Keys: []string{"none", "r"}})
		require.NoError(t, err)
		require.Len(t, found.GetRecords(), 1)
		assert.Equal(t, "first", string(found.GetRecords()[0].GetValue()))
	})
}

func (f *fixture) deleting(path string) func() error {
	return func() error {
		_, err := f.Journal.DeleteTree(f.ctx, &streamsv1.DeleteTreeRequest{Namespace: project, Path: path})
		return err
	}
}

func TestDeletingATreeLeavesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.add("/ab", "kept")
		before := f.storedKeys()
		f.receive(refuse)
		f.subscribe("/a/b", `{"receiver": {"capability": ["c"]}}`)
		f.put("/a", keyed("k", "1"))
		f.add("/a/b", "x")
		f.schedule("/a/c", `{"afterMs": 5000}`)
		require.NoError(t, f.deleting("/a")())
		pass(time.Minute)
		assert.Equal(t, before, f.storedKeys())
		assert.Equal(t, []int64{1}, offsetsOf(f.put("/a", keyed("k", "2"))))
	})
}

func TestAChangeBehindADeletionRevivesNoSubscription(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.subscribe("/a", `{"receiver": {"pull": true}}`)
		outcomes := f.together(f.deleting("/a"), func() error { return f.seek("/a", 0) })
		require.NoError(t, outcomes[0])
		requireCode(t, errs.NotFound, outcomes[1])
		assert.Empty(t, f.read("/a"))
	})
}
