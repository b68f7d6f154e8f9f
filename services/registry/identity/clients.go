package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/oauth2"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

// An OAuth client's token is made at consent, and has no text until the client redeems its code.
const (
	codeLife = 10 * time.Minute
	// accessLife is how long an MCP client may use one text of its token, and refreshLife how long it may then wait
	// to ask for the next.
	accessLife  = time.Hour
	refreshLife = 90 * 24 * time.Hour
	// loginLife is how long a token with its maker's own role lasts. It is not renewed.
	loginLife = 30 * 24 * time.Hour
	// clientPrefix starts the name of the child that an MCP client gets in a project.
	clientPrefix = "mcp:"
)

var errBadCode error = errs.Unauthenticated.Errorf("the code or the refresh token is unknown, used, expired or another client's; sign in again")

// clients serves the RPCs that let OAuth and MCP clients in.
type clients struct{ keyrings *Keyrings }

// AuthorizeClient implements [registryv1.IdentityServiceServer].
func (c clients) AuthorizeClient(ctx context.Context, request *registryv1.AuthorizeClientRequest) (*registryv1.AuthorizeClientResponse, error) {
	grant := auth.From(ctx).GetGrant()
	var n *tree.Node
	var err error
	if grant.GetKind() == auth.Approver && request.GetResource() == "" {
		n, err = c.keyrings.tree.Resolve(ctx, grant, request.GetRef())
	} else {
		n, err = c.keyrings.tree.EnterAsOwner(ctx, request.GetRef(), "letting a client in", "tokens", "create")
	}
	if err != nil {
		return nil, err
	}
	ring, err := c.keyrings.of(ctx, n.Scope().GetProject())
	if err != nil {
		return nil, err
	}
	created, code := ring.newToken(auth.Member, request.GetName())
	token := created.GetToken()
	token.Resource, token.ExpiresAt = request.GetResource(), after(codeLife)
	created.Consent = &registryv1.Consent{
		ClientSha256: hashOf(request.GetClientId()), RedirectUri: request.GetRedirectUri(), Challenge: request.GetChallenge(), Sha256: hashOf(code),
	}
	if grant.GetPerson() != "" {
		if err := ring.standFor(created, grant.GetPerson()); err != nil {
			return nil, err
		}
	}
	switch {
	case token.GetResource() != "":
		err = c.confineWithin(ctx, n, created, request.GetContext())
	case ring.project == ident.Global:
		err = errs.BadRequest.Errorf(`choose a project; no one is a member of "global"`)
	case grant.GetKind() == auth.Approver:
		token.Kind = auth.Approver
		rootAt(created, grant.GetRoot())
		fallthrough
	default:
		created.Consent.ExpiresAt = after(loginLife)
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.AuthorizeClientResponse{Code: code}, c.keyrings.issue(ctx, ring, created)
}

// confineWithin confines a token to a context that is at or below the one in its resource's URL.
func (c clients) confineWithin(ctx context.Context, n *tree.Node, created *registryv1.TokenCreated, name string) error {
	chosen, err := c.keyrings.contextAt(ctx, n, name)
	if err != nil {
		return err
	}
	if !chosen.Within(n.ID()) {
		return errs.BadRequest.Errorf("the client asked for the context %s; choose that one, or one below it", n.ID())
	}
	return c.keyrings.confine(ctx, chosen, created, "")
}

// stem returns the start of a token's text, which names the token.
func stem(text string) string { return text[:strings.LastIndexByte(text, '_')+1] }

// accessToken returns the text that opens an MCP client's token until a time. Nothing is stored of it, so a
// renewal does not cut off the calls that use the one before.
func (k *Keyrings) accessToken(stem string, until int64) string {
	signed := stem + strconv.FormatInt(until, 36)
	return signed + "." + k.mac("access", signed)
}

func (k *Keyrings) checkAccessToken(token *registryv1.Token, text, resource string) error {
	digits, _, _ := strings.Cut(strings.TrimPrefix(text, stem(text)), ".")
	until, _ := strconv.ParseInt(digits, 36, 64) // What does not parse does not match.
	switch {
	case !sameHash(text, k.accessToken(stem(text), until)) || time.Now().Unix() >= until:
		return errBadToken
	case token.GetResource() != resource:
		return errs.Unauthenticated.Errorf("the token is only for the MCP URL %s", token.GetResource())
	}
	return nil
}

// redeems reports whether a request may have a token's next text.
func redeems(request *registryv1.RedeemRequest, created *registryv1.TokenCreated) bool {
	consent, challenge := created.GetConsent(), ""
	if request.GetVerifier() != "" {
		challenge = oauth2.S256ChallengeFromVerifier(request.GetVerifier())
	}
	return sameHash(hashOf(request.GetToken()), consent.GetSha256()) && sameHash(hashOf(request.GetClientId()), consent.GetClientSha256()) &&
		sameHash(challenge, consent.GetChallenge()) &&
		slices.Contains([]string{"", consent.GetRedirectUri()}, request.GetRedirectUri()) &&
		slices.Contains([]string{"", created.GetToken().GetResource()}, request.GetResource())
}

// Redeem implements [registryv1.KeyringServiceServer]. A code and a refresh token each work once.
func (c clients) Redeem(ctx context.Context, request *registryv1.RedeemRequest) (*registryv1.RedeemResponse, error) {
	ring, named, err := c.keyrings.named(ctx, request.GetToken())
	if errs.Is(err, errs.Unauthenticated) {
		return nil, errBadCode
	} else if err != nil {
		return nil, err
	}
	reply, start := new(registryv1.RedeemResponse), stem(request.GetToken())
	next := start + strings.ToLower(rand.Text())
	return reply, ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, change *change) error {
		before := tokens[named.GetToken().GetId()]
		if !redeems(request, before) {
			return errBadCode
		}
		created := proto.CloneOf(before)
		if token, consent := created.GetToken(), created.GetConsent(); token.GetResource() == "" {
			created.Sha256, token.ExpiresAt, consent.Sha256 = hashOf(next), consent.GetExpiresAt(), ""
			reply.AccessToken, reply.ExpiresAt = next, token.GetExpiresAt()
		} else {
			token.ExpiresAt, consent.Sha256, consent.Challenge = after(refreshLife), hashOf(next), ""
			reply.RefreshToken, reply.ExpiresAt = next, after(accessLife)
			reply.AccessToken = c.keyrings.accessToken(start, reply.GetExpiresAt().GetSeconds())
		}
		change.commit.Essential = true // It replaces what is there, and a full project must not lock its clients out.
		change.put(before, created)
		return nil
	})
}

