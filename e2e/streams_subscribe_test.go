package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestASubscriptionSelectsAndStartsWhereItIsTold(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, h := bounded(t), p.Via(1).goSDK(t)
		stream, inboxes := h.Stream("/orders"), map[string]<-chan client.Event{}
		appendTypes(t, stream, "order/1", "order/2", "noise")
		for _, key := range []string{"beginning", "now", "after", "large"} {
			inboxes[key] = provideInbox(t, h, "to."+key, nil)
		}
		p.Run(t, `async (itx) => {
			const subscribe = (key, more) => itx.streams.get("/orders").subscribe({ key, eventTypes: ["order/*"], receiver: { capability: ["to", key] }, ...more });
			await subscribe("beginning", { start: "beginning" });
			await subscribe("now", {});
			await subscribe("after", { start: { afterOffset: 1 } });
			await subscribe("large", { start: "beginning", condition: "payload.total > 100" });
			await subscribe("beginning", { start: "beginning" });
		}`)
		_, err := stream.Append(ctx, client.EventInput{Type: "order/3", Payload: Object{"total": 100}}, client.EventInput{Type: "order/4", Payload: Object{"total": 100.5}})
		require.NoError(t, err)
		requireNext(t, inboxes["beginning"], "order/1", "order/2", "order/3", "order/4")
		requireNext(t, inboxes["after"], "order/2", "order/3", "order/4")
		requireNext(t, inboxes["now"], "order/3", "order/4")
		requireNext(t, inboxes["large"], "order/4")
		assert.Len(t, eventsIn(t, stream, controlType+"*"), 4, "setting the same one again changes nothing")

		require.NoError(t, stream.Unsubscribe(ctx, "now"))
		appendTypes(t, stream, "order/5")
		requireNext(t, inboxes["after"], "order/5")
		assert.Empty(t, inboxes["now"])
		assert.JSONEq(t, `["after", "beginning", "large"]`, p.Get(t, p.streamURL("/orders")+":subscriptions").OK(t).Get("subscriptions.#.key").Raw)
	})
}

func TestABadSubscriptionIsRefusedWhenItIsSet(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		url := p.streamURL("/refused")
		for rest, word := range map[string]string{
			`"receiver":{"pull":true},"condition":"payload.a >"`:     "CEL",
			`"receiver":{"pull":true},"condition":"paylod.a"`:        "paylod",
			`"receiver":{"pull":true},"condition":"1 + 1"`:           "true or false",
			`"receiver":{"pull":true},"start":"soon"`:                "start",
			`"receiver":{"pull":true},"start":"now","afterOffset":1`: "not both",
			`"receiver":{"pull":true,"stream":"/x"}`:                 "receiver",
			`"receiver":{}`:                                          "receiver",
			`"receiver":{"webhook":"not a URL"}`:                     "URL",
			`"receiver":{"stream":"/a//b"}`:                          "empty segment",
		} {
			p.Post(t, url+":subscribe", `{"key":"k",`+rest+`}`).Fails(t, errs.BadRequest, word)
		}
		p.Post(t, url+":subscribe", `{"key":"k","receiver":{"stream":"/approvals"}}`).Fails(t, errs.Forbidden)
		p.Post(t, url+":resume", `{"key":"k"}`).Fails(t, errs.NotFound, `"k"`)
		assert.Zero(t, p.Get(t, url).OK(t).Get("headOffset").Int())
	})
}

