package egress_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/egresstest"
)

func (c caller) permit(format string, args ...any) *egressv1.Permission {
	c.t.Helper()
	reply, err := c.f.Permit(c.ctx(), parse(c.t, &egressv1.PermitRequest{Ref: c.ref()}, format, args...))
	require.NoError(c.t, err)
	return reply.GetPermission()
}

func (c caller) remember(id, scope string) string {
	c.t.Helper()
	reply, err := c.f.DecideApproval(c.ctx(), &egressv1.DecideApprovalRequest{Ref: c.ref(), Id: id, Verdict: "approve", Remember: true, Scope: scope})
	require.NoError(c.t, err)
	return reply.GetApproval().GetDecision().GetPermissionId()
}

func TestConfinedCodeAsksOnceForAHost(t *testing.T) {
	f := start(t)
	api, other := egresstest.Serve(t, egresstest.SayOK), egresstest.Serve(t, egresstest.SayOK)
	agent, stranger := f.child().confined(), f.child().confined()
	first, waiting := agent.held(get(api.URL + "/a"))
	_, alsoWaiting := agent.held(get(api.URL + "/b"))
	write, _ := agent.held(post(api.URL, "x"))
	assert.True(t, f.approval(first).GetByDefault())

	permission := f.remember(first, "")
	assert.Equal(t, []string{"ok", "ok"}, []string{collect(waiting).body, collect(alsoWaiting).body})
	assert.Equal(t, "pending", f.approval(write).GetState())
	assert.Equal(t, "ok", agent.child().confined().fetch(get(api.URL)).body)
	agent.held(get(api.URL, "x-http-method-override", "DELETE"))
	agent.held(get(api.URL + "?_method=put"))
	agent.held(get(other.URL))
	egresstest.RequireError(t, agent.try(get(api.URL, "upgrade", "websocket")).err, errs.Forbidden, "itx approvals permit")
	widened, _ := stranger.held(get(api.URL))
	assert.Equal(t, 3, api.Count())

	f.restart()
	agent.fetch(get(api.URL))
	_, err := f.ForgetPermission(f.ctx(), &egressv1.ForgetPermissionRequest{Ref: project, Id: permission})
	require.NoError(t, err)
	agent.held(get(api.URL))
	f.remember(widened, "project")
	f.child().confined().fetch(get(api.URL))
	assert.Zero(t, other.Count())
}

func TestARuleOrASharedSecretDecidesAndAPermissionOverridesNoRule(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	agent := f.child().confined()
	f.set(`{"material": %q, "origins": [%q], "sharedWith": [%q]}`, marker, api.URL, agent.ref())
	agent.fetch(post(api.URL, "", "x", key))
	f.setRules(`[{"key": "reads", "match": {"methods": ["GET"]}, "verdict": "allow"}, {"key": "puts", "match": {"methods": ["PUT"]}, "verdict": "hold"}]`)
	agent.fetch(get(api.URL))
	agent.held(get(api.URL, "x-method-override", "POST"))

	// The key that itx makes for a subscriber's webhook is shared with it, and decides nothing.
	made, err := egressv1.NewVaultServiceClient(f.conn).CreateSigningSecret(t.Context(), &egressv1.CreateSigningSecretRequest{Namespace: project, Url: api.URL, SharedWith: agent.ref()})
	require.NoError(t, err)
	agent.held(post(api.URL, "", "x", fmt.Sprintf("getSecret(%q)", made.GetPath())))

	f.permit(`{"host": "*", "methods": ["*"]}`)
	id, _ := agent.held(get(api.URL, "x-method-override", "PUT"))
	assert.Empty(t, f.remember(id, ""))
	_, err = f.Permit(agent.ctx(), &egressv1.PermitRequest{Ref: agent.ref(), Host: "*"})
	egresstest.RequireError(t, err, errs.Forbidden, "in person")
}

func TestAPermissionCoversTheAgentsOfATemplate(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	from := func(template string) caller {
		agent := f.child()
		agent.at.AgentSource = &itxv1.AgentSource{Context: project, Template: template}
		return agent.confined()
	}
	id, _ := from("support").held(get(api.URL))
	f.remember(id, "")
	from("support").fetch(get(api.URL))
	from("sales").held(get(api.URL))
	f.child().confined().held(get(api.URL))
}

func TestAContextsSecretMustBeSharedWithConfinedCode(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	tenant := f.child()
	tenant.set(`{"path": "~/billing", "material": %q, "origins": [%q]}`, marker, api.URL)
	for _, path := range []string{"~/billing", tenant.secrets()[0].GetAbsolutePath()} {
		placeholder := fmt.Sprintf("getSecret(%q)", path)
		egresstest.RequireRefused(t, tenant.confined().try(get(api.URL, "x", placeholder)).err, "unknown-secret")
		tenant.fetch(get(api.URL, "x", placeholder))
	}
	assert.Empty(t, tenant.confined().secrets())
}

func TestAnApprovedPostGoesToNoOtherOriginUnseen(t *testing.T) {
	f := start(t)
	other := egresstest.Serve(t, egresstest.SayOK)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	})
	f.setRules(`[{"key": "pay", "match": {"pathPrefix": "/pay"}, "verdict": "hold"}]`)
	for _, mode := range []string{"follow", "return"} {
		head := post(api.URL+"/pay", "70")
		head.Redirect = mode
		id, stream := f.held(head)
		f.decide(id, "approve")
		if mode == "return" {
			stream = f.open(collect(stream).GetNext())
		}
		assert.Equal(t, other.URL+"/", f.approval(approvalID(t, stream)).GetCall().GetUrl())
	}
	assert.Zero(t, other.Count())
}

