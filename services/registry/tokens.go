package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

const (
	tokensPath = "/itx/tokens"
	tokenWork  = "expire-token"
)

// enterTokens is enter for the verbs on tokens, which are all an owner's.
func (s *Service) enterTokens(ctx context.Context, ref, method, verb string) (*node, *keyring, error) {
	n, grant, err := s.enter(ctx, ref, "tokens", method)
	if err != nil {
		return nil, nil, err
	}
	if err := auth.RequireOwner(grant, verb); err != nil {
		return nil, nil, err
	}
	ring, err := s.keyring(ctx, n.scope.GetProject())
	return n, ring, err
}

// CreateToken implements [registryv1.RegistryServiceServer].
func (s *Service) CreateToken(ctx context.Context, request *registryv1.CreateTokenRequest) (*registryv1.CreateTokenResponse, error) {
	n, ring, err := s.enterTokens(ctx, request.GetRef(), "create", "creating a token")
	if err != nil {
		return nil, err
	}
	project, now := n.scope.GetProject(), time.Now()
	id, text := ident.NewToken(project)
	hash := sha256.Sum256([]byte(text))
	token := &registryv1.Token{Id: id, Name: request.GetName(), Kind: cmp.Or(request.GetRole(), auth.Member), CreatedAt: timestamppb.New(now)}
	created := &registryv1.TokenCreated{Token: token, Sha256: hex.EncodeToString(hash[:])}
	if token.Projects, err = s.projectsOfToken(ctx, project, request); err != nil {
		return nil, err
	}
	if request.GetContext() != "" {
		root, err := s.rootOfToken(ctx, n, request)
		if err != nil {
			return nil, err
		}
		token.Kind, token.Context, created.Root = auth.Confined, root.scope.GetContext(), root.scope
	}
	if ttl := request.GetTtlSeconds(); ttl > 0 {
		token.ExpiresAt = timestamppb.New(now.Add(time.Duration(ttl) * time.Second).Truncate(time.Millisecond))
	}

	commit := commitOf(ctx, tokenCreated, created)
	holds, expiry := tiesOf(ring.Tenure(), project, created)
	for _, hold := range holds {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: hold})
	}
	commit.Due = expiry
	err = ring.Decide(ctx, func(*registryv1.TokensState) (*streamsv1.CommitRequest, error) { return commit, nil })
	return &registryv1.CreateTokenResponse{Id: id, Token: text, Context: token.GetContext()}, err
}

// tiesOf returns what is kept beside a token: the hold on its root, and the work that ends it on time.
func tiesOf(tenure *shard.Tenure, project string, created *registryv1.TokenCreated) (holds []string, expiry []*streamsv1.Due) {
	token := created.GetToken()
	if root := created.GetRoot(); root != nil {
		holds = append(holds, streampath.Hold(root.GetBase(), token.GetId()))
	}
	if token.GetExpiresAt() != nil {
		expiry = append(expiry, tenure.Due(token.GetExpiresAt().AsTime(), tokenWork, project, token.GetId()))
	}
	return holds, expiry
}

func (s *Service) projectsOfToken(ctx context.Context, keeper string, request *registryv1.CreateTokenRequest) (projects []string, err error) {
	switch several := keeper == ident.Global && request.GetContext() == ""; {
	case !several && len(request.GetProjects()) > 0:
		return nil, errs.BadRequest.Errorf(`only a token that is made at "global", with no context, takes a list of projects`)
	case !several:
		return []string{keeper}, nil
	case len(request.GetProjects()) == 0:
		return nil, errs.BadRequest.Errorf("name the projects that the token is a member of, or make it at a project")
	}
	for _, ref := range request.GetProjects() {
		admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.From(ctx).GetGrant(), Ref: ref})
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

// rootOfToken returns the context that a token is confined to, which is never a project.
func (s *Service) rootOfToken(ctx context.Context, n *node, request *registryv1.CreateTokenRequest) (*node, error) {
	if request.GetRole() != "" {
		return nil, errs.BadRequest.Errorf("an approver decides for a whole project; give a role or a context, and not both")
	}
	ref, from := request.GetContext(), n
	if _, isID := ident.ProjectOf(ref); isID {
		from = n.project
	}
	root, err := s.descendant(ctx, from, ref)
	if errs.Is(err, errs.NotFound) && ref == n.scope.GetSlug() {
		root, err = n.project, nil
	}
	if err != nil || root.parent != nil {
		return root, err
	}
	return s.child(ctx, root, auth.From(ctx).GetGrant(), new(registryv1.ContextCreated))
}

