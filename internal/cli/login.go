package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/internal/cli/login"
)

func loginCommand(a *app) *cobra.Command {
	var withToken, noBrowser bool
	cmd := command("login [URL]", "Sign in to a server with your browser")
	cmd.Long = `Sign in to a server with your browser. Commands that are given that server's URL then act as you, for 30
days, unless ITX_TOKEN is set. The token is kept in your configuration folder, where only you can read it.`
	cmd.Example = "  export ITX_URL=https://itx.example.com\n  itx login\n  itx login --with-token < token.txt"
	cmd.Flags().BoolVar(&withToken, "with-token", false, "read a token from standard input instead, as on a machine with no browser")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		server, err := a.loginServer(args)
		if err != nil {
			return err
		}
		var credential login.Credential
		if withToken {
			credential.Token, err = a.io.ReadSecret(ctx, "Token")
			credential.Token = strings.TrimSpace(credential.Token)
		} else {
			credential, err = server.SignIn(ctx, func(link string) {
				a.io.Note("Open this link to sign in: %s", link)
				if !noBrowser && (a.io.Terminal || os.Getenv("BROWSER") != "") {
					login.OpenBrowser(ctx, link)
				}
			})
		}
		if err != nil {
			return err
		}
		caller, err := server.Keep(ctx, credential)
		if err == nil && a.url == "" {
			a.io.Note("set ITX_URL=%s for commands to use this server", server.URL)
		}
		return a.finish(err, caller, "signed in to %s as %s", server.URL, cmp.Or(caller.GetPerson(), caller.GetKind()))
	}
	return cmd
}

func logoutCommand(a *app) *cobra.Command {
	cmd := command("logout [URL]", "End and forget the sign-in of `itx login`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := a.loginServer(args)
		if err != nil {
			return err
		}
		return a.finish(server.SignOut(cmd.Context()), nil, "signed out of %s", server.URL)
	}
	return cmd
}

// loginServer returns the server that an argument or --url names.
func (a *app) loginServer(args []string) (*login.Server, error) {
	address := cmp.Or(append(args, a.url)...)
	config, err := a.clientTLS(address)
	if err != nil {
		return nil, err
	}
	return login.At(address, config)
}