func TestAFailingReceiverHaltsUntilItIsResumed(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		ctx, h := bounded(t), p.goSDK(t)
		var mended atomic.Bool
		var attempts atomic.Int32
		stream, inbox := h.Stream("/jobs"), provideInbox(t, h, "worker", func(context.Context, []client.Event) error {
			attempts.Add(1)
			if !mended.Load() {
				return errors.New("the disk is full")
			}
			return nil
		})
		subscribeTo(t, stream, client.Subscription{Key: "k", Receiver: toCapability("worker"), MaxAttempts: 3})
		appendTypes(t, stream, "a", "b")
		assert.Contains(t, firstOfType(t, stream, controlType+"subscription-halted").Payload, "the disk is full")
		shown := p.Run(t, `async (itx) => itx.streams.get("/jobs").subscriptions()`).Get("0")
		assert.JSONEq(t, `["halted", 1, 3, 3]`, shown.Get("[state,cursor,lag,attempts]").Raw)
		assert.Contains(t, shown.Get("lastError").String(), "the disk is full")
		subscribeTo(t, h.Stream("/idle"), client.Subscription{Key: "k", Receiver: toCapability("worker")})
		haltedUnder := func(c Caller, query string) string {
			return c.Get(t, "/v1/streams/"+p.ID+"?halted=true"+query).OK(t).Get("streams.#.[path,halted]").Raw
		}
		assert.JSONEq(t, `[["/jobs", 1]]`, haltedUnder(p.Via(1), ""))
		assert.JSONEq(t, `[]`, haltedUnder(p.Caller, "&prefix=/idle"))
		assert.JSONEq(t, `[]`, haltedUnder(p.Caller, "&after=/jobs"))

		appendTypes(t, stream, "c")
		assert.EqualValues(t, 3, attempts.Load())
		mended.Store(true)
		p.Run(t, `async (itx) => itx.streams.get("/jobs").resume("k")`)
		requireNext(t, inbox, "a", "b", "c")
		assert.Empty(t, awaitSubscription(t, stream, "k", "idle").GetLastError())

		p.Run(t, `async (itx) => itx.streams.get("/jobs").seek("k", 2)`)
		requireNext(t, inbox, "b", "c")
		requireCode(t, stream.Seek(ctx, "k", 100), errs.BadRequest, "100")
	})
}

func TestAPoisonEventIsSkippedAlone(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		h := p.goSDK(t)
		stream, inbox := h.Stream("/jobs"), provideInbox(t, h, "worker", func(_ context.Context, events []client.Event) error {
			if slices.Contains(typesOf(events), "poison") {
				panic("cannot parse it")
			}
			return nil
		})
		subscribeTo(t, stream, client.Subscription{Key: "k", Receiver: toCapability("worker"), MaxAttempts: 2, SkipPoison: true})
		poison := appendTypes(t, stream, "a", "poison", "b")[1]
		requireNext(t, inbox, "a", "b")
		awaitSubscription(t, stream, "k", "idle")
		skipped := eventsIn(t, stream, controlType+"subscription-event-skipped")
		require.Len(t, skipped, 1)
		assert.Contains(t, skipped[0].Payload, fmt.Sprint(`"cursor":`, poison.Offset))
		assert.Contains(t, skipped[0].Payload, "cannot parse it")
	})
}

func TestAHungReceiverDelaysNoOtherAndCannotUndoASeek(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		ctx, h := bounded(t), p.goSDK(t)
		hanging, release := make(chan struct{}), make(chan struct{})
		stream, quick := h.Stream("/jobs"), provideInbox(t, h, "quick", nil)
		slow := provideInbox(t, h, "slow", func(_ context.Context, events []client.Event) error {
			if len(events) == 1 && events[0].Type == "job/2" {
				close(hanging)
				<-release
			}
			return nil
		})
		appendTypes(t, stream, "job/1")
		for _, key := range []string{"slow", "quick"} {
			subscribeTo(t, stream, client.Subscription{Key: key, Receiver: toCapability(key), Types: []string{"job/*"}})
		}
		appendTypes(t, stream, "job/2")
		receive(t, hanging)
		appendTypes(t, stream, "job/3")
		requireNext(t, quick, "job/2", "job/3")

		require.NoError(t, stream.Seek(ctx, "slow", 0))
		requireNext(t, slow, "job/1", "job/2", "job/3")
		cursor := awaitSubscription(t, stream, "slow", "idle").GetCursor()
		close(release)
		requireNext(t, slow, "job/2")
		assert.Equal(t, cursor, awaitSubscription(t, stream, "slow", "idle").GetCursor())
	})
}