// ListTokens implements [registryv1.RegistryServiceServer].
func (s *Service) ListTokens(ctx context.Context, request *registryv1.ListTokensRequest) (*registryv1.ListTokensResponse, error) {
	_, ring, err := s.enterTokens(ctx, request.GetRef(), "list", "listing tokens")
	if err != nil {
		return nil, err
	}
	var tokens []*registryv1.Token
	for _, created := range tokensOf(ring) {
		if !expired(created.GetToken()) && created.GetStandsFor() == nil {
			tokens = append(tokens, created.GetToken())
		}
	}
	return &registryv1.ListTokensResponse{Tokens: paging.Of(tokens, (*registryv1.Token).GetId, request.GetAfter(), request.GetLimit())}, ring.Tenure().Check()
}

func tokensOf(ring *keyring) (tokens []*registryv1.TokenCreated) {
	ring.View(func(state *registryv1.TokensState) { tokens = slices.Collect(maps.Values(state.GetTokens())) })
	return tokens
}

// RevokeToken implements [registryv1.RegistryServiceServer].
func (s *Service) RevokeToken(ctx context.Context, request *registryv1.RevokeTokenRequest) (*registryv1.RevokeTokenResponse, error) {
	n, ring, err := s.enterTokens(ctx, request.GetRef(), "revoke", "revoking a token")
	if err != nil {
		return nil, err
	}
	found, err := revokeToken(ctx, ring, n.scope.GetProject(), request.GetId(), "revoked")
	if err == nil && !found {
		// What was given may be the token itself, which must not be repeated.
		err = errs.NotFound.Errorf(`the project has no token with that id; tokens.list() shows the ids, which start with "tok_"`)
	}
	return &registryv1.RevokeTokenResponse{}, err
}

func revokeToken(ctx context.Context, ring *keyring, project, id, reason string) (found bool, err error) {
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		created := state.GetTokens()[id]
		if found = created != nil; !found {
			return nil, nil
		}
		commit := new(streamsv1.CommitRequest)
		addRevocation(ctx, commit, ring, project, created, reason)
		return commit, nil
	})
	return found, err
}

// addRevocation adds the end of a token to a commit.
func addRevocation(ctx context.Context, commit *streamsv1.CommitRequest, ring *keyring, project string, created *registryv1.TokenCreated, reason string) {
	id := created.GetToken().GetId()
	revoked := commitOf(ctx, tokenRevoked, &registryv1.TokenRevoked{Id: id, Reason: reason})
	revoked.Events[0].IdempotencyKey = revokedKey(id)
	holds, expiry := tiesOf(ring.Tenure(), project, created)
	commit.Events, commit.Sources = append(commit.Events, revoked.GetEvents()...), revoked.GetSources()
	commit.DeleteRecords, commit.Done = append(commit.DeleteRecords, holds...), append(commit.Done, expiry...)
}

func (s *Service) expireToken(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	project := work.GetNamespace()
	if _, err := s.find(ctx, project, project); errors.Is(err, errNoContext) {
		return s.reschedule(ctx, tenure, work)
	} else if err != nil {
		return err
	}
	ring, err := s.keyring(ctx, project)
	if err != nil {
		return err
	}
	if found, err := revokeToken(ctx, ring, project, work.GetSubject(), "expired"); err != nil || found {
		return err
	}
	return s.reschedule(ctx, tenure, work)
}

// revokeTokensWithin ends the tokens that are confined to a deleted context or below it.
func (s *Service) revokeTokensWithin(ctx context.Context, project, id string) error {
	ring, err := s.keyring(ctx, project)
	if err != nil {
		return err
	}
	for _, created := range tokensOf(ring) {
		if slices.Contains(created.GetRoot().GetLineage(), id) {
			if _, err := revokeToken(ctx, ring, project, created.GetToken().GetId(), "revoked"); err != nil {
				return err
			}
		}
	}
	return nil
}
