package runs_test

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/testing/scriptgen"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
)

var (
	seeds = flag.Int("seeds", 2, "how many scripts to cut off at every commit")
	keep  = flag.String("keep", "", "a name under which to keep the first script's trace in testdata")
)

// approveAll approves each held call until stop is called.
func (w *world) approveAll() (stop func()) {
	ctx, cancel := context.WithCancel(w.owner)
	var approver sync.WaitGroup
	client := w.egress
	approver.Go(func() {
		for wait.For(ctx, 15*time.Millisecond) == nil {
			pending, _ := client.ListApprovals(ctx, &egressv1.ListApprovalsRequest{Ref: w.project, State: "pending"})
			for _, approval := range pending.GetApprovals() {
				_, _ = client.DecideApproval(ctx, &egressv1.DecideApprovalRequest{Ref: w.project, Id: approval.GetId(), Verdict: "approve"})
			}
		}
	})
	return func() {
		cancel()
		approver.Wait()
	}
}

func TestAScriptThatIsCutOffAtAnyCommitDoesNothingTwice(t *testing.T) {
	t.Parallel()
	const lanes = 3
	for i := range *seeds * lanes {
		seed := uint64(i / lanes)
		t.Run(fmt.Sprint("seed ", seed, " lane ", i%lanes), func(t *testing.T) {
			t.Parallel()
			w, server := newWorld(t), new(scriptgen.Server)
			api := httptest.NewServer(server)
			t.Cleanup(api.Close)
			must(w.registry.Run(w.owner, &registryv1.RunRequest{Ref: w.project, Code: `(itx) => itx.egress.setRules(` + scriptgen.Rules + `)`}))(t)
			for commit, cut := 1+i%lanes, true; cut && !t.Failed(); commit += lanes {
				cut = w.cutOff(server, api.URL, seed, commit)
			}
		})
	}
}

// cutOff runs a seed's script with a crash after one of its commits, and reports whether it had as many.
func (w *world) cutOff(server *scriptgen.Server, url string, seed uint64, commit int) (cut bool) {
	t, name := w.t, fmt.Sprint("cut", commit)
	w.run(w.owner, `async (itx) => { await itx.gate({ path: ["streams", "get", "gated/`+name+`", "append"], verdict: "hold" }) }`)
	id := w.start(scriptgen.Script(seed), string(value.Of(map[string]any{"url": url, "name": name, "sleepMs": 25})))
	blown, stopApproving := w.store.after(commit), w.approveAll()
	waiting, stopWaiting := context.WithCancel(w.owner)
	settled := make(chan struct{})
	go func(client registryv1.RunsServiceClient) {
		defer close(settled)
		_, _ = client.WaitRun(waiting, &registryv1.WaitRunRequest{Ref: w.project, ExecutionId: id, TimeoutMs: 30_000})
	}(w.RunsServiceClient)
	select {
	case <-blown:
		cut = true
	case <-settled:
	}
	stopWaiting()
	<-settled
	stopApproving()

	var inFlight string // all that was open when the store took its last commit
	w.crash(func() {
		past := must(w.ledger.Trace(w.owner, must(w.ledger.Record(w.owner, w.project, id))(t)))(t)
		state := trace.StateOf(past.Entries)
		for _, call := range state.Calls {
			inFlight += strings.Join(call.GetArgs(), "")
		}
		if len(state.Bodies) > 0 {
			inFlight += "an open body"
		}
	})
	defer w.approveAll()()
	run := w.wait(id)
	require.Equal(t, ledger.Succeeded, run.GetState(), "after commit %d: %s %v", commit, run.GetError(), run.GetWaitingFor())
	events := w.run(w.owner, `async (itx) => [...await itx.streams.get("effects/`+name+`").getEvents(), ...await itx.streams.get("gated/`+name+`").getEvents()]`)
	assert.Empty(t, server.Check(name, run.GetResult(), events, func(kind, label string) bool {
		if kind == "stream" {
			return strings.Contains(inFlight, "an open body")
		}
		return strings.Contains(inFlight, "label="+label) || strings.Contains(inFlight, `"type":"`+label+`"`)
	}))

	file := w.export(id)
	checkReplay(t, w.pool, file)
	if *keep != "" && seed == 0 && commit == 8 {
		require.NoError(t, os.WriteFile("testdata/"+*keep+".json", append(apijson.Marshal(file), '\n'), 0o600))
	}
	return cut
}

func checkReplay(t *testing.T, pool *sandbox.Pool, file *registryv1.TraceFile) {
	t.Helper()
	replayed := must(trace.Replay(t.Context(), pool, file, "", ""))(t)
	require.Nil(t, replayed.Difference)
	assert.Equal(t, file.GetResult(), string(replayed.Result))
}

// A change to the sandbox's JavaScript can reorder promises or random draws. Before each release, add a trace with
// `go test -run CutOff -keep NAME`, and never change one that is here.
func TestTheTracesOfEveryReleaseReplay(t *testing.T) {
	t.Parallel()
	pool := sandbox.NewPool(sandbox.Config{Logger: quiet})
	t.Cleanup(pool.Close)
	names := must(filepath.Glob("testdata/*.json"))(t)
	require.NotEmpty(t, names)
	for _, name := range names {
		file := new(registryv1.TraceFile)
		require.NoError(t, apijson.Unmarshal(must(os.ReadFile(name))(t), file))
		checkReplay(t, pool, file)
	}
}
