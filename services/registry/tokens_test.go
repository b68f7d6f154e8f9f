package registry_test

import (
	"cmp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/oauth2"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// issue returns a token that another makes at the project.
func (f *fixture) issue(maker string, request *registryv1.CreateTokenRequest) *registryv1.CreateTokenResponse {
	f.t.Helper()
	request.Ref = cmp.Or(request.GetRef(), f.project)
	return must(f.CreateToken(f.as(maker), request))(f.t)
}

// opens returns the positions of the tokens that still authenticate.
func (f *fixture) opens(tokens ...*registryv1.CreateTokenResponse) []int {
	open := []int{}
	for i, token := range tokens {
		if codeOf(f.service.Authenticate(f.t.Context(), token.GetToken())) != errs.Unauthenticated {
			open = append(open, i)
		}
	}
	return open
}

func (f *fixture) revoke(by string, request *registryv1.RevokeTokenRequest) *registryv1.Made {
	f.t.Helper()
	request.Ref = cmp.Or(request.GetRef(), f.project)
	return must(f.RevokeToken(f.as(by), request))(f.t).GetEnded()
}

func (f *fixture) identities() registryv1.IdentityServiceClient {
	return registryv1.NewIdentityServiceClient(f.conn)
}

func TestOnlyAConfinedTokenOutlastsItsMakerAndNoneOutlivesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		hour := f.token("", time.Hour)
		member := f.issue(hour.GetToken(), &registryv1.CreateTokenRequest{})
		approver := f.issue(member.GetToken(), &registryv1.CreateTokenRequest{Role: auth.Approver, TtlSeconds: 86400})
		confined := f.issue(member.GetToken(), &registryv1.CreateTokenRequest{Context: f.project})
		assert.Equal(t, hour.GetExpiresAt().AsTime(), approver.GetExpiresAt().AsTime())
		late := f.as(member.GetToken())

		pass(time.Hour + time.Second)
		f.restart()
		assert.Equal(t, []int{3}, f.opens(hour, member, approver, confined))
		assert.Equal(t, errs.Forbidden, codeOf(f.CreateToken(late, &registryv1.CreateTokenRequest{Ref: f.project})), "a run that outlasts its token makes none")
		assert.Len(t, must(f.ListTokens(f.as(adminToken), &registryv1.ListTokensRequest{Ref: f.project, Expired: true}))(t).GetTokens(), 2)

		assert.EqualValues(t, 1, f.revoke(adminToken, &registryv1.RevokeTokenRequest{Id: hour.GetId()}).GetTokens(), "the line runs through an expired token")
		assert.Empty(t, f.opens(confined))
		assert.Empty(t, must(f.ListTokens(f.as(adminToken), &registryv1.ListTokensRequest{Ref: f.project, Expired: true}))(t).GetTokens())
	})
}

func TestARevocationReachesTheProjectsOfAGlobalTokenAndSpansCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		global := f.issue(adminToken, &registryv1.CreateTokenRequest{Ref: ident.Global, Projects: []string{f.project}})
		line := []*registryv1.CreateTokenResponse{global}
		for range 210 {
			line = append(line, f.issue(line[len(line)-1].GetToken(), &registryv1.CreateTokenRequest{}))
		}
		details := must(f.identities().GetToken(f.as(adminToken), &registryv1.GetTokenRequest{Ref: ident.Global, Id: global.GetId()}))(t)
		assert.EqualValues(t, 210, details.GetMade().GetTokens())
		assert.EqualValues(t, 210, f.revoke(adminToken, &registryv1.RevokeTokenRequest{Ref: ident.Global, Id: global.GetId()}).GetTokens())
		assert.Empty(t, f.opens(line...))
	})
}

