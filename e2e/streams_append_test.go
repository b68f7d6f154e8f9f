package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// awkwardPayloads are changed by most round trips through a JSON library or a database.
var awkwardPayloads = []string{
	`9007199254740993`,
	`{"z":1,"a":2,"10":3,"2":4,"z":5}`,
	`"\u0000 \ud83d \u00e9 é \/ <&> \u2028 😀"`,
	`[1.0, 1e400, -0, 0.10000000000000000001, 1E+2]`,
	"{ \"spaced\" :\t[ ] }",
	`{"$itx":"live","id":"a.b"}`,
	`[{"\u0024itx":"bytes","base64":"AAE="}]`,
	`null`,
}

func TestPayloadsComeBackByteForByte(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const metadata = `{"b":9007199254740993,"a":"\u0000"}`
		ctx, h, url := bounded(t), p.Via(1).goSDK(t), p.streamURL("/exact")
		stream, inbox := h.Stream("/exact"), provideInbox(t, h, "inbox", nil)
		for _, payload := range awkwardPayloads {
			p.Post(t, url+":append", `{"events":[{"type":"e","payload":`+payload+`,"metadata":`+metadata+`}]}`).OK(t)
			_, err := p.Streams().Append(ctx, &streamsv1.AppendRequest{
				Namespace: p.ID, Path: "/exact", Events: []*streamsv1.EventInput{{Type: "e", Payload: payload, Metadata: metadata}},
			})
			require.NoError(t, err)
			_, err = stream.Append(ctx, client.EventInput{Type: "e", Payload: client.JSON(payload), Metadata: client.JSON(metadata)})
			require.NoError(t, err)
		}
		for key, receiver := range map[string]*client.Receiver{"copy": {Stream: "/copied"}, "call": toCapability("inbox")} {
			subscribeTo(t, stream, client.Subscription{Key: key, Receiver: receiver, Types: []string{"e"}, After: new(int64(0))})
		}
		awaitSubscription(t, stream, "copy", "idle")

		rest, sdk, copies, sse := p.Get(t, url).OK(t), eventsIn(t, stream), eventsIn(t, h.Stream("/copied")), p.sentEvents(t, url)
		grpc, err := p.Streams().Read(ctx, &streamsv1.ReadRequest{Namespace: p.Slug, Path: "exact"})
		require.NoError(t, err)
		require.Len(t, copies, 3*len(awkwardPayloads))
		for i, copied := range copies {
			want, called := awkwardPayloads[i/3]+metadata, receive(t, inbox)
			assert.Equal(t, want, rest.Get(fmt.Sprint("events.", i, ".payload")).Raw+rest.Get(fmt.Sprint("events.", i, ".metadata")).Raw)
			assert.Equal(t, want, grpc.GetEvents()[i].GetPayload()+grpc.GetEvents()[i].GetMetadata())
			assert.EqualValues(t, want, sdk[i].Payload+sdk[i].Metadata)
			assert.EqualValues(t, want, copied.Payload+copied.Metadata)
			assert.EqualValues(t, want, called.Payload+called.Metadata)
			assert.Contains(t, receive(t, sse).data, `"payload":`+awkwardPayloads[i/3]+`,"metadata":`+metadata)
		}
	})
}

func TestAScriptsPayloadsAreData(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		result := p.Run(t, `async (itx) => {
			const stream = itx.streams.get("/data");
			await stream.append({ type: "e", payload: { z: 9007199254740993n, a: "\0", tag: { $itx: "live", id: "a.b" }, at: new Date(0) } });
			const [{ payload }] = await stream.getEvents();
			const refused = await stream.append({ type: "e", payload: () => 1 }).catch((e) => e.code);
			return [typeof payload.tag, Object.keys(payload.tag), refused];
		}`)
		assert.JSONEq(t, `["object", ["$itx", "id"], "BAD_REQUEST"]`, result.Raw)
		stored := p.Get(t, p.streamURL("/data")).OK(t).Get("events.#.payload").Raw
		assert.Equal(t, `[{"z":9007199254740993,"a":"\u0000","tag":{"$itx":"live","id":"a.b"},"at":"1970-01-01T00:00:00.000Z"}]`, stored) //nolint:testifylint // Byte for byte.
	})
}

func TestAnIdempotencyKeyHoldsAcrossDoors(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, stream, url := bounded(t), p.Via(1).goSDK(t).Stream("/once"), p.streamURL("/once")
		const body = `{"events":[{"type":"paid","payload":{"n":1},"idempotencyKey":"k"}]}`
		var racers sync.WaitGroup
		replies := make([]Reply, 8)
		for i := range replies {
			racers.Go(func() { replies[i], _ = p.Via(i).Send(ctx, "POST", url+":append", body) }) // No reply has no status.
		}
		racers.Wait()
		for _, reply := range replies {
			assert.Equal(t, replies[0].Body, reply.OK(t).Body)
		}

		events, err := stream.Append(ctx, client.EventInput{Type: "new"}, client.EventInput{Type: "paid", Payload: Object{"n": 1}, IdempotencyKey: "k"})
		require.NoError(t, err)
		assert.Equal(t, []int64{2, 1}, []int64{events[0].Offset, events[1].Offset})
		repeated := p.Run(t, `async (itx) => itx.streams.get("/once").append({ type: "paid", payload: { n: 1 }, idempotencyKey: "k" })`)
		assert.JSONEq(t, replies[0].Get("events").Raw, repeated.Raw)

		_, err = stream.Append(ctx, client.EventInput{Type: "lost"}, client.EventInput{Type: "paid", Payload: Object{"n": 2}, IdempotencyKey: "k"})
		requireCode(t, err, errs.Conflict, `"k"`, "offset 1")
		assert.Equal(t, []string{"paid", "new"}, typesOf(eventsIn(t, stream)))
		assert.EqualValues(t, 1, p.Post(t, p.streamURL("/other")+":append", body).OK(t).Get("events.0.offset").Int(), "a key belongs to its stream")
	})
}

