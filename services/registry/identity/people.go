package identity

import (
	"cmp"
	"context"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/validate"
)

// maxPeople bounds the people and groups of a project.
const maxPeople = 10_000

// people serves the RPCs about a project's people and groups.
type people struct{ keyrings *Keyrings }

func nameOf(person *registryv1.Person) string { return cmp.Or(person.GetEmail(), person.GetGroup()) }

func errNoPerson(name string) error {
	return errs.NotFound.Errorf("the project has no person or group %.100q; people.list() shows those that it has, and people.add adds one", name)
}

// cleanEmail returns an address as it is kept.
func cleanEmail(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func isPerson(created *registryv1.TokenCreated) bool { return created.GetPerson() != nil }

// personWhere returns a person or a group that match accepts, or nil.
func personWhere(tokens map[string]*registryv1.TokenCreated, match func(*registryv1.Person) bool) *registryv1.TokenCreated {
	for _, created := range tokens {
		if isPerson(created) && match(created.GetPerson()) {
			return created
		}
	}
	return nil
}

// named returns a test for the person with an email, or the group with a name. No group's name has an "@".
func named(name string) func(*registryv1.Person) bool {
	email := cleanEmail(name)
	return func(p *registryv1.Person) bool {
		return email != "" && p.GetEmail() == email || name != "" && p.GetGroup() == name
	}
}

func (ring *keyring) person(match func(*registryv1.Person) bool) (found *registryv1.TokenCreated) {
	ring.View(func(state *registryv1.TokensState) { found = personWhere(state.GetTokens(), match) })
	return found
}

// standFor gives a new token a person's role.
func (ring *keyring) standFor(created *registryv1.TokenCreated, email string) error {
	person := ring.person(named(email))
	switch {
	case person == nil:
		return cmp.Or(ring.Tenure().Check(), errNoPerson(email))
	case person.GetPerson().GetEmail() == "":
		return errs.BadRequest.Errorf("%q is a group; a token stands for one person, so give an email", email)
	}
	token := created.GetToken()
	token.Kind, token.Person, created.Holder = person.GetToken().GetKind(), person.GetPerson().GetEmail(), person.GetToken().GetId()
	rootAt(created, person.GetRoot())
	return nil
}

// newPerson returns the token that stands for a person or a group.
func (ring *keyring) newPerson(person *registryv1.Person, root *itxv1.Scope) *registryv1.TokenCreated {
	created, _ := ring.newToken(person.GetRole(), "")
	rootAt(created, root)
	person.Id, person.Context, person.AddedAt = created.GetToken().GetId(), root.GetContext(), created.GetToken().GetCreatedAt()
	created.Person, created.Token.Person = person, person.GetEmail()
	return created
}

func sameRole(a, b *registryv1.Person) bool {
	return a.GetRole() == b.GetRole() && a.GetContext() == b.GetContext()
}

// continues makes a person the one that was there before, with the same role.
func continues(created, before *registryv1.TokenCreated) {
	created.Token, created.AddedBy = before.GetToken(), cmp.Or(before.GetAddedBy(), created.GetAddedBy())
	created.Person.Id, created.Person.AddedAt = before.GetPerson().GetId(), before.GetPerson().GetAddedAt()
}

// CheckPerson returns an error if a request to add someone is wrong in any project.
func CheckPerson(request *registryv1.AddPersonRequest) error {
	email, group := cleanEmail(request.GetEmail()), request.GetGroup()
	address, err := mail.ParseAddress(email)
	switch {
	case (email == "") == (group == ""):
		return errs.BadRequest.Errorf("give an email or a group, and not both")
	case email != "" && (err != nil || address.Address != email):
		return errs.BadRequest.Errorf("%.100q is not an email address, such as ada@example.com", request.GetEmail())
	case strings.ContainsFunc(group, func(r rune) bool { return r == '@' || unicode.IsControl(r) }):
		return errs.BadRequest.Errorf(`the group %.100q has an "@" or a control character, so it could not be told from an email`, group)
	case group != "" && request.GetSlackId()+request.GetTelegramId() != "":
		return errs.BadRequest.Errorf("a Slack or Telegram id is one person's; add them by email")
	case request.GetRole() == auth.Member && request.GetContext() != "":
		return errs.BadRequest.Errorf("a member has the whole project; only an approver takes a context")
	}
	return nil
}

// AddPerson implements [registryv1.IdentityServiceServer].
func (p people) AddPerson(ctx context.Context, request *registryv1.AddPersonRequest) (*registryv1.AddPersonResponse, error) {
	n, ring, err := p.keyrings.enter(ctx, request.GetRef(), "adding a person", "people", "add")
	if err = cmp.Or(err, CheckPerson(request)); err != nil {
		return nil, err
	}
	root, err := p.keyrings.subtree(ctx, n, request.GetContext())
	switch {
	case err != nil:
		return nil, err
	case ring.project == ident.Global:
		return nil, errs.BadRequest.Errorf(`people have roles in projects, and not in "global"; add them at a project`)
	case root != nil && request.GetRole() == auth.Member:
		return nil, errs.BadRequest.Errorf("a member has the whole project, and not only this context; add them at the project, or as an approver")
	}
	person := &registryv1.Person{
		Email: cleanEmail(request.GetEmail()), Group: request.GetGroup(), Role: request.GetRole(), SlackId: request.GetSlackId(), TelegramId: request.GetTelegramId(),
	}
	created := ring.newPerson(person, root)
	created.AddedBy, person.Groups = ring.idOf(auth.From(ctx).GetGrant()), ring.person(named(nameOf(person))).GetPerson().GetGroups()
	if err := ring.list(ctx, nameOf(person)); err != nil {
		return nil, err
	}
	return &registryv1.AddPersonResponse{Person: person}, p.keep(ctx, ring, created, request.GetReplaces())
}

// keep stores a person or a group in place of any with the name. If the role differs, the old one is removed first.
// replaces is as in [registryv1.AddPersonRequest].
func (p people) keep(ctx context.Context, ring *keyring, created *registryv1.TokenCreated, replaces *registryv1.Person) error {
	person := created.GetPerson()
	for {
		var other *registryv1.TokenCreated
		err := ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
			before := personWhere(tokens, named(nameOf(person)))
			if err := cmp.Or(checkUnchanged(replaces, before.GetPerson(), person), checkRoom(tokens, before, created)); err != nil {
				return err
			}
			if before != nil && !sameRole(before.GetPerson(), person) {
				other = before
				return nil
			}
			if before != nil {
				continues(created, before)
			}
			if !proto.Equal(before, created) {
				c.put(before, created)
			}
			return nil
		})
		if err != nil || other == nil {
			return err
		}
		if _, err := (revocations{p.keyrings}).revoke(ctx, ring, other.GetToken().GetId(), new(registryv1.RemovePersonRequest)); err != nil && !errs.Is(err, errs.NotFound) {
			return err
		}
		replaces = nil // It stood, and has now been removed.
	}
}

