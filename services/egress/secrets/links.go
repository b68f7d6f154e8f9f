package secrets

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/connecturl"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/oauthclient"
)

const (
	defaultLinkLife = time.Hour
	// maxLinks is how many links a secret has at once. Another ends the oldest.
	maxLinks = 16
)

// What a sealed text is for: a link's URL, the state that a provider sends back, or a PKCE verifier.
const (
	forLink     = "connect link"
	forState    = "connect state"
	forVerifier = "connect verifier"
)

var (
	errLinkEnded    error = errs.NotFound.Errorf("this link has expired, or has been used; ask for a new one")
	errOtherBrowser error = errs.Forbidden.Errorf("this link was opened in another browser, and works only there; ask for a new one")
)

// A Ticket names a link.
type Ticket struct{ Project, path, id string }

// ReadLink returns the ticket in the last segment of a link's URL.
func (s *Store) ReadLink(text string) (Ticket, error) { return s.readTicket(forLink, text) }

// ReadState returns the ticket in the state that a provider sent back.
func (s *Store) ReadState(text string) (Ticket, error) { return s.readTicket(forState, text) }

func (s *Store) readTicket(purpose, text string) (Ticket, error) {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err == nil {
		sealed, err = s.keys.Unwrap(purpose, sealed)
	}
	parts := strings.SplitN(string(sealed), " ", 3)
	if err != nil || len(parts) < 3 {
		return Ticket{}, errs.NotFound.Errorf("this is not a link of this server; check that all of it was copied")
	}
	return Ticket{Project: parts[0], id: parts[1], path: parts[2]}, nil
}

func (s *Store) writeTicket(purpose string, t Ticket) string {
	return base64.RawURLEncoding.EncodeToString(s.keys.Wrap(purpose, []byte(t.Project+" "+t.id+" "+t.path)))
}

func (p *Project) linkURL(path string, link *egressv1.Link) (string, error) {
	base, err := p.store.Reachable()
	return base + connecturl.Prefix + p.store.writeTicket(forLink, Ticket{p.id, path, link.GetId()}), err
}

// Reachable returns the URL at which browsers and other servers reach itx, or an error if it is not known.
func (s *Store) Reachable() (string, error) {
	if s.PublicURL == "" {
		return "", errs.Unavailable.Errorf("there is no address at which others can reach this server; run `itx serve`, and in a cluster give egress --public-url")
	}
	return s.PublicURL, nil
}

func newLink(caller *itxv1.Envelope, life time.Duration) *egressv1.Link {
	link := &egressv1.Link{Id: ident.New(""), ExpiresAt: timestamppb.New(time.Now().Add(life).Truncate(time.Millisecond))}
	for _, maker := range slices.Compact([]*itxv1.Envelope{caller, auth.Asker(caller)}) {
		link.Makers = append(link.Makers, &itxv1.Envelope{Grant: maker.GetGrant(), Origin: cmp.Or(maker.GetOrigin(), caller.GetOrigin())})
	}
	return link
}

// servesFor reports whether a stored link can be handed out in place of a new one.
func servesFor(stored, fresh *egressv1.Link) bool {
	return stored.GetBrowser() == nil && stored.GetDraft() == nil && time.Until(stored.GetExpiresAt().AsTime()) > defaultLinkLife/2 &&
		slices.Equal(stored.GetScopes(), fresh.GetScopes()) &&
		slices.EqualFunc(stored.GetMakers(), fresh.GetMakers(), func(a, b *itxv1.Envelope) bool { return proto.Equal(a, b) })
}

// links returns those that have not expired. s may be nil.
func (s *Secret) links() []*egressv1.Link {
	if s == nil {
		return nil
	}
	return unexpired(s.record.GetLinks())
}

func unexpired(links []*egressv1.Link) []*egressv1.Link {
	return slices.DeleteFunc(slices.Clone(links), func(link *egressv1.Link) bool { return time.Now().After(link.GetExpiresAt().AsTime()) })
}

// withLink returns a copy of a record that has a link, in place of any with the same id.
func withLink(before *egressv1.SecretRecord, link *egressv1.Link) *egressv1.SecretRecord {
	record := proto.CloneOf(before)
	links := slices.DeleteFunc(unexpired(record.GetLinks()), func(other *egressv1.Link) bool { return other.GetId() == link.GetId() })
	record.Links = append(links[max(0, len(links)+1-maxLinks):], link)
	return record
}

// An Invitation is a link that a browser may use, with what the secret would become.
type Invitation struct {
	Draft
	Link *egressv1.Link
	// Replaces says that the secret works as it is.
	Replaces bool
}

// Invitation returns the link that a ticket names, unless it has ended or is another browser's.
func (p *Project) Invitation(ctx context.Context, t Ticket, browser string) (*Invitation, error) {
	current, err := p.get(ctx, t.path)
	if err != nil {
		return nil, err
	}
	i, err := p.invitation(current, t, browser)
	return i, cmp.Or(p.tenure.Check(), err)
}

