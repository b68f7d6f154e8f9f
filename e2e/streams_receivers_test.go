package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/errs"
)

type hookRequest struct {
	header http.Header
	body   []byte
}

// newWebhook starts a server that answers its first requests with some statuses, and the rest with 204.
func newWebhook(t *testing.T, statuses ...int) (url string, _ <-chan hookRequest) {
	requests := make(chan hookRequest, 100)
	var served atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		status := http.StatusNoContent
		if n := int(served.Add(1)); n <= len(statuses) {
			status = statuses[n-1]
		}
		requests <- hookRequest{r.Header, body}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func (r hookRequest) verified(t *testing.T, secret string) []client.Event {
	t.Helper()
	verifier, err := standardwebhooks.NewWebhook(secret)
	require.NoError(t, err)
	require.NoError(t, verifier.Verify(r.body, r.header))
	require.Error(t, verifier.Verify(append(r.body, ' '), r.header))
	var batch delivered
	require.NoError(t, json.Unmarshal(r.body, &batch))
	return batch.Events
}

func TestAWebhookIsSignedAndRetriedUnderOneID(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, h := bounded(t), p.goSDK(t)
		url, requests := newWebhook(t, http.StatusInternalServerError, http.StatusTemporaryRedirect)
		const subscribe = `async (itx) => itx.streams.get("/orders").subscribe({ key: "k", receiver: { webhook: vars.url + "/hook/private" } })`
		secret := p.Run(t, subscribe, Object{"url": url}).Get("signingSecret").String()
		assert.False(t, p.Run(t, subscribe, Object{"url": url}).Get("signingSecret").Exists())

		// What looks like a placeholder in an event is data.
		require.NoError(t, h.SetSecret(ctx, client.Secret{Path: "/secrets/key", Material: "never sent", Origins: []string{url}}))
		payloads := append([]string{`"getSecret(\"/secrets/key\")"`, `"getSecret('/secrets/missing')"`}, awkwardPayloads...)
		var inputs []client.EventInput
		for _, payload := range payloads {
			inputs = append(inputs, client.EventInput{Type: "e", Payload: client.JSON(payload)})
		}
		stream := h.Stream("/orders")
		_, err := stream.Append(ctx, inputs...)
		require.NoError(t, err)
		ids := map[string]bool{}
		for range 3 {
			request := receive(t, requests)
			ids[request.header.Get("Webhook-Id")] = true
			events := request.verified(t, secret)
			require.Len(t, events, len(payloads))
			for i, payload := range payloads {
				assert.EqualValues(t, payload, events[i].Payload)
			}
		}
		assert.Len(t, ids, 1)
		appendTypes(t, stream, "next")
		next := receive(t, requests)
		assert.Equal(t, []string{"next"}, typesOf(next.verified(t, secret)))
		assert.NotContains(t, ids, next.header.Get("Webhook-Id"))

		journal := p.Get(t, p.streamURL("/orders")).OK(t).Body
		assert.NotContains(t, journal, secret)
		assert.NotContains(t, journal, "/hook/private")
		require.NoError(t, stream.Unsubscribe(ctx, "k"))
		left, err := client.Collect(h.Secrets(ctx))
		require.NoError(t, err)
		assert.Len(t, left, 1, "the signing secret goes with its subscription")
	})
}

func TestAWebhookMayUseAGivenSecretAndObeysEgress(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const secret = "whsec_dGhlIHNpZ25pbmcga2V5IG9mIGEgdGVzdA=="
		h := p.goSDK(t)
		url, requests := newWebhook(t)
		require.NoError(t, h.SetSecret(bounded(t), client.Secret{Path: "/secrets/hook", Material: secret, Origins: []string{url}}))
		stream := h.Stream("/orders")
		subscribeTo(t, stream, client.Subscription{Key: "k", Receiver: &client.Receiver{Webhook: url, Secret: "/secrets/hook"}, MaxAttempts: 1})
		appendTypes(t, stream, "sent")
		assert.Equal(t, []string{"sent"}, typesOf(receive(t, requests).verified(t, secret)))

		p.Run(t, `async (itx) => itx.egress.setRules([{ key: "quiet", match: { methods: ["POST"] }, verdict: "deny" }])`)
		appendTypes(t, stream, "denied")
		assert.Contains(t, awaitSubscription(t, stream, "k", "halted").GetLastError(), "FORBIDDEN")
		assert.Empty(t, requests)
	})
}

