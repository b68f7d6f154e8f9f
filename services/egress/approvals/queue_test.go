package approvals

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/seal"
	"github.com/itx/itx/services/streams/streamstest"
)

const projectID = "prj_aaaaaaaaaaaaaaaa"

var owner = &itxv1.Envelope{
	Grant:  &itxv1.Grant{Kind: auth.Member, Projects: []string{projectID}, TokenId: "tok_owner", Owner: true},
	Origin: &itxv1.Scope{Project: projectID, Context: projectID, Base: "/", Lineage: []string{projectID}, Slug: "test"},
}

// child returns the same grant at a new context below the caller's.
func child(of *itxv1.Envelope) *itxv1.Envelope {
	id, at := ident.NewContext(projectID), of.GetOrigin()
	return auth.At(of, &itxv1.Scope{Project: projectID, Context: id, Base: streampath.Join(at.GetBase(), "contexts/"+id), Lineage: append(slices.Clone(at.GetLineage()), id)})
}

func confined(at *itxv1.Envelope) *itxv1.Envelope {
	return &itxv1.Envelope{Grant: auth.ConfinedTo(at.GetOrigin()), Origin: at.GetOrigin()}
}

// A fixture is a queue on a real journal. It also stands in for the registry and for the other replicas.
type fixture struct {
	t     *testing.T
	node  *streamstest.Node
	queue *Queue
	stop  func()
	// call is what an approved call does.
	call  func(context.Context, *registryv1.ReleaseRequest) (string, error)
	calls atomic.Int64
	// ended has the ids of the tokens and entries that have been revoked.
	ended sync.Map
}

// run runs a test on a fake clock.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, node: streamstest.Start(t), stop: func() {}}
		f.call = func(context.Context, *registryv1.ReleaseRequest) (string, error) { return `"ok"`, nil }
		f.restart()
		t.Cleanup(func() { f.stop() })
		test(t, f)
	})
}

// restart replaces the queue, and gives its calls no time to finish.
func (f *fixture) restart() {
	f.stop()
	life, end := context.WithCancel(context.Background())
	shards, runner := f.node.Holder("egress"), due.NewRunner(f.node.Journal, slog.New(slog.DiscardHandler))
	journal := processor.Journal{JournalServiceClient: f.node.Journal, Due: runner}
	keys, err := seal.NewKeys(make([]byte, 32))
	require.NoError(f.t, err)
	f.queue = NewQueue(life, Config{Shards: shards, Journal: journal, Authority: f, Holders: f, Permissions: permissions.NewStore(shards, journal), Keys: keys})
	shards.OnTaken(runner.Take)
	require.NoError(f.t, shards.Start(life))
	f.stop = func() {
		end()
		synctest.Wait()
		assert.NoError(f.t, shards.Close(context.Background()))
		runner.Wait(context.Background())
	}
}

// move has the queue take its shard anew, with nothing in memory, as another replica would.
func (f *fixture) move() {
	tenure, err := f.queue.config.Shards.Tenure(projectID)
	require.NoError(f.t, err)
	tenure.Invalidate()
	time.Sleep(time.Second)
}

func (f *fixture) Admit(_ context.Context, request *registryv1.AdmitRequest, _ ...grpc.CallOption) (*registryv1.AdmitResponse, error) {
	ids := []string{request.GetGrant().GetTokenId()}
	for _, basis := range request.GetGrant().GetBases() {
		ids = append(ids, basis.GetEntryId())
	}
	for _, id := range ids {
		if _, ended := f.ended.Load(id); ended {
			return nil, errs.Forbidden.Errorf("%s was revoked", id)
		}
	}
	return nil, nil
}

func (f *fixture) Settle(ctx context.Context, request *egressv1.SettleRequest, _ ...grpc.CallOption) (*egressv1.SettleResponse, error) {
	return nil, f.queue.Settle(ctx, request)
}

func (f *fixture) Release(ctx context.Context, request *registryv1.ReleaseRequest, _ ...grpc.CallOption) (*registryv1.ReleaseResponse, error) {
	f.calls.Add(1)
	result, err := f.call(ctx, request)
	return &registryv1.ReleaseResponse{Result: result}, err
}

func (f *fixture) AwaitOutcome(ctx context.Context, request *egressv1.AwaitRequest, _ ...grpc.CallOption) (egressv1.HoldService_AwaitOutcomeClient, error) {
	return newStream(func(send Sink) error {
		return wait.Retry(ctx, func() (bool, error) {
			err := f.queue.Await(ctx, request.GetNamespace(), request.GetApprovalId(), send)
			return errors.Is(err, shard.ErrMoved), err
		})
	}), nil
}

