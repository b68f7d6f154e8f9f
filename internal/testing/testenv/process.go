// Package testenv starts real, throwaway PostgreSQL and Redis servers on free loopback ports, for tests,
// benchmarks and the local cluster. A server ends with the process that started it, however that ends.
// The methods that stop and start a server are not safe for concurrent use.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	startTimeout = time.Minute
	stopTimeout  = 30 * time.Second
	// Another program can take a port between its choice and the server's bind.
	startAttempts = 5
)

// watchdogScript ends a server and removes its folder when stdin closes without a line, which happens
// only if the process that started the server has died.
const watchdogScript = `read -r _ || { kill -"$1" "$2"; sleep 1; rm -rf "$3"; }`

var errExited = errors.New("it exited")

// A server is a program with a folder and a port, which it keeps across restarts.
type server struct {
	program string
	args    func() []string
	ready   func(context.Context) error
	user    *syscall.Credential // nil for the current user
	abort   syscall.Signal      // ends the program and its children at once
	dir     string
	port    int

	process *os.Process // nil while the server is down
	exited  chan struct{}
}

// Addr returns the server's host and port.
func (s *server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// PID returns the id of the server's process, or zero while it is down.
func (s *server) PID() int {
	if s.process == nil {
		return 0
	}
	return s.process.Pid
}

// Start starts a server that was shut down, with the same port and folder, and waits until it answers.
func (s *server) Start(ctx context.Context) error {
	if s.process != nil {
		return fmt.Errorf("%s is running already", s.program)
	}
	first := s.port == 0
	for attempt := 1; ; attempt++ {
		if first {
			port, err := FreePort()
			if err != nil {
				return err
			}
			s.port = port
		}
		if err := s.launch(); err != nil {
			return fmt.Errorf("starting %s: %w", s.program, err)
		}
		err := s.await(ctx)
		if err == nil {
			return nil
		}
		err = errors.Join(err, s.halt(s.abort))
		if !errors.Is(err, errExited) || attempt == startAttempts {
			output, _ := os.ReadFile(s.logPath())
			return fmt.Errorf("starting %s: %w\n%s", s.program, err, output[max(0, len(output)-2048):])
		}
		time.Sleep(time.Duration(attempt) * 50 * time.Millisecond)
	}
}

// Stop ends the server and removes its data. It may be called more than once.
func (s *server) Stop() error { return errors.Join(s.halt(s.abort), os.RemoveAll(s.dir)) }

func (s *server) logPath() string { return filepath.Join(s.dir, "server.log") }

// command puts the program in a process group of its own, so that a terminal's interrupt reaches only
// the owner, which may still need the server while it drains.
func (s *server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...) //nolint:gosec // The programs are this package's own choice.
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: s.user}
	return cmd
}

func (s *server) launch() error {
	output, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer output.Close() //nolint:errcheck // Only the child writes to it.
	cmd := s.command(context.Background(), s.program, s.args()...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	dismiss, err := Watch(cmd.Process.Pid, s.abort, s.dir)
	if err != nil {
		return errors.Join(err, cmd.Process.Signal(s.abort), cmd.Wait())
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The log says why it ended.
		dismiss()
	}()
	return nil
}

// Watch starts a watchdog that signals a process and removes a folder if this process dies first.
// It returns the function that dismisses the watchdog.
func Watch(pid int, signal syscall.Signal, dir string) (dismiss func(), err error) {
	cmd := exec.Command("/bin/sh", "-c", watchdogScript, "watchdog", strconv.Itoa(int(signal)), strconv.Itoa(pid), dir) //nolint:gosec // The script is fixed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		_, _ = stdin.Write([]byte("\n")) // It fails only if the watchdog has gone already.
		_ = cmd.Wait()
	}, nil
}

func (s *server) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := s.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errExited
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// halt signals the process and waits for its end. It kills one that takes too long.
func (s *server) halt(signal syscall.Signal) error {
	process := s.process
	if process == nil {
		return nil
	}
	if err := process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	s.process = nil
	select {
	case <-s.exited:
		return nil
	case <-time.After(stopTimeout):
		err := process.Kill()
		<-s.exited
		return errors.Join(fmt.Errorf("%s did not stop within %v, and was killed", s.program, stopTimeout), err)
	}
}

// FreePort returns a loopback port on which nothing listened a moment ago.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
