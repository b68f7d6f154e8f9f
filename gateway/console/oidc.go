package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/wire/errs"
)

// providerTimeout bounds each request to the provider.
const providerTimeout = 15 * time.Second

// OIDC names the OpenID Connect provider through which people sign in. A public client has no secret.
type OIDC struct{ Issuer, ClientID, ClientSecret string }

// Check returns an error unless the provider is named in full, or not at all.
func (c OIDC) Check() error {
	if (c.Issuer == "") != (c.ClientID == "") {
		return errors.New("--oidc-issuer and --oidc-client-id go together")
	}
	if issuer, err := url.Parse(c.Issuer); c.Issuer != "" && (err != nil || !weborigin.IsSecure(issuer)) {
		return fmt.Errorf("--oidc-issuer must be an https URL, or an http one on this machine, and not %q", c.Issuer)
	}
	return nil
}

// A relyingParty is this server as a client of the provider. It reads the provider's metadata when it is first
// needed, so a provider that is down does not stop the server from starting.
type relyingParty struct {
	config     OIDC
	client     *http.Client
	discovered atomic.Pointer[oidc.Provider]
}

func newRelyingParty(config OIDC) *relyingParty {
	return &relyingParty{config: config, client: &http.Client{Timeout: providerTimeout}}
}

// An attempt is one browser's visit to the provider.
type attempt struct{ state, nonce, verifier, callback string }

func (p *relyingParty) discover(ctx context.Context, a attempt) (*oidc.Provider, *oauth2.Config, error) {
	found := p.discovered.Load()
	if found == nil {
		var err error
		if found, err = oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.config.Issuer); err != nil {
			return nil, nil, errs.Unavailable.Errorf("the provider at --oidc-issuer cannot be used: %.300v", err)
		}
		p.discovered.Store(found)
	}
	config := &oauth2.Config{
		ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, Endpoint: found.Endpoint(), RedirectURL: a.callback,
		Scopes: []string{oidc.ScopeOpenID, "email"},
	}
	var metadata struct {
		Scopes []string `json:"scopes_supported"`
	}
	_ = found.Claims(&metadata) // The list is optional.
	// Providers put groups under one of these, and some refuse a scope that they do not know.
	for _, scope := range []string{"profile", "groups"} {
		if slices.Contains(metadata.Scopes, scope) {
			config.Scopes = append(config.Scopes, scope)
		}
	}
	return found, config, nil
}

func (p *relyingParty) authorizeURL(ctx context.Context, a attempt) (string, error) {
	_, config, err := p.discover(ctx, a)
	if err != nil {
		return "", err
	}
	return config.AuthCodeURL(a.state, oidc.Nonce(a.nonce), oauth2.S256ChallengeOption(a.verifier)), nil
}

// An identity is whom the provider vouches for.
type identity struct {
	Email string `json:"email"`
	// Verified is true, or from some providers "true".
	Verified any       `json:"email_verified"`
	Groups   groupList `json:"groups"`
}

// A groupList also reads a lone string, which is how some providers write one group.
type groupList []string

func (g *groupList) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte(`"`)) {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(g))
}

func refused(format string, args ...any) error { return errs.Unauthenticated.Errorf(format, args...) }

// identify returns who signed in, given the query with which the provider sent the browser back.
func (p *relyingParty) identify(ctx context.Context, a attempt, reply url.Values) (who identity, _ error) {
	found, config, err := p.discover(ctx, a)
	switch {
	case err != nil:
		return who, err
	case reply.Has("iss") && reply.Get("iss") != p.config.Issuer:
		return who, refused("the reply is from another issuer than %s", p.config.Issuer)
	case reply.Has("error"):
		return who, refused("the provider refused: %.100s %.300s", reply.Get("error"), reply.Get("error_description"))
	}
	ctx = oidc.ClientContext(ctx, p.client)
	tokens, err := config.Exchange(ctx, reply.Get("code"), oauth2.VerifierOption(a.verifier))
	if err != nil {
		return who, refused("the provider did not take the code: %.300v", err)
	}
	text, _ := tokens.Extra("id_token").(string)
	token, err := found.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, text)
	if err == nil && token.Nonce != a.nonce {
		err = errors.New("its nonce is not this sign-in's")
	}
	if err == nil {
		err = token.Claims(&who)
	}
	if err != nil {
		return who, refused("the provider's ID token is not valid: %.300v", err)
	}
	if (who.Email == "" || who.Verified == nil || who.Groups == nil) && found.UserInfoEndpoint() != "" {
		if err := who.complete(ctx, found, tokens, token.Subject); err != nil {
			return who, refused("the provider's user info cannot be used: %.300v", err)
		}
	}
	if who.Email == "" || who.Verified != true && who.Verified != "true" {
		return who, refused("the provider does not say that your email %.100q is verified", who.Email)
	}
	return who, nil
}

// complete adds what an ID token left out. A provider may keep all but the subject for its user info.
func (who *identity) complete(ctx context.Context, provider *oidc.Provider, tokens *oauth2.Token, subject string) error {
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return err
	}
	if info.Subject != subject {
		return errors.New("it is about someone else")
	}
	var more identity
	if err := info.Claims(&more); err != nil {
		return err
	}
	if who.Email == "" || who.Verified == nil {
		who.Email, who.Verified = more.Email, more.Verified
	}
	if who.Groups == nil {
		who.Groups = more.Groups
	}
	return nil
}
