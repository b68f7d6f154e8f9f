package registry

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// A keyring has the tokens of a project, or of "global" those that are members of several.
type keyring = processor.Fold[*registryv1.TokensState]

var errBadToken error = errs.Unauthenticated.Errorf("the token is unknown, revoked or expired; make another with `itx tokens create`")

func (s *Service) keyring(ctx context.Context, project string) (*keyring, error) {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.keyrings.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*keyring, error) {
		return processor.Load(ctx, tokenProcessor, s.journal, tenure, project, tokensPath)
	})
}

// Authenticate returns the grant that a token carries. If another replica holds it, the answer may be a second old.
func (s *Service) Authenticate(ctx context.Context, token string) (*itxv1.Grant, error) {
	grant, err := s.authenticate(ctx, token)
	if errors.Is(err, shard.ErrMoved) {
		return s.askHolder(ctx, token)
	}
	return grant, err
}

func (s *Service) authenticate(ctx context.Context, text string) (*itxv1.Grant, error) {
	hash := sha256.Sum256([]byte(text))
	if text != "" && subtle.ConstantTimeCompare(hash[:], s.adminHash[:]) == 1 {
		return adminGrant(), nil
	}
	project, id, ok := ident.ParseToken(text)
	if !ok {
		return nil, errBadToken
	}
	if _, err := s.find(ctx, project, project); errors.Is(err, errNoContext) {
		return nil, errBadToken
	} else if err != nil {
		return nil, err
	}
	ring, err := s.keyring(ctx, project)
	if err != nil {
		return nil, err
	}
	var created *registryv1.TokenCreated
	ring.View(func(state *registryv1.TokensState) { created = state.GetTokens()[id] })
	if err := ring.Tenure().Check(); err != nil {
		return nil, err
	}
	if created.GetStandsFor() != nil {
		return s.grantOfSession(ctx, created, text)
	}
	token := created.GetToken()
	if subtle.ConstantTimeCompare([]byte(hex.EncodeToString(hash[:])), []byte(created.GetSha256())) != 1 || expired(token) {
		return nil, errBadToken
	}
	return &itxv1.Grant{Kind: token.GetKind(), Projects: token.GetProjects(), Root: created.GetRoot(), TokenId: id, Owner: token.GetKind() == auth.Member}, nil
}

func expired(token *registryv1.Token) bool {
	return token.GetExpiresAt() != nil && !token.GetExpiresAt().AsTime().After(time.Now())
}

func revokedKey(id string) string { return "itx:revoked:" + id }

// checkToken returns an error if the token that a grant came from has ended. It works on any replica.
func (s *Service) checkToken(ctx context.Context, grant *itxv1.Grant, project string) error {
	if grant.GetTokenId() == "" {
		return nil
	}
	for _, keeper := range []string{project, ident.Global} {
		found, err := s.journal.FindEvents(ctx, &streamsv1.FindEventsRequest{Namespace: keeper, Path: tokensPath, IdempotencyKeys: []string{revokedKey(grant.GetTokenId())}})
		if err != nil {
			return err
		}
		if len(found.GetEvents()) > 0 {
			return errs.Forbidden.Errorf("the token that made the call has since been revoked or has expired, so the call was not made")
		}
	}
	return nil
}