// A stream is the caller's end of a method that sends to a [Sink].
type stream struct {
	grpc.ClientStream
	parts chan *egressv1.AwaitResponse
	err   error
}

func newStream(method func(Sink) error) *stream {
	s := &stream{parts: make(chan *egressv1.AwaitResponse, 2)}
	go func() {
		defer close(s.parts)
		s.err = method(func(part *egressv1.AwaitResponse) error {
			s.parts <- part
			return nil
		})
	}()
	return s
}

func (s *stream) Recv() (*egressv1.AwaitResponse, error) {
	if part, ok := <-s.parts; ok {
		return part, nil
	}
	return nil, cmp.Or(s.err, io.EOF)
}

// result returns what the held call returned or threw.
func (s *stream) result() (string, error) {
	part, ok := <-s.parts
	if !ok {
		return "", s.err
	}
	return part.GetResult(), nil
}

func refund(by *itxv1.Envelope) *egressv1.HoldRequest {
	return &egressv1.HoldRequest{Caller: by, Context: projectID, Path: []string{"shop", "refund"}, Args: `[{"amount": 70}]`, GuardIds: []string{"g"}, ProvisionId: "p"}
}

func (f *fixture) tryHold(request *egressv1.HoldRequest) (string, *stream, error) {
	time.Sleep(time.Microsecond) // Ids sort by the clock.
	s := newStream(func(send Sink) error {
		_, err := f.queue.HoldCall(f.t.Context(), request, send)
		return err
	})
	first, err := s.Recv()
	return first.GetResponse().GetApprovalId(), s, err
}

func (f *fixture) hold(request *egressv1.HoldRequest) (string, *stream) {
	f.t.Helper()
	id, s, err := f.tryHold(request)
	require.NoError(f.t, err)
	return id, s
}

// awaitAgain returns the first message that a caller gets when it waits for an approval that exists.
func (f *fixture) awaitAgain(id string) *egressv1.AwaitResponse {
	again, _ := f.AwaitOutcome(f.t.Context(), &egressv1.AwaitRequest{Namespace: projectID, ApprovalId: id})
	part, err := again.Recv()
	require.NoError(f.t, err)
	return part
}

func (f *fixture) decide(id, verdict string) *egressv1.Approval {
	a, err := f.queue.Decide(f.t.Context(), owner, &egressv1.DecideApprovalRequest{Id: id, Verdict: verdict})
	assert.NoError(f.t, err)
	return a
}

func (f *fixture) get(by *itxv1.Envelope, id string) *egressv1.Approval {
	a, err := f.queue.Get(f.t.Context(), by, id)
	assert.NoError(f.t, err)
	return a
}

func (f *fixture) list(by *itxv1.Envelope, request *egressv1.ListApprovalsRequest) (ids []string) {
	list, err := f.queue.List(f.t.Context(), by, request)
	require.NoError(f.t, err)
	for _, a := range list.GetApprovals() {
		ids = append(ids, a.GetId())
	}
	return ids
}

func TestARejectedOrExpiredCallIsNeverMade(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, want := range []string{rejected, expired} {
			request := refund(owner)
			request.TimeoutMs = 1000
			id, s := f.hold(request)
			if want == rejected {
				f.decide(id, "reject")
			}
			_, err := s.result()
			assert.Equal(t, errs.Forbidden, errs.From(err).Code)
			assert.EqualValues(t, want, errs.ReasonOf(err))
			assert.JSONEq(t, strconv.Quote(id), string(errs.From(err).Details["approvalId"]))
			assert.Equal(t, want, f.decide(id, "approve").GetState())
		}
		synctest.Wait()
		assert.Empty(t, f.list(owner, &egressv1.ListApprovalsRequest{State: pending}))
		assert.Zero(t, f.calls.Load())
	})
}

func TestRacingDecisionsMakeACallAtMostOnce(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var succeeded int64
		for range 10 {
			id, s := f.hold(refund(owner))
			var group sync.WaitGroup
			for _, verdict := range []string{"approve", "reject", "approve", "reject", "approve"} {
				group.Go(func() { assert.Equal(t, f.decide(id, verdict).GetState(), f.get(owner, id).GetState()) })
			}
			group.Wait()
			if _, err := s.result(); err == nil {
				succeeded++
			}
		}
		assert.Equal(t, succeeded, f.calls.Load())
	})
}

