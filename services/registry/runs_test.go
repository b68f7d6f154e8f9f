package registry_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// A runFixture has a sandbox and a confined caller. A script's `itx.test.wait(approvalId?)` says on entered that
// it was called, and returns once release is closed.
type runFixture struct {
	*fixture
	root             string
	confined         context.Context
	entered, release chan struct{}
}

const waitingScript = `async (itx) => { await itx.test.wait(); return 7 }`

func startRuns(t *testing.T) *runFixture {
	t.Parallel()
	pool := sandbox.NewPool(sandbox.Config{Logger: quiet})
	t.Cleanup(pool.Close)
	f := &runFixture{fixture: start(t, pool), entered: make(chan struct{}, 100), release: make(chan struct{})}
	f.root = f.extend(f.project, 0)
	f.confined = f.as(f.token(f.root, 0).GetToken())
	f.methods["wait"] = func(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
		if len(args) > 0 {
			resume, err := f.parts.Sessions.Held(ctx, strings.Trim(string(args[0]), `"`))
			if err != nil {
				return "", err
			}
			defer resume()
		}
		f.entered <- struct{}{}
		select {
		case <-f.release:
			return "", nil
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	return f
}

// once asks for a run in the background.
func (f *runFixture) once(id string, stop bool) func() *registryv1.GetRunResponse {
	var reply *registryv1.RunOnceResponse
	var group errgroup.Group
	group.Go(func() (err error) {
		reply, err = f.authority.RunOnce(f.t.Context(), &registryv1.RunOnceRequest{Context: f.root, ExecutionId: id, Code: waitingScript, Stop: stop})
		return err
	})
	return func() *registryv1.GetRunResponse {
		require.NoError(f.t, group.Wait())
		return reply.GetRun()
	}
}

// journalRun writes one of a run's events, as another replica would.
func (f *runFixture) journalRun(name, id string, payload proto.Message) {
	event := processor.Event(tree.HostEvents+name, payload)
	event.IdempotencyKey = "itx:" + name + ":" + id
	must(f.journal.Commit(f.t.Context(), &streamsv1.CommitRequest{Namespace: f.project, Path: tree.JournalOf(f.root), Events: []*streamsv1.EventInput{event}}))(f.t)
}

func (f *runFixture) await(id string, wait time.Duration) *registryv1.AwaitConfinedResponse {
	return must(f.AwaitConfined(f.confined, &registryv1.AwaitConfinedRequest{Ref: f.root, ExecutionId: id, WaitMs: wait.Milliseconds()}))(f.t)
}

func TestARunThatIsAskedForManyTimesRunsOnce(t *testing.T) {
	f := startRuns(t)
	var askers []func() *registryv1.GetRunResponse
	for range 10 {
		askers = append(askers, f.once("one", false))
	}
	<-f.entered
	close(f.release)
	for _, asker := range askers {
		assert.Equal(t, "7", asker().GetResult())
	}
	f.restart()
	assert.Equal(t, "7", f.once("one", false)().GetResult())
	assert.Empty(t, f.entered)
}

func TestStoppingARunInterruptsItAndNeverBeginsOne(t *testing.T) {
	f := startRuns(t)
	assert.Nil(t, f.once("never", true)())
	running := f.once("one", false)
	<-f.entered
	for _, outcome := range []*registryv1.GetRunResponse{f.once("one", true)(), running()} {
		assert.Equal(t, errs.Interrupted, errs.ReasonOf(errs.Parse(outcome.GetError())))
	}
	assert.Empty(t, f.entered)
}

func TestARunOnAnotherReplicaIsFollowedInTheJournalPastAnyGate(t *testing.T) {
	f := startRuns(t)
	must(f.Gate(f.as(adminToken), &registryv1.GateRequest{Ref: f.project, Name: "streams", Verdict: dispatch.Deny, BeforeProvided: true}))(t)
	f.journalRun("script-run-requested", "away", &registryv1.ScriptRunRequested{ExecutionId: "away", Grant: auth.From(f.confined).GetGrant()})
	outcome := f.once("away", false)
	assert.Equal(t, "running", f.await("away", 50*time.Millisecond).GetRun().GetState())

	f.journalRun("script-run-settled", "other", &registryv1.ScriptRunSettled{ExecutionId: "other", State: "succeeded", Result: "1"})
	f.journalRun("script-run-settled", "away", &registryv1.ScriptRunSettled{ExecutionId: "away", State: "succeeded", Result: "2"})
	assert.Equal(t, "2", outcome().GetResult())
	assert.Empty(t, f.entered)
}

func TestWaitingForARunElsewhereEndsWhenItsContextIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &runFixture{fixture: start(t, nil)}
		f.root = f.extend(f.project, 0)
		f.journalRun("script-run-requested", "away", &registryv1.ScriptRunRequested{Grant: auth.From(f.as(f.token(f.root, 0).GetToken())).GetGrant()})
		ended := make(chan errs.Code)
		go func() {
			ended <- codeOf(f.authority.RunOnce(t.Context(), &registryv1.RunOnceRequest{Context: f.root, ExecutionId: "away"}))
		}()
		synctest.Wait()
		must(f.DeleteContext(f.as(adminToken), &registryv1.DeleteContextRequest{Ref: f.project, Id: f.root}))(t)
		assert.Equal(t, errs.NotFound, <-ended)
	})
}

