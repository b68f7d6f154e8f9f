package e2e

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestASilentProviderIsNoticed(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		// Each port has its own HTTP/2 server, with its own pings.
		addresses := map[string]string{"grpc": p.Via(1).Gateway.GRPC, "http": p.Via(1).Gateway.URL()}
		start := func(c Caller, address string) *background {
			cmd := c.example(t, python, "provide")
			cmd.Env = append(cmd.Env, "ITX_URL="+address)
			return inBackground(t, cmd).prints(t, "providing stats")
		}
		for port, address := range addresses {
			start(p.child(t, "idle-"+port), address)
		}
		var calls sync.WaitGroup
		defer calls.Wait()
		for port, address := range addresses {
			silent := p.child(t, "silent-"+port)
			provider := start(silent, address).cmd.Process
			require.NoError(t, provider.Signal(syscall.SIGSTOP))
			_, err := syscall.Wait4(provider.Pid, nil, syscall.WUNTRACED, nil)
			require.NoError(t, err)
			calls.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
				defer cancel()
				_, err := silent.Registry().Invoke(ctx, &registryv1.InvokeRequest{Ref: silent.Ref, Path: []string{"stats", "max"}, Args: "[[1]]"})
				assert.Equal(t, errs.Unavailable, client.CodeOf(err), "%s: %v", port, err)
			})
		}
		calls.Wait()
		for port := range addresses {
			assert.Equal(t, "offline", p.child(t, "silent-"+port).Invoke(t, []string{"stats", "max"}).Fails(t, errs.Unavailable).Get("details.reason").String())
			p.child(t, "idle-"+port).expect(t, `return await itx.stats.max([1]);`, `1`) // It was idle for longer, and answered the pings.
		}
	})
}

func TestTheGoSDKOutlastsACrashOfEveryProcess(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{}, func(t *testing.T, p *Project) {
		ctx, provider, caller := bounded(t), p.Via(1).goSDK(t), p.goSDK(t)
		till := &till{waiting: make(chan context.Context, 2)}
		provision, err := provider.Provide(ctx, "till", till)
		require.NoError(t, err)
		revoked, err := provider.Provide(ctx, "revoked", till)
		require.NoError(t, err)
		require.NoError(t, caller.Revoke(ctx, "revoked"))
		receive(t, revoked.Done())

		stream := caller.Stream("/numbers")
		_, err = stream.Subscribe(ctx, client.Subscription{Key: "worker", Receiver: &client.Receiver{Pull: true}, Types: []string{"n"}})
		require.NoError(t, err)
		const count = 200
		tailed, consumed, appended := make(chan client.JSON, 2*count), make(chan client.JSON, 4*count), make(chan error, 1)
		go func() {
			for event, err := range provider.Stream("/numbers").Tail(ctx, client.TailOptions{Types: []string{"n"}}) {
				tailed <- event.Payload
				if err != nil {
					tailed <- client.JSON(err.Error())
				}
			}
		}()
		go func() {
			consumed <- client.JSON(stream.Consume(ctx, "worker", func(_ context.Context, events []client.Event) error {
				for _, event := range events {
					consumed <- event.Payload
				}
				return nil
			}).Error())
		}()
		inFlight := make(chan error, 1)
		go func() {
			_, err := caller.Invoke(ctx, "till.wait")
			inFlight <- err
		}()
		handling := receive(t, till.waiting)

		crashing := make(chan struct{})
		go func() {
			defer close(appended)
			for i := range count {
				if i == count/2 {
					<-crashing
				}
				input := client.EventInput{Type: "n", Payload: i, IdempotencyKey: fmt.Sprint(i)}
				_, err := stream.Append(ctx, input)
				for ctx.Err() == nil && client.CodeOf(err) == client.Unavailable { // A loaded machine may outlast the SDK's patience.
					_, err = stream.Append(ctx, input)
				}
				if err != nil {
					appended <- err
					return
				}
			}
		}()
		for i := range count {
			if i == count/2 {
				close(crashing)
				p.Deployment.crash(t)
			}
			require.Equal(t, client.JSON(fmt.Sprint(i)), receive(t, tailed), "none is missed or repeated")
		}
		require.NoError(t, receive(t, appended))
		for next := 0; next < count; {
			var n int
			require.NoError(t, receive(t, consumed).Decode(&n))
			require.LessOrEqual(t, n, next, "a batch may come again, but none is missed")
			next = max(next, n+1)
		}

		requireCode(t, receive(t, inFlight), client.Unavailable)
		receive(t, handling.Done())
		eventually(t, func(c *assert.CollectT) {
			got, err := client.Call[receipt](ctx, caller.At("till", "sell"), order{Item: "tea", Cents: 300})
			require.NoError(c, err)
			assert.Equal(c, "tea", got.Item)
		})
		assert.Empty(t, till.waiting, "the call that was in flight is not sent again")
		_, err = caller.Invoke(ctx, "revoked.sell")
		requireCode(t, err, client.NotFound)
		require.NoError(t, provision.Revoke(ctx))
		_, err = caller.Invoke(ctx, "till.sell")
		requireCode(t, err, client.NotFound)
	})
}
