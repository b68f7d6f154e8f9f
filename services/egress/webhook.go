package egress

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/weburl"
)

// Webhooks are signed as Standard Webhooks says.
const (
	signingSecrets   = projectSecrets + "webhooks/"
	signingKeyPrefix = "whsec_"
	signingKeyBytes  = 32
)

// signature returns the value of a request's webhook-signature header.
func signature(r *request, material string) (string, error) {
	id, timestamp := r.header("webhook-id"), r.header("webhook-timestamp")
	if id == "" || timestamp == "" || r.upload != nil {
		return "", errs.Forbidden.Errorf("%s needs the headers webhook-id and webhook-timestamp, and a body that is not streamed", placeholder.SignWebhook).Because(placeholder.Reason)
	}
	key := []byte(material)
	if encoded, ok := strings.CutPrefix(material, signingKeyPrefix); ok {
		var err error
		if key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")); err != nil {
			return "", errs.Forbidden.Errorf("a signing secret that starts with %q must go on in base64", signingKeyPrefix).Because(placeholder.Reason)
		}
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(r.body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}

func (v vault) CreateSigningSecret(ctx context.Context, request *egressv1.CreateSigningSecretRequest) (*egressv1.CreateSigningSecretResponse, error) {
	p, err := v.s.project(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	to, err := weburl.Parse(request.GetUrl())
	if err != nil {
		return nil, err
	}
	key := make([]byte, signingKeyBytes)
	rand.Read(key)
	made := &egressv1.CreateSigningSecretResponse{Path: ident.New(signingSecrets), Material: signingKeyPrefix + base64.StdEncoding.EncodeToString(key)}
	info := &egressv1.Secret{
		Path: made.GetPath(), AbsolutePath: made.GetPath(), Origins: []string{weburl.Origin(to)},
		Places: []string{placeholder.Headers}, SharedWith: strings.Fields(request.GetSharedWith()),
	}
	return made, v.s.put(ctx, p, nil, info, &egressv1.Material{Json: string(value.Of(made.GetMaterial()))})
}

func (v vault) DeleteSigningSecret(ctx context.Context, request *egressv1.DeleteSigningSecretRequest) (*egressv1.DeleteSigningSecretResponse, error) {
	if !strings.HasPrefix(request.GetPath(), signingSecrets) {
		return nil, errs.BadRequest.Errorf("%q is not a signing secret that itx made", request.GetPath())
	}
	p, err := v.s.project(ctx, request.GetNamespace())
	if err == nil {
		_, err = v.s.remove(ctx, p, nil, request.GetPath())
	}
	return &egressv1.DeleteSigningSecretResponse{}, err
}
