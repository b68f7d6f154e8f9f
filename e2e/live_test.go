package e2e

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// A rawSession is a session as someone with only generated stubs has it.
type rawSession struct {
	registryv1.RegistryService_SessionClient
	drop    func()
	calls   chan *registryv1.Call
	results chan *registryv1.Result
}

func (c Caller) rawSession(t *testing.T) *rawSession {
	t.Helper()
	ctx, drop := context.WithCancel(bounded(t))
	t.Cleanup(drop)
	stream, err := c.Registry().Session(ctx)
	require.NoError(t, err)
	s := &rawSession{stream, drop, make(chan *registryv1.Call, 64), make(chan *registryv1.Result, 64)}
	go func() {
		for frame, err := stream.Recv(); err == nil; frame, err = stream.Recv() {
			for _, call := range frame.GetCalls() {
				s.calls <- call
			}
			for _, result := range frame.GetResults() {
				s.results <- result
			}
		}
	}()
	return s
}

func (s *rawSession) provide(t *testing.T, ref, name, group string) {
	t.Helper()
	require.NoError(t, s.Send(&registryv1.SessionRequest{Provides: []*registryv1.Provide{{Id: 1, Ref: ref, Name: name, Group: group}}}))
	require.Nil(t, receive(t, s.results).GetError())
}

func (c Caller) awaitDisconnected(t *testing.T, count int) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		events := c.Get(t, "/v1/streams/"+c.Ref+"/itx?eventTypes=events.iterate.com/capability-host/capability-disconnected").OK(collect)
		assert.Len(collect, events.Get("events").Array(), count)
	})
}

func TestADroppedProviderFailsItsCallsAndExposesNothing(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		mock := p.Via(1).rawSession(t)
		mock.provide(t, p.Slug, "streams.list", "")
		slow := p.invokeInBackground(t, []string{"streams", "list", "slow"})
		assert.Equal(t, []string{"slow"}, receive(t, mock.calls).GetPath())
		quick := p.invokeInBackground(t, []string{"streams", "list"})
		call := receive(t, mock.calls)
		assert.Equal(t, "streams.list", call.GetLiveId())
		require.NoError(t, mock.Send(&registryv1.SessionRequest{Results: []*registryv1.Result{{Id: call.GetId(), Value: `[9007199254740993]`}}}))
		assert.Equal(t, `[9007199254740993]`, receive(t, quick).OK(t).Get("result").Raw, "a slow call holds up no other")

		mock.drop()
		receive(t, slow).Fails(t, errs.Unavailable, "disconnected")
		p.Invoke(t, []string{"streams", "list"}).Fails(t, errs.Unavailable, "not connected", "revokeCapability")
		p.awaitDisconnected(t, 1)
		assert.JSONEq(t, `{"name": "streams.list", "path": ["streams", "list"], "kind": "live", "connected": false}`, p.Get(t, "/v1/contexts/"+p.ID).OK(t).Get("capabilities.0").Raw)
		p.Post(t, "/v1/contexts/"+p.ID+":revokeCapability", Object{"name": "streams.list"}).OK(t)
		p.Invoke(t, []string{"streams", "list"}).OK(t)
	})
}

func TestAGroupSharesCallsAndWorksWhileOneRemains(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		var workers []*client.Client
		for i := range 3 {
			sdk := client.New(p.Via(i).Conn())
			t.Cleanup(func() { _ = sdk.Close() })
			_, err := sdk.Context(p.ID).Provide(bounded(t), "who", func() int { return i }, client.InGroup("workers"))
			require.NoError(t, err)
			workers = append(workers, sdk)
		}
		const callers = `return [...new Set(await Promise.all(Array.from({ length: 12 }, () => itx.who())))].sort();`
		p.expect(t, callers, `[0, 1, 2]`)
		require.NoError(t, errors.Join(workers[0].Close(), workers[2].Close()))
		p.awaitDisconnected(t, 2)
		p.expect(t, callers, `[1]`)
	})
}

