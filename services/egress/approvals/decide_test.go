package approvals

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

func (f *fixture) tryDecide(by *itxv1.Envelope, id, verdict string) (*egressv1.Approval, error) {
	return f.queue.Decide(f.t.Context(), by, &egressv1.DecideApprovalRequest{Id: id, Verdict: verdict})
}

func approver(root *itxv1.Scope, person string, groups ...string) *itxv1.Envelope {
	return &itxv1.Envelope{Origin: owner.GetOrigin(), Grant: &itxv1.Grant{Kind: auth.Approver, Projects: []string{projectID}, Root: root, Person: person, Groups: groups}}
}

func TestACallIsWithdrawnWhenItsSourceEndsAlsoAfterARestart(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent := confined(child(owner))
		agent.Grant.TokenId, agent.Grant.Agent, agent.Origin.Name = "tok_agent", "/agents/a", "acme"
		byMount, _ := f.hold(refund(&itxv1.Envelope{Grant: auth.Installed(nil, projectID), Origin: owner.GetOrigin(), Asker: agent}))
		onEntry := refund(owner)
		onEntry.Entries = []*itxv1.Basis{{Context: projectID, Path: []string{"shop"}, EntryId: "mount"}}
		byEntry, _ := f.hold(onEntry)
		stays, _ := f.hold(refund(owner))
		a := f.get(owner, byMount)
		assert.Equal(t, []string{"/agents/a", "tok_agent", "acme"}, []string{a.GetRequestedBy().GetAgent(), a.GetRequestedBy().GetTokenId(), a.GetContextName()})

		f.restart()
		f.ended.Store("tok_agent", true)
		f.ended.Store("mount", true)
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{stays}, f.list(owner, &egressv1.ListApprovalsRequest{State: pending}))
		assert.Equal(t, []string{byMount, byEntry}, f.list(owner, &egressv1.ListApprovalsRequest{State: withdrawn}))
		assert.EqualValues(t, withdrawn, errs.ReasonOf(errs.Parse(f.awaitAgain(byEntry).GetError())))
		assert.True(t, f.decide(byMount, approve).GetAlreadyDecided())
		assert.Zero(t, f.calls.Load())
	})
}

func TestOnlyWhoeverAskedOrHasMoreAccessWithdraws(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent := confined(child(owner))
		own, s := f.hold(refund(agent))
		members, _ := f.hold(refund(auth.At(owner, agent.GetOrigin())))
		for by, id := range map[*itxv1.Envelope]string{agent: members, confined(child(owner)): own, approver(nil, ""): own} {
			_, err := f.queue.Withdraw(t.Context(), by, id)
			require.Error(t, err)
		}
		_, err := f.queue.Withdraw(t.Context(), agent, own)
		require.NoError(t, err)
		_, err = s.result()
		assert.EqualValues(t, withdrawn, errs.ReasonOf(err))
	})
}

func TestOnlyNamedApproversOfItsSubtreeDecideAndNotTheAsker(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		tenant := confined(child(owner))
		tenant.Grant.Person = "a@example.com"
		request := refund(tenant)
		request.Approvers = []*egressv1.Names{{Items: []string{"A@example.com", "finance"}}}
		id, _ := f.hold(request)
		named, model := approver(tenant.GetOrigin(), "b@example.com", "finance"), approver(nil, "b@example.com", "finance")
		model.AgentWaits = true
		outsider := approver(child(owner).GetOrigin(), "c@example.com", "finance")
		assert.Empty(t, f.list(outsider, nil))
		for by, code := range map[*itxv1.Envelope]errs.Code{
			outsider: errs.NotFound, owner: errs.Forbidden, model: errs.Forbidden, tenant: errs.Forbidden,
			approver(nil, "d@example.com"): errs.Forbidden, approver(nil, "a@example.com"): errs.Forbidden,
		} {
			_, err := f.tryDecide(by, id, approve)
			require.Error(t, err)
			assert.Equal(t, code, errs.From(err).Code)
		}
		allowed, err := f.queue.CheckDeciders(t.Context(), &egressv1.CheckDecidersRequest{
			Namespace: projectID, ApprovalId: id, Grants: []*itxv1.Grant{outsider.GetGrant(), named.GetGrant(), owner.GetGrant()},
		})
		require.NoError(t, err)
		assert.Equal(t, []bool{false, true, false}, allowed)

		first, err := f.tryDecide(named, id, approve)
		require.NoError(t, err)
		assert.False(t, first.GetAlreadyDecided())
		late := f.decide(id, reject)
		assert.True(t, late.GetAlreadyDecided())
		assert.Equal(t, "b@example.com", late.GetDecision().GetBy().GetPerson())
	})
}

