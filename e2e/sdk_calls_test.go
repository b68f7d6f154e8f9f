package e2e

import (
	"context"
	"errors"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/client"
)

type order struct {
	Item  string `json:"item"`
	Cents int64  `json:"cents"`
}

type receipt struct {
	Item   string    `json:"item"`
	At     time.Time `json:"at"`
	Serial *big.Int  `json:"serial"`
	Stamp  []byte    `json:"stamp"`
}

var soldAt = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

type till struct {
	sync.Mutex
	Takings int64
	waiting chan context.Context
}

func (s *till) Sell(o order) (receipt, error) {
	if o.Item != "tea" {
		return receipt{}, client.NotFound.Errorf("we have no %s", o.Item)
	}
	s.Lock()
	defer s.Unlock()
	s.Takings += o.Cents
	return receipt{o.Item, soldAt, new(big.Int).Lsh(big.NewInt(1), 70), []byte{0, 255}}, nil
}

func (s *till) Total() int64 {
	s.Lock()
	defer s.Unlock()
	return s.Takings
}

func (*till) Jam() error { return errors.New("the drawer is stuck") }

func (*till) Break() { panic("a spring") }

func (s *till) Wait(ctx context.Context) error {
	s.waiting <- ctx
	<-ctx.Done()
	return ctx.Err()
}

func TestTheGoSDKProvidesAStructAndMakesTypedCalls(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		ctx, caller := bounded(t), p.goSDK(t)
		provision, err := p.Via(1).goSDK(t).Provide(ctx, "shop.till", new(till), client.WithInstructions("Sells tea."))
		require.NoError(t, err)
		at := caller.At("shop", "till")

		got, err := client.Call[receipt](ctx, at.At("sell"), order{"tea", 1<<53 + 1})
		require.NoError(t, err)
		assert.Equal(t, receipt{"tea", soldAt, new(big.Int).Lsh(big.NewInt(1), 70), []byte{0, 255}}, got)
		var sales errgroup.Group
		for range 1200 { // More than a client has in flight.
			sales.Go(func() error {
				_, err := at.At("Sell").Call(ctx, order{"tea", 1})
				return err
			})
		}
		require.NoError(t, sales.Wait())
		total, err := client.Call[int64](ctx, at.At("total"))
		require.NoError(t, err)
		assert.EqualValues(t, 1<<53+1201, total)
		seen, err := client.Eval[[]string](ctx, caller, `async (itx) => {
			const { at, serial, stamp } = await itx.shop.till.sell({ item: vars.item });
			return [at.toISOString(), String(serial + 1n), stamp.join()];
		}`, Object{"item": "tea"})
		require.NoError(t, err)
		assert.Equal(t, []string{"2027-01-01T12:00:00.000Z", "1180591620717411303425", "0,255"}, seen)

		fails := func(method string, arg any, code client.Code, words string) {
			t.Helper()
			_, err := at.At(method).Call(ctx, arg)
			requireCode(t, err, code, words)
		}
		fails("sell", order{Item: "coffee"}, client.NotFound, "we have no coffee")
		fails("sell", "tea", client.BadRequest, "args[0]")
		fails("sell", strings.Repeat("x", 40<<20), client.LimitExceeded, "limit")
		fails("jam", nil, client.CapabilityError, "the drawer is stuck")
		fails("break", nil, client.CapabilityError, "a spring")
		fails("lock", nil, client.NotFound, "it has break, jam, sell, total, wait")
		fails("takings", nil, client.NotFound, "no member")
		_, err = client.Call[string](ctx, at.At("total"))
		requireCode(t, err, client.BadRequest, "string")

		description, err := caller.Describe(ctx)
		require.NoError(t, err)
		assert.Equal(t, "Sells tea.", description.GetCapabilities()[0].GetInstructions())
		_, err = caller.Provide(ctx, "shop.till", func() {})
		require.NoError(t, err)
		receive(t, provision.Done())
		assert.ErrorIs(t, provision.Err(), client.ErrReleased)
	})
}