func (p *Project) invitation(current *Secret, t Ticket, browser string) (*Invitation, error) {
	links := current.links()
	at := slices.IndexFunc(links, func(link *egressv1.Link) bool { return link.GetId() == t.id })
	if at < 0 {
		return nil, errLinkEnded
	}
	link := proto.CloneOf(links[at])
	if link.GetBrowser() != nil && !hmac.Equal(link.GetBrowser(), hashOf(browser)) {
		return nil, errOtherBrowser
	}
	record := proto.CloneOf(current.record)
	if link.GetDraft() != nil {
		if err := proto.Unmarshal(link.GetDraft(), record); err != nil {
			return nil, err
		}
	}
	material, err := p.store.keys.Open(p.id, record)
	if err != nil {
		return nil, err
	}
	record.Secret.Account.Scopes = link.GetScopes()
	return &Invitation{Draft{Info: record.GetSecret(), Material: withoutTokens(material)}, link, link.GetDraft() != nil || current.Info().GetAccount().GetConnected()}, nil
}

func hashOf(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}

// BeginConsent binds a link to a browser, and returns the URL of its authorization request.
func (p *Project) BeginConsent(ctx context.Context, t Ticket, browser string) (authorizeURL string, _ error) {
	_, err := p.update(ctx, t.path, func(current *Secret) (*change, error) {
		i, err := p.invitation(current, t, browser)
		if err != nil {
			return nil, err
		}
		account, verifier := i.Info.GetAccount(), oauth2.GenerateVerifier()
		params, err := oauthclient.Params(account.GetParams())
		options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}
		for name := range params {
			options = append(options, oauth2.SetAuthURLParam(name, params.Get(name)))
		}
		config := oauth2.Config{
			ClientID: i.Info.GetRefresh().GetClientId(), Endpoint: oauth2.Endpoint{AuthURL: account.GetAuthorizeUrl()},
			RedirectURL: p.store.PublicURL + connecturl.Callback, Scopes: account.GetScopes(),
		}
		authorizeURL = config.AuthCodeURL(p.store.writeTicket(forState, t), options...)
		i.Link.Browser, i.Link.Verifier = hashOf(browser), p.store.keys.Wrap(forVerifier, []byte(verifier))
		return &change{record: withLink(current.record, i.Link), essential: true}, err
	})
	return authorizeURL, err
}

// FinishConsent redeems the code that a link's browser came back with, and stores the tokens. That ends all of the secret's links.
func (p *Project) FinishConsent(ctx context.Context, transport http.RoundTripper, t Ticket, answer *egressv1.FinishConsentRequest) error {
	i, verifier, err := p.takeVerifier(ctx, t, answer.GetBrowser())
	if err != nil {
		return err
	}
	switch issuer := i.Info.GetRefresh().GetIssuer(); {
	// All providers share one redirect URI, so one could otherwise have another's code sent to its own token endpoint.
	case issuer != "" && answer.GetIssuer() != issuer && (answer.GetIssuer() != "" || i.Info.GetAccount().GetNamesIssuer()):
		return errs.Forbidden.Errorf("the answer did not come from the provider that was asked")
	case answer.GetError() != "" || answer.GetCode() == "":
		return errs.Forbidden.Errorf("the provider gave no access: %.300s", cmp.Or(answer.GetError(), "it sent no code"))
	}
	client, err := p.client(ctx, transport, i.Draft)
	if err != nil {
		return shard.Unmoved(err)
	}
	token, err := client.Exchange(ctx, answer.GetCode(), verifier, p.store.PublicURL+connecturl.Callback)
	if err != nil {
		return errs.CapabilityError.Errorf("the provider gave no token: %v", err)
	}
	i.Material, i.Info.Account.Connected = withToken(i.Material, token), true
	i.Material.RefreshToken = token.RefreshToken
	_, err = p.update(ctx, t.path, func(current *Secret) (*change, error) {
		if _, err := p.invitation(current, t, answer.GetBrowser()); err != nil {
			return nil, err
		}
		record, err := p.newRecord(i.Draft)
		return &change{record: record, event: processor.Event(secretConnected, i.Info)}, err
	})
	return shard.Unmoved(err)
}

// takeVerifier removes a link's verifier, so that a callback which is sent twice redeems its code once.
func (p *Project) takeVerifier(ctx context.Context, t Ticket, browser string) (i *Invitation, verifier string, _ error) {
	_, err := p.update(ctx, t.path, func(current *Secret) (_ *change, err error) {
		if i, err = p.invitation(current, t, browser); err != nil {
			return nil, err
		}
		plain, err := p.store.keys.Unwrap(forVerifier, i.Link.GetVerifier())
		if err != nil {
			return nil, errs.Conflict.Errorf("this answer of the provider has been used; open the link again")
		}
		verifier, i.Link.Verifier = string(plain), nil
		return &change{record: withLink(current.record, i.Link), essential: true}, nil
	})
	return i, verifier, err
}