func TestAPulledBatchComesUntilItIsAcknowledged(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, stream, url := bounded(t), p.Via(1).goSDK(t).Stream("/queue"), p.streamURL("/queue")
		p.Post(t, url+":subscribe", `{"key":"k","receiver":{"pull":true},"batchSize":2}`).OK(t)
		assert.Equal(t, "[]", p.Post(t, url+":pull", `{"key":"k","waitMs":20}`).OK(t).Get("events").Raw)
		waiter := p.runInBackground(ctx, `async (itx) => itx.streams.get("/queue").pull("k", { waitMs: 50000 })`, Object{})
		appendTypes(t, stream, "a", "b", "c")
		assert.JSONEq(t, `["a", "b"]`, receive(t, waiter).OK(t).Get("result.events.#.type").Raw)

		again := p.Post(t, url+":pull", `{"key":"k"}`).OK(t)
		assert.JSONEq(t, `["a", "b"]`, again.Get("events.#.type").Raw)
		for range 2 {
			p.Post(t, url+":ack", Object{"key": "k", "receipt": again.Get("receipt").String()}).OK(t)
		}
		late, err := stream.Pull(ctx, "k", 0)
		require.NoError(t, err)
		assert.Equal(t, []string{"c"}, typesOf(late.Events))

		require.NoError(t, stream.Seek(ctx, "k", 0))
		requireCode(t, stream.Ack(ctx, "k", late.Receipt), errs.Conflict, "pull again")
		requireCode(t, stream.Ack(ctx, "k", "made up"), errs.BadRequest, "receipt")
		var consumed []string
		enough := errors.New("enough")
		require.ErrorIs(t, stream.Consume(ctx, "k", func(_ context.Context, events []client.Event) error {
			consumed = append(consumed, typesOf(events)...)
			if len(consumed) < 3 {
				return nil
			}
			return enough
		}), enough)
		assert.Equal(t, []string{"a", "b", "c"}, consumed)
		assert.EqualValues(t, 3, awaitSubscription(t, stream, "k", "active").GetCursor(), "a batch that failed is not acknowledged")
	})
}

func TestACopyIsMadeOnceAndSaysWhereItIsFrom(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		h := p.goSDK(t)
		from, to := h.Stream("/from"), h.Stream("/to")
		original := appendTypes(t, from, "a", "b")[1]
		subscribeTo(t, to, client.Subscription{Key: "other", Receiver: &client.Receiver{Pull: true}})
		subscribeTo(t, from, client.Subscription{Key: "other", Receiver: &client.Receiver{Pull: true}})
		require.NoError(t, from.Unsubscribe(bounded(t), "other"))
		subscribeTo(t, from, client.Subscription{Key: "k", Receiver: &client.Receiver{Stream: "/to"}, After: new(int64(0))})
		awaitSubscription(t, from, "k", "idle")
		require.NoError(t, from.Seek(bounded(t), "k", 0))
		appendTypes(t, from, "c")
		firstOfType(t, to, "c")

		copies := eventsIn(t, to)[1:]
		require.Equal(t, []string{"a", "b", controlType + "subscription-configured", controlType + "subscription-removed", "c"}, typesOf(copies))
		source := copies[1].Source.GetCopiedFrom()
		assert.Equal(t, []any{p.ID, "/from", int64(2), "b", original.CreatedAt},
			[]any{source.GetNamespace(), source.GetPath(), source.GetOffset(), source.GetType(), source.GetCreatedAt().AsTime()})
		awaitSubscription(t, to, "other", "active") // The copied removal of a subscription with the same key did not remove this one.

		elsewhere := p.Deployment.NewProject(t)
		p.Admin().Post(t, p.streamURL("/from")+":subscribe", Object{"key": "out", "receiver": Object{"stream": elsewhere.Slug + ":/to"}}).Fails(t, errs.NotFound, "own project")
	})
}

func TestACycleOfCopiesIsCut(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		h, ring := p.goSDK(t), []string{"/a", "/b", "/c"}
		for i, path := range ring {
			subscribeTo(t, h.Stream(path), client.Subscription{Key: "next", Types: []string{"from *"}, Receiver: &client.Receiver{Stream: ring[(i+1)%3]}})
		}
		for _, path := range ring {
			appendTypes(t, h.Stream(path), "from "+path)
		}
		assert.Equal(t, []string{"/a"}, firstOfType(t, h.Stream("/c"), "from /a").Source.GetCopiedFrom().GetVia())
		for _, path := range append(ring, ring...) {
			awaitSubscription(t, h.Stream(path), "next", "idle")
		}
		for _, path := range ring {
			assert.ElementsMatch(t, []string{"from /a", "from /b", "from /c"}, typesOf(eventsIn(t, h.Stream(path), "from *")), path)
		}
	})
}
