package quota_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/streamstest"
)

const limit = 1 << 20

func withQuota(t *testing.T, test func(t *testing.T, f *streamstest.Fixture)) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Quota = limit
		f.Restart()
		test(t, f)
	})
}

// fill appends to a stream until that is refused, and returns the bytes that were taken.
func fill(f *streamstest.Fixture, path string) (taken int) {
	payload := `"` + strings.Repeat("x", 4000) + `"`
	for ; taken < 2*limit; taken += len(payload) {
		_, err := f.Try(path, &streamsv1.EventInput{Type: "bulk", Payload: payload})
		if synctest.Wait(); err != nil {
			require.Equal(f.T, errs.OverQuota, errs.ReasonOf(err), err)
			break
		}
	}
	return taken
}

func drop(f *streamstest.Fixture, path string) {
	_, err := f.Journal.DeleteStream(f.Ctx, &streamsv1.DeleteStreamRequest{Namespace: streamstest.Project, Path: path})
	require.NoError(f.T, err)
}

func TestAProjectIsHeldToItsQuotaUntilItDeletes(t *testing.T) {
	withQuota(t, func(t *testing.T, f *streamstest.Fixture) {
		keyed := &streamsv1.EventInput{Type: "a", IdempotencyKey: "once"}
		f.Put("/small", keyed)
		assert.InEpsilon(t, limit, fill(f, "/big"), 0.03)
		assert.EqualValues(t, 1, f.Put("/small", keyed)[0].GetOffset(), "a repeat stores nothing")
		_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{Namespace: "prj_other", Path: "/s", Events: streamstest.Inputs("a")})
		require.NoError(t, err, "another project")

		f.Restart()
		assert.Less(t, fill(f, "/big"), limit/32, "a new replica finds out")

		drop(f, "/big")
		assert.InEpsilon(t, limit, fill(f, "/small"), 0.03, "the room is there at once")
	})
}

func TestWhatIsOverwrittenCountsOnce(t *testing.T) {
	withQuota(t, func(t *testing.T, f *streamstest.Fixture) {
		write := func(key string) error {
			defer synctest.Wait()
			records := []*streamsv1.Record{{Key: key, Value: make([]byte, limit*2/5)}}
			_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{Namespace: streamstest.Project, Path: "/s", Records: records})
			return err
		}
		for _, key := range strings.Split("aaaaabbbbbc", "") {
			require.NoError(t, write(key))
		}
		assert.True(t, errs.NoRoom(write("d")))
	})
}

func TestAFullProjectPostponesItsWorkAndLosesNone(t *testing.T) {
	withQuota(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(streamstest.Accept)
		f.MustSubscribe("/called", `{"receiver": {"capability": ["r"]}, "eventTypes": ["a"]}`)
		f.MustSubscribe("/from", `{"receiver": {"stream": "/to"}, "maxAttempts": 1, "skipPoison": true}`)
		f.Add("/called", "a")
		_, err := f.Schedule(f.Ctx, &streamsv1.ScheduleRequest{Namespace: streamstest.Project, Path: "/later", Key: "k", Event: streamstest.Inputs("a")[0], AfterMs: new(int64(1000))})
		require.NoError(t, err)
		fill(f, "/big")
		_, err = f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{Namespace: streamstest.Project, Path: "/from", Events: streamstest.Inputs("a"), Essential: true})
		require.NoError(t, err)
		streamstest.Pass(time.Minute)
		assert.Empty(t, f.Events("/to", "a"), "a copy is never essential")
		assert.Equal(t, []string{"a"}, batches())
		assert.Empty(t, f.Events("/later", "a"))
		_, err = f.Unsubscribe(f.Ctx, &streamsv1.UnsubscribeRequest{Namespace: streamstest.Project, Path: "/called", Key: "k"})
		require.NoError(t, err)

		drop(f, "/big")
		streamstest.Pass(time.Minute)
		assert.Len(t, f.Events("/later", "a"), 1)
		assert.Len(t, f.Events("/to", "a"), 1)
	})
}

func TestAFullProjectCanRemoveAndHaltButNotInstall(t *testing.T) {
	withQuota(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Receive(streamstest.Refuse)
		f.MustSubscribe("/a", `{"maxAttempts": 5, "receiver": {"capability": ["c"]}}`)
		f.MustSchedule("/a", `{"afterMs": 3600000}`)
		f.Add("/a", "x")
		fill(f, "/big")
		streamstest.Pass(time.Minute)
		assert.Equal(t, "halted", f.Subscription("/a").GetState())

		_, err := f.TrySchedule("/a", `{"afterMs": 1}`)
		assert.True(t, errs.NoRoom(err))
		_, err = f.Subscribe(f.Ctx, &streamsv1.SubscribeRequest{
			Namespace: streamstest.Project, Path: "/a", Key: "self", Receiver: &streamsv1.Receiver{Stream: "/a"},
		})
		assert.True(t, errs.NoRoom(err), "one that halts at once is refused too: %v", err)
		_, err = f.Resume(f.Ctx, &streamsv1.ResumeRequest{Namespace: streamstest.Project, Path: "/a", Key: "k"})
		assert.True(t, errs.NoRoom(err))
		_, err = f.Unschedule(f.Ctx, &streamsv1.UnscheduleRequest{Namespace: streamstest.Project, Path: "/a", Key: "k"})
		require.NoError(t, err)
		_, err = f.Unsubscribe(f.Ctx, &streamsv1.UnsubscribeRequest{Namespace: streamstest.Project, Path: "/a", Key: "k"})
		require.NoError(t, err)
		assert.Equal(t, "subscription-configured schedule-set x subscription-halted schedule-cancelled subscription-removed", streamstest.TypesOf(f.Events("/a")))
	})
}