func TestAProjectListsTheGlobalTokensThatReachItAndNotTheirOtherProjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		other := must(f.CreateProject(f.as(adminToken), &registryv1.CreateProjectRequest{Slug: "other"}))(t).GetProject().GetId()
		both := f.issue(adminToken, &registryv1.CreateTokenRequest{Ref: ident.Global, Projects: []string{f.project, other}})
		f.issue(adminToken, &registryv1.CreateTokenRequest{Ref: ident.Global, Projects: []string{other}})
		member := f.issue(adminToken, &registryv1.CreateTokenRequest{}).GetToken()
		for _, c := range []struct {
			as   string
			sees []string
		}{{member, []string{f.project}}, {adminToken, []string{f.project, other}}} {
			listed := must(f.ListTokens(f.as(c.as), &registryv1.ListTokensRequest{Ref: f.project, Global: true}))(t).GetTokens()
			if assert.Len(t, listed, 1) {
				assert.Equal(t, both.GetId(), listed[0].GetId())
				assert.Equal(t, c.sees, listed[0].GetProjects())
			}
		}
	})
}

func TestARepeatedRequestForATokenLeavesOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		member := f.issue(adminToken, &registryv1.CreateTokenRequest{})
		keyed := func(maker string) *registryv1.CreateTokenResponse {
			return f.issue(maker, &registryv1.CreateTokenRequest{Key: "k"})
		}
		lost, anothers := keyed(member.GetToken()), keyed(adminToken)
		f.restart()
		assert.Equal(t, []int{0, 2, 3}, f.opens(member, lost, anothers, keyed(member.GetToken())))
	})
}

func TestASuccessorTakesOverItsMakersTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		first := f.token("", 0)
		old := f.issue(first.GetToken(), &registryv1.CreateTokenRequest{})
		next, tenant := f.issue(old.GetToken(), &registryv1.CreateTokenRequest{}), f.issue(old.GetToken(), &registryv1.CreateTokenRequest{Context: f.project})
		assert.Zero(t, f.revoke(next.GetToken(), &registryv1.RevokeTokenRequest{Id: old.GetId(), KeepTokens: true}).GetTokens())
		pass(time.Minute)
		makers := map[string]string{}
		for _, token := range must(f.ListTokens(f.as(adminToken), &registryv1.ListTokensRequest{Ref: f.project}))(t).GetTokens() {
			makers[token.GetId()] = token.GetMaker()
		}
		assert.Equal(t, map[string]string{first.GetId(): "", next.GetId(): first.GetId(), tenant.GetId(): next.GetId()}, makers)
		f.revoke(adminToken, &registryv1.RevokeTokenRequest{Id: first.GetId()})
		assert.Empty(t, f.opens(next, tenant))
	})
}

func TestWhatAMemberInstalledEndsOnlyWhenAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		member, confined := f.token("", 0), f.token(f.project, 0)
		check := func(token *registryv1.CreateTokenResponse) func() errs.Reason {
			installed := auth.Installed(auth.From(f.as(token.GetToken())).GetGrant(), f.project)
			return func() errs.Reason {
				_, err := f.authority.Admit(t.Context(), &registryv1.AdmitRequest{Grant: installed, Ref: ident.Self, CheckToken: true})
				return errs.ReasonOf(err)
			}
		}
		members, confineds := check(member), check(confined)
		assert.Empty(t, members()+confineds())
		f.revoke(adminToken, &registryv1.RevokeTokenRequest{Id: member.GetId()})
		f.revoke(adminToken, &registryv1.RevokeTokenRequest{Id: confined.GetId()})
		assert.Empty(t, members())
		assert.Equal(t, errs.Revoked, confineds())

		again := &registryv1.RevokeTokenRequest{Ref: f.project, Id: member.GetId()}
		assert.Equal(t, errs.NotFound, codeOf(f.RevokeToken(f.as(adminToken), again)))
		again.Installed = true
		f.revoke(adminToken, again)
		assert.Equal(t, errs.Revoked, members())
	})
}

