package cli

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/provider"
	"github.com/itx/itx/internal/cli/stdio"
)

// revokeTimeout is how long a command that is ending tries to revoke what it provided.
const revokeTimeout = 3 * time.Second

// providing is the flags of `itx provide`.
type providing struct {
	*app
	instructions, types, group, ask string
}

func provideCommand(a *app) *cobra.Command {
	p := providing{app: a}
	var typesFile, from string
	var concurrency uint16
	var isMCP bool
	cmd := command("provide NAME [--mcp] -- COMMAND [ARG]...", "Provide a local program as a live capability")
	cmd.Long = `Provide a local program as a live capability, until this command is interrupted.

The program runs once for each call, with {"path": […], "args": […]} on its standard input. Its standard
output is the result: JSON, or else text. If it exits with another code than 0, the call fails with the end
of its standard error.

With --mcp, the program is an MCP server on its standard input and output, and its tools are the capability's
members. If it exits, it is started again. --from does the same for all the local servers in an MCP client's file.`
	cmd.Example = `  itx provide add -- jq '.args | add'
  itx provide files --mcp -- npx -y @modelcontextprotocol/server-filesystem ./notes
  itx provide --from ~/.cursor/mcp.json`
	cmd.Args = withUsage(func(cmd *cobra.Command, args []string) error {
		if from == "" && (len(args) < 2 || cmd.ArgsLenAtDash() > 1) || from != "" && len(args) > 0 {
			return errors.New("give a name, and after -- the program; or only --from FILE")
		}
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar(&p.instructions, "instructions", "", "a `sentence` or two for whoever finds the capability")
	flags.StringVar(&typesFile, "types", "", "a `file` with its TypeScript declarations")
	flags.StringVar(&p.group, "group", "", "share the calls with others who provide the name in this `group`")
	flags.BoolVar(&isMCP, "mcp", false, "the program is an MCP server")
	flags.StringVar(&from, "from", "", "an MCP client's `file`, all of whose local servers are provided")
	flags.StringVar(&p.ask, "ask", "writes", "`when` confined code waits for approval to call an MCP server's tool: writes or never")
	flags.Uint16Var(&concurrency, "concurrency", 16, "the most programs that run at once; more calls wait")

	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if from == "" {
			_, err = exec.LookPath(args[1])
		}
		if err == nil && typesFile != "" {
			p.types, err = a.io.ReadProse(cmd.Context(), typesFile)
		}
		return err
	}
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, args []string) error {
		switch {
		case from != "":
			return p.serveAll(ctx, s, from)
		case isMCP:
			return p.serveMCP(ctx, s, args[0], provider.Command{Argv: args[1:]})
		}
		program := provider.NewProgram(args[1:], a.io.Err, int(concurrency))
		defer program.Close()
		defer s.Close() //nolint:errcheck // It ends the calls, and so their programs.
		return p.serve(ctx, s, args[0], program, nil, func() []client.ProvideOption { return []client.ProvideOption{client.WithInstructions(p.instructions)} })
	})
	return cmd
}

// serveAll provides each local server of a client's file. One that fails takes no other with it.
func (p providing) serveAll(ctx context.Context, s session, path string) error {
	servers, err := p.readServers(ctx, path)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, server := range servers {
		skip := func(err error) {
			p.io.Note("%s: not provided: %s", stdio.Printable(server.Name), stdio.Printable(err.Error()))
		}
		if server.Argv != nil && server.Problem != nil {
			skip(server.Problem)
		} else if server.Argv != nil {
			running.Go(func() {
				if err := p.serveMCP(ctx, s, server.capability, provider.Command{Argv: server.Argv, Env: server.Env, Dir: server.Dir}); ctx.Err() == nil {
					skip(err)
				}
			})
		}
	}
	running.Wait()
	return cmp.Or(context.Cause(ctx), error(client.BadRequest.Errorf("no local server of %s is running", stdio.NameOf(path))))
}

func (p providing) serveMCP(ctx context.Context, s session, name string, command provider.Command) error {
	server, err := provider.StartMCPServer(ctx, command, p.io.Err)
	if err != nil {
		return err
	}
	defer server.Stop()
	var supervisor sync.WaitGroup
	defer supervisor.Wait()
	supervising, stop := context.WithCancel(ctx)
	defer stop()
	changed := make(chan struct{})
	supervisor.Go(func() {
		server.Run(supervising, changed, func(text string) { p.io.Note("%s: %s", stdio.Printable(name), stdio.Printable(text)) })
	})
	return p.serve(ctx, s, name, server, changed, func() []client.ProvideOption {
		instructions, members := server.Offer()
		return []client.ProvideOption{client.WithInstructions(cmp.Or(p.instructions, instructions)), client.WithMembers(members...), client.WithAsk(p.ask)}
	})
}

// serve provides a handler until ctx or the provision ends. It provides it anew at each signal of changed.
func (p providing) serve(ctx context.Context, s session, name string, handler client.Handler, changed <-chan struct{}, describe func() []client.ProvideOption) error {
	for {
		provision, err := s.here.ProvideHandler(ctx, name, handler, append(describe(), client.WithTypes(p.types), client.InGroup(p.group))...)
		if err != nil {
			return err
		}
		p.io.Note("providing %s; Ctrl-C revokes it", stdio.Printable(name))
		select {
		case <-changed:
			continue
		case <-provision.Done():
			return provision.Err()
		case <-ctx.Done():
		}
		revoking, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeTimeout)
		if err := provision.Revoke(revoking); err != nil {
			p.io.Note("%s stays listed as disconnected: %v", stdio.Printable(name), err)
		}
		cancel()
		return context.Cause(ctx)
	}
}
