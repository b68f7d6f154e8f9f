package egress_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const holdPosts = `[{"key": "writes", "match": {"methods": ["POST"]}, "verdict": "hold"}]`

func approvalID(t *testing.T, stream egressv1.EgressService_FetchClient) string {
	t.Helper()
	first, err := stream.Recv()
	require.NoError(t, err)
	require.NotEmpty(t, first.GetApprovalId())
	return first.GetApprovalId()
}

// held makes a request that a rule holds.
func (c caller) held(head *egressv1.FetchRequest, rest ...*egressv1.FetchRequest) (string, egressv1.EgressService_FetchClient) {
	c.t.Helper()
	stream := c.open(head, rest...)
	return approvalID(c.t, stream), stream
}

func (c caller) tryDecide(id, verdict string) (*egressv1.Approval, error) {
	reply, err := c.f.DecideApproval(c.ctx(), &egressv1.DecideApprovalRequest{Ref: c.ref(), Id: id, Verdict: verdict, Reason: "as agreed"})
	return reply.GetApproval(), err
}

func (c caller) decide(id, verdict string) *egressv1.Approval {
	c.t.Helper()
	a, err := c.tryDecide(id, verdict)
	require.NoError(c.t, err)
	return a
}

func (c caller) approval(id string) *egressv1.Approval {
	reply, err := c.f.GetApproval(c.ctx(), &egressv1.GetApprovalRequest{Ref: c.ref(), Id: id})
	assert.NoError(c.t, err)
	return reply.GetApproval()
}

func (c caller) outcome(id string) *egressv1.Outcome {
	eventually(c.t, func() bool { return c.approval(id).GetOutcome() != nil })
	return c.approval(id).GetOutcome()
}

func (c caller) approvals(fields string, args ...any) (ids []string) {
	reply, err := c.f.ListApprovals(c.ctx(), parse(c.t, &egressv1.ListApprovalsRequest{Ref: c.ref()}, fields, args...))
	require.NoError(c.t, err)
	for _, a := range reply.GetApprovals() {
		ids = append(ids, a.GetId())
	}
	return ids
}

func TestAnApprovalReleasesExactlyTheRequestThatWasShown(t *testing.T) {
	f := start(t)
	api := serve(t, echoAuthorization)
	agent := f.child().confined()
	f.set(`{"material": %q, "origins": [%q], "sharedWith": [%q]}`, marker, api.URL, agent.ref())
	f.setRules(holdPosts)
	id, stream := agent.held(post(api.URL+"/v1/x/../refunds", `{"amount": 70}`, "Authorization", key))

	shown := f.approval(id)
	assert.Equal(t, []string{"pending", "writes", agent.ref(), agent.grant.GetTokenId()}, []string{shown.GetState(), shown.GetRule(), shown.GetContext(), shown.GetRequestedBy().GetTokenId()})
	assert.JSONEq(t, fmt.Sprintf(`{"method": "POST", "url": %q, "headers": [{"name": "authorization", "value": %q}], "body": "{\"amount\": 70}", "secrets": ["/secrets/key"]}`, api.URL+"/v1/refunds", key),
		string(apijson.Marshal(shown.GetCall())))
	assert.Equal(t, 24*time.Hour, shown.GetExpiresAt().AsTime().Sub(shown.GetCreatedAt().AsTime()))
	_, err := agent.tryDecide(id, "approve")
	requireError(t, err, errs.Forbidden, "in person")
	assert.Zero(t, api.count())

	approver := f.as(&itxv1.Grant{Kind: auth.Approver, Projects: []string{project}, TokenId: "tok_approver"})
	assert.Equal(t, "approved", approver.decide(id, "approve").GetState())
	assert.Equal(t, "tok_approver", f.decide(id, "reject").GetDecision().GetBy().GetTokenId())
	a := collect(stream)
	require.NoError(t, a.err)
	assert.Equal(t, "[REDACTED]", a.body)
	assert.NotEmpty(t, a.header("content-type"))
	assert.Equal(t, []string{marker, `{"amount": 70}`}, []string{api.last().Header.Get("Authorization"), api.last().body})
	assert.JSONEq(t, `{"kind": "completed", "status": 200, "omitted": true}`, string(apijson.Marshal(f.approval(id).GetOutcome())))
	_, types := f.events("/approvals")
	assert.Equal(t, []string{"approval/requested", "approval/decided", "approval/settled"}, types)
	assert.Equal(t, 1, api.count())
	f.requireNotStored(marker)
}

func TestARejectedOrExpiredRequestIsNeverSent(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(`[{"key": "quick", "match": {"pathPrefix": "/quick"}, "verdict": "hold", "timeoutMs": 30}, {"key": "all", "match": {}, "verdict": "hold"}]`)
	for want, path := range map[string]string{"rejected": "/", "expired": "/quick"} {
		id, stream := f.held(get(api.URL + path))
		if want == "rejected" {
			f.decide(id, "reject")
		}
		err := collect(stream).err
		requireRefused(t, err, want)
		assert.JSONEq(t, strconv.Quote(id), string(errs.From(err).Details["approvalId"]))
		assert.Equal(t, want, f.decide(id, "approve").GetState())
	}
	assert.Empty(t, f.approvals(`{"state": "pending"}`))
	assert.Zero(t, api.count())
}

