package cli

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/rpc"
)

// revokeTimeout is how long a command that is ending tries to revoke what it provided.
const revokeTimeout = 3 * time.Second

func (a *app) provideCommand() *cobra.Command {
	var instructions, typesFile, types, group string
	var atOnce uint16
	cmd := &cobra.Command{
		Use:   "provide NAME -- COMMAND [ARG]...",
		Short: "Provide a local program as a live capability",
		Long: `Provide a local program as a live capability, until this command is interrupted.

The program runs once for each call, with {"path": […], "args": […]} on its standard input. Its standard
output is the result: JSON, or else text. If it exits with another code than 0, the call fails with the end
of its standard error.`,
		Example: `  itx provide add -- jq '.args | add'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() > 1 {
				return errors.New("give a name, and after -- the program")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&instructions, "instructions", "", "a `sentence` or two for whoever finds the capability")
	flags.StringVar(&typesFile, "types", "", "a `file` with its TypeScript declarations")
	flags.StringVar(&group, "group", "", "share the calls with others who provide the name in this `group`")
	flags.Uint16Var(&atOnce, "concurrency", 16, "the most programs that run at once; more calls wait")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if _, err = exec.LookPath(args[1]); err == nil && typesFile != "" {
			types, err = a.readText(cmd.Context(), typesFile, rpc.MaxMessageBytes)
		}
		return err
	}
	cmd.RunE = a.lasting(func(ctx context.Context, s session, args []string) error {
		handler := &program{argv: args[1:], stderr: a.stderr, slots: make(chan struct{}, max(atOnce, 1))}
		defer handler.wait()
		defer s.Close() //nolint:errcheck // It ends the calls, and so their programs.
		provision, err := s.here.Provide(ctx, args[0], handler, client.WithInstructions(instructions), client.WithTypes(types), client.InGroup(group))
		if err != nil {
			return err
		}
		a.note("providing %s; Ctrl-C revokes it", printable(args[0]))
		select {
		case <-provision.Done():
			return provision.Err()
		case <-ctx.Done():
		}
		revoking, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
		defer cancel()
		if err := provision.Revoke(revoking); err != nil {
			a.note("%s stays listed as disconnected: %v", printable(args[0]), err)
		}
		return context.Cause(ctx)
	})
	return cmd
}
