package cli

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func tokensCommand(a *app) *cobra.Command {
	list := a.client("list", "List a project's tokens", func(ctx context.Context, s session, _ []string) error {
		return stdio.PrintAll(a.io, s.here.Tokens(ctx), "ID\tNAME\tKIND\tCONTEXT\tCREATED\tEXPIRES", func(t *client.TokenInfo) []any {
			return []any{t.GetId(), t.GetName(), t.GetKind(), t.GetContext(), t.GetCreatedAt(), t.GetExpiresAt()}
		})
	})
	revoke := a.verb("revoke ID", "End a token; its calls stop within 5 seconds", "revoked", func(ctx context.Context, s session, args []string) error {
		return s.here.RevokeToken(ctx, args[0])
	})
	return group("tokens", "Make, list and revoke tokens", tokensCreate(a), list, revoke)
}

func tokensCreate(a *app) *cobra.Command {
	var options client.TokenOptions
	cmd := command("create", "Make a token, and print it once")
	cmd.Long = `Make a token, and print it once. It is a member of the project, unless --confine or --approver says
otherwise, or --context names a child context, to which it is then confined.`
	cmd.Example = `  export ITX_TOKEN=$(itx tokens create --name laptop --ttl 30d)`
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "", "a `name` by which to know it")
	flags.StringVar(&options.Context, "confine", "", "confine it to the `context` with this id or name; a project gives it a child of its own")
	flags.BoolVar(&options.Approver, "approver", false, "let it only see and decide the project's approvals")
	flags.Func("ttl", "the `time` that it lasts, such as 12h or 30d; by default for ever", func(text string) (err error) {
		options.TTL, err = parseLifetime(text)
		return err
	})
	flags.StringSliceVar(&options.Projects, "projects", nil, "make it a member of these `projects`, as only an admin can")
	cmd.MarkFlagsMutuallyExclusive("confine", "approver")
	cmd.MarkFlagsMutuallyExclusive("confine", "projects")

	cmd.RunE = a.oneShot(func(ctx context.Context, s session, _ []string) error {
		if flags.Changed("confine") && options.Context == "" {
			return client.BadRequest.Errorf("--confine is empty; give a context's id or name")
		}
		if len(options.Projects) > 0 {
			s.here = s.Context("global")
		} else if options.Context == "" && !options.Approver {
			here, err := s.here.Describe(ctx)
			if err != nil {
				return err
			}
			if here.GetProject() != "" && here.GetContext() != here.GetProject() {
				options.Context = here.GetContext()
			}
		}
		token, err := s.here.CreateToken(ctx, options)
		if err != nil {
			return err
		}
		if !a.io.JSON {
			a.io.Note("made %s; it is not shown again", token.ID)
		}
		return a.io.PrintDone(&registryv1.CreateTokenResponse{Id: token.ID, Token: token.Text, Context: token.Context}, "%s", token.Text)
	})
	return cmd
}

// parseLifetime is [time.ParseDuration], and also reads a whole number of days.
func parseLifetime(text string) (time.Duration, error) {
	digits, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(digits, 10, 16); inDays && err == nil {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	return time.ParseDuration(text)
}
