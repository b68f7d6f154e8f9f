package connections

import (
	"cmp"
	"context"
	"slices"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/channels"
)

const (
	projectSecrets = "/secrets/"
	// nowhere is the origin that a secret is pinned to if it only verifies requests, and is never sent.
	nowhere = "https://verify.invalid"
)

// A secretStore keeps connections' secrets in egress.
type secretStore struct {
	egress egressv1.EgressServiceClient
	vault  egressv1.VaultServiceClient
}

// store makes each of a connection's secrets the path of one that exists. A secret that was given as text is
// stored first, pinned to where the connection sends it.
func (s secretStore) store(ctx context.Context, project string, c *agentsv1.Channel, secrets []channels.Secret) error {
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	for field := range c.GetSecrets().ProtoReflect().Range {
		if !slices.Contains(names, field.JSONName()) {
			return errs.BadRequest.Errorf("this connection has no use for secrets.%s; it takes %s", field.JSONName(), strings.Join(names, " and "))
		}
	}
	check := &egressv1.CheckSecretsRequest{Namespace: project, Caller: auth.From(ctx)}
	for _, secret := range secrets {
		*secret.Field = strings.TrimSpace(*secret.Field)
		if *secret.Field == "" {
			return errs.BadRequest.Errorf(`secrets.%s is missing; give the secret's text, or the path of one such as "/secrets/NAME"`, secret.Name)
		}
		if strings.HasPrefix(*secret.Field, projectSecrets) {
			check.Paths = append(check.Paths, *secret.Field)
		}
	}
	if _, err := s.vault.CheckSecrets(ctx, check); err != nil {
		return err
	}
	for _, secret := range secrets {
		if strings.HasPrefix(*secret.Field, projectSecrets) {
			continue
		}
		stored, err := s.egress.SetSecret(ctx, &egressv1.SetSecretRequest{
			Ref: c.GetContext(), Path: ownSecrets(c) + secret.Name, Material: string(value.Of(*secret.Field)),
			Origins: []string{cmp.Or(secret.Origin, nowhere)}, Places: strings.Fields(secret.Place),
		})
		if err != nil {
			return errs.From(err).Prefixf("secrets.%s", secret.Name)
		}
		*secret.Field = stored.GetSecret().GetPath()
	}
	return nil
}

// ownSecrets returns the prefix of the secrets that were stored for a connection, and are deleted with it.
func ownSecrets(c *agentsv1.Channel) string { return projectSecrets + "channels/" + c.GetName() + "/" }

func secretsOf(c *agentsv1.Channel) (paths []string) {
	for _, secret := range c.GetSecrets().ProtoReflect().Range {
		paths = append(paths, secret.String())
	}
	return paths
}

// drop deletes the secrets that were stored for a connection, and that its replacement does not name.
// Either may be nil.
func (s secretStore) drop(ctx context.Context, before, after *agentsv1.Channel) error {
	for _, secret := range secretsOf(before) {
		if strings.HasPrefix(secret, ownSecrets(before)) && !slices.Contains(secretsOf(after), secret) {
			_, err := s.egress.DeleteSecret(ctx, &egressv1.DeleteSecretRequest{Ref: auth.From(ctx).GetOrigin().GetContext(), Path: secret})
			if err != nil && !errs.Is(err, errs.NotFound) {
				return errs.From(shard.Unmoved(err)).Prefixf("the connection has changed, and its old secret %s is left", secret)
			}
		}
	}
	return nil
}
