package provider

import (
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

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/value"
)

// startTimeout is how long a local MCP server has to say what it offers. It may have to be downloaded first.
const startTimeout = 2 * time.Minute

// An MCPServer answers calls with a program that is an MCP server on its standard input and output.
type MCPServer struct {
	client mcpclient.Client
	offer  *mcpclient.Offer
	// Instructions are what the server says of itself, and Tools what it offers.
	Instructions string
	Tools        []client.Member
	// Ended is done when the program has exited.
	Ended context.Context
	// Stop ends the program, and any that it started.
	Stop func()
}

// StartMCPServer starts the program, and asks it what it offers.
func StartMCPServer(ctx context.Context, argv []string, stderr io.Writer) (*MCPServer, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...) //nolint:gosec // The user's own command line.
	cmd.Stderr, cmd.WaitDelay = stderr, time.Second
	// A tool could show its environment to a caller, who must not get this command's token.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ITX_") })
	// In a process group of its own it does not get Ctrl-C, and so outlives the revocation of its capability.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	conn, err := (&mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second}).Connect(ctx)
	if err != nil {
		return nil, err
	}
	transport := mcpclient.NewStdio(conn)
	s := &MCPServer{client: mcpclient.Client{Transport: transport, Session: new(atomic.Pointer[mcpclient.Session])}, Ended: transport.Ended()}
	s.Stop = func() {
		_ = conn.Close()                                    // Its exit status is of no use.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It fails if no process is left.
	}
	starting, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("the program did not answer as an MCP server does"))
	defer cancel()
	if s.offer, err = s.client.Discover(starting); err != nil {
		s.Stop()
		return nil, err
	}
	s.Instructions = s.offer.Instructions
	for _, m := range s.offer.Members {
		s.Tools = append(s.Tools, client.Member{Name: m.GetName(), Instructions: m.GetInstructions(), Types: m.GetTypes()})
	}
	return s, nil
}

// Call implements [client.Handler].
func (s *MCPServer) Call(ctx context.Context, call client.Invocation) (any, error) {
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
