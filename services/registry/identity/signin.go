package identity

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// Sign-in links and console sessions are tokens in the keyring of "global" that stand for another token. A link
// opens nothing but a session, and the commit that opens the session also ends the link.
const (
	linkKind    = "sign-in"
	sessionKind = "session"
	linkLife    = time.Hour
	sessionLife = 7 * 24 * time.Hour
	// maxSignIns is how many links, and how many sessions, stand for one token. One more ends the oldest.
	maxSignIns = 50
)

var (
	errBadLink    error = errs.Unauthenticated.Errorf("this sign-in link has been used or has expired; `itx console` makes a new one")
	errBadSession error = errs.Unauthenticated.Errorf("the console session has ended; `itx console` makes a link to sign in again")
)

// SignIns serves the RPCs for sign-in links and console sessions.
type SignIns struct{ Keyrings *Keyrings }

// enter returns the keyring that has the sign-ins, if the caller is a person.
func (s SignIns) enter(ctx context.Context) (*keyring, *itxv1.Grant, error) {
	grant := auth.From(ctx).GetGrant()
	if !grant.GetOwner() && grant.GetKind() != auth.Approver {
		return nil, nil, errs.Forbidden.Errorf("the console is for admins, members and approvers, and takes no confined token")
	}
	ring, err := s.Keyrings.of(ctx, ident.Global)
	return ring, grant, err
}

// CreateSignIn implements [registryv1.RegistryServiceServer].
func (s SignIns) CreateSignIn(ctx context.Context, _ *registryv1.CreateSignInRequest) (*registryv1.CreateSignInResponse, error) {
	ring, grant, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	link, code := s.Keyrings.newSignIn(linkKind, linkLife, grant)
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		return ring.signInCreation(ctx, state, link), nil
	})
	return &registryv1.CreateSignInResponse{Code: code, ExpiresAt: link.GetToken().GetExpiresAt()}, err
}

// EndSignIns implements [registryv1.RegistryServiceServer].
func (s SignIns) EndSignIns(ctx context.Context, _ *registryv1.EndSignInsRequest) (*registryv1.EndSignInsResponse, error) {
	ring, grant, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	reply := new(registryv1.EndSignInsResponse)
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		commit := new(streamsv1.CommitRequest)
		for _, created := range signInsOf(state, grant, linkKind, sessionKind) {
			ring.addRevocation(ctx, commit, created, "revoked")
			reply.Ended++
		}
		if reply.GetEnded() == 0 {
			return nil, nil
		}
		return commit, nil
	})
	return reply, err
}

// OpenSession implements [registryv1.AuthorityServiceServer].
func (s SignIns) OpenSession(ctx context.Context, request *registryv1.OpenSessionRequest) (*registryv1.OpenSessionResponse, error) {
	ring, link, err := s.find(ctx, linkKind, request.GetToken())
	if err != nil || link == nil {
		return nil, cmp.Or(err, errBadLink)
	}
	if err := s.Keyrings.checkStandsFor(ctx, link, errBadLink); err != nil {
		return nil, err
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: link.GetStandsFor()})
	session, text := s.Keyrings.newSignIn(sessionKind, sessionLife, link.GetStandsFor())
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		if state.GetTokens()[link.GetToken().GetId()] == nil {
			return nil, errBadLink
		}
		commit := ring.signInCreation(ctx, state, session)
		ring.addRevocation(ctx, commit, link, "used")
		return commit, nil
	})
	return &registryv1.OpenSessionResponse{Token: text, ExpiresAt: session.GetToken().GetExpiresAt()}, err
}

// CloseSession implements [registryv1.AuthorityServiceServer].
func (s SignIns) CloseSession(ctx context.Context, request *registryv1.CloseSessionRequest) (*registryv1.CloseSessionResponse, error) {
	ring, session, err := s.find(ctx, sessionKind, request.GetToken())
	if err == nil && session != nil {
		_, err = ring.revoke(auth.With(ctx, &itxv1.Envelope{Grant: session.GetStandsFor()}), session.GetToken().GetId(), "revoked")
	}
	return &registryv1.CloseSessionResponse{}, err
}

