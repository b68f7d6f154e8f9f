package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/gateway/console"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/server"
	"github.com/itx/itx/internal/wire/value"
)

func consoleCommand(a *app) *cobra.Command {
	var publicURL string
	var signOut bool
	cmd := command("console", "Print a link that signs a browser in to the console")
	cmd.Long = `Print a link that signs a browser in to the console. It works once, within an hour, and gives that browser
what the command's own token may do.`
	cmd.Example = "  itx console\n  ITX_TOKEN=$(itx tokens create --approver) itx console"
	cmd.Flags().StringVar(&publicURL, "public-url", "", "the `URL` at which browsers reach the server; by default the one that this command uses")
	withVariables(cmd.Flags())
	cmd.Flags().BoolVar(&signOut, "sign-out", false, "end all of this token's links and console sessions instead")

	cmd.RunE = a.oneShot(func(ctx context.Context, s session, _ []string) error {
		if signOut {
			reply, err := s.registry.EndSignIns(ctx, new(registryv1.EndSignInsRequest))
			return a.finish(err, reply, "ended %d links and sessions", reply.GetEnded())
		}
		base := cmp.Or(publicURL, a.url, a.data.Owner().URL)
		if base == "" {
			return errors.New("no server is running on the data folder; `itx serve` starts one, and prints a link")
		}
		if !strings.HasPrefix(base, "http://") && !strings.HasPrefix(base, "https://") {
			return fmt.Errorf("a browser cannot open %q; give the server's http:// or https:// URL with --public-url", base)
		}
		made, err := s.registry.CreateSignIn(ctx, new(registryv1.CreateSignInRequest))
		if err != nil {
			return err
		}
		link := console.SignInLink(base, made.GetCode())
		if a.io.JSON {
			return a.io.PrintValue(value.Of(map[string]any{"url": link, "expiresAt": made.GetExpiresAt().AsTime()}))
		}
		a.io.Note("this link works once, within an hour")
		return a.io.Print(link)
	})
	return cmd
}

// offerConsole prints a sign-in link for a server that has started. It is kept out of the log.
func offerConsole(ctx context.Context, a *app, s *server.Server, log *slog.Logger) {
	link, err := s.SignInLink(ctx)
	if err != nil && ctx.Err() == nil {
		log.Warn("could not make a sign-in link; `itx console` makes one", "error", err)
	}
	if link != "" {
		_ = a.io.Print("Open the console with this link, which works once: " + link) // The server does not need its output.
	}
}