func TestACallerWaitsOnWhenItsProjectMoves(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		id, s := f.hold(refund(owner))
		f.move()
		f.decide(id, "approve")
		result, err := s.result()
		require.NoError(t, err)
		assert.Equal(t, `"ok"`, result)
		assert.EqualValues(t, 1, f.calls.Load())
	})
}

func TestACallsOwnFailureAfterAMoveIsNotALostWait(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		gone := errs.Unavailable.Errorf("gone")
		f.call = func(context.Context, *registryv1.ReleaseRequest) (string, error) { return "", gone }
		id, s := f.hold(refund(owner))
		f.move()
		f.decide(id, "approve")
		_, err := s.result()
		assert.Equal(t, gone.With("approvalId", id), err)
	})
}

func TestACallThatWasOutWhenTheServerStoppedIsNotMadeAgain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.call = func(ctx context.Context, _ *registryv1.ReleaseRequest) (string, error) {
			<-ctx.Done()
			f.node.Store.AroundNextCommit(func(func() error) error { return errors.New("the outcome is lost") })
			return "", ctx.Err()
		}
		id, _ := f.hold(refund(owner))
		f.decide(id, "approve")
		synctest.Wait()
		f.restart()
		assert.EqualValues(t, "outcome-unknown", errs.ReasonOf(errs.Parse(f.awaitAgain(id).GetError())))
		assert.Equal(t, unknown, f.get(owner, id).GetOutcome().GetKind())
		assert.EqualValues(t, 1, f.calls.Load())
	})
}

func TestAFailureThatCouldNotBeJournaledIsTheSameToACallerThatWaitsAgain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		gone := errs.Unavailable.Errorf("gone")
		f.call = func(context.Context, *registryv1.ReleaseRequest) (string, error) {
			f.node.Store.AroundNextCommit(func(func() error) error { return errors.New("the outcome is lost") })
			return "", gone
		}
		id, s := f.hold(refund(owner))
		f.decide(id, "approve")
		_, err := s.result()
		assert.Equal(t, gone.With("approvalId", id), err)
		assert.Equal(t, err, errs.Parse(f.awaitAgain(id).GetError()))
		assert.EqualValues(t, 1, f.calls.Load())
	})
}

func TestAnOutcomeIsJournaledUnlessItGrantsAccess(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		_, token := ident.NewToken(projectID)
		for _, c := range []struct {
			result  string
			err     error
			outcome string
		}{
			{result: `{"n":9007199254740993}`, outcome: `{"kind":"completed","result":{"n":9007199254740993}}`},
			{outcome: `{"kind":"completed"}`},
			{result: `{"$itx":"live","id":"a.b"}`, outcome: `{"kind":"completed","omitted":true}`},
			{result: strconv.Quote(token), outcome: `{"kind":"completed","omitted":true}`},
			{err: errs.CapabilityError.Errorf("no funds"), outcome: `{"kind":"failed","error":{"code":"CAPABILITY_ERROR","message":"no funds"}}`},
			{err: errs.Unavailable.Errorf("gone"), outcome: `{"kind":"unknown","error":{"code":"UNAVAILABLE","message":"gone"}}`},
		} {
			asked := refund(owner)
			f.call = func(_ context.Context, r *registryv1.ReleaseRequest) (string, error) {
				assert.True(t, proto.Equal(&registryv1.ReleaseRequest{Caller: owner, Context: projectID, Path: asked.Path, Args: asked.Args, GuardIds: asked.GuardIds, ProvisionId: "p"}, r))
				return c.result, c.err
			}
			id, s := f.hold(asked)
			f.decide(id, "approve")
			result, err := s.result()
			assert.Equal(t, c.result, result)
			if c.err != nil {
				c.err = errs.From(c.err).With("approvalId", id)
			}
			assert.Equal(t, c.err, err)
			assert.Equal(t, c.outcome, string(apijson.Marshal(f.get(owner, id).GetOutcome())))
		}
	})
}

func TestWhatCannotBeShownOrStoredIsNotHeld(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, request := range []*egressv1.HoldRequest{
			{Caller: owner, Path: []string{"secrets", "set"}, Args: `[{"material": "m"}]`},
			{Caller: owner, Path: []string{"shop"}, Args: strings.Repeat(" ", fetch.MaxHeldBytes+1)},
		} {
			_, _, err := f.tryHold(request)
			assert.Equal(t, fetch.CannotHold, errs.ReasonOf(err))
		}
		assert.Empty(t, f.list(owner, nil))
	})
}

