package egress_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/egresstest"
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

// outcome waits for an approval to be settled.
func (c caller) outcome(id string) *egressv1.Outcome {
	watch, err := c.f.WatchApprovals(c.ctx(), &egressv1.WatchApprovalsRequest{Ref: c.ref()})
	for err == nil {
		// After the first message, each change is sure to bring another.
		_, err = watch.Recv()
		if outcome := c.approval(id).GetOutcome(); outcome != nil {
			return outcome
		}
	}
	require.NoError(c.t, err)
	return nil
}

func TestAnApprovalReleasesExactlyTheRequestThatWasShown(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.EchoAuthorization)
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
	egresstest.RequireError(t, err, errs.Forbidden, "in person")
	assert.Zero(t, api.Count())

	approver := f.as(&itxv1.Grant{Kind: auth.Approver, Projects: []string{project}, TokenId: "tok_approver"})
	assert.Equal(t, "approved", approver.decide(id, "approve").GetState())
	assert.Equal(t, "tok_approver", f.decide(id, "reject").GetDecision().GetBy().GetTokenId())
	a := collect(stream)
	require.NoError(t, a.err)
	assert.Equal(t, "[REDACTED]", a.body)
	assert.NotEmpty(t, a.GetHeaders())
	assert.Equal(t, []string{marker, `{"amount": 70}`}, []string{api.Last().Header.Get("Authorization"), api.Last().Body})
	assert.JSONEq(t, `{"kind": "completed", "status": 200, "omitted": true}`, string(apijson.Marshal(f.approval(id).GetOutcome())))
	_, types := f.events("/approvals")
	assert.Equal(t, []string{"approval/requested", "approval/decided", "approval/settled"}, types)
	assert.Equal(t, 1, api.Count())
	f.requireNotStored(marker)
}

func TestAnApprovalOutlastsARestartAndKeepsTheResponseThatNoOneWaitsFor(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.EchoAuthorization)
	f.pin(api.URL)
	f.setRules(holdPosts)
	head := post(api.URL, "\xff\x00", "authorization", key)
	head.More = true
	id, stream := f.held(head, &egressv1.FetchRequest{Body: []byte("\xfe")})
	f.restart()
	egresstest.RequireError(t, collect(stream).err, errs.Unavailable)

	f.decide(id, "approve")
	assert.JSONEq(t, `{"kind": "completed", "status": 200, "body": "[REDACTED]"}`, string(apijson.Marshal(f.outcome(id))))
	assert.Equal(t, "\xff\x00\xfe", api.Last().Body)
	f.restart()
	late, err := f.holds.AwaitOutcome(t.Context(), &egressv1.AwaitRequest{Namespace: project, ApprovalId: id})
	require.NoError(t, err)
	part, err := late.Recv()
	require.NoError(t, err)
	assert.Equal(t, "[REDACTED]", string(part.GetResponse().GetBody()))
	assert.Equal(t, 1, api.Count())
}

func TestACallerWaitsOnWhenItsProjectMoves(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	f.setRules(holdPosts)
	id, stream := f.held(post(api.URL, ""))
	f.loseLease()
	f.decide(id, "approve")
	assert.Equal(t, "ok", collect(stream).body)
	assert.Equal(t, 1, api.Count())
}

func TestARequestThatWasOutWhenTheServerStoppedIsNotSentAgain(t *testing.T) {
	f := start(t)
	arrived := make(chan struct{}, 2)
	api := egresstest.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	})
	f.setRules(holdPosts)
	id, _ := f.held(post(api.URL, ""))
	f.decide(id, "approve")
	<-arrived
	f.grace = 0
	f.restart()
	f.grace = time.Minute
	assert.Equal(t, "unknown", f.outcome(id).GetKind())
	assert.Equal(t, 1, api.Count())
}

func TestAnApprovedRequestIsNotSentIfWhatItRestedOnHasChanged(t *testing.T) {
	for reason, change := range map[string]func(f *fixture, agent caller, origin string){
		"withdrawn": func(f *fixture, agent caller, _ string) { f.revoked.Store(agent.grant.GetTokenId(), true) },
		"denied":    func(f *fixture, _ caller, _ string) { f.setRules(`[{"key": "none", "match": {}, "verdict": "deny"}]`) },
		"origin-not-pinned": func(f *fixture, _ caller, _ string) {
			f.set(`{"path": "~/token", "material": "m", "origins": ["https://api.test"], "sharedWith": [%q]}`, project)
		},
		"unknown-secret": func(_ *fixture, agent caller, origin string) {
			agent.as(owner).set(`{"path": "~/token", "material": "nearer", "origins": [%q], "sharedWith": [%q]}`, origin, project)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			f := start(t)
			api := egresstest.Serve(t, egresstest.SayOK)
			agent := f.child().confined()
			f.set(`{"path": "~/token", "material": "m", "origins": [%q], "sharedWith": [%q]}`, api.URL, project)
			f.setRules(holdPosts)
			id, stream := agent.held(post(api.URL, "", "x", `getSecret("~/token")`))
			change(f, agent, api.URL)
			f.decide(id, "approve")
			egresstest.RequireRefused(t, collect(stream).err, reason)
			if reason != "withdrawn" {
				assert.Equal(t, "failed", f.outcome(id).GetKind())
			}
			assert.Zero(t, api.Count())
		})
	}
}

