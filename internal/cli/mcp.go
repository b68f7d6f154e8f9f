package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/mcpserver"
	"github.com/itx/itx/internal/wire/value"
)

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp [REF]",
		Short: "Serve a context to an MCP client, over standard input and output",
		Long: `Serve a context to an MCP client, over standard input and output, until the input ends.

The client gets the tools exec_typescript, search, describe and wait. Whatever the token, it is confined to the
context; for a project, to a lasting child of it.`,
		Example: `  claude mcp add itx -- itx mcp`,
		Args:    cobra.MaximumNArgs(1),
		RunE: a.lasting(func(ctx context.Context, s session, args []string) error {
			ref := cmp.Or(append(args, a.ref, "self")...)
			server := mcpserver.New(s.Conn(), version(), func(context.Context) string { return ref })
			if err := server.Check(ctx); err != nil {
				return err
			}
			return server.Run(ctx, &mcp.IOTransport{Reader: a.stdin, Writer: keptOpen{a.stdout}})
		}),
	}
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

// startTime is how long a local MCP server has to say what it offers. It may have to be downloaded first.
const startTime = 2 * time.Minute

// A localServer answers calls with a program that is an MCP server.
type localServer struct {
	client mcpclient.Client
	offer  *mcpclient.Offer
	// ended ends when the program does.
	ended context.Context
	stop  func()
}

func startServer(ctx context.Context, argv []string, stderr io.Writer) (*localServer, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...) //nolint:gosec // The user's own command line.
	cmd.Stderr, cmd.WaitDelay = stderr, time.Second
	// A tool could show its environment to a caller, who must not get this command's token.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ITX_") })
	// Ctrl-C reaches it only once the capability is revoked.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	conn, err := (&mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second}).Connect(ctx)
	if err != nil {
		return nil, err
	}
	transport := mcpclient.NewStdio(conn)
	s := &localServer{client: mcpclient.Client{Transport: transport, Session: new(atomic.Pointer[mcpclient.Session])}, ended: transport.Ended()}
	s.stop = func() {
		_ = conn.Close()                                    // How it exited matters to no one.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It may have left nothing behind.
	}
	starting, cancel := context.WithTimeoutCause(ctx, startTime, errors.New("the program did not answer as an MCP server does"))
	defer cancel()
	if s.offer, err = s.client.Discover(starting); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *localServer) members() (members []client.Member) {
	for _, m := range s.offer.Members {
		members = append(members, client.Member{Name: m.GetName(), Instructions: m.GetInstructions(), Types: m.GetTypes()})
	}
	return members
}

// Call implements [client.Handler].
func (s *localServer) Call(ctx context.Context, call client.Invocation) (any, error) {
	args, err := plainArguments(call)
	if err != nil {
		return nil, err
	}
	for i, arg := range args {
		args[i] = value.Escape(arg)
	}
	text, err := s.client.Call(ctx, s.offer, call.Path, args)
	if err == nil {
		text, err = text.Plain()
	}
	var result client.Value
	if err == nil {
		err = result.UnmarshalJSON([]byte(text))
	}
	return result, err
}
