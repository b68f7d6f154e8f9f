package runs_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/registry/runs/ledger"
)

// onProject runs an owner's script in the project.
func (w *world) onProject(code string) {
	w.t.Helper()
	must(w.registry.Run(w.owner, &registryv1.RunRequest{Ref: w.project, Code: code}))(w.t)
}

func (w *world) approvals(state string) []*egressv1.Approval {
	return must(w.egress.ListApprovals(w.owner, &egressv1.ListApprovalsRequest{Ref: w.project, State: state}))(w.t).GetApprovals()
}

// payServer is an MCP server with a tool that counts its calls.
func payServer(t *testing.T, stateless bool, paid *atomic.Int32) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "bank", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "pay", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{StructuredContent: map[string]any{"paid": paid.Add(1)}}, nil
	})
	api := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
	t.Cleanup(api.Close)
	return api.URL
}

func TestAnMCPMountsHeldRequestsFindTheirApprovalsAfterACrash(t *testing.T) {
	t.Parallel()
	const (
		rule = `await itx.egress.setRules([{ key: "all", match: { methods: ["POST"] }, verdict: "hold" }]);`
		gate = `await itx.gate({ path: ["fetch"], verdict: "hold" });`
	)
	for name, test := range map[string]struct {
		stateless bool
		hold      string
		requests  int
	}{"stateless": {true, rule, 2}, "with a session": {false, rule, 3}, "by a gate": {false, gate, 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, paid := newWorld(t), new(atomic.Int32)
			w.onProject(`async (itx) => { await itx.mcp.mount({ name: "bank", url: "` + payServer(t, test.stateless, paid) + `" }); ` + test.hold + ` }`)
			id := must(w.StartRun(w.owner, &registryv1.StartRunRequest{Ref: w.project, Code: `(itx) => itx.bank.pay({ to: "é" })`}))(t).GetExecutionId()
			last := ""
			for range test.requests {
				require.Eventually(t, func() bool {
					record, _ := w.ledger.Record(w.owner, w.project, id)
					return ledger.Settled(record.GetState()) || len(record.GetWaits()) > 0 && record.GetWaits()[0].GetId() != last
				}, 30*time.Second, 2*time.Millisecond, "it leaves memory")
				w.crash(func() {})
				pending := w.approvals("pending")
				require.Len(t, pending, 1)
				last = pending[0].GetId()
				must(w.egress.DecideApproval(w.owner, &egressv1.DecideApprovalRequest{Ref: w.project, Id: last, Verdict: "approve"}))(t)
			}
			run := w.wait(id)
			assert.JSONEq(t, `{"paid":1}`, run.GetResult(), run.GetError())
			assert.Len(t, w.approvals(""), test.requests)
			assert.EqualValues(t, 1, paid.Load())
		})
	}
}

func TestAnMCPToolThatWasSentAfterAHeldGreetingIsNotSentAgain(t *testing.T) {
	t.Parallel()
	w, paid, arrived := newWorld(t), new(atomic.Int32), make(chan struct{}, 2)
	bank := httputil.NewSingleHostReverseProxy(must(url.Parse(payServer(t, true, paid)))(t))
	api := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") != "tools/call" {
			bank.ServeHTTP(rw, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		arrived <- struct{}{}
		<-r.Context().Done()
	}))
	t.Cleanup(api.Close)
	w.onProject(`async (itx) => { await itx.mcp.mount({ name: "bank", url: "` + api.URL + `" }); await itx.egress.setRules([{ key: "all", match: { methods: ["POST"] }, verdict: "hold" }]) }`)
	id := must(w.StartRun(w.owner, &registryv1.StartRunRequest{Ref: w.project, Code: `(itx) => itx.bank.pay({}).catch((error) => error.details.reason)`}))(t).GetExecutionId()
	w.parked(id)
	w.onProject(`(itx) => itx.egress.setRules([])`)
	must(w.egress.DecideApproval(w.owner, &egressv1.DecideApprovalRequest{Ref: w.project, Id: w.approvals("pending")[0].GetId(), Verdict: "approve"}))(t)
	<-arrived
	w.crash(func() {})
	assert.Equal(t, `"outcome-unknown"`, w.wait(id).GetResult())
	assert.Empty(t, arrived)
}

