package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/stdio"
)

func hooksCommand(a *app) *cobra.Command {
	list := a.client("list", "List the context's hooks", func(ctx context.Context, s session, _ []string) error {
		return stdio.PrintAll(a.io, s.here.Hooks(ctx), "NAME\tSCHEME\tSTREAM\tURL", func(hook *client.Hook) []any {
			return []any{hook.GetName(), hook.GetVerify().GetScheme(), hook.GetStream(), hook.GetUrl()}
		})
	})
	remove := a.verb("delete NAME", "Remove a hook", "deleted", func(ctx context.Context, s session, args []string) error {
		return s.here.DeleteHook(ctx, args[0])
	})
	return group("hooks", "Turn other services' webhooks into events", hooksCreate(a), list, remove)
}

func hooksCreate(a *app) *cobra.Command {
	verify := new(client.Verification)
	cmd := command("create NAME STREAM", "Make a hook, and print its URL")
	cmd.Long = `Make a hook that appends each verified delivery to a stream, and print its URL. The signing key is the
secret at --secret, or else comes from standard input or a hidden prompt.`
	cmd.Example = `  itx hooks create stripe /payments --scheme stripe`
	flags := cmd.Flags()
	flags.StringVar(&verify.Scheme, "scheme", "", "the `way` that the sender signs: stripe, github, slack, standard or hmac")
	flags.StringVar(&verify.Secret, "secret", "", "the `path` of the secret that has the signing key")
	flags.StringVar(&verify.Header, "header", "", "for hmac, the `name` of the header that has the signature")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if verify.GetScheme() == "" {
			return errors.New("say how the sender signs, as with --scheme stripe")
		}
		if verify.Secret = secretPath(verify.GetSecret()); verify.GetSecret() == "" {
			verify.Secret, err = a.io.ReadSecret(cmd.Context(), "Signing key for "+args[0])
		}
		return err
	}
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		hook, err := s.here.CreateHook(ctx, args[0], args[1], verify)
		return a.finish(err, hook, "%s", hook.GetUrl())
	})
	return cmd
}