func TestARequestIsHeldAgainByARuleThatItsApproverDidNotSee(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	id, stream := f.child().confined().held(post(api.URL, ""))
	f.setRules(`[{"key": "writes", "match": {}, "verdict": "hold", "approvers": ["finance"]}]`)
	f.decide(id, "approve")
	assert.Equal(t, []string{"finance"}, f.approval(approvalID(t, stream)).GetApprovers())
	assert.Zero(t, api.Count())
}

func TestADurableCallFindsItsApprovalAndItsWholeOutcomeAfterARestart(t *testing.T) {
	f := start(t)
	large := strings.Repeat("\xff", 3<<20)
	api := egresstest.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Receipt", "r1")
		egresstest.Say(w, large)
	})
	run := f.child().confined()
	run.key = "run_1/3"
	id, _ := run.held(post(api.URL, "70"))
	f.restart()
	again, _ := run.held(post(api.URL, "70"))
	require.Equal(t, id, again)
	f.restart()
	f.remember(id, "")
	f.outcome(id)
	f.restart()

	recalled, err := f.holds.Recall(t.Context(), &egressv1.RecallRequest{Caller: &itxv1.Envelope{Grant: run.grant, Origin: run.at, CallKey: run.key}})
	require.NoError(t, err)
	assert.Equal(t, id, recalled.GetApprovalId())
	a := run.fetch(post(api.URL, "70"))
	assert.True(t, a.body == large)
	assert.Contains(t, string(apijson.Marshal(&egressv1.FetchResponse{Headers: a.GetHeaders()})), `"x-receipt"`)
	assert.JSONEq(t, fmt.Sprintf(`{"method": "POST", "url": %q, "status": 200, "secrets": []}`, api.URL+"/"), string(apijson.Marshal(a.GetRequests()[0])))

	_, err = f.holds.DropOutcome(t.Context(), &egressv1.DropOutcomeRequest{Namespace: project, CallKey: run.key})
	require.NoError(t, err)
	egresstest.RequireError(t, run.try(post(api.URL, "70")).err, errs.Conflict, "do not repeat")
	assert.Equal(t, 1, api.Count())
}

func TestARuleSaysWhichRequestsMayBeRepeated(t *testing.T) {
	f := start(t)
	f.setRules(`[{"key": "pay", "match": {"hosts": ["pay.test"]}, "verdict": "allow", "idempotencyHeader": "Idempotency-Key"}]`)
	for request, want := range map[*egressv1.FetchRequest]bool{
		get("https://a.test"): true, get("https://a.test?_method=DELETE"): false, post("https://pay.test", ""): false,
		post("https://pay.test", "", "idempotency-key", "k"): true, post("https://a.test", "", "idempotency-key", "k"): false,
	} {
		reply, err := f.holds.Recall(t.Context(), &egressv1.RecallRequest{Caller: &itxv1.Envelope{Grant: owner, Origin: root, CallKey: "k"}, Request: request})
		require.NoError(t, err)
		assert.Equal(t, want, reply.GetRepeatable(), request)
	}
}

func TestAnEchoIsScrubbedWhereverARangeCutsIt(t *testing.T) {
	f := start(t)
	text := strings.Repeat(".", 200_000) + marker + strings.Repeat("-", 200_000)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Range", r.Header.Get("Range")+r.Header.Get("X-Range"))
		http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(text))
	})
	f.pin(api.URL)
	part := func(spec string) answer { return f.fetch(get(api.URL, "x", key, "range", "bytes="+spec)) }
	want := strings.Replace(text, marker, "[REDACTED]*********", 1)
	assert.True(t, want == part("0-200004").body+part("200005-200009").body+part("200010-").body)
	assert.True(t, want[len(want)-200_005:] == part("-200005").body)
	assert.EqualValues(t, http.StatusPartialContent, part("1-2").GetStatus())
	assert.EqualValues(t, http.StatusRequestedRangeNotSatisfiable, part("400100-").GetStatus())
	assert.Contains(t, part("200000-200004,200005-200020").body, ".[REDACTED]-")
	egresstest.RequireRefused(t, f.try(get(api.URL, "x", key, "x-range", "bytes=200000-200004")).err, "partial-content")
}

func TestAReplyIsNeverChangedSilently(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/zip" {
			egresstest.Say(w, "PK\x03\x04", strings.Repeat("\x00", 100_000), marker)
			return
		}
		egresstest.Say(w, `{"isAdmin":true,"user":"admin"}`)
	})
	const set = `{"material": {"user": "admin", "key": %q}, "origins": [%q], "publicFields": %s}`
	f.set(set, marker, api.URL, `[]`)
	a := f.fetch(get(api.URL, "x", key))
	assert.Equal(t, `{"isAdmin":true,"user":"[REDACTED]"}`, a.body)
	assert.Contains(t, string(apijson.Marshal(a.FetchResponse)), "itx-redacted")
	egresstest.RequireRefused(t, f.try(get(api.URL+"/zip", "x", key)).err, "secret-in-response")

	f.set(set, marker, api.URL, `["user"]`)
	a = f.fetch(get(api.URL, "x", key, "y", `getSecret("/secrets/key", {field: "user"})`))
	assert.Equal(t, `{"isAdmin":true,"user":"admin"}`, a.body)
	assert.NotContains(t, string(apijson.Marshal(a.FetchResponse)), "itx-redacted")
	egresstest.RequireError(t, f.trySet(set, marker, api.URL, `["usr"]`), errs.BadRequest, "usr")
}