func TestRacingDecisionsSendARequestAtMostOnce(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(holdPosts)
	approved := 0
	for range 10 {
		id, stream := f.held(post(api.URL, ""))
		var group sync.WaitGroup
		for _, verdict := range []string{"approve", "reject", "approve", "reject", "approve"} {
			group.Go(func() {
				a, err := f.tryDecide(id, verdict)
				assert.NoError(t, err)
				assert.Equal(t, f.approval(id).GetState(), a.GetState())
			})
		}
		if group.Wait(); collect(stream).err == nil {
			approved++
		}
	}
	assert.Equal(t, approved, api.count())
}

func TestAnApprovalOutlastsARestartAndKeepsTheResponseThatNoOneWaitsFor(t *testing.T) {
	f := start(t)
	api := serve(t, echoAuthorization)
	f.pin(api.URL)
	f.setRules(holdPosts)
	head := post(api.URL, "\xff\x00", "authorization", key)
	head.More = true
	id, stream := f.held(head, &egressv1.FetchRequest{Body: []byte("\xfe")})
	f.restart()
	requireError(t, collect(stream).err, errs.Unavailable)

	f.decide(id, "approve")
	assert.JSONEq(t, `{"kind": "completed", "status": 200, "body": "[REDACTED]"}`, string(apijson.Marshal(f.outcome(id))))
	assert.Equal(t, "\xff\x00\xfe", api.last().body)
	f.restart()
	late, err := f.holds.Await(t.Context(), &egressv1.AwaitRequest{Namespace: project, ApprovalId: id})
	require.NoError(t, err)
	part, err := late.Recv()
	require.NoError(t, err)
	assert.Equal(t, "[REDACTED]", string(part.GetResponse().GetBody()))
	assert.Equal(t, 1, api.count())
}

func TestACallerWaitsOnWhenItsProjectMoves(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(holdPosts)
	id, stream := f.held(post(api.URL, ""))
	f.loseLease()
	f.decide(id, "approve")
	assert.Equal(t, "ok", collect(stream).body)
	assert.Equal(t, 1, api.count())
}

func TestARequestThatWasOutWhenTheServerStoppedIsNotSentAgain(t *testing.T) {
	f := start(t)
	api := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	f.setRules(holdPosts)
	id, _ := f.held(post(api.URL, ""))
	f.decide(id, "approve")
	eventually(t, func() bool { return api.count() == 1 })
	f.grace = 100 * time.Millisecond
	f.restart()
	assert.Equal(t, "unknown", f.outcome(id).GetKind())
	assert.Equal(t, 1, api.count())
}

func TestAnApprovedRequestIsNotSentIfWhatItRestedOnHasChanged(t *testing.T) {
	for reason, change := range map[string]func(f *fixture, agent caller, origin string){
		"grant-ended": func(f *fixture, agent caller, _ string) { f.revoked.Store(agent.grant.GetTokenId(), true) },
		"denied":      func(f *fixture, _ caller, _ string) { f.setRules(`[{"key": "none", "match": {}, "verdict": "deny"}]`) },
		"origin-not-pinned": func(f *fixture, _ caller, _ string) {
			f.set(`{"path": "~/token", "material": "m", "origins": ["https://api.test"]}`)
		},
		"unknown-secret": func(_ *fixture, agent caller, origin string) {
			agent.as(owner).set(`{"path": "~/token", "material": "nearer", "origins": [%q]}`, origin)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			f := start(t)
			api := serve(t, sayOK)
			agent := f.child().confined()
			f.set(`{"path": "~/token", "material": "m", "origins": [%q]}`, api.URL)
			f.setRules(holdPosts)
			id, stream := agent.held(post(api.URL, "", "x", `getSecret("~/token")`))
			change(f, agent, api.URL)
			f.decide(id, "approve")
			requireRefused(t, collect(stream).err, reason)
			assert.Equal(t, "failed", f.outcome(id).GetKind())
			assert.Zero(t, api.count())
		})
	}
}

func TestARedirectThatIsHeldNeedsItsOwnApproval(t *testing.T) {
	f := start(t)
	api := serve(t, redirector)
	f.setRules(`[{"key": "admin", "match": {"pathPrefix": "/admin"}, "verdict": "hold"}]`)
	first, stream := f.held(get(api.URL + "?to=" + url.QueryEscape("/admin/1?to=/admin/2")))
	assert.Equal(t, api.URL+"/admin/1?to=/admin/2", f.approval(first).GetCall().GetUrl())
	f.decide(first, "approve")
	second := approvalID(t, stream)
	assert.EqualValues(t, http.StatusFound, f.outcome(first).GetStatus())
	assert.Equal(t, 2, api.count())
	f.decide(second, "approve")
	assert.Equal(t, "GET ", collect(stream).body)
	assert.Equal(t, "/admin/2", api.last().RequestURI)
}