func TestCallbacksBodiesAndCancellationCrossSessions(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		began, cancelled := make(chan struct{}), make(chan error, 1)
		p.Via(1).tools(t, map[string]any{
			"each": func(ctx context.Context, items []int, f func(context.Context, int) (int, error)) (sum int, err error) {
				for _, item := range items {
					mapped, err := f(ctx, item)
					if err != nil {
						return 0, err
					}
					sum += mapped
				}
				return sum, nil
			},
			"echo": func(r *http.Request) *http.Response {
				return &http.Response{StatusCode: http.StatusCreated, Body: r.Body}
			},
			"wait": func(ctx context.Context) {
				close(began)
				<-ctx.Done()
				cancelled <- ctx.Err()
			},
		})
		p.expect(t, `
			const text = "x".repeat(1 << 20);
			const echoed = await itx.echo(new Request("http://echo/", { method: "POST", body: new Response(text).body, duplex: "half" }));
			return [await itx.each([1, 2, 3], (n) => n * n), echoed.status, (await echoed.text()) === text];`, `[14, 201, true]`)
		whole := p.Invoke(t, []string{"echo"}, Object{"$itx": "request", "method": "POST", "url": "http://echo/", "body": "whole"}).OK(t)
		assert.Equal(t, "whole", whole.Get("result.body").String(), "REST cannot come back for a body")

		ctx, cancel := context.WithCancel(bounded(t))
		go func() { <-began; cancel() }()
		_, err := p.tools(t, nil).Invoke(ctx, "wait")
		require.Error(t, err)
		assert.ErrorIs(t, receive(t, cancelled), context.Canceled)
	})
}

func TestASessionAnswersAllThatCameBeforeItsLastFrame(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		s := p.rawSession(t)
		require.NoError(t, s.Send(&registryv1.SessionRequest{Calls: []*registryv1.Call{
			{Id: 1, Ref: p.ID, Path: []string{"streams", "/x", "append"}, Args: `[{"type": "t"}]`},
			{Id: 2, Ref: p.ID, Path: []string{"describe"}, Args: `[{]`},
			{Id: 3, Path: []string{"describe"}},
		}}))
		require.NoError(t, s.CloseSend())
		codes := map[uint64]string{}
		for range 3 {
			result := receive(t, s.results)
			codes[result.GetId()] = result.GetError().GetCode()
		}
		assert.Equal(t, map[uint64]string{1: "", 2: "BAD_REQUEST", 3: "BAD_REQUEST"}, codes)
	})
}

func TestTheGoSDKProvidesAgainAfterACrash(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{}, func(t *testing.T, p *Project) {
		p.tools(t, map[string]any{"add": func(a, b int) int { return a + b }})
		for _, process := range p.Deployment.Running("registry") {
			require.NoError(t, process.Kill())
			require.NoError(t, process.Start(t.Context()))
		}
		eventually(t, func(c *assert.CollectT) {
			assert.EqualValues(c, 3, p.Invoke(t, []string{"add"}, 1, 2).OK(c).Get("result").Int())
		})
	})
}

func TestAHeldCallIsReleasedOnlyToTheProvisionThatWasShown(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		var calls atomic.Int64
		refund := map[string]any{"refund": func() { calls.Add(1) }}
		p.tools(t, refund)
		agent := p.confinedChild(t, "agent")
		p.expect(t, `
			await itx.gate({ name: "refund", verdict: "hold" });
			return says(() => itx.refund(() => {}), "cannot be held");`, `"BAD_REQUEST"`)
		held := agent.invokeInBackground(t, []string{"refund"})
		id := p.pendingApproval(t).Get("id").String()
		p.tools(t, refund)
		p.decide(t, id, "approve")
		receive(t, held).Fails(t, errs.Forbidden, "replaced")
		assert.Zero(t, calls.Load())
	})
}
