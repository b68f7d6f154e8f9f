package identity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/registry/tree"
)

// Tokens serves the RPCs that make, list and revoke tokens.
type Tokens struct {
	Keyrings  *Keyrings
	Authority registryv1.AuthorityServiceClient
}

func (t Tokens) enter(ctx context.Context, ref, method, doing string) (*tree.Node, *keyring, error) {
	n, err := t.Keyrings.tree.EnterAsOwner(ctx, ref, doing, "tokens", method)
	if err != nil {
		return nil, nil, err
	}
	ring, err := t.Keyrings.of(ctx, n.Scope().GetProject())
	return n, ring, err
}

// GetCaller implements [registryv1.RegistryServiceServer].
func (Tokens) GetCaller(ctx context.Context, _ *registryv1.GetCallerRequest) (*registryv1.GetCallerResponse, error) {
	grant := auth.From(ctx).GetGrant()
	return &registryv1.GetCallerResponse{Kind: grant.GetKind(), TokenId: grant.GetTokenId(), Projects: grant.GetProjects(), Context: grant.GetRoot().GetContext()}, nil
}

// CreateToken implements [registryv1.RegistryServiceServer].
func (t Tokens) CreateToken(ctx context.Context, request *registryv1.CreateTokenRequest) (*registryv1.CreateTokenResponse, error) {
	n, ring, err := t.enter(ctx, request.GetRef(), "create", "creating a token")
	if err != nil {
		return nil, err
	}
	now := time.Now()
	id, text := ident.NewToken(ring.project)
	hash := sha256.Sum256([]byte(text))
	token := &registryv1.Token{Id: id, Name: request.GetName(), Kind: cmp.Or(request.GetRole(), auth.Member), CreatedAt: timestamppb.New(now)}
	created := &registryv1.TokenCreated{Token: token, Sha256: hex.EncodeToString(hash[:])}
	if token.Projects, err = t.projectsOf(ctx, ring.project, request); err != nil {
		return nil, err
	}
	if request.GetContext() != "" {
		root, err := t.rootOf(ctx, n, request)
		if err != nil {
			return nil, err
		}
		token.Kind, token.Context, created.Root = auth.Confined, root.ID(), root.Scope()
	}
	if ttl := request.GetTtlSeconds(); ttl > 0 {
		token.ExpiresAt = timestamppb.New(now.Add(time.Duration(ttl) * time.Second).Truncate(time.Millisecond))
	}
	err = ring.Decide(ctx, func(*registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		return ring.creation(ctx, created), nil
	})
	return &registryv1.CreateTokenResponse{Id: id, Token: text, Context: token.GetContext()}, err
}

// projectsOf returns the projects that a new token is a member of, given the one that it is made at.
func (t Tokens) projectsOf(ctx context.Context, madeAt string, request *registryv1.CreateTokenRequest) (projects []string, err error) {
	switch several := madeAt == ident.Global && request.GetContext() == ""; {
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

// rootOf returns the context that a new token is confined to. If the request names the project, that is a new child.
func (t Tokens) rootOf(ctx context.Context, n *tree.Node, request *registryv1.CreateTokenRequest) (*tree.Node, error) {
	if request.GetRole() != "" {
		return nil, errs.BadRequest.Errorf("an approver decides for a whole project; give a role or a context, and not both")
	}
	ref, from := request.GetContext(), n
	if ident.Parse(ref).IsID() {
		from = n.Project()
	}
	root, err := t.Keyrings.tree.Descendant(ctx, from, ref)
	if errs.Is(err, errs.NotFound) && ref == n.Scope().GetSlug() {
		root, err = n.Project(), nil
	}
	if err != nil || root.Parent() != nil {
		return root, err
	}
	return t.Keyrings.tree.Child(ctx, root, auth.From(ctx).GetGrant(), new(registryv1.ContextCreated))
}

// ListTokens implements [registryv1.RegistryServiceServer].
func (t Tokens) ListTokens(ctx context.Context, request *registryv1.ListTokensRequest) (*registryv1.ListTokensResponse, error) {
	_, ring, err := t.enter(ctx, request.GetRef(), "list", "listing tokens")
	if err != nil {
		return nil, err
	}
	var tokens []*registryv1.Token
	for _, created := range ring.all() {
		if !expired(created.GetToken()) && created.GetStandsFor() == nil {
			tokens = append(tokens, created.GetToken())
		}
	}
	return &registryv1.ListTokensResponse{Tokens: paging.Of(tokens, (*registryv1.Token).GetId, request.GetAfter(), request.GetLimit())}, ring.Tenure().Check()
}

// RevokeToken implements [registryv1.RegistryServiceServer].
func (t Tokens) RevokeToken(ctx context.Context, request *registryv1.RevokeTokenRequest) (*registryv1.RevokeTokenResponse, error) {
	_, ring, err := t.enter(ctx, request.GetRef(), "revoke", "revoking a token")
	if err != nil {
		return nil, err
	}
	found, err := ring.revoke(ctx, request.GetId(), "revoked")
	if err == nil && !found {
		// What was given may be the token itself, so the message does not repeat it.
		err = errs.NotFound.Errorf(`the project has no token with that id; tokens.list() shows the ids, which start with "tok_"`)
	}
	return &registryv1.RevokeTokenResponse{}, err
}
