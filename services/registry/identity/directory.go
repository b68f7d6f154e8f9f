package identity

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

// The directory says in which projects to look for a person who signs in. It is records in "global", written before
// a person or a group is added. It only hints: each project's keyring decides.

// directoryKey starts the keys of the records about an email or a group. They outlast their project, so they have only a hash of the name.
func directoryKey(name string) string {
	return streampath.Record(tokensPath, "directory/"+hashOf(name)+"/")
}

// list notes in the directory that the keyring's project may know an email or a group.
func (ring *keyring) list(ctx context.Context, name string) error {
	_, err := ring.journal.Write(ctx, ring.Tenure(), &streamsv1.CommitRequest{
		Namespace: ident.Global, Path: tokensPath, Records: []*streamsv1.Record{processor.Record(directoryKey(name)+ring.project, &registryv1.Project{Id: ring.project})},
	})
	return err
}

// projectsKnowing returns the ids of the projects that may know any of some names, in order.
func (p people) projectsKnowing(ctx context.Context, names []string) (ids []string, _ error) {
	for _, name := range names {
		projects, err := tree.AllRecords[registryv1.Project](ctx, p.keyrings.tree.Journal, ident.Global, directoryKey(name))
		if err != nil {
			return nil, err
		}
		for _, project := range projects {
			ids = append(ids, project.GetId())
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// width orders roles: a member, then an approver of the project, then those of ever deeper contexts.
func width(kind string, root *itxv1.Scope) int {
	if kind == auth.Member {
		return 1
	}
	return -len(root.GetLineage())
}

// SignInPerson implements [registryv1.KeyringServiceServer]. A grant has one role, so the session has that of the
// preferred project, or else the widest, in each project that gives the same.
func (p people) SignInPerson(ctx context.Context, request *registryv1.SignInPersonRequest) (*registryv1.SignInPersonResponse, error) {
	email, groups := cleanEmail(request.GetEmail()), slices.Compact(slices.Sorted(slices.Values(request.GetGroups())))
	projects, err := p.projectsKnowing(ctx, append([]string{email}, groups...))
	if err != nil {
		return nil, err
	}
	var roles []*itxv1.Grant
	var preferred *itxv1.Grant
	for _, project := range projects {
		admitted, err := p.keyrings.holders.AdmitPerson(ctx, &registryv1.AdmitPersonRequest{Project: project, Email: email, Groups: groups})
		if err != nil {
			return nil, err
		}
		if admitted.GetGrant() != nil {
			roles = append(roles, admitted.GetGrant())
			if request.GetPrefer() == project || request.GetPrefer() == admitted.GetSlug() {
				preferred = admitted.GetGrant()
			}
		}
	}
	if len(roles) == 0 {
		return nil, errs.Forbidden.Errorf("%.100s has no role here; ask a member of the project to add you with `itx people add`", email)
	}
	grant := proto.CloneOf(cmp.Or(preferred, slices.MaxFunc(roles, func(a, b *itxv1.Grant) int {
		return cmp.Compare(width(a.GetKind(), a.GetRoot()), width(b.GetKind(), b.GetRoot()))
	})))
	for _, role := range roles {
		if role.GetTokenId() != grant.GetTokenId() && role.GetKind() == grant.GetKind() && role.GetRoot() == nil && grant.GetRoot() == nil {
			grant.Projects, grant.Bases = append(grant.Projects, role.GetProjects()...), append(grant.Bases, &itxv1.Basis{TokenId: role.GetTokenId()})
		}
	}
	link, err := SignIns{p.keyrings}.CreateSignIn(auth.With(ctx, &itxv1.Envelope{Grant: grant}), nil)
	return &registryv1.SignInPersonResponse{Code: link.GetCode()}, err
}

// AdmitPerson implements [registryv1.KeyringServiceServer]. Someone who was added by email has that role. Anyone
// else has the widest of their groups', and is removed if they are now in none.
func (p people) AdmitPerson(ctx context.Context, request *registryv1.AdmitPersonRequest) (*registryv1.AdmitPersonResponse, error) {
	project, err := p.keyrings.tree.Find(ctx, request.GetProject())
	if project == nil {
		return new(registryv1.AdmitPersonResponse), err
	}
	ring, err := p.keyrings.of(ctx, project.ID())
	if err != nil {
		return nil, err
	}
	email, reply := request.GetEmail(), &registryv1.AdmitPersonResponse{Slug: project.Scope().GetSlug()}
	withEmail := func(person *registryv1.Person) bool { return email != "" && person.GetEmail() == email }
	known := ring.person(withEmail)
	groups := ring.filter(func(created *registryv1.TokenCreated) bool {
		return created.GetPerson().GetGroup() != "" && slices.Contains(request.GetGroups(), created.GetPerson().GetGroup())
	})
	switch {
	case known != nil && known.GetHolder() == "":
		err = ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
			if before := personWhere(tokens, withEmail); before != nil && !slices.Equal(before.GetPerson().GetGroups(), request.GetGroups()) {
				created := proto.CloneOf(before)
				created.Person.Groups = request.GetGroups()
				c.put(before, created)
			}
			return nil
		})
	case len(groups) > 0:
		group := slices.MaxFunc(groups, func(a, b *registryv1.TokenCreated) int {
			return cmp.Or(cmp.Compare(width(a.GetToken().GetKind(), a.GetRoot()), width(b.GetToken().GetKind(), b.GetRoot())), cmp.Compare(b.GetPerson().GetGroup(), a.GetPerson().GetGroup()))
		})
		created := ring.newPerson(&registryv1.Person{Email: email, Role: group.GetPerson().GetRole(), Groups: request.GetGroups(), Via: group.GetPerson().GetGroup()}, group.GetRoot())
		created.Holder = group.GetToken().GetId()
		// The email is listed so that a sign-in with none of the groups still finds the project.
		if err = ring.list(ctx, email); err == nil {
			err = p.keep(ctx, ring, created, nil)
		}
	case known != nil:
		_, err = revocations{p.keyrings}.revoke(ctx, ring, known.GetToken().GetId(), new(registryv1.RemovePersonRequest))
	}
	if now := ring.person(withEmail); err == nil && now != nil {
		reply.Grant = ring.grantOf(now)
	}
	return reply, cmp.Or(err, ring.Tenure().Check())
}
