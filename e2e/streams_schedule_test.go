package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestSchedulesFireAreListedAndAreCancelled(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, stream, url := bounded(t), p.Via(1).goSDK(t).Stream("/clock"), p.streamURL("/clock")
		at, err := stream.Schedule(ctx, client.Schedule{Key: "at", Event: client.EventInput{Type: "at"}, At: time.Now().Add(300 * time.Millisecond)})
		require.NoError(t, err)
		p.Post(t, url+":schedule", `{"key":"after","afterMs":100,"event":{"type":"after","payload":9007199254740993}}`).OK(t)
		p.Run(t, `async (itx) => {
			const stream = itx.streams.get("/clock");
			await stream.schedule({ key: "cron", cron: "* * * * * *", event: { type: "tick" } });
			await stream.schedule({ key: "far", at: new Date("2100-01-01T00:00:00Z"), event: { type: "far" } });
		}`)

		assert.False(t, firstOfType(t, stream, "at").CreatedAt.Before(at.GetNextAt().AsTime()))
		after := firstOfType(t, stream, "after")
		assert.EqualValues(t, []string{"9007199254740993", "member"}, []string{string(after.Payload), after.Source.GetKind()})
		_, err = stream.WaitFor(ctx, client.Selector{After: firstOfType(t, stream, "tick").Offset, Types: []string{"tick"}})
		require.NoError(t, err)
		assert.JSONEq(t, `["cron", "far"]`, p.Get(t, url+":schedules").OK(t).Get("schedules.#.key").Raw)

		require.NoError(t, stream.Unschedule(ctx, "cron"))
		cancelled := firstOfType(t, stream, controlType+"schedule-cancelled")
		p.Post(t, url+":waitForEvent", Object{"afterOffset": cancelled.Offset, "timeoutMs": 1500}).Fails(t, errs.Timeout)
		assert.Len(t, eventsIn(t, stream, "at", "after", "far"), 2)
		assert.JSONEq(t, `["2100-01-01T00:00:00.000Z"]`, p.Run(t, `async (itx) => itx.streams.get("/clock").schedules()`).Get("#.nextAt").Raw)

		p.Post(t, url+":schedule", `{"key":"k","cron":"often","event":{"type":"e"}}`).Fails(t, errs.BadRequest, "often")
		p.Post(t, url+":schedule", `{"key":"k","at":"2100-01-01 09:00","event":{"type":"e"}}`).Fails(t, errs.BadRequest, "zone")
		p.Post(t, url+":schedule", `{"key":"k","event":{"type":"e"}}`).Fails(t, errs.BadRequest, "afterMs")
	})
}

// Nothing touches the source stream after the crash, so only the index of due work can bring it back.
func TestPendingWorkIsDoneAfterACrash(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{}, func(t *testing.T, p *Project) {
		h := p.goSDK(t)
		subscribeTo(t, h.Stream("/timers"), client.Subscription{Key: "k", Types: []string{"alarm"}, Receiver: &client.Receiver{Stream: "/rung"}})
		subscribeTo(t, h.Stream("/mail"), client.Subscription{Key: "k", Receiver: toCapability("later"), MaxAttempts: 1000})
		appendTypes(t, h.Stream("/mail"), "letter")
		awaitSubscription(t, h.Stream("/mail"), "k", "retrying")
		_, err := h.Stream("/timers").Schedule(bounded(t), client.Schedule{Key: "k", Event: client.EventInput{Type: "alarm"}, After: time.Second})
		require.NoError(t, err)

		p.Deployment.crashService(t, "streams")
		firstOfType(t, h.Stream("/rung"), "alarm")
		requireNext(t, provideInbox(t, h, "later", nil), "letter")
		assert.Len(t, eventsIn(t, h.Stream("/timers"), "alarm"), 1)
	})
}