func TestOneWriterWinsAnExpectedOffset(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, streams := bounded(t), []*client.Stream{p.goSDK(t).Stream("/cas"), p.Via(1).goSDK(t).Stream("/cas")}
		for offset := int64(1); offset < 10; offset += 2 {
			var racers sync.WaitGroup
			var winners atomic.Int32
			for i := range 8 {
				racers.Go(func() {
					if _, err := streams[i%2].Append(ctx, client.EventInput{Type: "a", Offset: offset}, client.EventInput{Type: "b"}); err == nil {
						winners.Add(1)
					} else {
						assert.Equal(t, client.Conflict, client.CodeOf(err))
					}
				})
			}
			racers.Wait()
			require.EqualValues(t, 1, winners.Load())
		}
		late := p.Post(t, p.streamURL("/cas")+":append", `{"events":[{"type":"x"},{"type":"y","offset":13}]}`).Fails(t, errs.Conflict, "13")
		assert.EqualValues(t, 12, late.Get("details.offset").Int())
		assert.Equal(t, "CONFLICT", p.Run(t, `async (itx) => itx.streams.get("/cas").append({ type: "x", offset: 1 }).catch((e) => e.code)`).String())
		assert.Equal(t, slices.Repeat([]string{"a", "b"}, 5), typesOf(eventsIn(t, streams[0])))
	})
}

func TestABadAppendNamesItsFaultAndStoresNothing(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		for second, want := range map[string]struct {
			code errs.Code
			word string
		}{
			`{"type":"a","payload":{]}`:                                   {errs.BadRequest, "malformed JSON"},
			`{"type":"a","paylod":1}`:                                     {errs.BadRequest, "events[1].paylod"},
			`{"type":"a","source":{"kind":"platform"}}`:                   {errs.BadRequest, "events[1].source"},
			`{"payload":1}`:                                               {errs.BadRequest, "events[1].type"},
			`{"type":"a","metadata":[]}`:                                  {errs.BadRequest, "metadata"},
			`{"type":"a","offset":0}`:                                     {errs.BadRequest, "offset"},
			`{"type":"` + controlType + `subscription-removed"}`:          {errs.Forbidden, "platform"},
			`{"type":"a","idempotencyKey":"itx:copy:1"}`:                  {errs.Forbidden, "itx:"},
			`{"type":"a","payload":"` + strings.Repeat("x", 1<<20) + `"}`: {errs.LimitExceeded, "1 MiB"},
			strings.Repeat(`{"type":"a"},`, 10_000) + `{"type":"a"}`:      {errs.LimitExceeded, "10000"},
		} {
			p.Post(t, p.streamURL("/bad")+":append", `{"events":[{"type":"good"},`+second+`]}`).Fails(t, want.code, want.word)
		}
		ctx, h := bounded(t), p.goSDK(t)
		for path, code := range map[string]errs.Code{
			"/a//b": errs.BadRequest, "/a/../b": errs.BadRequest, "/a b": errs.BadRequest, "/a/": errs.BadRequest,
			"/itx": errs.Forbidden, "/a/itx/b": errs.Forbidden, "/secrets/x": errs.Forbidden, "/approvals": errs.Forbidden,
		} {
			_, err := p.Streams().Append(ctx, &streamsv1.AppendRequest{Namespace: p.ID, Path: path, Events: []*streamsv1.EventInput{{Type: "a"}}})
			requireCode(t, err, code, path)
			_, err = h.Stream(path).Append(ctx, client.EventInput{Type: "a"})
			requireCode(t, err, code, path)
		}
		_, err := h.Stream("/bad").Append(ctx, client.EventInput{Type: "a", Payload: client.JSON(`{"open":`)})
		requireCode(t, err, errs.BadRequest, "payload")

		assert.JSONEq(t, `{"events": [], "headOffset": 0}`, p.Get(t, p.streamURL("/bad")).OK(t).Body)
		assert.Equal(t, "[]", p.Get(t, p.streamURL("?prefix=/a")).OK(t).Get("streams").Raw)
		appendTypes(t, h.Stream("/bad"), "the session goes on")
	})
}

func TestAnAppendFromAHandlerIsLikeAnyOther(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		ctx, h := bounded(t), p.goSDK(t)
		_, err := h.Provide(ctx, "log", func(ctx context.Context, path, payload string) ([]client.Event, error) {
			return h.Stream(path).Append(ctx, client.EventInput{Type: "e", Payload: client.JSON(payload)})
		})
		require.NoError(t, err)
		_, err = h.Gate(ctx, client.Gate{Path: []string{"streams", "/gated"}})
		require.NoError(t, err)
		for i, payload := range awkwardPayloads {
			placed := p.Invoke(t, []string{"log"}, "/log", payload).OK(t).Get("result.0")
			assert.Equal(t, []any{int64(i + 1), "member"}, []any{placed.Get("offset").Int(), placed.Get("source.kind").String()})
			assert.EqualValues(t, payload, eventsIn(t, h.Stream("/log"))[i].Payload)
		}
		p.Invoke(t, []string{"log"}, "/log", "{").Fails(t, errs.BadRequest, "malformed JSON")
		p.Invoke(t, []string{"log"}, "/gated", "1").Fails(t, errs.Forbidden)
		p.Invoke(t, []string{"log"}, "/approvals", "1").Fails(t, errs.Forbidden)
		p.Invoke(t, []string{"log"}, p.Deployment.NewProject(t).ID+":/log", "1").Fails(t, errs.NotFound)
	})
}