// revisionOf returns a text that differs with each thing that AddPerson sets, or "" for no one.
func revisionOf(person *registryv1.Person) string {
	if person.GetRole() == "" {
		return ""
	}
	return fmt.Sprintf("%q", []string{person.GetRole(), person.GetContext(), person.GetSlackId(), person.GetTelegramId()})
}

// checkUnchanged returns a CONFLICT if a caller saw one thing, and another stands. Asking for what stands is no
// conflict, so a request whose reply was lost can be repeated.
func checkUnchanged(seen, stands, wanted *registryv1.Person) error {
	if seen == nil || revisionOf(stands) == revisionOf(wanted) {
		return nil
	}
	return validate.IfMatch(cmp.Or(revisionOf(seen), validate.None), revisionOf(stands), nameOf(wanted))
}

// checkRoom returns an error unless a person can take the place of before, which may be nil.
func checkRoom(tokens map[string]*registryv1.TokenCreated, before, created *registryv1.TokenCreated) error {
	if created.GetHolder() != "" && tokens[created.GetHolder()] == nil {
		return errNoPerson(created.GetPerson().GetVia())
	}
	all := 0
	for _, other := range tokens {
		if !isPerson(other) || other == before {
			continue
		}
		if all++; all >= maxPeople {
			return errs.LimitExceeded.Errorf("the project has %d people and groups, which is the limit", maxPeople)
		}
		if hasChatID(other.GetPerson(), created.GetPerson()) {
			return errs.Conflict.Errorf("%s has that Slack or Telegram id already", other.GetPerson().GetEmail())
		}
	}
	return nil
}

