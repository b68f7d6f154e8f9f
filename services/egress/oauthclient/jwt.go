package oauthclient

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// claims are those of an assertion. sign sets the issuer and the times.
type claims struct {
	Issuer   string `json:"iss"`
	Subject  string `json:"sub,omitzero"`
	Audience string `json:"aud,omitzero"`
	Scope    string `json:"scope,omitzero"`
	ID       string `json:"jti,omitzero"`
	IssuedAt int64  `json:"iat"`
	Expires  int64  `json:"exp"`
}

// CheckKey returns an error unless a text is a private key that can sign assertions.
func CheckKey(text string) error {
	_, err := signingKey(text)
	return err
}

func signingKey(text string) (jose.SigningKey, error) {
	var key any
	if block, _ := pem.Decode([]byte(text)); block != nil { // Each parser leaves the key unusable if it fails.
		switch block.Type {
		case "RSA PRIVATE KEY":
			key, _ = x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			key, _ = x509.ParseECPrivateKey(block.Bytes)
		default:
			key, _ = x509.ParsePKCS8PrivateKey(block.Bytes)
		}
	}
	if k, ok := key.(*rsa.PrivateKey); ok && k != nil {
		return jose.SigningKey{Algorithm: jose.RS256, Key: k}, nil
	}
	if k, ok := key.(*ecdsa.PrivateKey); ok && k != nil && k.Curve == elliptic.P256() {
		return jose.SigningKey{Algorithm: jose.ES256, Key: k}, nil
	}
	return jose.SigningKey{}, errs.BadRequest.Errorf(`the private key must be an RSA or P-256 key in PEM, with no passphrase, from "-----BEGIN" to "KEY-----"`)
}

// sign returns an assertion. It starts a minute ago, in case the provider's clock is behind, and ends within GitHub's ten minutes.
func (c Client) sign(said claims) (string, error) {
	key, err := signingKey(c.Key)
	if err != nil {
		return "", err
	}
	options := new(jose.SignerOptions).WithType("JWT")
	if c.KeyID != "" {
		options = options.WithHeader("kid", c.KeyID)
	}
	signer, err := jose.NewSigner(key, options)
	if err != nil {
		return "", err
	}
	now := time.Now()
	said.Issuer, said.IssuedAt, said.Expires = c.Settings.GetClientId(), now.Add(-time.Minute).Unix(), now.Add(5*time.Minute).Unix()
	signed, err := signer.Sign([]byte(value.Of(said)))
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// installationToken asks GitHub for the token of an app's installation.
func (c Client) installationToken(ctx context.Context) (*oauth2.Token, error) {
	assertion, err := c.sign(claims{})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
		Message   string    `json:"message"`
	}
	header := http.Header{"Authorization": {"Bearer " + assertion}, "Accept": {"application/vnd.github+json"}}
	status, err := exchangeJSON(ctx, withoutRedirects(c.Transport), http.MethodPost, c.Settings.GetTokenUrl(), header, "", &reply)
	if err == nil && reply.Token == "" {
		err = fmt.Errorf("the token endpoint answered %d %s", status, reply.Message)
	}
	if err != nil {
		return nil, tokenError(err, []string{assertion})
	}
	return &oauth2.Token{AccessToken: reply.Token, Expiry: reply.ExpiresAt}, nil
}
