package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func tokensCommand(a *app) *cobra.Command {
	show := a.client("show ID", "Say what a token, or a person, made and installed", func(ctx context.Context, s session, args []string) error {
		details, err := s.here.GetToken(ctx, args[0])
		if err = a.finish(err, details, "it made %s", madeText(details.GetMade())); err != nil || a.io.JSON || len(details.GetInstalled()) == 0 {
			return err
		}
		return stdio.PrintList(a.io, details.GetInstalled(), "INSTALLED\tNAME\tWHERE", func(i *registryv1.Installation) []any {
			return []any{i.GetKind(), i.GetName(), cmp.Or(i.GetContext(), i.GetStream())}
		})
	})
	return group("tokens", "Make, list and revoke tokens", tokensCreate(a), tokensList(a), show, tokensRevoke(a))
}

func tokensList(a *app) *cobra.Command {
	var expired bool
	cmd := a.client("list", "List a project's tokens", func(ctx context.Context, s session, _ []string) error {
		tokens := s.here.Tokens
		if expired {
			tokens = s.here.ExpiredTokens
		}
		return stdio.PrintAll(a.io, tokens(ctx), "ID\tNAME\tKIND\tCONTEXT\tCREATED\tEXPIRES\tPERSON\tMAKER", func(t *client.TokenInfo) []any {
			return []any{t.GetId(), t.GetName(), t.GetKind(), t.GetContext(), t.GetCreatedAt(), t.GetExpiresAt(), t.GetPerson(), t.GetMaker()}
		})
	})
	cmd.Flags().BoolVar(&expired, "expired", false, "list those that have expired, and can still be revoked")
	return cmd
}

func madeText(made *client.Made) string {
	counted := func(n int32, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return fmt.Sprint(n, " ", noun)
	}
	return counted(made.GetTokens(), "token") + " and " + counted(made.GetLinks(), "link")
}

// A revocation has the flags of a command that revokes a token or removes a person.
type revocation struct {
	client.RevokeOptions
	yes bool
}

func revocationFlags(cmd *cobra.Command) *revocation {
	r := new(revocation)
	cmd.Flags().BoolVar(&r.Installed, "installed", false, "also remove the capabilities, subscriptions, schedules and people that a member added")
	cmd.Flags().BoolVar(&r.KeepTokens, "keep-tokens", false, "take over the tokens and links that it made, which would otherwise end")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask, even if other tokens end too")
	return r
}

// confirm says how many tokens and links would end with the token or the person with an id. At a terminal it then asks.
func (r *revocation) confirm(ctx context.Context, a *app, s session, id string) error {
	if r.KeepTokens || r.yes || a.io.JSON {
		return nil
	}
	details, err := s.here.GetToken(ctx, id)
	if made := details.GetMade(); err != nil || made.GetTokens()+made.GetLinks() == 0 {
		return nil //nolint:nilerr // The revocation itself says what is wrong, if anything is.
	}
	a.io.Note("this also ends the %s that came from it; --keep-tokens takes them over", madeText(details.GetMade()))
	if !stdio.IsTerminal(a.io.In) {
		return nil
	}
	return a.io.Confirm(ctx, "Go on?")
}

func tokensRevoke(a *app) *cobra.Command {
	cmd := command("revoke ID", "End a token, with the tokens and links that it made; their calls stop within 5 seconds")
	r := revocationFlags(cmd)
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		if err := r.confirm(ctx, a, s, args[0]); err != nil {
			return err
		}
		ended, err := s.here.RevokeTokenWith(ctx, args[0], r.RevokeOptions)
		return a.finish(err, &registryv1.RevokeTokenResponse{Ended: ended}, "revoked %s", args[0])
	})
	return cmd
}

func tokensCreate(a *app) *cobra.Command {
	var options client.TokenOptions
	cmd := command("create", "Make a token, and print it once")
	cmd.Long = `Make a token, and print it once. It is a member of the project, unless a flag says otherwise. If --context
names a child context, the token is confined to that, or with --approver, decides only its calls.`
	cmd.Example = `  export ITX_TOKEN=$(itx tokens create --name laptop --ttl 30d)`
	flags := cmd.Flags()
	flags.StringVar(&options.Name, "name", "", "a `name` by which to know it")
	flags.StringVar(&options.Context, "confine", "", "confine it to the `context` with this id or name; a project gives it a child of its own")
	flags.BoolVar(&options.Approver, "approver", false, "let it only see and decide approvals")
	flags.StringVar(&options.Person, "person", "", "make it stand for the person with this `email`, with their role")
	flags.StringVar(&options.Chat, "chat", "", "let it only talk to the `agent` with this path or name")
	flags.StringSliceVar(&options.Origins, "origin", nil, "with --chat, an `origin` whose pages may use it; by default any may")
	flags.Int32Var(&options.RatePerMinute, "rate", 0, "with --chat, how many `messages` it may send in a minute; by default 20")
	flags.Func("ttl", "the `time` that it lasts, such as 12h or 30d; by default for ever", func(text string) (err error) {
		options.TTL, err = parseAge(text)
		return err
	})
	flags.StringSliceVar(&options.Projects, "projects", nil, "make it a member of these `projects`, as only an admin can")
	cmd.MarkFlagsMutuallyExclusive("confine", "approver", "person", "chat")
	cmd.MarkFlagsMutuallyExclusive("confine", "projects", "person", "chat")

	cmd.RunE = a.oneShot(func(ctx context.Context, s session, _ []string) error {
		// An empty value, as from a variable that is not set, must not leave a member's token.
		for name, what := range map[string]string{"confine": "a context's id or name", "person": "an email", "chat": "an agent's path or name", "context": "a ref"} {
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
				return client.BadRequest.Errorf("--%s is empty; give %s", name, what)
			}
		}
		if len(options.Projects) > 0 {
			s.here = s.Context("global")
		} else if options.Context+options.Person+options.Chat == "" && !options.Approver {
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
		reply, until := &registryv1.CreateTokenResponse{Id: token.ID, Token: token.Text, Context: token.Context}, ""
		if !token.ExpiresAt.IsZero() {
			reply.ExpiresAt, until = timestamppb.New(token.ExpiresAt), ", which expires at "+token.ExpiresAt.Format(time.RFC3339)
		}
		if !a.io.JSON {
			a.io.Note("made %s%s; it is not shown again", token.ID, until)
		}
		return a.io.PrintDone(reply, "%s", token.Text)
	})
	return cmd
}