// Surrender implements [registryv1.KeyringServiceServer]. The token expires, so what it installed stays: a client
// that signs out takes back nothing but its own access.
func (c clients) Surrender(ctx context.Context, request *registryv1.SurrenderRequest) (*registryv1.SurrenderResponse, error) {
	text, reply := request.GetToken(), new(registryv1.SurrenderResponse)
	ring, named, err := c.keyrings.named(ctx, text)
	if errs.Is(err, errs.Unauthenticated) {
		return reply, nil
	} else if err != nil {
		return nil, err
	}
	return reply, ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, change *change) error {
		before := tokens[named.GetToken().GetId()]
		token, consent := before.GetToken(), before.GetConsent()
		holds := sameHash(hashOf(text), before.GetSha256()) || sameHash(hashOf(text), consent.GetSha256()) || c.keyrings.checkAccessToken(token, text, token.GetResource()) == nil
		if holds && sameHash(hashOf(request.GetClientId()), consent.GetClientSha256()) {
			created := proto.CloneOf(before)
			created.Token.ExpiresAt, change.commit.Essential = after(0), true
			change.put(before, created)
		}
		return nil
	})
}

// GetClientContext implements [registryv1.IdentityServiceServer].
func (c clients) GetClientContext(ctx context.Context, request *registryv1.GetClientContextRequest) (*registryv1.GetClientContextResponse, error) {
	contexts, ref, grant := c.keyrings.tree, request.GetRef(), auth.From(ctx).GetGrant()
	if auth.IsConfined(grant) {
		ring, err := c.keyrings.of(ctx, grant.GetRoot().GetProject())
		if err != nil {
			return nil, err
		}
		// Only the URL that was consented to takes such a token, and there it stands for the context that was chosen.
		if created, _ := ring.find(grant.GetTokenId()); created.GetToken().GetResource() != "" { // Enter checks the tenure.
			ref = ident.Self
		}
	}
	n, _, err := contexts.Enter(ctx, ref)
	if err == nil && n.Parent() == nil && !request.GetCheck() {
		name := clientPrefix + cmp.Or(grant.GetTokenId(), auth.Admin)
		if client := clientName(request.GetClient()); client != "" {
			name += ":" + client
		}
		n, err = contexts.Child(ctx, n, grant, &registryv1.ContextCreated{Name: name})
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.GetClientContextResponse{Context: n.ID()}, nil
}

var plainName = regexp.MustCompile(`^[\pL\pN ._@/()-]*$`)

// clientName returns what a client calls itself, or a hash of that if it would not do in a context's name.
func clientName(name string) string {
	if utf8.RuneCountInString(name) <= 64 && plainName.MatchString(name) {
		return name
	}
	return hashOf(name)[:16]
}
