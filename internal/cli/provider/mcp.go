package provider

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// startTimeout is how long a local MCP server has to say what it offers. It may have to be downloaded first.
	startTimeout = 2 * time.Minute
	// restartWait is how long a call waits for a server that is being started again.
	restartWait = 10 * time.Second
	// steadyAfter is how long a server must have run for its next restart to be immediate.
	steadyAfter = 30 * time.Second
)

// A Command says how to start a program.
type Command struct {
	Argv []string
	// Env has "NAME=value" for each variable that is added to this process's. Dir may be empty.
	Env []string
	Dir string
}

// environment returns this process's variables without itx's own. A program could show them to a caller, who must not get the token.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ITX_") })
}

// An MCPServer answers calls with a program that is an MCP server on its standard input and output.
type MCPServer struct {
	command Command
	stderr  io.Writer
	// changed has a signal once the program's tools may be other than they were.
	changed chan struct{}
	// stateful says that the program is known to want `initialize` first.
	stateful bool

	current atomic.Pointer[process]
	// replaced rings when current is.
	replaced wait.Bell
}

// A process is one run of the program.
type process struct {
	client mcpclient.Client
	offer  *mcpclient.Offer
	ended  context.Context
	stop   func()
}

// StartMCPServer starts the program, and asks it what it offers. Call [MCPServer.Run] next.
func StartMCPServer(ctx context.Context, command Command, stderr io.Writer) (*MCPServer, error) {
	s := &MCPServer{command: command, stderr: stderr, changed: make(chan struct{}, 1)}
	p, err := s.start(ctx)
	if errors.Is(err, mcpclient.ErrExited) { // Some older servers exit at a request that they do not know.
		s.stateful = true
		p, err = s.start(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.current.Store(p)
	s.stateful = p.offer.Stateful
	return s, nil
}

func (s *MCPServer) start(ctx context.Context) (*process, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), s.command.Argv[0], s.command.Argv[1:]...) //nolint:gosec // The user's own command line.
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.WaitDelay = append(environment(), s.command.Env...), s.command.Dir, s.stderr, time.Second
	// In a process group of its own it does not get Ctrl-C, and so outlives the revocation of its capability.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, written := io.Pipe()
	cmd.Stdout = written
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()      // Its exit status is of no use.
		_ = written.Close() // A pipe in memory always closes.
		close(exited)
	}()
	transport := mcpclient.NewStdio(input, output, s.stderr, s.signalChange)
	p := &process{client: mcpclient.Client{Transport: transport, Slot: mcpclient.NewSlot(s.stateful)}, ended: transport.Ended()}
	p.stop = sync.OnceFunc(func() {
		_ = input.Close() // This asks it to exit.
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			select {
			case <-exited:
			case <-time.After(time.Second):
			}
			_ = syscall.Kill(-cmd.Process.Pid, signal) // It fails if no process is left.
		}
	})
	starting, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("the program did not answer as an MCP server does"))
	defer cancel()
	if p.offer, err = p.client.Discover(starting); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (s *MCPServer) signalChange() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Offer returns what the program says of itself, and its members.
func (s *MCPServer) Offer() (instructions string, members []client.Member) {
	p := s.current.Load()
	for _, m := range p.offer.Members {
		members = append(members, client.Member{
			Name: m.GetName(), Instructions: m.GetInstructions(), Types: m.GetTypes(), ReadOnly: m.GetReadOnly(), Schema: client.JSON(p.offer.InputSchemas[m.GetName()]),
		})
	}
	return p.offer.Instructions, members
}

// Run starts the program again whenever it exits, until ctx ends. It signals offered when the members have changed,
// and calls note with what a user should know.
func (s *MCPServer) Run(ctx context.Context, offered chan<- struct{}, note func(string)) {
	delays, began := wait.Backoff(100*time.Millisecond, 30*time.Second), time.Now()
	for {
		before := s.current.Load()
		var next *process
		var err error
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
			next = new(*before)
			next.offer, err = before.client.Discover(ctx)
		case <-before.ended.Done():
			before.stop()
			if time.Since(began) > steadyAfter {
				delays.Reset()
			}
			note("it has exited, and is being started again")
			if wait.For(ctx, delays.NextBackOff()) != nil {
				return
			}
			next, err = s.start(ctx)
			began = time.Now()
		}
		if err != nil {
			note(err.Error())
			continue
		}
		s.current.Store(next)
		s.replaced.Ring()
		if !proto.Equal(&registryv1.Catalog{Members: before.offer.Members}, &registryv1.Catalog{Members: next.offer.Members}) {
			select {
			case offered <- struct{}{}:
			case <-ctx.Done():
			}
		}
	}
}

// Stop ends the program, and any that it started. [MCPServer.Run] must have returned.
func (s *MCPServer) Stop() { s.current.Load().stop() }

// Call implements [client.Handler].
func (s *MCPServer) Call(ctx context.Context, call client.Invocation) (any, error) {
	args, err := plainArguments(call)
	if err != nil {
		return nil, err
	}
	for i, arg := range args {
		args[i] = value.Escape(arg)
	}
	replaced := s.replaced.Next()
	p := s.current.Load()
	if p.ended.Err() != nil {
		select {
		case <-replaced:
			p = s.current.Load()
		case <-time.After(restartWait):
			return nil, client.Unavailable.Errorf("the MCP server has exited, and has not started again yet")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	text, err := p.client.Call(ctx, p.offer, call.Path, args)
	if err == nil {
		text, err = text.Plain()
	}
	if p.offer.ListsTools(call.Path) { // Not every server says when its tools change.
		s.signalChange()
	}
	var result client.Value
	if err == nil {
		err = result.UnmarshalJSON([]byte(text))
	}
	return result, err
}
