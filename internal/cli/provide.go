package cli

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
)

// revokeTimeout is how long a command that is ending tries to revoke what it provided.
const revokeTimeout = 3 * time.Second

func (a *app) provideCommand() *cobra.Command {
	var instructions, typesFile, types, group string
	var atOnce uint16
	var isMCP bool
	cmd := &cobra.Command{
		Use:   "provide NAME [--mcp] -- COMMAND [ARG]...",
		Short: "Provide a local program as a live capability",
		Long: `Provide a local program as a live capability, until this command is interrupted.

The program runs once for each call, with {"path": […], "args": […]} on its standard input. Its standard
output is the result: JSON, or else text. If it exits with another code than 0, the call fails with the end
of its standard error.

With --mcp, the program is an MCP server on its standard input and output. It runs once, and its tools are
the capability's members. If it exits, so does this command.`,
		Example: `  itx provide add -- jq '.args | add'
  itx provide files --mcp -- npx -y @modelcontextprotocol/server-filesystem ./notes`,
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
	flags.BoolVar(&isMCP, "mcp", false, "the program is an MCP server")
	flags.Uint16Var(&atOnce, "concurrency", 16, "the most programs that run at once; more calls wait")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if _, err = exec.LookPath(args[1]); err == nil && typesFile != "" {
			types, err = a.readProse(cmd.Context(), typesFile)
		}
		return err
	}
	cmd.RunE = a.lasting(func(ctx context.Context, s session, args []string) error {
		var handler client.Handler
		options := []client.ProvideOption{client.WithTypes(types), client.InGroup(group)}
		ended := context.Background()
		if isMCP {
			server, err := startServer(ctx, args[1:], a.stderr)
			if err != nil {
				return err
			}
			defer server.stop()
			handler, ended, instructions = server, server.ended, cmp.Or(instructions, server.offer.Instructions)
			options = append(options, client.WithMembers(server.members()...))
		} else {
			each := &program{argv: args[1:], stderr: a.stderr, slots: make(chan struct{}, max(atOnce, 1))}
			defer each.wait()
			handler = each
		}
		defer s.Close() //nolint:errcheck // It ends the calls, and so their programs.
		provision, err := s.here.Provide(ctx, args[0], handler, append(options, client.WithInstructions(instructions))...)
		if err != nil {
			return err
		}
		a.note("providing %s; Ctrl-C revokes it", printable(args[0]))
		select {
		case <-provision.Done():
			return provision.Err()
		case <-ended.Done():
			return context.Cause(ended) // The entry stays as disconnected, so that no call reaches what it shadows.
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