func TestAnOfflineLiveReceiverIsWaitedFor(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		laptop, stream := p.Via(1).goClient(t), p.goSDK(t).Stream("/mail")
		inbox := provideInbox(t, laptop.Context(p.ID), "laptop", nil)
		subscribeTo(t, stream, client.Subscription{Key: "k", Receiver: toCapability("laptop"), MaxAttempts: 1})
		appendTypes(t, stream, "first")
		requireNext(t, inbox, "first")
		awaitSubscription(t, stream, "k", "idle")

		require.NoError(t, laptop.Close())
		p.awaitField(t, "", `capabilities.#(connected==false).name`)
		appendTypes(t, stream, "second", "third")
		waiting := awaitSubscription(t, stream, "k", "waiting")
		assert.Equal(t, []int64{0, 2}, []int64{int64(waiting.GetAttempts()), waiting.GetLag()})
		requireNext(t, provideInbox(t, p.goSDK(t), "laptop", nil), "second", "third")
	})
}

func TestAReceiverThatFeedsItsSubscriptionIsStopped(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		h := p.goSDK(t)
		bySDK := h.Stream("/sdk")
		provideInbox(t, h, "again", func(ctx context.Context, _ []client.Event) error {
			_, err := bySDK.Append(ctx, client.EventInput{Type: "ping"})
			return err
		})
		subscribeTo(t, bySDK, client.Subscription{Key: "k", Receiver: toCapability("again")})
		appendTypes(t, bySDK, "ping")
		assert.Contains(t, firstOfType(t, bySDK, controlType+"subscription-halted").Payload, "feeds itself")
		assert.Len(t, eventsIn(t, bySDK, "ping"), 17)

		byScript := p.Run(t, `async (itx) => {
			const stream = itx.streams.get("/script");
			await itx.provideCapability({ name: "echo", capability: () => stream.append({ type: "ping" }) });
			await stream.subscribe({ key: "k", receiver: { capability: ["echo"] } });
			await stream.append({ type: "ping" });
			return stream.waitForEvent({ afterOffset: 0, eventTypes: [vars.halted], timeoutMs: 50000 });
		}`, Object{"halted": controlType + "subscription-halted"})
		assert.Contains(t, byScript.Get("payload.reason").String(), "feeds itself")

		own := subscribeTo(t, h.Stream("/copy"), client.Subscription{Key: "k", Receiver: &client.Receiver{Stream: "/copy"}}).GetSubscription()
		assert.Equal(t, "halted", own.GetState())
		assert.Contains(t, own.GetLastError(), "feeds itself")
	})
}

func TestIdleSubscriptionsCauseNoStoreReads(t *testing.T) {
	t.Parallel()
	isolated(t, singleShape, topology.Config{}, func(t *testing.T, p *Project) {
		ctx, h := t.Context(), p.goSDK(t)
		var subscribers errgroup.Group
		subscribers.SetLimit(128)
		for i := range 10_000 {
			subscribers.Go(func() error {
				_, err := h.Stream(fmt.Sprint("/idle/", i%100)).Subscribe(ctx, client.Subscription{
					Key: fmt.Sprint(i), Types: []string{"rare"}, Receiver: toCapability("absent"),
				})
				return err
			})
		}
		require.NoError(t, subscribers.Wait())
		counts := func() (counts [2]float64) {
			for _, replica := range p.Deployment.Running("streams") {
				for i, name := range []string{"itx_store_reads_total", "itx_store_commits_total"} {
					n, err := replica.Metric(ctx, name)
					require.NoError(t, err)
					counts[i] += n
				}
			}
			return counts
		}
		// A stream leaves the index of due work two seconds after its last delivery, so a quiet spell must be longer than that.
		var before [2]float64
		for after, giveUp := counts(), time.Now().Add(waitLimit); after != before; after = counts() {
			require.True(t, time.Now().Before(giveUp), "the store is still in use: %v and then %v", before, after)
			before = after
			time.Sleep(2500 * time.Millisecond)
		}

		p.Post(t, p.streamURL("/idle/0")+":append", `{"events":[{"type":"common"}]}`).OK(t)
		assert.Zero(t, counts()[0]-before[0], "an event that none selects is not read back")
		assert.Positive(t, counts()[1]-before[1])
	})
}
