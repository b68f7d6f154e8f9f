package registry_test

import (
	"cmp"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const ada = "ada@example.com"

func (f *fixture) add(request *registryv1.AddPersonRequest) *registryv1.Person {
	f.t.Helper()
	request.Ref = cmp.Or(request.GetRef(), f.project)
	return must(f.identities().AddPerson(f.as(adminToken), request))(f.t).GetPerson()
}

// signIn returns the session of someone whom the provider vouches for.
func (f *fixture) signIn(request *registryv1.SignInPersonRequest) (*registryv1.CreateTokenResponse, error) {
	link, err := registryv1.NewKeyringServiceClient(f.conn).SignInPerson(f.t.Context(), request)
	if err != nil {
		return nil, err
	}
	session, err := f.authority.OpenSession(f.t.Context(), &registryv1.OpenSessionRequest{Token: link.GetCode()})
	return &registryv1.CreateTokenResponse{Token: session.GetToken() + session.GetKey()}, err
}

func TestRemovingOrDemotingAPersonEndsTheirSessionsAndTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		id := f.add(&registryv1.AddPersonRequest{Email: " Ada@Example.com", Role: auth.Member}).GetId()
		session := must(f.signIn(&registryv1.SignInPersonRequest{Email: "ADA@example.com", Groups: []string{"staff"}}))(t)
		own, made := f.issue(adminToken, &registryv1.CreateTokenRequest{Person: ada}), f.issue(session.GetToken(), &registryv1.CreateTokenRequest{})
		grant := auth.From(f.as(own.GetToken())).GetGrant()
		assert.Equal(t, []any{ada, []string{"staff"}, true}, []any{grant.GetPerson(), grant.GetGroups(), grant.GetOwner()})

		assert.Equal(t, id, f.add(&registryv1.AddPersonRequest{Email: ada, Role: auth.Member, SlackId: "U1"}).GetId())
		assert.Equal(t, []int{0, 1, 2}, f.opens(session, own, made))
		f.add(&registryv1.AddPersonRequest{Email: ada, Role: auth.Approver})
		assert.Empty(t, f.opens(session, own, made))

		session, own = must(f.signIn(&registryv1.SignInPersonRequest{Email: ada}))(t), f.issue(adminToken, &registryv1.CreateTokenRequest{Person: ada})
		must(f.identities().RemovePerson(f.as(adminToken), &registryv1.RemovePersonRequest{Ref: f.project, Name: ada, KeepTokens: true}))(t)
		assert.Empty(t, f.opens(session, own))
		assert.Equal(t, errs.Forbidden, codeOf(f.signIn(&registryv1.SignInPersonRequest{Email: ada})))
	})
}

func TestSavingAPersonUndoesNoOneElsesChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		save := func(seen *registryv1.Person, role, slackID string) (*registryv1.AddPersonResponse, error) {
			return f.identities().AddPerson(f.as(adminToken), &registryv1.AddPersonRequest{Ref: f.project, Email: ada, Role: role, SlackId: slackID, Replaces: seen})
		}
		noOne := new(registryv1.Person)
		first := must(save(noOne, auth.Member, ""))(t).GetPerson()
		assert.Equal(t, first.GetId(), must(save(noOne, auth.Member, ""))(t).GetPerson().GetId(), "a repeat")
		assert.Equal(t, errs.Conflict, codeOf(save(noOne, auth.Approver, "")))

		demoted := must(save(first, auth.Approver, ""))(t).GetPerson()
		assert.Equal(t, errs.Conflict, codeOf(save(first, auth.Member, "U1")))
		must(f.identities().RemovePerson(f.as(adminToken), &registryv1.RemovePersonRequest{Ref: f.project, Name: ada}))(t)
		assert.Equal(t, errs.Conflict, codeOf(save(demoted, auth.Approver, "U1")))
	})
}

func TestAGroupLetsInItsPeopleWhileTheyAreInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		tenant := f.extend(f.project, 0)
		f.add(&registryv1.AddPersonRequest{Group: "support", Role: auth.Approver, Context: tenant})
		f.add(&registryv1.AddPersonRequest{Group: "staff", Role: auth.Member})
		in := func(groups ...string) (*registryv1.CreateTokenResponse, error) {
			return f.signIn(&registryv1.SignInPersonRequest{Email: ada, Groups: groups})
		}
		assert.Equal(t, errs.Forbidden, codeOf(in("other", "")))
		member := must(in("support", "staff"))(t)
		assert.Equal(t, auth.Member, auth.From(f.as(member.GetToken())).GetGrant().GetKind())
		approver := must(in("support"))(t)
		assert.Equal(t, tenant, auth.From(f.as(approver.GetToken())).GetGrant().GetRoot().GetContext())
		assert.Equal(t, []int{1}, f.opens(member, approver))
		assert.Equal(t, errs.Forbidden, codeOf(in()))
		assert.Empty(t, f.opens(approver))

		member = must(in("staff"))(t)
		must(f.identities().RemovePerson(f.as(adminToken), &registryv1.RemovePersonRequest{Ref: f.project, Name: "staff"}))(t)
		assert.Empty(t, f.opens(member))
	})
}

