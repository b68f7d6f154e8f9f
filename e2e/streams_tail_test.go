package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

func TestTailsThatJoinABusyStreamMissNothing(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const total = 60
		ctx, writer, reader := bounded(t), p.goSDK(t).Stream("/busy"), p.Via(1).goSDK(t).Stream("/busy")
		var tails sync.WaitGroup
		defer tails.Wait()
		for n := range int64(total) {
			appendTypes(t, writer, "e")
			if n%6 != 0 {
				continue
			}
			tails.Go(func() {
				next := n/2 + 1
				for event, err := range reader.Tail(ctx, client.TailOptions{After: n / 2}) {
					if !assert.NoError(t, err) || !assert.Equal(t, next, event.Offset) || next == total {
						return
					}
					next++
				}
			})
		}
	})
}

func TestATailThatStopsReadingDelaysNoWriter(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const total = 40 // MiB, which is more than all the buffers on the way hold
		ctx, stream := bounded(t), p.goSDK(t).Stream("/flood")
		tail, err := streamsv1.NewStreamsServiceClient(p.Via(1).goClient(t).Conn()).Tail(ctx, &streamsv1.TailRequest{Namespace: p.ID, Path: "/flood"})
		require.NoError(t, err)
		_, err = tail.Recv()
		require.NoError(t, err)
		for range total {
			_, err := stream.Append(ctx, client.EventInput{Type: "e", Payload: strings.Repeat("x", 1<<20-2)})
			require.NoError(t, err)
		}
		for cursor := int64(0); cursor < total; {
			news, err := tail.Recv()
			require.NoError(t, err)
			for _, event := range news.GetEvents() {
				cursor++
				require.Equal(t, cursor, event.GetOffset())
			}
		}
	})
}

func TestSignalsReachCurrentTailsOnly(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, stream := bounded(t), p.Via(1).goSDK(t).Stream("/chat")
		require.NoError(t, stream.Signal(ctx, "token", "too early"))
		appendTypes(t, stream, "asked")
		var got []string
		onSignal := func(s client.Signal) { got = append(got, s.Type+" "+string(s.Payload)) }
		for event, err := range stream.Tail(ctx, client.TailOptions{OnSignal: onSignal}) {
			require.NoError(t, err)
			got = append(got, event.Type)
			if event.Type == "answered" {
				break
			}
			require.NoError(t, stream.Signal(ctx, "token", 1))
			p.Post(t, p.streamURL("/chat")+":signal", `{"type":"token","payload":2}`).OK(t)
			p.Run(t, `async (itx) => itx.streams.get("/chat").signal({ type: "token", payload: 3 })`)
			appendTypes(t, stream, "answered")
		}
		assert.Equal(t, []string{"asked", "token 1", "token 2", "token 3", "answered"}, got)
		assert.Equal(t, []string{"asked", "answered"}, typesOf(eventsIn(t, stream)))
	})
}

func TestAScriptTailsUntilItDisposes(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		seen := p.Run(t, `async (itx) => {
			const stream = itx.streams.get("/feed");
			await stream.append({ type: "a" }, { type: "a" }, { type: "noise" });
			const seen = [];
			{
				const { promise, resolve } = Promise.withResolvers();
				using tail = await stream.tail({ afterOffset: 1, eventTypes: ["a", "end"] }, (events) => {
					seen.push(...events.map((e) => e.offset));
					if (events.at(-1).type === "end") resolve();
				});
				await stream.append({ type: "noise" }, { type: "a" }, { type: "end" });
				await promise;
			}
			// Had the first tail gone on, it would have had an event by the time that another has had two.
			let arrived;
			using witness = await stream.tail({ afterOffset: 6 }, () => arrived());
			for (let i = 0; i < 2; i++) await Promise.all([new Promise((resolve) => (arrived = resolve)), stream.append({ type: "a" })]);
			return seen;
		}`)
		assert.Equal(t, "[2,5,6]", seen.Raw)
	})
}

func TestWaitForEvent(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		stream, url := p.Via(1).goSDK(t).Stream("/job"), p.streamURL("/job")+":waitForEvent"
		waiter := p.runInBackground(bounded(t), `async (itx) => {
			const stream = itx.streams.get("/job");
			const [started] = await stream.append({ type: "started" });
			return stream.waitForEvent({ afterOffset: started.offset, eventTypes: ["done"], timeoutMs: 60000 });
		}`, Object{})
		firstOfType(t, stream, "started")
		appendTypes(t, stream, "progress", "done", "done")
		assert.EqualValues(t, 3, receive(t, waiter).OK(t).Get("result.offset").Int())

		assert.EqualValues(t, 4, p.Post(t, url, Object{"afterOffset": 3, "timeoutMs": 60000}).OK(t).Get("event.offset").Int())
		p.Post(t, url, Object{"eventTypes": []string{"done"}, "timeoutMs": 50}).Fails(t, errs.Timeout, "50 ms")
		p.Post(t, url, Object{}).Fails(t, errs.BadRequest, "timeoutMs")
	})
}