func TestARedirectThatIsHeldNeedsItsOwnApproval(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
		}
	})
	f.setRules(`[{"key": "admin", "match": {"pathPrefix": "/admin"}, "verdict": "hold"}]`)
	first, stream := f.held(get(api.URL + "?to=" + url.QueryEscape("/admin/1?to=/admin/2")))
	assert.Equal(t, api.URL+"/admin/1?to=/admin/2", f.approval(first).GetCall().GetUrl())
	f.decide(first, "approve")
	second := approvalID(t, stream)
	assert.EqualValues(t, http.StatusFound, f.outcome(first).GetStatus())
	assert.Equal(t, 2, api.Count())
	f.decide(second, "approve")
	assert.EqualValues(t, http.StatusOK, collect(stream).GetStatus())
	assert.Equal(t, "/admin/2", api.Last().RequestURI)
}

func TestOnlyAnOwnerInPersonWritesSecretsAndRules(t *testing.T) {
	f := start(t)
	agent := f.child().confined()
	for _, c := range []caller{agent, f.as(auth.Installed(owner, project))} {
		egresstest.RequireError(t, c.trySet(`{"material": "m", "origins": ["https://api.test"]}`), errs.Forbidden, "in person")
		egresstest.RequireError(t, c.trySetRules(`[]`), errs.Forbidden, "in person")
		_, err := f.DeleteSecret(c.ctx(), &egressv1.DeleteSecretRequest{Ref: c.ref(), Path: "/secrets/key"})
		egresstest.RequireError(t, err, errs.Forbidden, "in person")
	}
	_, err := f.GetRules(agent.ctx(), &egressv1.GetRulesRequest{Ref: agent.ref()})
	egresstest.RequireError(t, err, errs.Forbidden, "confined")
	_, err = f.ResealSecrets(f.ctx(), &egressv1.ResealSecretsRequest{})
	egresstest.RequireError(t, err, errs.Forbidden, "admin")
	_, err = f.ResealSecrets(f.as(&itxv1.Grant{Kind: auth.Admin, Owner: true}).ctx(), &egressv1.ResealSecretsRequest{})
	require.NoError(t, err)
}

func TestARequestNeedsARef(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	stream, err := f.Fetch(f.ctx())
	require.NoError(t, err)
	require.NoError(t, stream.Send(get(api.URL)))
	egresstest.RequireError(t, collect(stream).err, errs.BadRequest, "ref")
}

func TestRulesAndCountsOfUseOutlastARestart(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	f.pin(api.URL)
	f.setRules(holdPosts)
	f.fetch(get(api.URL, "x", key))
	f.restart()
	assert.EqualValues(t, 1, f.secrets()[0].GetUseCount())
	stored, err := f.GetRules(f.ctx(), &egressv1.GetRulesRequest{Ref: project})
	require.NoError(t, err)
	assert.Len(t, stored.GetRules(), 1)
}

func TestAServerStartsWithoutALostKeyOnceItIsToldTo(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	f.pin(api.URL)
	f.stop()
	f.config.MasterKey = masterKey(2)
	_, advice, _ := strings.Cut(f.boot().Error(), "--lost-master-key ")
	f.config.LostMasterKeys = strings.Fields(advice)[:1]
	f.restart()
	egresstest.RequireError(t, f.try(get(api.URL, "x", key)).err, errs.Unavailable, "set the secret again")
	f.config.LostMasterKeys = nil
	f.restart()
	f.pin(api.URL)
	f.fetch(get(api.URL, "x", key))
	assert.Equal(t, marker, api.Last().Header.Get("X"))
}

// Released replicas call "Await", and would read a rejection that is sent as a message as an empty result.
func TestTheReleasedAwaitIsNotServed(t *testing.T) {
	assert.NotEmpty(t, egressv1.HoldService_ServiceDesc.Streams)
	for _, stream := range egressv1.HoldService_ServiceDesc.Streams {
		assert.NotEqual(t, "Await", stream.StreamName)
	}
}
