package secrets

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Webhooks are signed as the Standard Webhooks specification says.
const (
	// SigningKeyPrefix starts a signing key that is written in base64.
	SigningKeyPrefix = "whsec_"
	signingKeyBytes  = 32
	signingSecrets   = projectSecrets + "webhooks/"
)

// SignWebhook returns the webhook-signature header of a request, with t as the key. Header names are in lower case.
func (t *Text) SignWebhook(headers [][2]string, body []byte, streamed bool) (string, error) {
	first := func(name string) string {
		if at := slices.IndexFunc(headers, func(header [2]string) bool { return header[0] == name }); at >= 0 {
			return headers[at][1]
		}
		return ""
	}
	id, timestamp := first("webhook-id"), first("webhook-timestamp")
	if id == "" || timestamp == "" || streamed {
		return "", errs.Forbidden.Errorf("%s needs the headers webhook-id and webhook-timestamp, and a body that is not streamed", placeholder.SignWebhook).Because(placeholder.Reason)
	}
	key := []byte(t.Plain)
	if encoded, ok := strings.CutPrefix(t.Plain, SigningKeyPrefix); ok {
		var err error
		if key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil {
			return "", errs.Forbidden.Errorf("a signing secret that starts with %q must go on in base64", SigningKeyPrefix).Because(placeholder.Reason)
		}
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}

// CanVerify reports whether a secret, which may be nil, is a plain string.
func (s *Secret) CanVerify() bool { return s != nil && value.Value(s.material.GetJson()).IsString() }

// Verify reports whether an incoming request has a token or a signature that only a holder of the secret could give.
func (p *Project) Verify(ctx context.Context, request *egressv1.VerifyRequest) (*egressv1.VerifyResponse, error) {
	found, err := p.get(ctx, request.GetSecret())
	if err != nil || !found.CanVerify() {
		return &egressv1.VerifyResponse{}, err
	}
	key, err := found.Text("")
	if err != nil {
		return nil, err
	}
	wanted := key.Plain
	switch request.GetScheme() {
	case "hmac":
		mac := hmac.New(sha256.New, []byte(key.Plain))
		mac.Write(request.GetBody())
		wanted = hex.EncodeToString(mac.Sum(nil))
	case "webhook":
		var headers [][2]string
		for _, header := range request.GetHeaders() {
			headers = append(headers, [2]string{header.GetName(), header.GetValue()})
		}
		if wanted, err = key.SignWebhook(headers, request.GetBody(), false); err != nil {
			return nil, err
		}
	}
	// Comparing hashes keeps the secret's length out of the timing.
	hash := sha256.Sum256([]byte(wanted))
	valid := wanted != "" && slices.ContainsFunc(request.GetProofs(), func(proof string) bool {
		given := sha256.Sum256([]byte(proof))
		return hmac.Equal(given[:], hash[:])
	})
	return &egressv1.VerifyResponse{Valid: valid}, p.tenure.Check()
}

// CreateSigningSecret stores a new random key that signs webhooks to one URL's origin.
func (p *Project) CreateSigningSecret(ctx context.Context, request *egressv1.CreateSigningSecretRequest) (*egressv1.CreateSigningSecretResponse, error) {
	to, err := weburl.Parse(request.GetUrl())
	if err != nil {
		return nil, err
	}
	key := make([]byte, signingKeyBytes)
	rand.Read(key)
	made := &egressv1.CreateSigningSecretResponse{Path: ident.New(signingSecrets), Material: SigningKeyPrefix + base64.StdEncoding.EncodeToString(key)}
	info := &egressv1.Secret{
		Path: made.GetPath(), AbsolutePath: made.GetPath(), Origins: []string{weburl.Origin(to)},
		Places: []string{placeholder.Headers}, SharedWith: strings.Fields(request.GetSharedWith()),
	}
	return made, p.put(ctx, nil, Draft{Info: info, Material: &egressv1.Material{Json: string(value.Of(made.GetMaterial()))}})
}

// IsGenerated reports whether itx made s to sign a subscription's webhooks, so that no owner chose its origin.
func (s *Secret) IsGenerated() bool { return strings.HasPrefix(s.Path(), signingSecrets) }

// DeleteSigningSecret removes a secret that [Project.CreateSigningSecret] made, if it is still there.
func (p *Project) DeleteSigningSecret(ctx context.Context, request *egressv1.DeleteSigningSecretRequest) (*egressv1.DeleteSigningSecretResponse, error) {
	if !strings.HasPrefix(request.GetPath(), signingSecrets) {
		return nil, errs.BadRequest.Errorf("%q is not a signing secret that itx made", request.GetPath())
	}
	_, err := p.remove(ctx, nil, request.GetPath())
	return &egressv1.DeleteSigningSecretResponse{}, err
}