func TestAWriteIsSentAgainOnlyIfAMembersMountHasIdempotencyKeys(t *testing.T) {
	t.Parallel()
	const spec = `{ openapi: "3.0.0", paths: { "/pay": { post: { operationId: "pay", responses: { 200: { description: "" } } } } } }`
	for name, test := range map[string]struct {
		option   string
		confined bool
		want     string
	}{
		"keyed":            {`idempotencyHeader: "Idempotency-Key"`, false, `"paid"`},
		"not keyed":        {"", false, `"outcome-unknown"`},
		"by confined code": {`idempotencyHeader: "Idempotency-Key"`, true, `"outcome-unknown"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, keys, seen := newWorld(t), make(chan string, 2), new(atomic.Bool)
			api := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if keys <- r.Header.Get("Idempotency-Key"); !seen.Swap(true) {
					<-r.Context().Done()
				}
				_, _ = fmt.Fprint(rw, "paid")
			}))
			t.Cleanup(api.Close)
			w.onProject(`(itx) => itx.egress.setRules([{ key: "all", match: { methods: ["POST"] }, verdict: "allow" }])`)
			installer := w.owner
			if test.confined {
				installer = w.confined
			}
			w.run(installer, `async (itx) => { await itx.openapi.mount({ name: "bank", baseUrl: "`+api.URL+`", spec: `+spec+`, `+test.option+` }) }`)
			id := must(w.StartRun(w.owner, &registryv1.StartRunRequest{Ref: w.root, Code: `(itx) => itx.bank.pay({}).catch((error) => error.details.reason)`}))(t).GetExecutionId()
			require.Eventually(t, seen.Load, 30*time.Second, 2*time.Millisecond)
			first := <-keys
			w.crash(func() {})
			require.Equal(t, test.want, w.wait(id).GetResult())
			if test.want == `"paid"` {
				assert.NotEmpty(t, first)
				assert.Equal(t, first, <-keys)
			}
			assert.Empty(t, keys)
		})
	}
}

func TestACallOfAMissingNameFailsAgainUnlessANameHasGone(t *testing.T) {
	t.Parallel()
	for meanwhile, want := range map[string]string{
		``: `"NOT_FOUND"`,
		`await (await itx.provideCapability({ name: "gone", capability: () => 1 })).revoke()`: `"CONFLICT"`,
	} {
		w := newWorld(t)
		id := must(w.StartRun(w.owner, &registryv1.StartRunRequest{Ref: w.project, Code: `async (itx) => {
			const failed = itx.gone().catch((error) => error.code);
			await itx.streams.get("go").waitForEvent({ afterOffset: 0, timeoutMs: 600000 });
			return failed;
		}`}))(t).GetExecutionId()
		w.parked(id)
		// The trace loses the outcome, as in a crash.
		past := must(w.ledger.Trace(w.owner, must(w.ledger.Record(w.owner, w.project, id))(t)))(t)
		cut := &streamsv1.CommitRequest{Namespace: w.project, Path: "/itx"}
		for n := range past.Segments {
			segment := new(registryv1.TraceSegment)
			if n == 0 {
				segment.Entries = slices.DeleteFunc(past.Entries, func(entry *registryv1.TraceEntry) bool { return entry.GetOutcome().GetNumber() == 1 })
			}
			ledger.Append(cut, id, n, segment)
		}
		must(w.ledger.Journal.Commit(w.owner, cut))(t)
		w.onProject(`async (itx) => { ` + meanwhile + `; await itx.streams.get("go").append({ type: "go" }) }`)
		run := w.wait(id)
		assert.Equal(t, want, run.GetResult(), run.GetError())
	}
}

func TestARunThatWaitsOutlastsTwoMasterKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.start(`async (itx) => {
		const drawn = crypto.randomUUID();
		await itx.streams.get("drawn").append({ type: drawn });
		await itx.streams.get("go").waitForEvent({ afterOffset: 0, timeoutMs: 600000 });
		return (await itx.streams.get("drawn").getEvents())[0].type === drawn;
	}`, "")
	w.parked(id)
	for n := range byte(2) {
		w.masterKeys = [][]byte{bytes.Repeat([]byte{n + 1}, 32), w.masterKeys[0]}
		w.crash(func() {})
		must(w.egress.ResealSecrets(w.owner, new(egressv1.ResealSecretsRequest)))(t)
	}
	w.masterKeys = w.masterKeys[:1]
	w.crash(func() {})
	w.run(w.confined, `(itx) => itx.streams.get("go").append({ type: "go" })`)
	run := w.wait(id)
	assert.Equal(t, "true", run.GetResult(), run.GetError())
}