func TestConfinedCodeSeesOnlyItsOwnApprovals(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent := confined(child(owner))
		own, _ := f.hold(refund(child(agent)))
		foreign, _ := f.hold(refund(confined(child(owner))))
		ofMount, _ := f.hold(refund(&itxv1.Envelope{Grant: auth.Installed(owner.GetGrant(), projectID), Origin: agent.GetOrigin()}))
		f.decide(own, "reject")

		assert.Equal(t, []string{own, foreign, ofMount}, f.list(owner, nil))
		assert.Equal(t, []string{foreign}, f.list(owner, &egressv1.ListApprovalsRequest{After: own, Limit: 1}))
		assert.Equal(t, []string{own}, f.list(owner, &egressv1.ListApprovalsRequest{State: rejected}))
		assert.Equal(t, []string{own, ofMount}, f.list(agent, nil))
		assert.Equal(t, []string{ofMount}, f.list(agent, &egressv1.ListApprovalsRequest{State: pending}))
		assert.NotEmpty(t, f.get(agent, own).GetCall().GetArgs())
		assert.Empty(t, f.get(agent, ofMount).GetCall().GetArgs())
		_, err := f.queue.Get(t.Context(), agent, foreign)
		assert.Equal(t, errs.NotFound, errs.From(err).Code)
	})
}

func TestAWatchHasWhatIsPendingAndThenEachStep(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent := confined(child(owner))
		before, _ := f.hold(refund(agent))
		var steps []string
		go func() {
			assert.Error(t, f.queue.Watch(t.Context(), agent, func(a *egressv1.Approval) error {
				steps = append(steps, a.GetId()+a.GetState()+a.GetOutcome().GetKind())
				return nil
			}))
		}()
		f.hold(refund(owner))
		f.decide(before, "approve")
		after, _ := f.hold(refund(agent))
		f.decide(after, "reject")
		synctest.Wait()
		assert.Equal(t, []string{before + "pending", "", before + "approved", before + "approvedcompleted", after + "pending", after + "rejected"}, steps)
	})
}

func TestOneContextCannotFillTheQueue(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		// One commit makes all but the last, which is much faster than a commit for each.
		agent, commit := confined(child(owner)), &streamsv1.CommitRequest{Namespace: projectID, Path: streampath.Approvals}
		for range maxPendingOfContext - 1 {
			record := newApproval(agent, &egressv1.Call{}, 0)
			commit.Events = append(commit.Events, processor.Event(approvalRequested, record.GetApproval()))
			commit.Records = append(commit.Records, saveCommit(record).GetRecords()...)
		}
		_, err := f.node.Journal.Commit(t.Context(), commit)
		require.NoError(t, err)
		f.hold(refund(agent))
		_, _, err = f.tryHold(refund(agent))
		require.ErrorContains(t, err, "decide some first")
		f.hold(refund(owner))
		assert.Len(t, f.list(owner, &egressv1.ListApprovalsRequest{State: pending, Limit: 2000}), maxPendingOfContext+1)
	})
}

func TestAFullProjectStillMakesAnApprovedCall(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		large := refund(owner)
		large.Args = `["` + strings.Repeat("x", 4<<10) + `"]`
		id, _ := f.hold(large)
		f.node.Quota = 1
		f.node.Restart()
		f.restart()
		f.hold(refund(owner)) // A write has the project measured.
		_, _, err := f.tryHold(refund(owner))
		require.Equal(t, errs.OverQuota, errs.ReasonOf(err))
		f.decide(id, "approve")
		time.Sleep(time.Second)
		assert.Equal(t, `"ok"`, f.get(owner, id).GetOutcome().GetResult())
	})
}

func TestTheWorkOfADeletedApprovalIsDropped(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		request := refund(owner)
		request.TimeoutMs = 2000
		f.hold(request)
		_, err := f.node.Journal.DeleteStream(t.Context(), &streamsv1.DeleteStreamRequest{Namespace: projectID, Path: streampath.Approvals})
		require.NoError(t, err)
		f.move()
		work := func() []*streamsv1.Due {
			page, err := f.node.Journal.ReadDue(t.Context(), &streamsv1.ReadDueRequest{Service: "egress", Shard: uint32(shard.Of(projectID)), Limit: 8})
			require.NoError(t, err)
			return page.GetDue()
		}
		assert.NotEmpty(t, work())
		time.Sleep(2 * time.Second)
		assert.Empty(t, work())
	})
}
