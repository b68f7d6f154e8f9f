package secrets

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/connecturl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/oauthclient"
)

// Renewable reports whether a secret has an access token that can be replaced with no one's consent.
func (s *Secret) Renewable() bool {
	return s.Info().GetRefresh() != nil && (s.Info().GetAccount() == nil || s.material.GetRefreshToken() != "")
}

// CheckConnected returns an error with a link, if the secret is an account that has no token and can get none.
func (s *Secret) CheckConnected(ctx context.Context, caller *itxv1.Envelope) error {
	if s.Info().GetAccount() == nil || s.Renewable() || !s.NeedsToken() {
		return nil
	}
	return s.askToConnect(ctx, caller, "is not connected", nil)
}

// CheckAnswer returns an error with a link, if a server's answer to an account's token says that only new consent can help.
func (s *Secret) CheckAnswer(ctx context.Context, caller *itxv1.Envelope, answer *http.Response) error {
	if s.Info().GetAccount() == nil {
		return nil
	}
	challenge := oauthclient.ParseChallenge(answer.Header.Values("WWW-Authenticate"))
	scopes := strings.Fields(challenge["scope"])
	switch {
	case answer.StatusCode == http.StatusUnauthorized && !s.Renewable():
		return s.askToConnect(ctx, caller, "is no longer accepted", nil)
	// Only a mount's account asks for what its server names. Any other has the scopes that an owner chose.
	case answer.StatusCode == http.StatusForbidden && challenge["error"] == "insufficient_scope" && len(s.Info().GetAccount().GetOnConnect()) > 0 && len(scopes) <= maxScopes:
		return s.askToConnect(ctx, caller, "needs more access for this", scopes)
	}
	return nil
}

const maxScopes = 256

func (s *Secret) askToConnect(ctx context.Context, caller *itxv1.Envelope, problem string, moreScopes []string) error {
	link := newLink(caller, defaultLinkLife)
	link.Scopes = slices.Clone(s.Info().GetAccount().GetScopes())
	for _, scope := range moreScopes {
		if !slices.Contains(link.Scopes, scope) {
			link.Scopes = append(link.Scopes, scope)
		}
	}
	p := s.slot.project
	_, err := p.update(ctx, s.Path(), func(current *Secret) (*change, error) {
		if current.Info().GetAccount() == nil {
			return nil, errs.Unavailable.Errorf("the secret %s was changed as it was being used; try again", s.Info().GetPath())
		}
		// A caller that keeps failing gets the same link, and writes nothing.
		if at := slices.IndexFunc(current.record.GetLinks(), func(other *egressv1.Link) bool { return servesFor(other, link) }); at >= 0 {
			link = current.record.GetLinks()[at]
			return nil, nil
		}
		return &change{record: withLink(current.record, link), essential: true}, nil
	})
	if err != nil {
		return err
	}
	address, err := p.linkURL(s.Path(), link)
	if err != nil {
		return err
	}
	return errs.Forbidden.Errorf("the account %s %s; a person can connect it at %s", s.Info().GetPath(), problem, address).Because(errs.NotConnected).With("connectUrl", address)
}

// Connect returns a link that makes a draft the secret at its path. A secret that works stays as it is until then.
func (p *Project) Connect(ctx context.Context, caller *itxv1.Envelope, d Draft, life time.Duration) (*egressv1.ConnectSecretResponse, error) {
	link := newLink(caller, cmp.Or(life, defaultLinkLife))
	link.Scopes = d.Info.GetAccount().GetScopes()
	address, err := p.linkURL(d.Info.GetAbsolutePath(), link)
	if err != nil {
		return nil, err
	}
	record, err := p.newRecord(d)
	if err != nil {
		return nil, err
	}
	_, err = p.update(ctx, d.Info.GetAbsolutePath(), func(current *Secret) (_ *change, err error) {
		if err := d.checkReplaces(current); err != nil {
			return nil, err
		}
		if current == nil || current.Info().GetAccount() != nil && !current.Info().GetAccount().GetConnected() {
			record.Links = current.links()
			return &change{record: withLink(record, link), event: processor.Event(secretSet, d.Info), by: caller}, nil
		}
		link.Draft, err = proto.Marshal(record)
		return &change{record: withLink(current.record, link)}, err
	})
	return &egressv1.ConnectSecretResponse{Url: address, ExpiresAt: link.GetExpiresAt(), RedirectUri: p.store.PublicURL + connecturl.Callback}, err
}

