// Package testenv starts real, throwaway PostgreSQL and Redis servers on reserved loopback ports, for tests,
// benchmarks and the local cluster. A server ends with the process that started it, however that ends.
// The methods that stop and start a server are not safe for concurrent use.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// startAttempts allows for a start that fails because the last run's children still hold its port or its memory.
const startAttempts = 5

// A server is a program with a folder and a port, which it keeps across restarts.
type server struct {
	program string
	args    func() []string
	ready   func(context.Context) error
	user    *syscall.Credential // nil for the current user
	abort   syscall.Signal      // ends the program and its children at once
	dir     string
	port    *Port
	child   *Child // nil while the server is down
}

// create gives the server a folder and a port, runs prepare if there is one, and starts the server.
// If it fails, it leaves nothing behind.
func (s *server) create(ctx context.Context, prepare func() error) (err error) {
	if s.port, err = ReservePort(); err != nil {
		return err
	}
	s.dir, err = os.MkdirTemp("", "itx-"+filepath.Base(s.program)+"-")
	if err == nil && prepare != nil {
		err = prepare()
	}
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return errors.Join(err, s.Stop())
	}
	return nil
}

// Addr returns the server's host and port.
func (s *server) Addr() string { return s.port.Addr() }

// PID returns the id of the server's process, or zero while it is down.
func (s *server) PID() int { return s.child.PID() }

// Start starts a server that was shut down, with the same port and folder, and waits until it answers.
func (s *server) Start(ctx context.Context) (err error) {
	if s.child != nil {
		return fmt.Errorf("%s is running already", s.program)
	}
	for attempt := 1; ; attempt++ {
		s.child, err = StartChild(s.command(context.Background(), s.program, s.args()...), filepath.Join(s.dir, "server.log"), s.abort)
		if err == nil {
			err = s.child.Await(ctx, s.ready)
		}
		if err == nil {
			return nil
		}
		err = errors.Join(err, s.halt(s.abort))
		if !errors.Is(err, errExited) || attempt == startAttempts {
			return fmt.Errorf("starting %s: %w", s.program, err)
		}
		time.Sleep(time.Duration(attempt) * 50 * time.Millisecond)
	}
}

// Stop ends the server and removes its data. It may be called more than once.
func (s *server) Stop() error {
	defer s.port.Release()
	return errors.Join(s.halt(s.abort), os.RemoveAll(s.dir))
}

func (s *server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...) //nolint:gosec // The programs are this package's own choice.
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

// halt ends the server's process, if it is up.
func (s *server) halt(signal syscall.Signal) error {
	child := s.child
	if child == nil {
		return nil
	}
	s.child = nil
	if _, err := child.Stop(signal); err != nil {
		return fmt.Errorf("stopping %s: %w", s.program, err)
	}
	return nil
}