func TestASessionHasEachProjectThatGivesTheSameRole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		project := func(slug, role string) string {
			id := must(f.CreateProject(f.as(adminToken), &registryv1.CreateProjectRequest{Slug: slug}))(t).GetProject().GetId()
			f.add(&registryv1.AddPersonRequest{Ref: id, Email: ada, Role: role})
			return id
		}
		a, b, c := project("a", auth.Member), project("b", auth.Member), project("c", auth.Approver)
		session := must(f.signIn(&registryv1.SignInPersonRequest{Email: ada}))(t)
		assert.ElementsMatch(t, []string{a, b}, auth.From(f.as(session.GetToken())).GetGrant().GetProjects())
		approver := must(f.signIn(&registryv1.SignInPersonRequest{Email: ada, Prefer: "c"}))(t)
		assert.Equal(t, []string{c}, auth.From(f.as(approver.GetToken())).GetGrant().GetProjects())

		inA, inB := f.issue(session.GetToken(), &registryv1.CreateTokenRequest{Ref: a}), f.issue(session.GetToken(), &registryv1.CreateTokenRequest{Ref: b})
		must(f.identities().RemovePerson(f.as(adminToken), &registryv1.RemovePersonRequest{Ref: b, Name: ada}))(t)
		assert.Equal(t, []int{0, 3}, f.opens(inA, inB, session, approver))
		must(f.identities().RemovePerson(f.as(adminToken), &registryv1.RemovePersonRequest{Ref: a, Name: ada}))(t)
		must(f.DeleteProject(f.as(adminToken), &registryv1.DeleteProjectRequest{Id: c}))(t)
		assert.Empty(t, f.opens(inA, approver))
	})
}

func TestDecidersAreFoundByContextAndByChatID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		acme, other := f.extend(f.project, 0), f.extend(f.project, 0)
		f.add(&registryv1.AddPersonRequest{Ref: acme, Email: ada, Role: auth.Approver, SlackId: "U1"})
		f.add(&registryv1.AddPersonRequest{Email: "other@example.com", Role: auth.Approver, Context: other, TelegramId: "7"})
		f.add(&registryv1.AddPersonRequest{Email: "member@example.com", Role: auth.Member})
		f.add(&registryv1.AddPersonRequest{Group: "staff", Role: auth.Member})
		keyrings := registryv1.NewKeyringServiceClient(f.conn)
		var emails []string
		for _, decider := range must(keyrings.ListDeciders(t.Context(), &registryv1.ListDecidersRequest{Context: f.extend(acme, 0)}))(t).GetDeciders() {
			emails = append(emails, decider.GetGrant().GetPerson())
		}
		assert.Equal(t, []string{ada, "member@example.com"}, emails)
		assert.Equal(t, acme, must(keyrings.FindPerson(t.Context(), &registryv1.FindPersonRequest{Project: f.project, SlackId: "U1"}))(t).GetGrant().GetRoot().GetContext())
		for _, stranger := range []*registryv1.FindPersonRequest{{Project: f.project}, {Project: f.project, SlackId: "7"}} {
			assert.Equal(t, errs.NotFound, codeOf(keyrings.FindPerson(t.Context(), stranger)))
		}

		for code, requests := range map[errs.Code][]*registryv1.AddPersonRequest{
			errs.Conflict: {{Email: "b@example.com", Role: auth.Member, SlackId: "U1"}},
			errs.BadRequest: {
				{Role: auth.Member}, {Email: ada}, {Email: "Ada <ada@example.com>", Role: auth.Member}, {Group: ada, Role: auth.Member},
				{Email: ada, Role: auth.Member, Context: acme}, {Ref: acme, Email: ada, Role: auth.Member}, {Group: "g", Role: auth.Member, SlackId: "U2"},
			},
		} {
			for _, request := range requests {
				request.Ref = cmp.Or(request.GetRef(), f.project)
				assert.Equal(t, code, codeOf(f.identities().AddPerson(f.as(adminToken), request)), request)
			}
		}
	})
}