// Reconnect returns a new link for the account at a path. For one that each context connects for itself, it is the
// link of the caller's context.
func (p *Project) Reconnect(ctx context.Context, caller *itxv1.Envelope, path string) (*egressv1.ReconnectSecretResponse, error) {
	if err := CheckPath(path); err != nil {
		return nil, err
	}
	// This makes a context's copy of such an account's settings, or brings it up to date.
	if _, err := p.Resolve(ctx, caller, path); err != nil && errs.ReasonOf(err) != Unknown {
		return nil, err
	}
	link, at := newLink(caller, defaultLinkLife), absolute(path, caller.GetOrigin().GetBase())
	address, err := p.linkURL(at, link)
	if err != nil {
		return nil, err
	}
	_, err = p.update(ctx, at, func(current *Secret) (*change, error) {
		if err := checkAccount(current, path); err != nil {
			return nil, err
		}
		link.Scopes = current.Info().GetAccount().GetScopes()
		return &change{record: withLink(current.record, link)}, nil
	})
	return &egressv1.ReconnectSecretResponse{Url: address, ExpiresAt: link.GetExpiresAt()}, err
}

// Disconnect forgets the tokens and the links of the account at a path, and keeps its settings.
func (p *Project) Disconnect(ctx context.Context, caller *itxv1.Envelope, path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	_, err := p.update(ctx, absolute(path, caller.GetOrigin().GetBase()), func(current *Secret) (*change, error) {
		if err := checkAccount(current, path); err != nil {
			return nil, err
		}
		d := Draft{Info: proto.CloneOf(current.Info()), Material: withoutTokens(current.material)}
		d.Info.Account.Connected = false
		record, err := p.newRecord(d)
		return &change{record: record, event: processor.Event(secretDisconnected, &egressv1.SecretNotice{Path: d.Info.GetPath()}), by: caller, essential: true}, err
	})
	return err
}

// checkAccount returns an error unless a secret, which may be nil, is an account that can be opened.
func checkAccount(s *Secret, path string) error {
	if s.Info().GetAccount() == nil {
		return errs.NotFound.Errorf("there is no account %q here; `secrets.connect` sets one up", path)
	}
	return s.openErr
}

// Stored returns a copy of the secret at an absolute path. Its fields are nil if there is none, or it cannot be opened.
func (p *Project) Stored(ctx context.Context, path string) (Draft, error) {
	s, err := p.get(ctx, path)
	if s == nil || s.openErr != nil {
		return Draft{}, err
	}
	return s.draft(), nil
}

// SetAccount stores a draft that has no tokens. It takes over those of the account that is there, if that has the same client.
func (p *Project) SetAccount(ctx context.Context, caller *itxv1.Envelope, d Draft) error {
	_, err := p.update(ctx, d.Info.GetAbsolutePath(), func(current *Secret) (*change, error) {
		was, is := current.Info().GetRefresh(), d.Info.GetRefresh()
		same := d.Info.GetAccount() != nil && current.Info().GetAccount() != nil && current.openErr == nil &&
			was.GetTokenUrl() == is.GetTokenUrl() && was.GetClientId() == is.GetClientId()
		if same {
			if time.Now().Before(current.record.GetRenewingUntil().AsTime()) {
				return nil, errs.Unavailable.Errorf("the account %s is being refreshed; try again", d.Info.GetPath())
			}
			kept := proto.CloneOf(current.material)
			kept.ClientSecret, kept.PrivateKey = d.Material.GetClientSecret(), d.Material.GetPrivateKey()
			d.Material, d.Info.Account.Connected = kept, current.Info().GetAccount().GetConnected()
		}
		record, err := p.newRecord(d)
		if same {
			record.Links = current.links()
		}
		return &change{record: record, event: processor.Event(secretSet, d.Info), by: caller}, err
	})
	return err
}

// awaitsOwnAccount reports whether a secret is a context's copy of an account's settings that is not connected. It
// hides no account above it, and is no one else's to connect.
func (s *Secret) awaitsOwnAccount() bool {
	return s.Info().GetAccount().GetCopiedFrom() != "" && !s.Info().GetAccount().GetConnected()
}

// accountAt returns the secret that a context uses, given the one that was found for it. If that is an account that
// each context connects for itself, it is the context's own copy, which is made when it is first needed.
func (p *Project) accountAt(ctx context.Context, at *itxv1.Scope, found *Secret) (*Secret, error) {
	if !found.Info().GetAccount().GetPerContext() || found.Info().GetContext() == at.GetContext() || found.openErr != nil {
		return found, nil //nolint:nilerr // Its use reports that it cannot be opened.
	}
	path := absolute(found.Info().GetPath(), at.GetBase())
	return p.update(ctx, path, func(current *Secret) (*change, error) {
		if current != nil && (!current.awaitsOwnAccount() || current.Info().GetAccount().GetCopiedFrom() == found.record.GetRevision()) {
			return nil, nil
		}
		d := Draft{Info: proto.CloneOf(found.Info()), Material: withoutTokens(found.material)}
		d.Info.Context, d.Info.AbsolutePath = at.GetContext(), path
		d.Info.Account.PerContext, d.Info.Account.Connected, d.Info.Account.CopiedFrom = false, false, found.record.GetRevision()
		record, err := p.newRecord(d)
		record.Links = current.links()
		return &change{record: record, event: processor.Event(secretSet, d.Info)}, err
	})
}
