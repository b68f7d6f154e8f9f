package registry

import (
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

// Sign-in links and console sessions are tokens of "global" that stand for another token. A link opens
// nothing but a session, and the one decision that does so also ends the link.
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

// GetCaller implements [registryv1.RegistryServiceServer].
func (s *Service) GetCaller(ctx context.Context, _ *registryv1.GetCallerRequest) (*registryv1.GetCallerResponse, error) {
	grant := auth.From(ctx).GetGrant()
	return &registryv1.GetCallerResponse{Kind: grant.GetKind(), TokenId: grant.GetTokenId(), Projects: grant.GetProjects(), Context: grant.GetRoot().GetContext()}, nil
}

// enterSignIns returns the keyring that has the sign-ins, to a person.
func (s *Service) enterSignIns(ctx context.Context) (*keyring, *itxv1.Grant, error) {
	grant := auth.From(ctx).GetGrant()
	if !grant.GetOwner() && grant.GetKind() != auth.Approver {
		return nil, nil, errs.Forbidden.Errorf("the console is for admins, members and approvers, and takes no confined token")
	}
	ring, err := s.keyring(ctx, ident.Global)
	return ring, grant, err
}

// CreateSignIn implements [registryv1.RegistryServiceServer].
func (s *Service) CreateSignIn(ctx context.Context, _ *registryv1.CreateSignInRequest) (*registryv1.CreateSignInResponse, error) {
	ring, grant, err := s.enterSignIns(ctx)
	if err != nil {
		return nil, err
	}
	link, code := s.newSignIn(linkKind, linkLife, grant)
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		return commitSignIn(ctx, ring, state, link), nil
	})
	return &registryv1.CreateSignInResponse{Code: code, ExpiresAt: link.GetToken().GetExpiresAt()}, err
}

// EndSignIns implements [registryv1.RegistryServiceServer].
func (s *Service) EndSignIns(ctx context.Context, _ *registryv1.EndSignInsRequest) (*registryv1.EndSignInsResponse, error) {
	ring, grant, err := s.enterSignIns(ctx)
	if err != nil {
		return nil, err
	}
	reply := new(registryv1.EndSignInsResponse)
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		commit := new(streamsv1.CommitRequest)
		for _, created := range signInsOf(state, grant, linkKind, sessionKind) {
			addRevocation(ctx, commit, ring, ident.Global, created, "revoked")
			reply.Ended++
		}
		if reply.GetEnded() == 0 {
			return nil, nil
		}
		return commit, nil
	})
	return reply, err
}

func (a authority) OpenSession(ctx context.Context, request *registryv1.OpenSessionRequest) (*registryv1.OpenSessionResponse, error) {
	ring, link, err := a.s.findSignIn(ctx, linkKind, request.GetToken())
	if err != nil {
		return nil, err
	}
	if link == nil {
		return nil, errBadLink
	}
	if err := a.s.checkStandsFor(ctx, link, errBadLink); err != nil {
		return nil, err
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: link.GetStandsFor()})
	session, text := a.s.newSignIn(sessionKind, sessionLife, link.GetStandsFor())
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		if state.GetTokens()[link.GetToken().GetId()] == nil {
			return nil, errBadLink
		}
		commit := commitSignIn(ctx, ring, state, session)
		addRevocation(ctx, commit, ring, ident.Global, link, "used")
		return commit, nil
	})
	return &registryv1.OpenSessionResponse{Token: text, ExpiresAt: session.GetToken().GetExpiresAt()}, err
}

func (a authority) CloseSession(ctx context.Context, request *registryv1.CloseSessionRequest) (*registryv1.CloseSessionResponse, error) {
	ring, session, err := a.s.findSignIn(ctx, sessionKind, request.GetToken())
	if err == nil && session != nil {
		_, err = revokeToken(auth.With(ctx, &itxv1.Envelope{Grant: session.GetStandsFor()}), ring, ident.Global, session.GetToken().GetId(), "revoked")
	}
	return &registryv1.CloseSessionResponse{}, err
}

// grantOfSession is the rest of authenticate, for a token that stands for another.
func (s *Service) grantOfSession(ctx context.Context, created *registryv1.TokenCreated, text string) (*itxv1.Grant, error) {
	if !s.isSignIn(created, sessionKind, text) {
		return nil, errBadToken
	}
	if err := s.checkStandsFor(ctx, created, errBadSession); err != nil {
		return nil, err
	}
	return created.GetStandsFor(), nil
}

// checkStandsFor returns ended if the token that a link or a session stands for has ended.
func (s *Service) checkStandsFor(ctx context.Context, created *registryv1.TokenCreated, ended error) error {
	grant := created.GetStandsFor()
	if len(grant.GetProjects()) == 0 {
		return nil // It is the admin's, whose token is part of the hash.
	}
	err := s.checkToken(ctx, grant, grant.GetProjects()[0])
	if errs.Is(err, errs.Forbidden) {
		return ended
	}
	return err
}

// signInHash depends on the admin's token, so that a new one ends every link and session.
func (s *Service) signInHash(text string) string {
	mac := hmac.New(sha256.New, s.adminHash[:])
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (s *Service) isSignIn(created *registryv1.TokenCreated, kind, text string) bool {
	token := created.GetToken()
	return token.GetKind() == kind && !expired(token) && hmac.Equal([]byte(s.signInHash(text)), []byte(created.GetSha256()))
}

// findSignIn returns the link or the session that has a text, or nil.
func (s *Service) findSignIn(ctx context.Context, kind, text string) (ring *keyring, created *registryv1.TokenCreated, err error) {
	if ring, err = s.keyring(ctx, ident.Global); err != nil {
		return nil, nil, err
	}
	_, id, _ := ident.ParseToken(text)
	ring.View(func(state *registryv1.TokensState) { created = state.GetTokens()[id] })
	if !s.isSignIn(created, kind, text) {
		created = nil
	}
	return ring, created, ring.Tenure().Check()
}

func (s *Service) newSignIn(kind string, life time.Duration, grant *itxv1.Grant) (_ *registryv1.TokenCreated, text string) {
	id, text := ident.NewToken(ident.Global)
	now := time.Now().Truncate(time.Millisecond)
	token := &registryv1.Token{Id: id, Kind: kind, CreatedAt: timestamppb.New(now), ExpiresAt: timestamppb.New(now.Add(life))}
	return &registryv1.TokenCreated{Token: token, Sha256: s.signInHash(text), StandsFor: grant}, text
}

// commitSignIn returns the commit that adds a link or a session, and makes room for it.
func commitSignIn(ctx context.Context, ring *keyring, state *registryv1.TokensState, created *registryv1.TokenCreated) *streamsv1.CommitRequest {
	commit := commitOf(ctx, tokenCreated, created)
	_, commit.Due = tiesOf(ring.Tenure(), ident.Global, created)
	others := signInsOf(state, created.GetStandsFor(), created.GetToken().GetKind())
	for _, oldest := range others[:max(0, len(others)+1-maxSignIns)] {
		addRevocation(ctx, commit, ring, ident.Global, oldest, "revoked")
	}
	return commit
}

// signInsOf returns those of some kinds that stand for a grant's token, oldest first.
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
