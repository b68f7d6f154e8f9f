package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
)

// watchdogScript signals a process and removes its folder when stdin closes without a line, which happens
// only if the process that started the watchdog has died.
const watchdogScript = `read -r _ || { kill -"$1" "$2"; sleep 1; rm -rf "$3"; }`

var errExited = errors.New("it exited")

// A Child is one run of a server's program. It ends with the process that started it, however that ends.
type Child struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// StartChild starts a command that appends its output to a log file. If this process dies first, the child gets
// the signal abort and cmd.Dir is removed.
//
// The child has a process group of its own, so a terminal's interrupt reaches only this process, which may
// still need the child while it drains.
func StartChild(cmd *exec.Cmd, log string, abort syscall.Signal) (*Child, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600) //nolint:gosec // The caller's own file.
	if err != nil {
		return nil, err
	}
	defer output.Close() //nolint:errcheck // Only the child writes to it.
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	dismiss, err := startWatchdog(cmd.Process.Pid, abort, cmd.Dir)
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Signal(abort), cmd.Wait())
	}
	c := &Child{cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // Its state and its log say how it ended.
		dismiss()
	}()
	return c, nil
}

func startWatchdog(pid int, signal syscall.Signal, dir string) (dismiss func(), err error) {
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

// PID returns the id of the child's process, or zero for a nil child.
func (c *Child) PID() int {
	if c == nil {
		return 0
	}
	return c.cmd.Process.Pid
}

// Exited reports whether the child has ended.
func (c *Child) Exited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal to the child.
func (c *Child) Signal(signal syscall.Signal) error { return c.cmd.Process.Signal(signal) }

// Await polls until ready returns nil. If the child exits or takes too long, the error has the end of its log.
func (c *Child) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-c.exited:
			err = errExited
		case <-ctx.Done():
		}
		log, _ := os.ReadFile(c.log) // It only adds to the error.
		return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-4096):])
	}
}

// Stop signals the child and returns how it ended. A child that takes too long is killed, which is an error.
func (c *Child) Stop(signal syscall.Signal) (*os.ProcessState, error) {
	if err := c.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return nil, err
	}
	select {
	case <-c.exited:
		return c.cmd.ProcessState, nil
	case <-time.After(stopTimeout):
		err := c.Signal(syscall.SIGKILL)
		<-c.exited
		return nil, errors.Join(fmt.Errorf("it did not stop within %v, and was killed", stopTimeout), err)
	}
}
