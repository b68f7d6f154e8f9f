package identity

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

var errMakerEnded error = errs.Forbidden.Errorf("the caller's own token has been revoked or has expired, so it can make no other")

// CreateToken implements [registryv1.RegistryServiceServer].
func (t Tokens) CreateToken(ctx context.Context, request *registryv1.CreateTokenRequest) (*registryv1.CreateTokenResponse, error) {
	n, ring, err := t.Keyrings.enter(ctx, request.GetRef(), "creating a token", "tokens", "create")
	if err != nil {
		return nil, err
	}
	created, text := ring.newToken(cmp.Or(request.GetRole(), auth.Member), request.GetName())
	token := created.GetToken()
	if ttl := request.GetTtlSeconds(); ttl > 0 {
		token.ExpiresAt = after(time.Duration(ttl) * time.Second)
	}
	if token.Projects, err = t.projectsOf(ctx, ring.project, request); err != nil {
		return nil, err
	}
	if err := t.setRole(ctx, n, ring, created, request); err != nil {
		return nil, err
	}
	created.Sha256, created.Key = hashOf(text), request.GetKey()
	if err := t.Keyrings.revokeEarlier(ctx, ring, request.GetKey()); err != nil {
		return nil, err
	}
	err = t.Keyrings.issue(ctx, ring, created)
	return &registryv1.CreateTokenResponse{Id: token.GetId(), Token: text, Context: token.GetContext(), ExpiresAt: token.GetExpiresAt()}, err
}

// revokeEarlier revokes what the caller made under a key. A token's text is not kept, so it cannot be given again.
func (k *Keyrings) revokeEarlier(ctx context.Context, ring *keyring, key string) error {
	if key == "" {
		return nil
	}
	maker := ring.idOf(auth.From(ctx).GetGrant())
	for _, earlier := range ring.filter(func(created *registryv1.TokenCreated) bool {
		return created.GetKey() == key && created.GetToken().GetMaker() == maker
	}) {
		_, err := revocations{k}.revoke(ctx, ring, earlier.GetToken().GetId(), new(registryv1.RevokeTokenRequest))
		if err != nil && !errs.Is(err, errs.NotFound) {
			return err
		}
	}
	return nil
}

// newToken returns a token of the keyring's project that no text opens yet, and a text that names it.
func (ring *keyring) newToken(kind, name string) (_ *registryv1.TokenCreated, text string) {
	id, text := ident.NewToken(ring.project)
	return &registryv1.TokenCreated{Token: &registryv1.Token{Id: id, Name: name, Kind: kind, Projects: []string{ring.project}, CreatedAt: timestamppb.Now()}}, text
}

// rootAt limits a token to a context's subtree.
func rootAt(created *registryv1.TokenCreated, root *itxv1.Scope) {
	created.Root, created.Token.Context = root, root.GetContext()
}

// setRole gives a new token the kind, the root and the person that a request asks for.
func (t Tokens) setRole(ctx context.Context, n *tree.Node, ring *keyring, created *registryv1.TokenCreated, request *registryv1.CreateTokenRequest) error {
	switch role := request.GetRole(); {
	case role != auth.Chat && (request.GetAgent() != "" || len(request.GetOrigins()) > 0 || request.GetRatePerMinute() != 0):
		return errs.BadRequest.Errorf(`only a token with the role "chat" takes agent, origins and ratePerMinute`)
	case request.GetPerson() != "" && (role != "" || request.GetContext() != "" || len(request.GetProjects()) > 0):
		return errs.BadRequest.Errorf("a person's token has the role that people.add gave them; leave out role, context and projects")
	case request.GetPerson() != "":
		return ring.standFor(created, request.GetPerson())
	case role == auth.Chat:
		return t.setChat(ctx, n, created, request)
	case role == auth.Approver:
		root, err := t.Keyrings.subtree(ctx, n, request.GetContext())
		if err == nil && root != nil && len(request.GetProjects()) > 0 {
			err = errs.BadRequest.Errorf("an approver is limited to a context or has a list of projects, and not both")
		}
		rootAt(created, root)
		return err
	case request.GetContext() != "":
		return t.Keyrings.confine(ctx, n, created, request.GetContext())
	}
	return nil
}

