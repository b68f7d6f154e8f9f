package streams_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
)

const quota = 1 << 20

func withQuota(t *testing.T, test func(t *testing.T, f *fixture)) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.Quota = quota
		f.Restart()
		test(t, f)
	})
}

// fill appends to a stream until that is refused, and returns the bytes that were taken.
func (f *fixture) fill(path string) (taken int) {
	payload := `"` + strings.Repeat("x", 4000) + `"`
	for ; taken < 2*quota; taken += len(payload) {
		_, err := f.try(path, &streamsv1.EventInput{Type: "bulk", Payload: payload})
		if synctest.Wait(); err != nil {
			require.Equal(f.t, errs.OverQuota, errs.ReasonOf(err), err)
			break
		}
	}
	return taken
}

func (f *fixture) drop(path string) {
	_, err := f.Journal.DeleteStream(f.ctx, &streamsv1.DeleteStreamRequest{Namespace: project, Path: path})
	require.NoError(f.t, err)
}

func TestAProjectIsHeldToItsQuotaUntilItDeletes(t *testing.T) {
	withQuota(t, func(t *testing.T, f *fixture) {
		keyed := &streamsv1.EventInput{Type: "a", IdempotencyKey: "once"}
		f.put("/small", keyed)
		assert.InEpsilon(t, quota, f.fill("/big"), 0.03)
		assert.EqualValues(t, 1, f.put("/small", keyed)[0].GetOffset(), "a repeat stores nothing")
		_, err := f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{Namespace: "prj_other", Path: "/s", Events: inputs("a")})
		require.NoError(t, err, "another project")

		f.Restart()
		assert.Less(t, f.fill("/big"), quota/32, "a new replica finds out")

		f.drop("/big")
		pass(time.Second)
		f.fill("/small") // A refusal has the project measured again.
		assert.InEpsilon(t, quota, f.fill("/small"), 0.03)
	})
}

func TestWhatIsOverwrittenCountsOnce(t *testing.T) {
	withQuota(t, func(t *testing.T, f *fixture) {
		write := func(key string) error {
			defer synctest.Wait()
			records := []*streamsv1.Record{{Key: key, Value: make([]byte, quota*2/5)}}
			_, err := f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{Namespace: project, Path: "/s", Records: records})
			return err
		}
		for _, key := range strings.Split("aaaaabbbbbc", "") {
			require.NoError(t, write(key))
		}
		assert.True(t, errs.NoRoom(write("d")))
	})
}

func TestAFullProjectKeepsWhatItOwes(t *testing.T) {
	withQuota(t, func(t *testing.T, f *fixture) {
		batches := f.receive(accept)
		f.subscribe("/called", `{"receiver": {"capability": ["r"]}, "eventTypes": ["a"]}`)
		f.subscribe("/from", `{"receiver": {"stream": "/to"}, "maxAttempts": 1, "skipPoison": true}`)
		f.add("/called", "a")
		_, err := f.Schedule(f.ctx, &streamsv1.ScheduleRequest{Namespace: project, Path: "/later", Key: "k", Event: inputs("a")[0], AfterMs: new(int64(1000))})
		require.NoError(t, err)
		f.fill("/big")
		_, err = f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{Namespace: project, Path: "/from", Events: inputs(control + "schedule-cancelled")})
		require.NoError(t, err)
		pass(time.Minute)
		assert.Empty(t, f.read("/to", control+"schedule-cancelled"), "a copy is never essential")
		assert.Equal(t, []string{"a"}, batches())
		assert.Empty(t, f.read("/later", "a"))
		_, err = f.Unsubscribe(f.ctx, &streamsv1.UnsubscribeRequest{Namespace: project, Path: "/called", Key: "k"})
		require.NoError(t, err)

		f.drop("/big")
		pass(time.Minute)
		assert.Len(t, f.read("/later", "a"), 1)
		assert.Len(t, f.read("/to", control+"schedule-cancelled"), 1)
	})
}

func TestAFullDiskFailsOnlyWhatIsNotEssential(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		commit := func(eventType string) error {
			f.Store.AroundNextCommit(func(func() error) error { return store.ErrFull })
			_, err := f.Journal.Commit(f.ctx, &streamsv1.CommitRequest{Namespace: project, Path: "/s", Events: inputs(eventType)})
			return err
		}
		assert.Equal(t, errs.DiskFull, errs.ReasonOf(commit("events.iterate.com/token/created")))
		assert.Equal(t, errs.DiskFull, errs.ReasonOf(commit("mine/revoked")))
		require.NoError(t, commit("events.iterate.com/token/revoked"))
		assert.Len(t, f.read("/s"), 1)
	})
}
