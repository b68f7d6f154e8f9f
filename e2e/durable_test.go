package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/scriptgen"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
)

// A scriptLoad runs generated scripts under a confined token, and approves what they ask.
type scriptLoad struct {
	t      *testing.T
	p      *Project
	model  Caller
	server *scriptgen.Server
	url    string
	ids    []string
}

func newScriptLoad(t *testing.T, p *Project, delay time.Duration) *scriptLoad {
	l := &scriptLoad{t: t, p: p, model: p.confinedChild(t, "model"), server: &scriptgen.Server{Delay: delay}}
	l.url = newUpstream(t, l.server.ServeHTTP).URL
	p.eval(t, `await itx.egress.setRules(`+scriptgen.Rules+`)`)
	ctx, stop := context.WithCancel(context.Background())
	var approver sync.WaitGroup
	approver.Go(func() {
		for n := 0; wait.For(ctx, 50*time.Millisecond) == nil; n++ {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			via, route := p.Via(n%len(p.Deployment.Running("gateway"))), "/v1/contexts/"+p.Ref+"/approvals"
			pending, _ := via.Send(ctx, http.MethodGet, route+"?state=pending", nil) // A server may be down.
			for _, id := range pending.Get("approvals.#.id").Array() {
				_, _ = via.Send(ctx, http.MethodPost, route+"/"+id.Str+":decide", Object{"verdict": "approve"})
			}
			cancel()
		}
	})
	t.Cleanup(func() {
		stop()
		approver.Wait()
	})
	return l
}

// start starts some scripts, and returns once the last has made a call.
func (l *scriptLoad) start(count int) {
	for i := range count {
		name := fmt.Sprint("run", len(l.ids)+i)
		l.p.At(l.model.Ref).eval(l.t, `await itx.gate({ path: ["streams", "get", "gated/`+name+`", "append"], verdict: "hold" })`)
	}
	for range count {
		seed := len(l.ids)
		l.ids = append(l.ids, l.model.startRun(l.t, scriptgen.Script(uint64(seed)), Object{"url": l.url, "name": fmt.Sprint("run", seed), "sleepMs": 100 + seed%2*2200}))
	}
	l.model.awaitField(l.t, "/runs/"+l.ids[len(l.ids)-1]+"/trace", "calls.1")
}

// check waits for every script. crashed says whether an unsafe call may have lost its outcome.
func (l *scriptLoad) check(crashed bool) {
	for seed, id := range l.ids {
		name := fmt.Sprint("run", seed)
		run := l.model.Get(l.t, l.model.runRoute(id)+":wait?timeoutMs=60000").OK(l.t)
		require.Equal(l.t, "succeeded", run.Get("run.state").Str, run.Body)
		events := l.model.eval(l.t, `return [...await itx.streams.get("effects/`+name+`").getEvents(), ...await itx.streams.get("gated/`+name+`").getEvents()]`)
		assert.Empty(l.t, l.server.Check(name, run.Get("run.result").Raw, events.Raw, func(string, string) bool { return crashed }))
	}
}

func TestScriptsGoOnAfterTheirServerIsKilledOrStopped(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{true, false} {
		t.Run(fmt.Sprint("killed=", killed), func(t *testing.T) {
			t.Parallel()
			p := deploy(t, topology.Config{Shape: topology.Single, Args: allowLoopback}).NewProject(t)
			l := newScriptLoad(t, p, 60*time.Millisecond)
			for range 3 {
				if l.start(3); killed {
					p.Deployment.crash(t)
				} else {
					require.NoError(t, errors.Join(p.Gateway.Terminate(), p.Gateway.Start(t.Context())))
				}
			}
			l.check(killed)
		})
	}
}

func TestARollingRestartEndsNoScriptAndLosesNoOutcome(t *testing.T) {
	t.Parallel()
	shape := topology.Replicas
	if full {
		shape = topology.Cluster
	}
	p := deploy(t, topology.Config{Shape: shape, Args: allowLoopback}).NewProject(t)
	l := newScriptLoad(t, p, 150*time.Millisecond)
	for _, process := range p.Deployment.Processes {
		l.start(4)
		require.NoError(t, errors.Join(process.Terminate(), process.Start(t.Context())))
	}
	l.check(false)
}

func TestAFrozenHolderThatWakesRepeatsNothing(t *testing.T) {
	t.Parallel()
	p := deploy(t, topology.Config{Shape: topology.Cluster, Args: allowLoopback}).NewProject(t)
	l, holder := newScriptLoad(t, p, 150*time.Millisecond), p.Deployment.holder(t, "registry", p.ID)
	l.start(6)
	require.NoError(t, holder.Freeze())
	eventually(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		reply, err := p.Send(ctx, http.MethodGet, "/v1/contexts/"+p.Ref+"/runs?state=succeeded", nil)
		require.NoError(c, err)
		assert.Contains(c, reply.Body, l.ids[len(l.ids)-1])
	})
	require.NoError(t, holder.Thaw())
	l.start(2)
	l.check(true)
}