func TestAPermissionAnswersAnOperationUnlessAGateHoldsIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		gated := refund(confined(child(owner)))
		gated.ByDefault = true
		plain := proto.CloneOf(gated)
		plain.GuardIds = nil
		held, _ := f.hold(gated)
		_, s := f.hold(plain)
		_, err := f.queue.Permit(t.Context(), owner, &egressv1.Permission{Context: projectID, Path: []string{"shop"}})
		require.NoError(t, err)
		result, err := s.result()
		require.NoError(t, err)
		assert.Equal(t, `"ok"`, result)
		permitted, err := f.queue.HoldCall(t.Context(), plain, nil)
		require.NoError(t, err)
		assert.True(t, permitted)
		time.Sleep(2 * reviewEvery)
		assert.Equal(t, pending, f.get(owner, held).GetState())
	})
}

func TestAnAgentCannotAskTwiceForTheSameCall(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent := confined(child(owner))
		agent.Grant.Agent, agent.ExecutionId = "/agents/a", "run_1"
		id, _ := f.hold(refund(agent))
		later := auth.At(agent, agent.GetOrigin())
		later.ExecutionId = "run_2"
		_, _, err := f.tryHold(refund(later))
		require.ErrorContains(t, err, id)
	})
}

func TestAStopWaitsForTheCallsThatAreOutAndAMoveLosesNoOutcome(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.call = func(context.Context, *registryv1.ReleaseRequest) (string, error) {
			time.Sleep(3 * time.Second)
			return `"paid"`, nil
		}
		id, _ := f.hold(refund(owner))
		next, _ := f.hold(refund(owner))
		f.decide(id, approve)
		synctest.Wait()
		f.move()
		f.queue.Drain(t.Context())
		f.decide(next, approve)
		synctest.Wait()
		assert.EqualValues(t, 1, f.calls.Load())
		f.restart()
		assert.Equal(t, `"paid"`, f.get(owner, id).GetOutcome().GetResult())
		assert.Equal(t, `"paid"`, f.awaitAgain(next).GetResult())
	})
}

func TestARestorePausesApprovedCallsUntilAnOwnerResumesThem(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		id, _ := f.hold(refund(owner))
		f.queue.Drain(t.Context())
		f.decide(id, approve)
		time.Sleep(time.Second)
		_, err := f.node.Journal.Commit(t.Context(), &streamsv1.CommitRequest{Namespace: ident.Global, Records: []*streamsv1.Record{processor.Record(streampath.Restored, timestamppb.Now())}})
		require.NoError(t, err)
		f.restart()
		time.Sleep(time.Second)
		assert.True(t, f.get(owner, id).GetPaused())
		assert.Zero(t, f.calls.Load())
		resumed, err := f.queue.Resume(t.Context(), owner, "")
		require.NoError(t, err)
		assert.Equal(t, []string{id}, resumed)
		assert.Equal(t, `"ok"`, f.awaitAgain(id).GetResult())
	})
}

func TestApprovalsAreErasedWithTheirContextAndByAge(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		tenant := confined(child(owner))
		marked := refund(tenant)
		marked.Args = `["MARKER"]`
		done, _ := f.hold(marked)
		waiting, _ := f.hold(marked)
		old, _ := f.hold(refund(owner))
		open, _ := f.hold(refund(owner))
		f.decide(done, approve)
		f.decide(old, reject)
		time.Sleep(time.Second)

		deleted := &egressv1.EraseApprovalsRequest{Namespace: projectID, Contexts: []string{tenant.GetOrigin().GetContext()}, Inherited: true}
		require.NoError(t, f.queue.Erase(t.Context(), deleted))
		assert.Len(t, f.list(owner, nil), 4)
		deleted.Inherited = false
		require.NoError(t, f.queue.Erase(t.Context(), deleted))
		f.restart()
		assert.Equal(t, []string{old, open}, f.list(owner, nil))
		assert.Equal(t, withdrawn, f.get(owner, waiting).GetState())
		require.NoError(t, f.node.Store.Scan(t.Context(), store.Range{End: []byte{0xff, 0xff}}, func(_, value []byte) bool {
			return assert.NotContains(t, string(value), "MARKER")
		}))

		require.NoError(t, f.queue.Erase(t.Context(), &egressv1.EraseApprovalsRequest{Namespace: projectID, Before: timestamppb.Now()}))
		f.restart()
		assert.Equal(t, []string{open}, f.list(owner, nil))
		assert.Equal(t, approved, f.decide(open, approve).GetState())
	})
}
