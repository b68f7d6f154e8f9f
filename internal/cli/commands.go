package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/cli/stdio"
)

// command returns a command that takes the arguments in its usage line.
func command(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: withUsage(argumentsOf(use))}
}

// withUsage adds the command's usage line to the error of a check.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

// argumentsOf returns the check for a usage line: a name, the required arguments, and then perhaps one optional
// argument in brackets, which may repeat if it has an ellipsis.
func argumentsOf(use string) cobra.PositionalArgs {
	required, optional, hasOptional := strings.Cut(use, " [")
	switch n := strings.Count(required, " "); {
	case strings.ContainsAny(optional, ".…"):
		return cobra.MinimumNArgs(n)
	case hasOptional && n == 0:
		return cobra.MaximumNArgs(1)
	case hasOptional:
		return cobra.RangeArgs(n, n+1)
	case n == 0:
		return cobra.NoArgs
	default:
		return cobra.ExactArgs(n)
	}
}

// client returns a command that connects, acts and ends.
func (a *app) client(use, short string, act action) *cobra.Command {
	cmd := command(use, short)
	cmd.RunE = a.oneShot(act)
	return cmd
}

// group returns a command that only has subcommands. An unknown one is an error.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			var names []string
			for _, command := range commands {
				names = append(names, command.Name())
			}
			return fmt.Errorf("there is no `%s %s`; choose from %s", cmd.CommandPath(), args[0], strings.Join(names, ", "))
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// listingGroup is a group that runs its first command if none is named.
func listingGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := group(name, short, commands...)
	unknown := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return commands[0].RunE(cmd, args)
		}
		return unknown(cmd, args)
	}
	return cmd
}

// given returns a flag's value, or nil if it was left out.
func given[T any](cmd *cobra.Command, flag string, v *T) *T {
	if cmd.Flags().Changed(flag) {
		return v
	}
	return nil
}

// verb is client for an action that prints nothing. On success it prints done and the arguments.
func (a *app) verb(use, short, done string, act action) *cobra.Command {
	return a.client(use, short, func(ctx context.Context, s session, args []string) error {
		err := act(ctx, s, args)
		return a.finish(err, nil, "%s %s", done, strings.Join(args, " "))
	})
}

// finish returns the error of a command's last call. If there is none, it prints the reply with --json, and otherwise a sentence.
func (a *app) finish(err error, reply proto.Message, format string, args ...any) error {
	if err != nil {
		return err
	}
	return a.io.PrintDone(reply, format, args...)
}

// printPages prints the items of every page as one list. A page may end early at its size, so only an empty one is
// the last.
func printPages[T proto.Message](a *app, key func(T) string, page func(after string) ([]T, error), header string, row func(T) []any) error {
	var all []T
	for after := ""; ; after = key(all[len(all)-1]) {
		items, err := page(after)
		if err != nil {
			return err
		}
		if len(items) == 0 {
			return stdio.PrintList(a.io, all, header, row)
		}
		all = append(all, items...)
	}
}