func TestAChatTokenHasOriginsAndARateAndEndsWithItsAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		wanted := &registryv1.CreateTokenRequest{Ref: f.project, Role: auth.Chat, Agent: "support", Origins: []string{"https://Shop.example:443/"}, RatePerMinute: 2}
		assert.Equal(t, errs.NotFound, codeOf(f.CreateToken(f.as(adminToken), wanted)))
		member := auth.Installed(nil, f.project)
		home := must(f.authority.Host(t.Context(), &registryv1.HostRequest{Context: f.project, Creator: member, Base: "/agents/support"}))(t).GetScope()
		token := f.issue(adminToken, wanted).GetToken()
		assert.Equal(t, errs.Forbidden, codeOf(f.service.Authenticate(t.Context(), token)))

		admit := func(token, origin string, sends bool) (*registryv1.AdmitChatResponse, error) {
			return registryv1.NewKeyringServiceClient(f.conn).AdmitChat(t.Context(), &registryv1.AdmitChatRequest{Token: token, Origin: origin, Sends: sends})
		}
		grant := must(admit(token, "https://shop.example", true))(t).GetGrant()
		assert.Equal(t, []string{auth.Chat, "/agents/support", home.GetContext()}, []string{grant.GetKind(), grant.GetAgent(), grant.GetRoot().GetContext()})
		assert.Equal(t, errs.Forbidden, codeOf(admit(token, "https://shop.example.org", true)))
		assert.Equal(t, errs.Forbidden, codeOf(admit(f.token("", 0).GetToken(), "", false)))
		assert.Equal(t, errs.Unauthenticated, codeOf(admit(token+"x", "", false)))
		must(admit(token, "", true))(t)
		assert.Equal(t, errs.LimitExceeded, codeOf(admit(token, "", true)))
		must(admit(token, "", false))(t)
		pass(30 * time.Second)
		must(admit(token, "", true))(t)

		for _, origin := range []string{"shop.example", "https://shop.example/chat", "https://*.example", "null"} {
			wanted.Origins = []string{origin}
			assert.Equal(t, errs.BadRequest, codeOf(f.CreateToken(f.as(adminToken), wanted)), origin)
		}
	})
}

func TestAnMCPClientsTokenIsRenewedOnceForEachRefreshToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		const verifier, resource = "a verifier", "/mcp/default"
		code := must(f.identities().AuthorizeClient(f.as(adminToken), &registryv1.AuthorizeClientRequest{
			Ref: f.project, Resource: resource, ClientId: "c", RedirectUri: "app://back", Challenge: oauth2.S256ChallengeFromVerifier(verifier),
		}))(t).GetCode()
		redeem := func(r *registryv1.RedeemRequest) (*registryv1.RedeemResponse, error) {
			return registryv1.NewKeyringServiceClient(f.conn).Redeem(t.Context(), r)
		}
		at := func(resource, token string) errs.Code {
			return codeOf(f.service.Authenticate(auth.WithResource(t.Context(), resource), token))
		}
		for _, wrong := range []*registryv1.RedeemRequest{
			{Token: code, ClientId: "c"},
			{Token: code, ClientId: "c", Verifier: "another"},
			{Token: code, ClientId: "d", Verifier: verifier},
			{Token: code, ClientId: "c", Verifier: verifier, RedirectUri: "app://other"},
			{Token: code, ClientId: "c", Verifier: verifier, Resource: "/mcp/other"},
		} {
			assert.Equal(t, errs.Unauthenticated, codeOf(redeem(wrong)), wrong)
		}
		right := &registryv1.RedeemRequest{Token: code, ClientId: "c", Verifier: verifier, RedirectUri: "app://back", Resource: resource}
		first := must(redeem(right))(t)
		assert.Equal(t, errs.Unauthenticated, codeOf(redeem(right)))
		assert.Empty(t, at(resource, first.GetAccessToken()))
		for _, code := range []errs.Code{at("", first.GetAccessToken()), at("/mcp/self", first.GetAccessToken()), at(resource, code), at(resource, first.GetRefreshToken())} {
			assert.Equal(t, errs.Unauthenticated, code)
		}

		pass(2 * time.Hour)
		assert.Equal(t, errs.Unauthenticated, at(resource, first.GetAccessToken()))
		refresh := &registryv1.RedeemRequest{Token: first.GetRefreshToken(), ClientId: "c"}
		second := must(redeem(refresh))(t)
		assert.Empty(t, at(resource, second.GetAccessToken()))
		assert.Equal(t, errs.Unauthenticated, codeOf(redeem(refresh)))
		must(registryv1.NewKeyringServiceClient(f.conn).Surrender(t.Context(), &registryv1.SurrenderRequest{Token: second.GetRefreshToken(), ClientId: "c"}))(t)
		assert.Equal(t, errs.Unauthenticated, at(resource, second.GetAccessToken()))
	})
}