func TestWhatCannotBeHeldIsRefusedAtOnce(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(`[{"key": "all", "match": {}, "verdict": "hold"}]`)
	requireError(t, f.try(post(api.URL, strings.Repeat("x", 1<<20+1))).err, errs.LimitExceeded, "1 MiB")
	requireRefused(t, f.try(get(api.URL, "upgrade", "websocket")).err, "cannot-hold")
	requireRefused(t, f.try(get(api.URL, "x", key)).err, "unknown-secret")
	gated, err := f.holds.Hold(t.Context(), &egressv1.HoldRequest{Caller: f.envelope(), Path: []string{"secrets", "set"}, Args: `[{"material": "` + marker + `"}]`})
	require.NoError(t, err)
	_, err = gated.Recv()
	requireRefused(t, err, "cannot-hold")
	assert.Empty(t, f.approvals(`{}`))
}

func TestAGatedCallIsReleasedThroughTheRegistry(t *testing.T) {
	f := start(t)
	_, token := ident.NewToken(project)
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
		asked := &egressv1.HoldRequest{Caller: f.envelope(), Context: project, Path: []string{"shop", "refund"}, Args: `[{"amount": 70}]`, GuardIds: []string{"g"}, ProvisionId: "p"}
		f.release = func(r *registryv1.ReleaseRequest) (string, error) {
			assert.True(t, proto.Equal(&registryv1.ReleaseRequest{Caller: asked.Caller, Context: project, Path: asked.Path, Args: asked.Args, GuardIds: asked.GuardIds, ProvisionId: "p"}, r))
			return c.result, c.err
		}
		stream, err := f.holds.Hold(t.Context(), asked)
		require.NoError(t, err)
		first, err := stream.Recv()
		require.NoError(t, err)
		f.decide(first.GetApprovalId(), "approve")
		second, err := stream.Recv()
		if assert.Equal(t, c.result, second.GetResult()); c.err != nil {
			requireError(t, err, errs.From(c.err).Code, c.err.Error())
		}
		assert.Equal(t, c.outcome, string(apijson.Marshal(f.outcome(first.GetApprovalId()))))
	}
	f.requireNotStored(token)
}

func TestConfinedCodeSeesOnlyItsOwnApprovals(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(holdPosts)
	agent, sibling := f.child().confined(), f.child().confined()
	own, _ := agent.child().held(post(api.URL, "own"))
	foreign, _ := sibling.held(post(api.URL, "foreign"))
	ofMount, _ := agent.as(auth.Installed(owner, project)).held(post(api.URL, "wider", "x-api-key", "literal"))
	f.decide(own, "reject")

	assert.Equal(t, []string{own, foreign, ofMount}, f.approvals(`{}`))
	assert.Equal(t, []string{foreign}, f.approvals(`{"after": %q, "limit": 1}`, own))
	assert.Equal(t, []string{own}, f.approvals(`{"state": "rejected"}`))
	assert.Equal(t, []string{own, ofMount}, agent.approvals(`{}`))
	assert.Equal(t, []string{ofMount}, agent.approvals(`{"state": "pending"}`))
	assert.JSONEq(t, `{"method": "POST"}`, string(apijson.Marshal(agent.approval(ofMount).GetCall())))
	_, err := f.GetApproval(agent.ctx(), &egressv1.GetApprovalRequest{Ref: agent.ref(), Id: foreign})
	requireError(t, err, errs.NotFound)
}

func TestAWatchHasWhatIsPendingAndThenEachStep(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(holdPosts)
	agent := f.child().confined()
	before, stream := agent.held(post(api.URL, ""))
	watch, err := f.WatchApprovals(agent.ctx(), &egressv1.WatchApprovalsRequest{Ref: agent.ref()})
	require.NoError(t, err)
	next := func() string {
		reply, err := watch.Recv()
		require.NoError(t, err)
		return reply.GetApproval().GetId() + reply.GetApproval().GetState() + reply.GetApproval().GetOutcome().GetKind()
	}
	assert.Equal(t, []string{before + "pending", ""}, []string{next(), next()})

	f.held(post(api.URL, "not the agent's"))
	f.decide(before, "approve")
	collect(stream)
	after, _ := agent.held(post(api.URL, ""))
	f.decide(after, "reject")
	assert.Equal(t, []string{before + "approved", before + "approvedcompleted", after + "pending", after + "rejected"}, []string{next(), next(), next(), next()})
}

func TestOneContextCannotFillTheQueue(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.setRules(holdPosts)
	agent := f.child().confined()
	for range 1000 {
		agent.held(post(api.URL, ""))
	}
	requireError(t, agent.try(post(api.URL, "")).err, errs.LimitExceeded, "decide some first")
	f.held(post(api.URL, ""))
	f.restart()
	assert.Len(t, f.approvals(`{"state": "pending", "limit": 2000}`), 1001)
}