// find returns the link or the session that has a text, or nil.
func (s SignIns) find(ctx context.Context, kind, text string) (*keyring, *registryv1.TokenCreated, error) {
	ring, err := s.Keyrings.of(ctx, ident.Global)
	if err != nil {
		return nil, nil, err
	}
	_, id, _ := ident.ParseToken(text)
	created, err := ring.find(id)
	if !s.Keyrings.isSignIn(created, kind, text) {
		created = nil
	}
	return ring, created, err
}

// grantOfSession is the rest of authenticate, for a token that stands for another.
func (k *Keyrings) grantOfSession(ctx context.Context, created *registryv1.TokenCreated, text string) (*itxv1.Grant, error) {
	if !k.isSignIn(created, sessionKind, text) {
		return nil, errBadToken
	}
	if err := k.checkStandsFor(ctx, created, errBadSession); err != nil {
		return nil, err
	}
	return created.GetStandsFor(), nil
}

// checkStandsFor returns ended if the token that a link or a session stands for has ended.
func (k *Keyrings) checkStandsFor(ctx context.Context, created *registryv1.TokenCreated, ended error) error {
	grant := created.GetStandsFor()
	if len(grant.GetProjects()) == 0 {
		return nil // It is the admin's, whose token is part of the hash.
	}
	err := k.CheckToken(ctx, grant, grant.GetProjects()[0])
	if errs.Is(err, errs.Forbidden) {
		return ended
	}
	return err
}

// signInHash depends on the admin's token, so that replacing that ends every link and session.
func (k *Keyrings) signInHash(text string) string {
	mac := hmac.New(sha256.New, k.adminHash[:])
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (k *Keyrings) isSignIn(created *registryv1.TokenCreated, kind, text string) bool {
	token := created.GetToken()
	return token.GetKind() == kind && !expired(token) && hmac.Equal([]byte(k.signInHash(text)), []byte(created.GetSha256()))
}

func (k *Keyrings) newSignIn(kind string, life time.Duration, grant *itxv1.Grant) (_ *registryv1.TokenCreated, text string) {
	id, text := ident.NewToken(ident.Global)
	now := time.Now().Truncate(time.Millisecond)
	token := &registryv1.Token{Id: id, Kind: kind, CreatedAt: timestamppb.New(now), ExpiresAt: timestamppb.New(now.Add(life))}
	return &registryv1.TokenCreated{Token: token, Sha256: k.signInHash(text), StandsFor: grant}, text
}

// signInCreation returns the commit that adds a link or a session, and ends the oldest if there are too many.
func (ring *keyring) signInCreation(ctx context.Context, state *registryv1.TokensState, created *registryv1.TokenCreated) *streamsv1.CommitRequest {
	commit := ring.creation(ctx, created)
	others := signInsOf(state, created.GetStandsFor(), created.GetToken().GetKind())
	for _, oldest := range others[:max(0, len(others)+1-maxSignIns)] {
		ring.addRevocation(ctx, commit, oldest, "revoked")
	}
	return commit
}

// signInsOf returns the sign-ins of some kinds that stand for a grant's token, oldest first.
func signInsOf(state *registryv1.TokensState, grant *itxv1.Grant, kinds ...string) (found []*registryv1.TokenCreated) {
	for _, created := range state.GetTokens() {
		if slices.Contains(kinds, created.GetToken().GetKind()) && created.GetStandsFor().GetTokenId() == grant.GetTokenId() {
			found = append(found, created)
		}
	}
	slices.SortFunc(found, func(a, b *registryv1.TokenCreated) int {
		return a.GetToken().GetCreatedAt().AsTime().Compare(b.GetToken().GetCreatedAt().AsTime())
	})
	return found
}
