package schedule_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/streamstest"
)

// ticks returns the times of a stream's ticks. A bubble's clock starts at midnight on 1 January 2000.
func ticks(f *streamstest.Fixture, path string) (times []string) {
	for _, event := range f.Events(path, "tick") {
		times = append(times, event.GetCreatedAt().AsTime().Format("04:05"))
	}
	return times
}

func TestSchedulesFireOnTimeAndOnceAcrossARestart(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		want := map[string][]string{
			`{"afterMs": 0}`:                      {"00:00"},
			`{"afterMs": 90000}`:                  {"01:30"},
			`{"at": "2000-01-01T01:00:20+01:00"}`: {"00:20"},
			`{"at": "1960-01-01T00:00:00Z"}`:      {"00:00"},
			`{"at": "9999-01-01T00:00:00Z"}`:      nil,
			`{"cron": "* * * * *"}`:               {"01:00", "02:00"},
			`{"cron": "15 * * * * *"}`:            {"00:15", "01:15", "02:15"},
		}
		paths := map[string]string{}
		for fields := range want {
			paths[fields] = "/" + string(rune('a'+len(paths)))
			f.MustSchedule(paths[fields], fields)
		}
		streamstest.Pass(70 * time.Second)
		f.Restart()
		streamstest.Pass(80 * time.Second)
		for fields, times := range want {
			assert.Equal(t, times, ticks(f, paths[fields]), fields)
		}
	})
}

func TestAScheduleIsReplacedOrCancelledByItsKey(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.MustSchedule("/a", `{"afterMs": 1000}`)
		f.MustSchedule("/a", `{"afterMs": 5000}`)
		f.MustSchedule("/a", `{"key": "cancelled", "afterMs": 2000}`)
		_, err := f.Unschedule(f.Ctx, &streamsv1.UnscheduleRequest{Namespace: streamstest.Project, Path: "/a", Key: "cancelled"})
		require.NoError(t, err)
		streamstest.Pass(time.Minute)
		assert.Equal(t, []string{"00:05"}, ticks(f, "/a"))
		left, err := f.ListSchedules(f.Ctx, &streamsv1.ListSchedulesRequest{Namespace: streamstest.Project, Path: "/a"})
		require.NoError(t, err)
		assert.Empty(t, left.GetSchedules())
	})
}

func TestAScheduleWhoseKeyIsTakenEndsAndSaysWhy(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.MustSchedule("/a", `{"afterMs": 1000, "event": {"type": "tick", "idempotencyKey": "taken"}}`)
		f.Put("/a", streamstest.Keyed("taken", "1"))
		streamstest.Pass(time.Minute)
		assert.Equal(t, "schedule-set t schedule-cancelled", streamstest.TypesOf(f.Events("/a")))
		assert.Contains(t, f.Events("/a")[2].GetPayload(), "CONFLICT")
	})
}

func TestCronHonoursItsZone(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		next := f.MustSchedule("/a", `{"cron": "CRON_TZ=America/New_York 0 9 * * *"}`).GetNextAt().AsTime()
		assert.Equal(t, time.Date(2000, 1, 1, 14, 0, 0, 0, time.UTC), next)
	})
}

func TestBadSchedulesStoreNothing(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		for _, fields := range []string{
			`{}`, `{"afterMs": 1, "cron": "@daily"}`, `{"afterMs": -1}`,
			`{"cron": "tomorrow"}`, `{"cron": "0 0 30 2 *"}`, `{"cron": "TZ=Nowhere * * * * *"}`, `{"cron": "TZ="}`, `{"cron": " "}`,
			`{"cron": "@daily", "event": {"type": "t", "idempotencyKey": "k"}}`,
			`{"afterMs": 1, "event": {"type": "t", "offset": 1}}`,
		} {
			_, err := f.TrySchedule("/a", fields)
			assert.True(t, errs.Is(err, errs.BadRequest), "%s: %v", fields, err)
		}
		assert.Empty(t, f.StoredKeys())
	})
}
