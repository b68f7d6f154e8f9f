package cli

import (
	"cmp"
	"context"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/itx/itx/gateway/mcp/mcpcontext"
	"github.com/itx/itx/gateway/mcp/mcpserver"
)

func mcpCommand(a *app) *cobra.Command {
	cmd := command("mcp [REF]", "Serve a context to an MCP client, over standard input and output")
	cmd.Long = `Serve a context to an MCP client, over standard input and output, until the input ends.

The client gets the tools exec_typescript, search, describe and wait. Whatever the token, it is confined to the
context; for a project, to a lasting child of it.`
	cmd.Example = `  claude mcp add itx -- itx mcp`
	cmd.AddCommand(mcpImport(a))
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, args []string) error {
		ref := cmp.Or(append(args, s.here.Ref())...)
		ctx = mcpcontext.With(ctx, ref, "")
		server := mcpserver.New(s.Conn(), version(), mcpcontext.Ref)
		server.AddReceivingMiddleware(mcpcontext.Resolve(s.Conn()))
		if err := mcpcontext.Check(ctx, s.Conn()); err != nil {
			return err
		}
		return server.Run(ctx, &mcp.IOTransport{Reader: a.io.In, Writer: keptOpen{a.io.Out}})
	})
	return cmd
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }
