package runs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/testing/scriptgen"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
)

func TestEachKindOfWaitLeavesMemoryAndEndsAfterACrash(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	onEvent := w.start(`async (itx) => (await itx.streams.get("go").waitForEvent({ eventTypes: ["b*"], timeoutMs: 600000 })).type`, "")
	onRun := w.start(`async (itx) => (await itx.runs.wait(vars.id)).result + "!"`, `{"id":"`+onEvent+`"}`)
	onTimer := w.start(`(itx) => Promise.race([itx.runs.sleep(1e9), new Promise((r) => setTimeout(r, 400, "timer"))])`, "")
	onTimeout := w.start(`(itx) => itx.streams.get("never").waitForEvent({ timeoutMs: 400 }).catch((error) => error.code)`, "")
	w.parked(onEvent)
	w.parked(onRun)
	w.crash(func() {
		// The event comes while no registry is there to see it.
		base := must(w.ledger.Record(w.owner, w.project, onEvent))(t).GetBase()
		must(w.ledger.Journal.Commit(w.owner, &streamsv1.CommitRequest{Namespace: w.project, Path: base + "/go", Events: []*streamsv1.EventInput{{Type: "a"}, {Type: "b1"}}}))(t)
	})
	for id, want := range map[string]string{onEvent: `"b1"`, onRun: `"b1!"`, onTimer: `"timer"`, onTimeout: `"TIMEOUT"`} {
		run := w.wait(id)
		assert.Equal(t, want, run.GetResult(), run.GetError())
	}
}

func TestARunThatWaitsKeepsItsOpenBodyItsLogAndItsTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if sent, _ := io.ReadAll(r.Body); len(sent) > 0 {
			_, _ = fmt.Fprint(rw, len(sent))
			return
		}
		for range 3 {
			_, _ = rw.Write(bytes.Repeat([]byte("x"), 1<<20))
			_ = http.NewResponseController(rw).Flush()
		}
	}))
	t.Cleanup(api.Close)
	must(w.registry.Run(w.owner, &registryv1.RunRequest{Ref: w.project, Code: `(itx) => itx.egress.setRules(` + scriptgen.Rules + `)`}))(t)
	id := w.start(`async (itx) => {
		const [first, second] = [await fetch(vars.url), await fetch(vars.url)];
		const day = new Intl.DateTimeFormat("en").format(0);
		console.log("once");
		await itx.streams.get("go").waitForEvent({ timeoutMs: 600000 });
		return [(await first.text()).length, await (await fetch(vars.url, { method: "POST", body: second.body })).text(), day];
	}`, `{"url":"`+api.URL+`"}`)
	w.parked(id)
	w.crash(func() {})
	w.run(w.confined, `(itx) => itx.streams.get("go").append({ type: "go" })`)
	run := w.wait(id)
	assert.JSONEq(t, `[3145728, "3145728", "1/1/1970"]`, run.GetResult(), run.GetError())
	assert.Len(t, run.GetLogs(), 1)
}

func TestARunCannotSleepWhileItHasLentAFunction(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	assert.JSONEq(t, `["not-resumable", "not-resumable", 7, 7]`, w.run(w.confined, `async (itx) => {
		const sleep = () => itx.runs.sleep(30).catch((error) => error.details.reason);
		const tail = await itx.streams.get("x").tail(() => {});
		const whileTailing = await sleep();
		await tail.dispose();
		const provision = await itx.provideCapability({ name: "mine", capability: () => 7 });
		const [whileProviding, answer] = [await sleep(), await itx.mine()];
		await provision.revoke();
		return [whileTailing, whileProviding, answer, (await sleep()) ?? answer];
	}`))
}

func TestARunThatCannotBeResumedIsInterrupted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.start(`async (itx) => { await itx.streams.get("x").tail(() => {}); await itx.streams.get("ready").append({ type: "x" }); await new Promise(() => {}) }`, "")
	w.run(w.confined, `(itx) => itx.streams.get("ready").waitForEvent({ afterOffset: 0, timeoutMs: 30000 })`)
	assert.False(t, must(w.registry.GetRun(w.confined, &registryv1.GetRunRequest{Ref: w.root, ExecutionId: id}))(t).GetResumable())
	w.crash(func() {})
	assert.Equal(t, errs.Interrupted, errs.ReasonOf(errs.Parse(w.wait(id).GetError())))
}

