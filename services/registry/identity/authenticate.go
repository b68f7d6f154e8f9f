package identity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

var errBadToken error = errs.Unauthenticated.Errorf("the token is unknown, revoked or expired; make another with `itx tokens create`")

// AdminGrant returns the grant of the admin's token.
func AdminGrant() *itxv1.Grant { return &itxv1.Grant{Kind: auth.Admin, Owner: true} }

// Grant returns the grant that a token carries. If another replica holds the token, the answer may be a second old.
func (k *Keyrings) Grant(ctx context.Context, token string) (*itxv1.Grant, error) {
	grant, err := k.authenticate(ctx, token)
	if errors.Is(err, shard.ErrMoved) {
		return k.askHolder(ctx, token)
	}
	return grant, err
}

// Authenticate implements [registryv1.AuthorityServiceServer].
func (k *Keyrings) Authenticate(ctx context.Context, request *registryv1.AuthenticateRequest) (*registryv1.AuthenticateResponse, error) {
	grant, err := k.authenticate(ctx, request.GetToken())
	return &registryv1.AuthenticateResponse{Grant: grant}, err
}

func (k *Keyrings) authenticate(ctx context.Context, text string) (*itxv1.Grant, error) {
	hash := sha256.Sum256([]byte(text))
	if text != "" && subtle.ConstantTimeCompare(hash[:], k.adminHash[:]) == 1 {
		return AdminGrant(), nil
	}
	project, id, ok := ident.ParseToken(text)
	if !ok {
		return nil, errBadToken
	}
	if n, err := k.tree.Find(ctx, project); n == nil {
		return nil, cmp.Or(err, errBadToken)
	}
	ring, err := k.of(ctx, project)
	if err != nil {
		return nil, err
	}
	created, err := ring.find(id)
	if err != nil {
		return nil, err
	}
	if created.GetStandsFor() != nil {
		return k.grantOfSession(ctx, created, text)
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
