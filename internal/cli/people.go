package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func peopleCommand(a *app) *cobra.Command {
	list := a.client("list", "List a project's people and groups", func(ctx context.Context, s session, _ []string) error {
		return stdio.PrintAll(a.io, s.here.People(ctx), "EMAIL\tGROUP\tROLE\tCONTEXT\tSLACK\tTELEGRAM\tID", func(p *client.Person) []any {
			return []any{p.GetEmail(), cmp.Or(p.GetGroup(), p.GetVia()), p.GetRole(), p.GetContext(), p.GetSlackId(), p.GetTelegramId(), p.GetId()}
		})
	})
	return group("people", "Add, list and remove the people who may sign in", peopleAdd(a), list, peopleRemove(a))
}

func peopleAdd(a *app) *cobra.Command {
	var options client.PersonOptions
	cmd := command("add [EMAIL]", "Give a person or a group a role, in place of any that they have")
	cmd.Long = `Give a person or a group a role, in place of any that they have. If --context names a child context, an
approver is limited to it and its descendants.`
	cmd.Example = `  itx people add ada@example.com --role member
  itx people add --group support --role approver -c acme`
	flags := cmd.Flags()
	flags.StringVar(&options.Group, "group", "", "add a `group` of the sign-in provider's, in place of a person")
	flags.StringVar(&options.Role, "role", "", "the `role`: member or approver")
	flags.StringVar(&options.SlackID, "slack-id", "", "their user `id` in Slack")
	flags.StringVar(&options.TelegramID, "telegram-id", "", "their user `id` in Telegram")
	_ = cmd.MarkFlagRequired("role") // The flag exists.
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		options.Email = cmp.Or(args...)
		person, err := s.here.AddPerson(ctx, options)
		return a.finish(err, person, "added %s as %s", person.GetEmail()+person.GetGroup(), person.GetRole())
	})
	return cmd
}

func peopleRemove(a *app) *cobra.Command {
	cmd := command("remove EMAIL_OR_GROUP", "Remove a person or a group; their sessions and tokens stop within 5 seconds")
	r := revocationFlags(cmd)
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		for person, err := range s.here.People(ctx) {
			if err == nil && (strings.EqualFold(person.GetEmail(), args[0]) || person.GetGroup() == args[0]) {
				err = r.confirm(ctx, a, s, person.GetId())
			}
			if err != nil {
				return err
			}
		}
		ended, err := s.here.RemovePerson(ctx, args[0], r.RevokeOptions)
		return a.finish(err, &registryv1.RemovePersonResponse{Ended: ended}, "removed %s", args[0])
	})
	return cmd
}