func TestAModelIsToldOfAHeldRunAndCanComeBackForIt(t *testing.T) {
	f := startRuns(t)
	held := must(f.RunConfined(f.confined, &registryv1.RunConfinedRequest{Ref: f.root, Code: `async (itx) => { await itx.test.wait("apr_1"); return 7 }`}))(t)
	assert.Equal(t, []string{"apr_1"}, held.GetApprovalIds())
	id := held.GetRun().GetExecutionId()
	waiting := f.await(id, time.Millisecond)
	assert.Equal(t, "waiting", waiting.GetRun().GetState())
	assert.Equal(t, []string{"apr_1"}, waiting.GetApprovalIds())

	close(f.release)
	assert.Equal(t, "7", f.await(id, 0).GetRun().GetResult())
}

func TestAQueuedRunRunsOnceAndCanBeAwaited(t *testing.T) {
	f := startRuns(t)
	close(f.release)
	id := must(f.Run(f.confined, &registryv1.RunRequest{Ref: f.root, Code: waitingScript, Enqueued: true}))(t).GetExecutionId()
	assert.Equal(t, "7", f.await(id, 0).GetRun().GetResult())
	f.restart()
	assert.Len(t, f.entered, 1)
}

func TestAFailedRunHasItsLogsAtEachDoor(t *testing.T) {
	f := startRuns(t)
	const code = `async () => { console.log("before"); throw new Error("boom") }`
	_, err := f.Run(f.confined, &registryv1.RunRequest{Ref: f.root, Code: code})
	assert.Contains(t, string(errs.From(err).JSON()), "before")

	for _, run := range []*registryv1.GetRunResponse{
		must(f.RunConfined(f.confined, &registryv1.RunConfinedRequest{Ref: f.root, Code: code}))(t).GetRun(),
		must(f.authority.RunOnce(t.Context(), &registryv1.RunOnceRequest{Context: f.root, ExecutionId: "one", Code: code}))(t).GetRun(),
	} {
		assert.Contains(t, run.GetError(), "boom")
		require.Len(t, run.GetLogs(), 1)
		assert.Equal(t, "before", run.GetLogs()[0].GetMessage())
	}
}

func TestAnOwnersRunIsJournaledWithoutItsValues(t *testing.T) {
	f := startRuns(t)
	admin := f.as(adminToken)
	id := must(f.Run(admin, &registryv1.RunRequest{Ref: f.root, Code: `async () => { console.log("marker"); return "marker" }`, Vars: `{"key":"marker"}`}))(t).GetExecutionId()
	events := must(f.journal.ReadEvents(t.Context(), &streamsv1.ReadEventsRequest{Namespace: f.project, Path: tree.JournalOf(f.root)}))(t)
	assert.Contains(t, events.String(), id)
	assert.NotContains(t, events.String(), "marker")
	assert.Equal(t, errs.NotFound, codeOf(f.GetRun(f.confined, &registryv1.GetRunRequest{Ref: f.root, ExecutionId: id})))
}

func TestAStoppingServerInterruptsItsRunsAndStartsNoMore(t *testing.T) {
	f := startRuns(t)
	running := f.once("one", false)
	<-f.entered
	now, cancel := context.WithCancel(t.Context())
	cancel()
	f.service.Drain(now)
	assert.Equal(t, errs.Interrupted, errs.ReasonOf(errs.Parse(running().GetError())))
	f.restart()
	assert.Equal(t, errs.Interrupted, errs.ReasonOf(errs.Parse(f.once("one", false)().GetError())))
	assert.Empty(t, f.entered)
}

func TestWhatAScriptProvidedEndsWithIt(t *testing.T) {
	f := startRuns(t)
	reply := must(f.Run(f.confined, &registryv1.RunRequest{
		Ref: f.root, Code: `async (itx) => { await itx.provideCapability({ name: "mine", capability: () => 7 }); return itx.mine() }`,
	}))(t)
	assert.Equal(t, "7", reply.GetResult())
	assert.Equal(t, errs.NotFound, codeOf(f.invoke(f.confined, f.root, "mine")))
}
