package cli

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/provider"
	"github.com/itx/itx/internal/cli/stdio"
)

// revokeTimeout is how long a command that is ending tries to revoke what it provided.
const revokeTimeout = 3 * time.Second

func provideCommand(a *app) *cobra.Command {
	var instructions, typesFile, types, group string
	var concurrency uint16
	var isMCP bool
	cmd := command("provide NAME [--mcp] -- COMMAND [ARG]...", "Provide a local program as a live capability")
	cmd.Long = `Provide a local program as a live capability, until this command is interrupted.

The program runs once for each call, with {"path": […], "args": […]} on its standard input. Its standard
output is the result: JSON, or else text. If it exits with another code than 0, the call fails with the end
of its standard error.

With --mcp, the program is an MCP server on its standard input and output. It runs once, and its tools are
the capability's members. If it exits, so does this command.`
	cmd.Example = `  itx provide add -- jq '.args | add'
  itx provide files --mcp -- npx -y @modelcontextprotocol/server-filesystem ./notes`
	cmd.Args = withUsage(func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 || cmd.ArgsLenAtDash() > 1 {
			return errors.New("give a name, and after -- the program")
		}
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar(&instructions, "instructions", "", "a `sentence` or two for whoever finds the capability")
	flags.StringVar(&typesFile, "types", "", "a `file` with its TypeScript declarations")
	flags.StringVar(&group, "group", "", "share the calls with others who provide the name in this `group`")
	flags.BoolVar(&isMCP, "mcp", false, "the program is an MCP server")
	flags.Uint16Var(&concurrency, "concurrency", 16, "the most programs that run at once; more calls wait")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if _, err = exec.LookPath(args[1]); err == nil && typesFile != "" {
			types, err = a.io.ReadProse(cmd.Context(), typesFile)
		}
		return err
	}
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, args []string) error {
		var handler client.Handler
		options := []client.ProvideOption{client.WithTypes(types), client.InGroup(group)}
		ended := context.Background()
		if isMCP {
			server, err := provider.StartMCPServer(ctx, args[1:], a.io.Err)
			if err != nil {
				return err
			}
			defer server.Stop()
			handler, ended, instructions = server, server.Ended, cmp.Or(instructions, server.Instructions)
			options = append(options, client.WithMembers(server.Tools...))
		} else {
			program := provider.NewProgram(args[1:], a.io.Err, int(concurrency))
			defer program.Close()
			handler = program
		}
		defer s.Close() //nolint:errcheck // It ends the calls, and so their programs.
		provision, err := s.here.ProvideHandler(ctx, args[0], handler, append(options, client.WithInstructions(instructions))...)
		if err != nil {
			return err
		}
		a.io.Note("providing %s; Ctrl-C revokes it", stdio.Printable(args[0]))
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
			a.io.Note("%s stays listed as disconnected: %v", stdio.Printable(args[0]), err)
		}
		return context.Cause(ctx)
	})
	return cmd
}
