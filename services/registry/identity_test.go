package registry_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

func TestATokenExpiresOnTimeAndCanThenBeRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		token := f.token("", time.Minute).GetToken()
		grant := auth.From(f.as(token)).GetGrant()
		assert.Equal(t, errs.Unauthenticated, codeOf(f.service.Authenticate(t.Context(), token+"x")))
		recheck := &registryv1.AdmitRequest{Grant: grant, Ref: f.project, CheckToken: true}
		pass(59 * time.Second)
		must(f.authority.Admit(t.Context(), recheck))(t)

		f.restart()
		pass(2 * time.Second)
		assert.Equal(t, errs.Unauthenticated, codeOf(f.service.Authenticate(t.Context(), token)))
		must(f.authority.Admit(t.Context(), recheck))(t)

		must(f.RevokeToken(f.as(adminToken), &registryv1.RevokeTokenRequest{Ref: f.project, Id: grant.GetTokenId()}))(t)
		assert.Equal(t, errs.Forbidden, codeOf(f.authority.Admit(t.Context(), recheck)))
	})
}

func TestAConfinedTokenIsNeverRootedAtItsProject(t *testing.T) {
	f := start(t, nil)
	token := f.token(f.project, 0)
	assert.Equal(t, ident.KindChild, ident.Parse(token.GetContext()).Kind)
	confined := f.as(token.GetToken())
	assert.Equal(t, errs.NotFound, codeOf(f.Describe(confined, &registryv1.DescribeRequest{Ref: f.project})))
	assert.Equal(t, errs.Forbidden, codeOf(f.CreateToken(confined, &registryv1.CreateTokenRequest{Ref: ident.Self})))
	assert.Equal(t, errs.Forbidden, codeOf(f.CreateSignIn(confined, &registryv1.CreateSignInRequest{})))
}

func TestASignInLinkOpensOneSessionThatEndsWithItsToken(t *testing.T) {
	f := start(t, nil)
	member := f.token("", 0)
	link := &registryv1.OpenSessionRequest{Token: must(f.CreateSignIn(f.as(member.GetToken()), &registryv1.CreateSignInRequest{}))(t).GetCode()}
	assert.Equal(t, errs.Unauthenticated, codeOf(f.service.Authenticate(t.Context(), link.GetToken())), "a link is not a token")

	opened := must(f.authority.OpenSession(t.Context(), link))(t)
	assert.Equal(t, errs.Unauthenticated, codeOf(f.service.Authenticate(t.Context(), opened.GetToken())), "the cookie alone opens nothing")
	session := opened.GetToken() + opened.GetKey()
	assert.Equal(t, errs.Unauthenticated, codeOf(f.authority.OpenSession(t.Context(), link)))
	assert.Equal(t, member.GetId(), auth.From(f.as(session)).GetGrant().GetTokenId())

	must(f.RevokeToken(f.as(adminToken), &registryv1.RevokeTokenRequest{Ref: f.project, Id: member.GetId()}))(t)
	assert.Equal(t, errs.Unauthenticated, codeOf(f.service.Authenticate(t.Context(), session)))
}