// hasChatID reports whether a person has one of the ids that are given.
func hasChatID(person *registryv1.Person, ids interface {
	GetSlackId() string
	GetTelegramId() string
},
) bool {
	return ids.GetSlackId() != "" && ids.GetSlackId() == person.GetSlackId() || ids.GetTelegramId() != "" && ids.GetTelegramId() == person.GetTelegramId()
}

// ListPeople implements [registryv1.IdentityServiceServer].
func (p people) ListPeople(ctx context.Context, request *registryv1.ListPeopleRequest) (*registryv1.ListPeopleResponse, error) {
	_, ring, err := p.keyrings.enter(ctx, request.GetRef(), "listing people", "people", "list")
	if err != nil {
		return nil, err
	}
	var all []*registryv1.Person
	for _, created := range ring.filter(isPerson) {
		all = append(all, created.GetPerson())
	}
	return &registryv1.ListPeopleResponse{People: paging.Of(all, nameOf, request.GetAfter(), request.GetLimit())}, ring.Tenure().Check()
}

// RemovePerson implements [registryv1.IdentityServiceServer].
func (p people) RemovePerson(ctx context.Context, request *registryv1.RemovePersonRequest) (*registryv1.RemovePersonResponse, error) {
	_, ring, err := p.keyrings.enter(ctx, request.GetRef(), "removing a person", "people", "remove")
	if err != nil {
		return nil, err
	}
	person := ring.person(named(request.GetName()))
	if person == nil {
		return nil, cmp.Or(ring.Tenure().Check(), errNoPerson(request.GetName()))
	}
	ended, err := revocations{p.keyrings}.revoke(ctx, ring, person.GetToken().GetId(), request)
	return &registryv1.RemovePersonResponse{Ended: ended}, err
}

// FindPerson implements [registryv1.KeyringServiceServer].
func (p people) FindPerson(ctx context.Context, request *registryv1.FindPersonRequest) (*registryv1.FindPersonResponse, error) {
	ring, err := p.keyrings.of(ctx, request.GetProject())
	if err != nil {
		return nil, err
	}
	found := ring.person(func(person *registryv1.Person) bool { return hasChatID(person, request) })
	if found == nil {
		return nil, cmp.Or[error](ring.Tenure().Check(), errs.NotFound.Errorf("none of the project's people has that id; people.add takes slackId and telegramId"))
	}
	return &registryv1.FindPersonResponse{Grant: ring.grantOf(found)}, ring.Tenure().Check()
}

// ListDeciders implements [registryv1.KeyringServiceServer].
func (p people) ListDeciders(ctx context.Context, request *registryv1.ListDecidersRequest) (*registryv1.ListDecidersResponse, error) {
	n, err := p.keyrings.tree.Get(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	ring, err := p.keyrings.of(ctx, n.Scope().GetProject())
	if err != nil {
		return nil, err
	}
	reply := new(registryv1.ListDecidersResponse)
	for _, created := range ring.filter(isPerson) {
		if person := created.GetPerson(); person.GetEmail() != "" && (person.GetContext() == "" || n.Within(person.GetContext())) {
			reply.Deciders = append(reply.Deciders, &registryv1.Decider{Person: person, Grant: ring.grantOf(created)})
		}
	}
	slices.SortFunc(reply.Deciders, func(a, b *registryv1.Decider) int {
		return cmp.Compare(a.GetPerson().GetEmail(), b.GetPerson().GetEmail())
	})
	return reply, ring.Tenure().Check()
}
