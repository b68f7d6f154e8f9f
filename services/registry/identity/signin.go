package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// Sign-in links and console sessions are tokens in the keyring of "global" that stand for another token, or for a
// person. A link opens nothing but a session, and the commit that opens the session also ends the link.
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
	link, code := newSignIn(ring, linkKind, linkLife, grant)
	link.Sha256 = s.Keyrings.mac(linkKind, code)
	err = ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
		c.signIn(tokens, link)
		return nil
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
	return reply, ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
		for _, created := range signInsOf(tokens, grant, linkKind, sessionKind) {
			c.drop(created, "revoked", "")
			reply.Ended++
		}
		return nil
	})
}

// OpenSession implements [registryv1.AuthorityServiceServer].
func (s SignIns) OpenSession(ctx context.Context, request *registryv1.OpenSessionRequest) (*registryv1.OpenSessionResponse, error) {
	ring, link, err := s.find(ctx, linkKind, request.GetToken())
	if err != nil || link == nil {
		return nil, cmp.Or(err, errBadLink)
	}
	if err := s.Keyrings.checkStandsFor(ctx, link.GetStandsFor(), errBadLink); err != nil {
		return nil, err
	}
	session, text := newSignIn(ring, sessionKind, sessionLife, link.GetStandsFor())
	key := strings.ToLower(rand.Text())
	session.Sha256 = s.Keyrings.mac(sessionKind, text+key)
	err = ring.commit(auth.With(ctx, &itxv1.Envelope{Grant: link.GetStandsFor()}), func(tokens map[string]*registryv1.TokenCreated, c *change) error {
		if tokens[link.GetToken().GetId()] == nil {
			return errBadLink
		}
		c.signIn(tokens, session)
		c.drop(link, "used", "")
		return nil
	})
	return &registryv1.OpenSessionResponse{Token: text, Key: key, ExpiresAt: session.GetToken().GetExpiresAt()}, err
}

// CloseSession implements [registryv1.AuthorityServiceServer].
func (s SignIns) CloseSession(ctx context.Context, request *registryv1.CloseSessionRequest) (*registryv1.CloseSessionResponse, error) {
	ring, session, err := s.find(ctx, sessionKind, request.GetToken())
	if err == nil && session != nil {
		err = ring.commit(auth.With(ctx, &itxv1.Envelope{Grant: session.GetStandsFor()}), func(_ map[string]*registryv1.TokenCreated, c *change) error {
			c.drop(session, "revoked", "")
			return nil
		})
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
	if err := k.checkStandsFor(ctx, created.GetStandsFor(), errBadSession); err != nil {
		return nil, err
	}
	grant := proto.CloneOf(created.GetStandsFor())
	grant.Console = true
	return grant, nil
}

// checkStandsFor returns ended if what a link or a session stands for has ended, or all its projects are deleted.
func (k *Keyrings) checkStandsFor(ctx context.Context, grant *itxv1.Grant, ended error) error {
	projects := grant.GetProjects()
	if len(projects) == 0 {
		return nil // It is the admin's, whose token is part of the hash.
	}
	// A person's grant has the id of their role in the first project, and a basis for each of the others.
	ids := []string{grant.GetTokenId()}
	for _, basis := range grant.GetBases() {
		ids = append(ids, basis.GetTokenId())
	}
	for i, id := range ids[:min(len(ids), len(projects))] {
		if token, err := k.findLive(ctx, projects[i], id); err != nil || token == nil {
			return cmp.Or(err, ended)
		}
	}
	global, err := k.tree.Get(ctx, ident.Global)
	if err != nil {
		return err
	}
	global.Fold.View(func(state *registryv1.ContextState) {
		for _, project := range state.GetProjects() {
			if slices.Contains(projects, project.GetId()) {
				ended = nil
				return
			}
		}
	})
	return ended
}

func (k *Keyrings) isSignIn(created *registryv1.TokenCreated, kind, text string) bool {
	token := created.GetToken()
	return token.GetKind() == kind && !expired(token) && sameHash(k.mac(kind, text), created.GetSha256())
}

func newSignIn(ring *keyring, kind string, life time.Duration, grant *itxv1.Grant) (_ *registryv1.TokenCreated, text string) {
	created, text := ring.newToken(kind, "")
	created.StandsFor, created.Token.ExpiresAt = grant, after(life)
	return created, text
}

// signIn adds a link or a session, and ends the oldest if there are too many.
func (c *change) signIn(tokens map[string]*registryv1.TokenCreated, created *registryv1.TokenCreated) {
	c.put(nil, created)
	others := signInsOf(tokens, created.GetStandsFor(), created.GetToken().GetKind())
	for _, oldest := range others[:max(0, len(others)+1-maxSignIns)] {
		c.drop(oldest, "revoked", "")
	}
}

// signInsOf returns the sign-ins of some kinds that stand for a grant's token, oldest first.
func signInsOf(tokens map[string]*registryv1.TokenCreated, grant *itxv1.Grant, kinds ...string) (found []*registryv1.TokenCreated) {
	for _, created := range tokens {
		if slices.Contains(kinds, created.GetToken().GetKind()) && created.GetStandsFor().GetTokenId() == grant.GetTokenId() {
			found = append(found, created)
		}
	}
	slices.SortFunc(found, func(a, b *registryv1.TokenCreated) int {
		return a.GetToken().GetCreatedAt().AsTime().Compare(b.GetToken().GetCreatedAt().AsTime())
	})
	return found
}
