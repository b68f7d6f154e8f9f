package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/client"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wire/value"
)

func secretsCommand(a *app) *cobra.Command {
	list := a.client("list", "List secrets, without their material", func(ctx context.Context, s session, _ []string) error {
		return stdio.PrintAll(a.io, s.here.Secrets(ctx), "PATH\tORIGINS\tPLACES\tUSES\tLAST USED\tUPDATED", func(secret *client.SecretInfo) []any {
			return []any{secret.GetPath(), secret.GetOrigins(), secret.GetPlaces(), secret.GetUseCount(), secret.GetLastUsedAt(), secret.GetUpdatedAt()}
		})
	})
	remove := a.verb("delete PATH", "Remove a secret", "deleted", func(ctx context.Context, s session, args []string) error {
		return s.here.DeleteSecret(ctx, secretPath(args[0]))
	})
	return group("secrets", "Store credentials that requests can use and no one can read", secretsSet(a), secretsConnect(a), list, remove, secretsReseal(a))
}

// secretPath takes a bare name for one under /secrets.
func secretPath(text string) string {
	if text == "" || strings.HasPrefix(text, "/") || strings.HasPrefix(text, "~") {
		return text
	}
	return "/secrets/" + text
}

func secretsSet(a *app) *cobra.Command {
	request, refresh := new(egressv1.SetSecretRequest), new(egressv1.Refresh)
	var fields, refreshToken, signsAWS bool
	var params map[string]string
	signing := new(egressv1.AwsSigning)
	cmd := command("set PATH --origin ORIGIN", "Store a secret, or replace it")
	cmd.Long = `Store a secret at /secrets/NAME, or at '~/NAME' for the context alone. Its material comes from standard
input, less the line breaks at its end, or from a hidden prompt.

With --token-url it is an OAuth access token, which itx gets and renews by client credentials, or with
--refresh-token by the refresh token that is read in place of the material. With --grant, the material is
the private key or the key file that signs each token request.`
	cmd.Example = `  itx secrets set /secrets/stripe --origin https://api.stripe.com`
	cmd.Args = withUsage(func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return errors.New("the material is never an argument, which other users and the shell's history would see; pipe it in, or type it at the prompt")
		}
		return cobra.ExactArgs(1)(cmd, args)
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Origins, "origin", nil, "the only `origins` that it is sent to, such as https://api.stripe.com")
	flags.StringSliceVar(&request.Places, "place", nil, "the `places` that it may go in: headers (the default), path, query, body")
	flags.StringSliceVar(&request.SharedWith, "shared-with", nil, "the `ids` of the contexts whose confined code may name it")
	flags.StringSliceVar(&request.PublicFields, "public-field", nil, "the `fields` that are no secret, such as a user's name, and are not scrubbed from replies")
	flags.BoolVar(&fields, "fields", false, "the material is a JSON object, whose fields a placeholder names")
	flags.StringVar(&refresh.TokenUrl, "token-url", "", "the OAuth token endpoint's `URL`")
	flags.StringVar(&refresh.ClientId, "client-id", "", "the OAuth client's `id`")
	flags.StringVar(&refresh.ClientSecret, "client-secret-path", "", "the `path` of the secret that has the OAuth client's secret")
	flags.StringVar(&refresh.ClientAuth, "client-auth", "", "the `way` that the client's secret is sent: basic (the default) or body")
	flags.StringSliceVar(&refresh.Scopes, "scope", nil, "the OAuth `scopes`")
	flags.BoolVar(&refreshToken, "refresh-token", false, "read an OAuth refresh token")
	flags.StringToStringVar(&params, "param", nil, "more parameters of the token request, as `name=value`")
	flags.StringVar(&refresh.Grant, "grant", "", "the `grant` that the material signs: jwt-bearer, as for Google's service accounts, or github-app")
	flags.StringVar(&refresh.Subject, "subject", "", "the `user` that a jwt-bearer grant acts for")
	flags.BoolVar(&signsAWS, "aws", false, "the material is a JSON object of AWS keys, which sign requests")
	flags.StringVar(&signing.Region, "aws-region", "", "the `region` to sign for; by default, the host's")
	flags.StringVar(&signing.Service, "aws-service", "", "the `service` to sign for; by default, the host's")
	flags.BoolVar(&request.VerifyOnly, "verify-only", false, "it only verifies webhooks, and has no origin")
	cmd.MarkFlagsMutuallyExclusive("fields", "token-url")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		request.Path, refresh.ClientSecret = secretPath(args[0]), secretPath(refresh.GetClientSecret())
		if params != nil {
			refresh.Params = string(value.Of(params))
		}
		if signsAWS || proto.Size(signing) > 0 {
			request.Aws, fields = signing, true
		}
		switch {
		case len(request.GetOrigins()) == 0 && !request.GetVerifyOnly():
			return errors.New("say where the secret may be sent, as with --origin https://api.example.com")
		case refresh.GetGrant() != "":
			request.Refresh = refresh
		case refresh.GetTokenUrl() != "":
			request.Refresh = refresh
			if refreshToken {
				refresh.RefreshToken, err = a.io.ReadSecret(cmd.Context(), "Refresh token for "+request.GetPath())
			}
			return err
		case refreshToken || proto.Size(refresh) > 0:
			return errors.New("the OAuth flags need --token-url")
		}
		material, err := a.io.ReadSecret(cmd.Context(), "Material for "+request.GetPath())
		if err != nil {
			return err
		}
		request.Material = string(value.Of(material))
		if fields {
			// The parser's own error would quote the material.
			request.Material = strings.TrimSpace(material)
			if value.Value(material).Check() != nil || !value.Value(request.GetMaterial()).IsObject() {
				return client.BadRequest.Errorf("with --fields, the material must be a well-formed JSON object")
			}
		}
		return nil
	}
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, _ []string) error {
		request.Ref = s.here.Ref()
		reply, err := s.egress.SetSecret(ctx, request)
		return a.finish(err, reply.GetSecret(), "stored %s; name it in a request as %s", request.GetPath(), client.GetSecret(request.GetPath()))
	})
	return cmd
}

func secretsReseal(a *app) *cobra.Command {
	cmd := command("reseal", "Encrypt every secret with the current master key")
	cmd.Long = `Encrypt every secret of every project with the current master key. It takes an admin, and is safe to repeat.

To rotate the key: restart egress with the new one in ITX_MASTER_KEY and the old one in ITX_OLD_MASTER_KEYS,
run this, and then remove the old one.`
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, _ []string) error {
		reply, err := s.egress.ResealSecrets(ctx, &egressv1.ResealSecretsRequest{})
		return a.finish(err, reply, "resealed %d with the key %s; the old keys are no longer needed", reply.GetResealed(), reply.GetKeyId())
	})
	return cmd
}
