package streams_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

func (f *fixture) trySchedule(path, fields string) (*streamsv1.Schedule, error) {
	request := &streamsv1.ScheduleRequest{Namespace: project, Path: path, Key: "k", Event: inputs("tick")[0]}
	require.NoError(f.t, apijson.Unmarshal([]byte(fields), request))
	reply, err := f.Schedule(f.ctx, request)
	return reply.GetSchedule(), err
}

func (f *fixture) schedule(path, fields string) *streamsv1.Schedule {
	f.t.Helper()
	schedule, err := f.trySchedule(path, fields)
	require.NoError(f.t, err)
	return schedule
}

// ticks returns the times of a stream's ticks. A bubble's clock starts at midnight on 1 January 2000.
func (f *fixture) ticks(path string) (times []string) {
	for _, event := range f.read(path, "tick") {
		times = append(times, event.GetCreatedAt().AsTime().Format("04:05"))
	}
	return times
}

func TestSchedulesFireOnTimeAndOnceAcrossARestart(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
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
			f.schedule(paths[fields], fields)
		}
		pass(70 * time.Second)
		f.Restart()
		pass(80 * time.Second)
		for fields, times := range want {
			assert.Equal(t, times, f.ticks(paths[fields]), fields)
		}
	})
}

func TestAScheduleIsReplacedOrCancelledByItsKey(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.schedule("/a", `{"afterMs": 1000}`)
		f.schedule("/a", `{"afterMs": 5000}`)
		f.schedule("/a", `{"key": "cancelled", "afterMs": 2000}`)
		_, err := f.Unschedule(f.ctx, &streamsv1.UnscheduleRequest{Namespace: project, Path: "/a", Key: "cancelled"})
		require.NoError(t, err)
		pass(time.Minute)
		assert.Equal(t, []string{"00:05"}, f.ticks("/a"))
		left, err := f.ListSchedules(f.ctx, &streamsv1.ListSchedulesRequest{Namespace: project, Path: "/a"})
		require.NoError(t, err)
		assert.Empty(t, left.GetSchedules())
	})
}

func TestAScheduleWhoseKeyIsTakenEndsAndSaysWhy(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.schedule("/a", `{"afterMs": 1000, "event": {"type": "tick", "idempotencyKey": "taken"}}`)
		f.put("/a", keyed("taken", "1"))
		pass(time.Minute)
		assert.Equal(t, "schedule-set t schedule-cancelled", typesOf(f.read("/a")))
		assert.Contains(t, f.read("/a")[2].GetPayload(), "CONFLICT")
	})
}

func TestCronHonoursItsZone(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		next := f.schedule("/a", `{"cron": "CRON_TZ=America/New_York 0 9 * * *"}`).GetNextAt().AsTime()
		assert.Equal(t, time.Date(2000, 1, 1, 14, 0, 0, 0, time.UTC), next)
	})
}

func TestBadSchedulesStoreNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for _, fields := range []string{
			`{}`, `{"afterMs": 1, "cron": "@daily"}`, `{"afterMs": -1}`,
			`{"cron": "tomorrow"}`, `{"cron": "0 0 30 2 *"}`, `{"cron": "TZ=Nowhere * * * * *"}`, `{"cron": "TZ="}`, `{"cron": " "}`,
			`{"cron": "@daily", "event": {"type": "t", "idempotencyKey": "k"}}`,
			`{"afterMs": 1, "event": {"type": "t", "offset": 1}}`,
		} {
			_, err := f.trySchedule("/a", fields)
			assert.True(t, errs.Is(err, errs.BadRequest), "%s: %v", fields, err)
		}
		assert.Empty(t, f.storedKeys())
	})
}