func TestADeadlineReachesTheProviderThroughGoMiddleware(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		till := &till{waiting: make(chan context.Context, 1)}
		_, err := p.Via(1).goSDK(t).Provide(bounded(t), "till", till)
		require.NoError(t, err)
		trial := p.child(t, "trial").goSDK(t)
		_, err = trial.Provide(bounded(t), "till", client.HandlerFunc(trial.Parent().At("till").Forward))
		require.NoError(t, err)
		_, err = trial.Invoke(bounded(t), "till.total")
		require.NoError(t, err)

		// Each hop sends the time that is left, so the provider's deadline is late by at most the time that the call took to arrive.
		sent := time.Now()
		ctx, cancel := context.WithDeadline(t.Context(), sent.Add(waitLimit))
		defer cancel()
		go trial.Invoke(ctx, "till.wait") //nolint:errcheck // It is cancelled below.
		handling := receive(t, till.waiting)
		seen, _ := handling.Deadline()
		assert.WithinRange(t, seen.Add(-waitLimit), sent.Add(-100*time.Millisecond), time.Now().Add(100*time.Millisecond))
		cancel()
		receive(t, handling.Done())

		ctx, cancel = context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err = trial.Invoke(ctx, "till.wait")
		requireCode(t, err, client.Timeout)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestTheGoSDKManagesContextsTokensAndSecrets(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const material = "a-key-that-no-one-reads"
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Key") != material {
				w.WriteHeader(http.StatusUnauthorized)
			}
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(append(body, material...))
		}))
		defer upstream.Close()
		ctx, project := bounded(t), p.goSDK(t)
		agent, err := project.Narrow(ctx, client.Child{Name: "agent"}, []string{"fetch"})
		require.NoError(t, err)
		require.NoError(t, project.SetSecret(ctx, client.Secret{
			Path: "/secrets/key", Material: material, Origins: []string{upstream.URL}, SharedWith: []string{agent.Ref()},
		}))
		token, err := project.CreateToken(ctx, client.TokenOptions{Context: "agent"})
		require.NoError(t, err)
		confined := p.As(token.Text).Via(1).goClient(t).Self()

		post := func() (*http.Response, error) {
			request, err := http.NewRequestWithContext(ctx, http.MethodPost, upstream.URL, strings.NewReader("sent "))
			require.NoError(t, err)
			request.Header.Set("X-Key", client.GetSecret("/secrets/key"))
			return confined.HTTPClient().Do(request)
		}
		response, err := post()
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		assert.Equal(t, http.StatusOK, response.StatusCode)
		assert.Contains(t, string(body), "sent ")
		assert.NotContains(t, string(body), material)
		_, err = confined.Stream("x").Append(ctx, client.EventInput{Type: "t"})
		requireCode(t, err, client.NotFound, "narrowed")

		guard, err := agent.Gate(ctx, client.Gate{Path: []string{"fetch"}})
		require.NoError(t, err)
		_, err = post()
		requireCode(t, err, client.Forbidden)
		require.NoError(t, agent.LiftGuard(ctx, guard))

		contexts, err := client.Collect(project.Contexts(ctx))
		require.NoError(t, err)
		require.Len(t, contexts, 1)
		assert.Equal(t, agent.Ref(), contexts[0].GetId())
		secrets, err := client.Collect(project.Secrets(ctx))
		require.NoError(t, err)
		require.Len(t, secrets, 1)
		tokens, err := client.Collect(project.Tokens(ctx))
		require.NoError(t, err)
		assert.Len(t, tokens, 2)

		provision, err := confined.Provide(ctx, "fetch.mock", func() {})
		require.NoError(t, err)
		require.NoError(t, project.RevokeToken(ctx, token.ID))
		receive(t, provision.Done())
		// The revocation both removes the entry and ends the session. Either may be heard of first.
		assert.Contains(t, []client.Code{client.NotFound, client.Unauthenticated}, client.CodeOf(provision.Err()))
		_, err = client.Connect(ctx, p.Gateway.URL(), "wrong")
		requireCode(t, err, client.Unauthenticated, p.Gateway.URL())
	})
}