func TestAResumedScriptThatMakesAnotherCallHasDivergedAndHasNoEffect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	code := `async (itx) => { await itx.streams.get("x").append({ type: "first" }); await itx.streams.get("go").waitForEvent({ timeoutMs: 600000 }) }`
	id := w.start(code, "")
	w.parked(id)
	changed := &streamsv1.CommitRequest{Namespace: w.project, Path: "/itx"}
	ledger.Append(changed, id, 0, &registryv1.TraceSegment{Entries: []*registryv1.TraceEntry{trace.OfBegin(&registryv1.TraceBegin{Code: strings.Replace(code, "first", "other", 1)})}})
	must(w.ledger.Journal.Commit(w.owner, changed))(t)
	w.run(w.confined, `(itx) => itx.streams.get("go").append({ type: "go" })`)
	assert.EqualValues(t, "diverged", errs.ReasonOf(errs.Parse(w.wait(id).GetError())))
	assert.Equal(t, "1", w.run(w.confined, `(itx) => itx.streams.get("x").headOffset()`))
}

func TestAReplayMatchesCallsByWhatTheyAre(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const a, b = `itx.capability("a")`, `itx.capability("b")`
	id := w.start(`async (itx) => String(await Promise.all([`+a+`, `+b+`]))`, "")
	result := w.wait(id).GetResult()
	for code, differs := range map[string]string{
		`async (itx) => { const b: unknown = ` + b + `; return String(await Promise.all([` + a + `, b])) }`: "",
		`async (itx) => [await ` + a + `]`:                                              "call 2 differs",
		`async (itx) => Promise.all([` + a + `, itx.capability("c")])`:                  `made itx.capability("c")`,
		`async (itx) => { await Promise.all([` + a + `, ` + b + `]); await itx.pay() }`: "has no such call",
	} {
		replayed := must(trace.Replay(t.Context(), w.pool, w.export(id), code, ""))(t)
		if differs == "" {
			assert.Nil(t, replayed.Difference)
			assert.Equal(t, result, string(replayed.Result))
		} else if assert.NotNil(t, replayed.Difference, code) {
			assert.Contains(t, replayed.Difference.Error(), differs)
		}
	}
}

func TestRevokingATokenOrDeletingAContextEndsItsWaitingRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	listed := func() (states []string) {
		for _, run := range must(w.ListRuns(w.owner, &registryv1.ListRunsRequest{Ref: w.project, TokenId: w.tokenID}))(t).GetRuns() {
			states = append(states, run.GetState())
		}
		return states
	}
	below := gjson.Parse(w.run(w.confined, `async (itx) => (await (await itx.extend({ name: "below" })).runs.start({ code: "(itx) => itx.runs.sleep(1e9)" })).executionId`)).Str
	w.parked(below)
	w.run(w.confined, `(itx) => itx.contexts.delete("below")`)
	assert.Equal(t, []string{"succeeded", "cancelled", "succeeded"}, listed(), "confined code erases no trace")

	id := w.start(`(itx) => itx.runs.sleep(1e9)`, "")
	w.parked(id)
	must(w.registry.RevokeToken(w.owner, &registryv1.RevokeTokenRequest{Ref: w.project, Id: w.tokenID}))(t)
	assert.Equal(t, ledger.Cancelled, w.wait(id).GetState())

	must(w.registry.DeleteContext(w.owner, &registryv1.DeleteContextRequest{Ref: w.project, Id: w.root}))(t)
	assert.Empty(t, must(w.ledger.Journal.ReadRecords(w.owner, &streamsv1.ReadRecordsRequest{Namespace: w.project, Prefix: "runs/"}))(t).GetRecords())
}

func TestAnOldRunLosesItsValuesAndKeepsItsCalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.start(`async (itx) => { console.log("marker"); await itx.capability("marker"); return itx.nothing("marker") }`, "")
	w.wait(id)
	commit := &streamsv1.CommitRequest{Namespace: w.project, Path: "/itx"}
	for record, err := range w.ledger.SettledBefore(w.owner, w.project, time.Now().Add(time.Second)) {
		require.NoError(t, errors.Join(err, w.ledger.EraseValues(w.owner, commit, record)))
	}
	must(w.ledger.Journal.Commit(w.owner, commit))(t)
	assert.NotContains(t, must(w.ledger.Journal.ReadRecords(w.owner, &streamsv1.ReadRecordsRequest{Namespace: w.project, Prefix: "runs/"}))(t).String(), "marker")
	calls := must(w.TraceRun(w.confined, &registryv1.TraceRunRequest{Ref: w.root, ExecutionId: id}))(t).GetCalls()
	require.Len(t, calls, 2)
	assert.Equal(t, []string{"nothing"}, calls[1].GetPath())
	assert.Equal(t, errs.NotFound, errs.Parse(calls[1].GetError()).Code)
}

func TestOneRootsQueueDelaysNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for range 40 {
		w.start(`() => new Promise((r) => setTimeout(r, 29000))`, "")
	}
	other := must(w.StartRun(w.owner, &registryv1.StartRunRequest{Ref: w.project, Code: `() => 7`}))(t)
	assert.Equal(t, "7", w.wait(other.GetExecutionId()).GetResult())
	assert.Len(t, must(w.ListRuns(w.confined, &registryv1.ListRunsRequest{Ref: w.root, State: ledger.Queued}))(t).GetRuns(), 24)
}
