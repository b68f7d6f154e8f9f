package identity

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

// What was given may be the token itself, so the message does not repeat it.
var errNoToken error = errs.NotFound.Errorf(`the project has no token with that id; tokens.list() shows the ids, which start with "tok_"`)

// Tokens serves the RPCs that make, list and revoke tokens.
type Tokens struct {
	Keyrings  *Keyrings
	Authority registryv1.AuthorityServiceClient
}

// GetCaller implements [registryv1.RegistryServiceServer].
func (Tokens) GetCaller(ctx context.Context, _ *registryv1.GetCallerRequest) (*registryv1.GetCallerResponse, error) {
	grant := auth.From(ctx).GetGrant()
	return &registryv1.GetCallerResponse{
		Kind: grant.GetKind(), TokenId: grant.GetTokenId(), Projects: grant.GetProjects(), Context: grant.GetRoot().GetContext(), Person: grant.GetPerson(),
	}, nil
}

// isToken tells what users call a token from the other things that a keyring keeps.
func isToken(created *registryv1.TokenCreated) bool {
	return created.GetStandsFor() == nil && created.GetPerson() == nil && created.GetToken().GetKind() != sharedKind
}

func isLiveToken(created *registryv1.TokenCreated) bool {
	return isToken(created) && !expired(created.GetToken())
}

// ListTokens implements [registryv1.RegistryServiceServer].
func (t Tokens) ListTokens(ctx context.Context, request *registryv1.ListTokensRequest) (*registryv1.ListTokensResponse, error) {
	_, ring, err := t.Keyrings.enter(ctx, request.GetRef(), "listing tokens", "tokens", "list")
	if err != nil {
		return nil, err
	}
	var found []*registryv1.TokenCreated
	switch {
	case request.GetGlobal():
		return t.listGlobal(ctx, ring.project, request)
	case request.GetExpired():
		found, err = ring.expiredAfter(ctx, request.GetAfter(), request.GetLimit())
	default:
		found = ring.filter(isLiveToken)
	}
	return &registryv1.ListTokensResponse{Tokens: pageOf(found, request.GetAfter(), request.GetLimit())}, cmp.Or(err, ring.Tenure().Check())
}

// listGlobal lists the tokens of "global" that reach a project. Each names only the projects that the caller is in.
func (t Tokens) listGlobal(ctx context.Context, project string, request *registryv1.ListTokensRequest) (*registryv1.ListTokensResponse, error) {
	if request.GetExpired() {
		return nil, errs.BadRequest.Errorf(`give global or expired, and not both; the admin lists the expired tokens of several projects at "global"`)
	}
	found, err := t.Keyrings.holders.ListGlobalTokens(ctx, &registryv1.ListGlobalTokensRequest{Project: project, After: request.GetAfter(), Limit: request.GetLimit()})
	reply, grant := new(registryv1.ListTokensResponse), auth.From(ctx).GetGrant()
	for _, token := range found.GetTokens() {
		token = proto.CloneOf(token)
		token.Projects = slices.DeleteFunc(token.Projects, func(id string) bool { return !auth.InProject(grant, id) })
		reply.Tokens = append(reply.Tokens, token)
	}
	return reply, err
}

func pageOf(found []*registryv1.TokenCreated, after string, limit int32) (tokens []*registryv1.Token) {
	for _, created := range found {
		tokens = append(tokens, created.GetToken())
	}
	return paging.Of(tokens, (*registryv1.Token).GetId, after, limit)
}

// RevokeToken implements [registryv1.RegistryServiceServer].
func (t Tokens) RevokeToken(ctx context.Context, request *registryv1.RevokeTokenRequest) (*registryv1.RevokeTokenResponse, error) {
	_, ring, err := t.Keyrings.enter(ctx, request.GetRef(), "revoking a token", "tokens", "revoke")
	if err != nil {
		return nil, err
	}
	ended, err := revocations{t.Keyrings}.revoke(ctx, ring, request.GetId(), request)
	return &registryv1.RevokeTokenResponse{Ended: ended}, err
}

// RevokeWithin ends the tokens and the roles that are limited to a deleted context or below it.
func (k *Keyrings) RevokeWithin(ctx context.Context, project, id string) error {
	ring, err := k.of(ctx, project)
	if err != nil {
		return err
	}
	// None of them can have made a token that reaches further.
	within := ring.filter(func(created *registryv1.TokenCreated) bool {
		return slices.Contains(created.GetRoot().GetLineage(), id)
	})
	for batch := range slices.Chunk(within, revocationBatch) {
		err := ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
			for _, created := range batch {
				if now := tokens[created.GetToken().GetId()]; now != nil {
					c.revoke(now)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
