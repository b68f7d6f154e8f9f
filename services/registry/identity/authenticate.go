package identity

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

var (
	errBadToken  error = errs.Unauthenticated.Errorf("the token is unknown, revoked or expired; make another with `itx tokens create`")
	errChatToken error = errs.Forbidden.Errorf("a chat token reaches only its agent's conversation, at /chat")
)

// AdminGrant returns the grant of the admin's token.
func AdminGrant() *itxv1.Grant { return &itxv1.Grant{Kind: auth.Admin, Owner: true} }

// Grant returns the grant that a token carries at the resource in ctx. If another replica holds the token, the
// answer may be a second old.
func (k *Keyrings) Grant(ctx context.Context, token string) (*itxv1.Grant, error) {
	grant, err := k.authenticate(ctx, token, auth.Resource(ctx))
	if errors.Is(err, shard.ErrMoved) {
		return k.askHolder(ctx, token)
	}
	return grant, err
}

// Authenticate implements [registryv1.AuthorityServiceServer].
func (k *Keyrings) Authenticate(ctx context.Context, request *registryv1.AuthenticateRequest) (*registryv1.AuthenticateResponse, error) {
	grant, err := k.authenticate(ctx, request.GetToken(), request.GetResource())
	return &registryv1.AuthenticateResponse{Grant: grant}, err
}

func (k *Keyrings) authenticate(ctx context.Context, text, resource string) (*itxv1.Grant, error) {
	hash := sha256.Sum256([]byte(text))
	if text != "" && subtle.ConstantTimeCompare(hash[:], k.adminHash[:]) == 1 {
		return AdminGrant(), nil
	}
	ring, created, err := k.named(ctx, text)
	switch token := created.GetToken(); {
	case err != nil:
		return nil, err
	case created.GetStandsFor() != nil:
		return k.grantOfSession(ctx, created, text)
	case token.GetResource() != "":
		if err := k.checkAccessToken(token, text, resource); err != nil {
			return nil, err
		}
	case !sameHash(hex.EncodeToString(hash[:]), created.GetSha256()):
		return nil, errBadToken
	case token.GetKind() == auth.Chat:
		return nil, errChatToken
	}
	return ring.grantOf(created), nil
}

// named returns the live token that a text names, without checking the rest of the text.
func (k *Keyrings) named(ctx context.Context, text string) (*keyring, *registryv1.TokenCreated, error) {
	project, id, ok := ident.ParseToken(text)
	if !ok {
		return nil, nil, errBadToken
	}
	ring, err := k.ofExisting(ctx, project)
	if ring == nil || err != nil {
		return nil, nil, cmp.Or(err, errBadToken)
	}
	created, err := ring.find(id)
	if err != nil || created == nil || expired(created.GetToken()) {
		return nil, nil, cmp.Or(err, errBadToken)
	}
	return ring, created, nil
}

// grantOf returns the grant of a token or a person.
func (ring *keyring) grantOf(created *registryv1.TokenCreated) *itxv1.Grant {
	token, person := created.GetToken(), created.GetPerson()
	if person == nil && created.GetHolder() != "" && token.GetKind() != auth.Confined {
		holder, _ := ring.find(created.GetHolder()) // The token was just read under the same tenure.
		person = holder.GetPerson()
	}
	return &itxv1.Grant{
		Kind: token.GetKind(), Projects: token.GetProjects(), Root: created.GetRoot(), TokenId: token.GetId(), Owner: token.GetKind() == auth.Member,
		Person: token.GetPerson(), Groups: person.GetGroups(), Agent: token.GetAgent(),
	}
}

func hashOf(text string) string {
	hash := sha256.Sum256([]byte(text))
	return hex.EncodeToString(hash[:])
}

func sameHash(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// mac returns a hash that depends on the admin's token. The store has too little to make one, and replacing that
// token ends all that rests on one.
func (k *Keyrings) mac(purpose, text string) string {
	mac := hmac.New(sha256.New, k.adminHash[:])
	mac.Write([]byte(purpose + " " + text))
	return hex.EncodeToString(mac.Sum(nil))
}

// findLive returns a token of a project, or of "global", that has not ended, or nil. It works on any replica.
func (k *Keyrings) findLive(ctx context.Context, project, id string) (*registryv1.Token, error) {
	for _, ring := range slices.Compact([]string{project, ident.Global}) {
		found, err := k.holders.FindToken(ctx, &registryv1.FindTokenRequest{Project: ring, Id: id})
		if err != nil || found.GetToken() != nil {
			return found.GetToken(), err
		}
	}
	return nil, nil
}
