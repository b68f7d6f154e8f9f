package client

import (
	"context"
	"iter"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

// SecretInfo is all that can be read of a secret.
type SecretInfo = egressv1.Secret

// A Secret is a credential that requests can use and no one can read.
type Secret struct {
	// Path names it, such as "/secrets/stripe".
	Path string
	// Material is a string, or is encoded as a JSON object.
	Material any
	// Origins are the only ones that it is sent to, such as "https://api.stripe.com".
	Origins []string
	// SharedWith are the ids of the contexts whose confined code may name it.
	SharedWith []string
}

// SetSecret stores a secret, or replaces it. Only the admin or a member may.
func (h Handle) SetSecret(ctx context.Context, s Secret) error {
	material, err := plainJSON(s.Material)
	if err != nil {
		return err
	}
	_, err = once(ctx, h.client.egress.SetSecret, &egressv1.SetSecretRequest{
		Ref: h.ref, Path: s.Path, Material: material, Origins: s.Origins, SharedWith: s.SharedWith,
	})
	return err
}

// Secrets iterates over the secrets that the token may name, by path.
func (h Handle) Secrets(ctx context.Context) iter.Seq2[*SecretInfo, error] {
	return pages((*SecretInfo).GetPath, func(after string) ([]*SecretInfo, error) {
		reply, err := repeat(ctx, h.client.egress.ListSecrets, &egressv1.ListSecretsRequest{Ref: h.ref, After: after, Limit: pageSize})
		return reply.GetSecrets(), err
	})
}

// DeleteSecret removes a secret. Only the admin or a member may.
func (h Handle) DeleteSecret(ctx context.Context, path string) error {
	_, err := once(ctx, h.client.egress.DeleteSecret, &egressv1.DeleteSecretRequest{Ref: h.ref, Path: path})
	return err
}