// issue commits a new token as the caller's. A member's or an approver's expires no later than the caller's own.
func (k *Keyrings) issue(ctx context.Context, ring *keyring, created *registryv1.TokenCreated) error {
	token := created.GetToken()
	token.Maker = ring.idOf(auth.From(ctx).GetGrant())
	local, err := ring.findAny(ctx, token.GetMaker())
	if err != nil {
		return err
	}
	if token.GetMaker() != "" {
		maker, err := k.findLive(ctx, ring.project, token.GetMaker())
		if err != nil || maker == nil {
			return cmp.Or(err, errMakerEnded)
		}
		if token.GetKind() == auth.Member || token.GetKind() == auth.Approver {
			token.ExpiresAt = earlier(token.GetExpiresAt(), maker.GetExpiresAt())
			if consent := created.GetConsent(); consent != nil {
				consent.ExpiresAt = earlier(consent.GetExpiresAt(), maker.GetExpiresAt())
			}
		}
	}
	return ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
		// A revocation that has just looked for what came from these would miss the new token.
		if local != nil && tokens[token.GetMaker()] == nil {
			return errMakerEnded
		}
		if created.GetHolder() != "" && tokens[created.GetHolder()] == nil {
			return errNoPerson(token.GetPerson())
		}
		c.put(nil, created)
		return nil
	})
}

// projectsOf returns the projects that a new token is a member of, given the one that it is made at.
func (t Tokens) projectsOf(ctx context.Context, madeAt string, request *registryv1.CreateTokenRequest) (projects []string, err error) {
	switch several := madeAt == ident.Global && request.GetContext() == "" && request.GetRole() != auth.Chat; {
	case !several && len(request.GetProjects()) > 0:
		return nil, errs.BadRequest.Errorf(`only a token that is made at "global", with no context, takes a list of projects`)
	case !several:
		return []string{madeAt}, nil
	case len(request.GetProjects()) == 0:
		return nil, errs.BadRequest.Errorf("name the projects that the token is a member of, or make it at a project")
	}
	for _, ref := range request.GetProjects() {
		admitted, err := t.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.From(ctx).GetGrant(), Ref: ref})
		if err != nil {
			return nil, err
		}
		origin := admitted.GetOrigin()
		if origin.GetContext() != origin.GetProject() || origin.GetProject() == ident.Global {
			return nil, errs.BadRequest.Errorf("%q is not a project", ref)
		}
		projects = append(projects, origin.GetProject())
	}
	return projects, nil
}

// contextAt returns the context that a request at n names by id, by name or by its project's slug. No name means n.
func (k *Keyrings) contextAt(ctx context.Context, n *tree.Node, name string) (*tree.Node, error) {
	if name == "" {
		return n, nil
	}
	from := n
	if ident.Parse(name).IsID() {
		from = n.Project()
	}
	found, err := k.tree.Descendant(ctx, from, name)
	if errs.Is(err, errs.NotFound) && name == n.Scope().GetSlug() {
		return n.Project(), nil
	}
	return found, err
}

// subtree returns what an approver is limited to, or nil for the whole project.
func (k *Keyrings) subtree(ctx context.Context, n *tree.Node, name string) (*itxv1.Scope, error) {
	root, err := k.contextAt(ctx, n, name)
	if err != nil || root.Parent() == nil {
		return nil, err
	}
	return root.Scope(), nil
}

// confine roots a token at a context. If that is the project, the token gets a new child.
func (k *Keyrings) confine(ctx context.Context, n *tree.Node, created *registryv1.TokenCreated, name string) error {
	root, err := k.contextAt(ctx, n, name)
	if err == nil && root.Parent() == nil {
		root, err = k.tree.Child(ctx, root, auth.From(ctx).GetGrant(), new(registryv1.ContextCreated))
	}
	if err == nil {
		created.Token.Kind = auth.Confined
		rootAt(created, root.Scope())
	}
	return err
}
