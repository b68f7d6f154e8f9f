package subscription_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestAConditionThatFailsIsRecorded(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(streamstest.Accept)
		f.MustSubscribe("/a", `{"condition": "payload.total > 100", `+toCapability+"}")
		add := func(payloads ...string) {
			for _, payload := range payloads {
				f.Put("/a", &streamsv1.EventInput{Type: "t", Payload: payload})
				synctest.Wait()
			}
		}
		const bad = `{"total": "500"}`
		add("", `{}`, `[]`, `"text"`)
		assert.Zero(t, f.Subscription("/a").GetSkipped(), "an event that lacks the field is not selected")
		add(bad, bad, bad, bad, `{"total": 5}`, bad, bad, `{"total": 500}`)
		assert.Equal(t, []string{"t"}, batches())
		assert.EqualValues(t, 6, f.Subscription("/a").GetSkipped())
		assert.Contains(t, f.Events("/a", streamstest.Control+"subscription-event-skipped")[0].GetPayload(), "no such overload")

		add(bad, bad, bad, bad, bad, bad)
		assert.Equal(t, "halted", f.Subscription("/a").GetState())
		assert.EqualValues(t, 11, f.Subscription("/a").GetSkipped())
	})
}

func TestSkippingPoisonHaltsAfterAFewInARow(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Receive(streamstest.Refuse)
		f.MustSubscribe("/a", `{"skipPoison": true, "maxAttempts": 1, `+toCapability+"}")
		f.Add("/a", slices.Repeat([]string{"t"}, 20)...)
		status := f.Subscription("/a")
		assert.Equal(t, "halted", status.GetState())
		assert.EqualValues(t, []int64{5, 6}, []int64{status.GetSkipped(), status.GetCursor()})
	})
}

func TestLargeDeliveriesWaitForMemoryAndSmallOnesDoNot(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Deliveries = budget.New(64 << 20).Deliveries // A project has 2 MiB of it.
		f.Restart()
		proceed := make(chan struct{})
		batches := f.Receive(func(_ context.Context, batch string) error {
			if batch == "big" {
				<-proceed
			}
			return nil
		})
		for i := range 20 {
			f.MustSubscribe("/a", fmt.Sprintf(`{"key": "k%d", "eventTypes": ["big"], %s}`, i, toCapability))
		}
		f.MustSubscribe("/b", "{"+toCapability+"}")
		f.Put("/a", streamstest.Sized(200<<10))
		synctest.Wait()
		f.Add("/b", "small")
		assert.Equal(t, []string{"big", "big", "big", "small"}, batches())
		close(proceed)
		synctest.Wait()
		assert.Len(t, batches(), 21)
	})
}

func TestAnAppendWakesOnlyTheSubscriptionsOfItsType(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(streamstest.Accept)
		for i, types := range []string{`"a/b"`, `"a/*", "a/b"`, `"a/b/*"`, `"b*"`} {
			f.MustSubscribe("/a", fmt.Sprintf(`{"key": "k%d", "eventTypes": [%s], %s}`, i, types, toCapability))
		}
		reads := f.Store.Reads.Load()
		f.Add("/a", "a", "c")
		assert.Equal(t, reads, f.Store.Reads.Load())
		assert.Zero(t, f.Subscription("/a").GetLag())
		f.Add("/a", "c", "a/b", "b")
		assert.ElementsMatch(t, []string{"a/b", "a/b", "b"}, batches())
	})
}

func TestAWebhookThatAwaitsApprovalUsesNoAttempts(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.OnInvoke(func(ctx context.Context, _ *registryv1.InvokeRequest) error { return wait.For(ctx, time.Hour) })
		f.Pending = []*egressv1.Approval{{Id: "apr_1", Context: streamstest.Project, Call: &egressv1.Call{Url: "https://held.example/"}}}
		for _, name := range []string{"held", "slow"} {
			f.MustSubscribe("/"+name, `{"maxAttempts": 1, "receiver": {"webhook": "https://`+name+`.example/"}}`)
			f.Add("/"+name, "t")
		}
		streamstest.Pass(70 * time.Second)
		assert.Equal(t, "halted", f.Subscription("/slow").GetState())
		assert.Equal(t, "waiting", f.Subscription("/held").GetState())
		assert.Contains(t, f.Subscription("/held").GetLastError(), "apr_1")
	})
}

func TestARefusedWebhookLeavesNoSigningSecret(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		subscribe := func(key string, outcome func(commit func() error) error) error {
			f.Store.AroundNextCommit(outcome)
			_, err := f.Subscribe(f.Ctx, &streamsv1.SubscribeRequest{
				Namespace: streamstest.Project, Path: "/a", Key: key, Receiver: &streamsv1.Receiver{Webhook: "https://hook.example/"},
			})
			return err
		}
		streamstest.RequireCode(t, errs.LimitExceeded, subscribe("refused", func(func() error) error { return store.ErrFull }))
		assert.Zero(t, f.SigningSecrets.Load())

		streamstest.RequireCode(t, errs.Unavailable, subscribe("unconfirmed", func(commit func() error) error {
			return errors.Join(commit(), errors.New("the connection broke"))
		}))
		assert.Equal(t, "unconfirmed", f.Subscription("/a").GetKey())
		assert.EqualValues(t, 1, f.SigningSecrets.Load(), "a subscription that was stored keeps its secret")
	})
}

func TestAConfinedRootsSubscriptionsAreBoundedOverAllItsStreams(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		subscribe := func(base string, i int) error {
			root := &itxv1.Scope{Project: streamstest.Project, Context: streamstest.Project, Base: base}
			_, err := f.Subscribe(auth.With(f.Ctx, &itxv1.Envelope{Grant: auth.ConfinedTo(root)}), &streamsv1.SubscribeRequest{
				Namespace: streamstest.Project, Path: fmt.Sprint(base, "/", i), Key: "k", Receiver: &streamsv1.Receiver{Run: strings.Repeat("x", 60<<10)},
			})
			return err
		}
		// One record stands for the root's other subscriptions, which leave it room for four of these.
		var others storage.Batch
		installer := &itxv1.Envelope{Grant: auth.ConfinedTo(&itxv1.Scope{Base: "/t"})}
		others.PutWeight(new(storage.RefOf(streamstest.Project, "/t/others")), "", &streamsv1.SubscriptionRecord{Installer: installer}, 48<<20-300<<10)
		require.NoError(t, f.Store.Commit(f.Ctx, &others.Batch))
		taken := 0
		for taken < 10 && subscribe("/t", taken) == nil {
			taken++
		}
		assert.Equal(t, 4, taken)
		streamstest.RequireCode(t, errs.LimitExceeded, subscribe("/t", taken))
		require.NoError(t, subscribe("/neighbour", 0))
		require.NoError(t, f.Deleting("/t/0")())
		require.NoError(t, subscribe("/t", taken))
	})
}
