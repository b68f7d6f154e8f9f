package sandbox

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/itx/itx/internal/sandbox/compiler"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/sandbox/jail"
	"github.com/itx/itx/internal/sandbox/runner"
	"github.com/itx/itx/internal/wire/value"
)

// A child is this binary started as "itx-sandbox ROLE CONFIG", with its socket as descriptor 3.
const (
	childName   = "itx-sandbox"
	childSocket = 3

	runnerRole   = "runner"
	compilerRole = "compiler"

	// runtimeMemory is a child's allowance for all but its VMs: the Go heap, stacks, and esbuild.
	runtimeMemory = 1 << 30
)

// ServeIfChild returns at once unless this process was started by a [Pool]. If it was, it jails itself,
// serves its parent and exits. Call it first in main, and in the TestMain of tests that run scripts.
func ServeIfChild() {
	if len(os.Args) != 3 || os.Args[0] != childName {
		return
	}
	conn := frame.NewConn(socketFile(childSocket), math.MaxInt32)
	exit := func(err error) {
		if errors.Is(err, io.EOF) {
			os.Exit(0)
		}
		conn.Post(frame.Frame{Kind: frame.Fatal, Fields: []string{err.Error()}})
		conn.Finish()
		os.Exit(1)
	}
	var config runner.Config
	if err := value.Value(os.Args[2]).Decode(&config); err != nil {
		exit(err)
	}
	// An allocator may hold as much again as it has handed out.
	if err := jail.Enter(childSocket, uint64(runtimeMemory+2*config.ChildMemory)); err != nil { //nolint:gosec // Sizes are positive.
		exit(fmt.Errorf("entering the jail: %w", err))
	}
	if os.Args[1] == compilerRole {
		exit(compiler.Serve(conn))
	}
	exit(runner.Serve(conn, config, exit))
}

// socketFile returns fd as a File whose reads park the goroutine, and end when it is closed.
func socketFile(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true)                // It fails only for a bad descriptor, and then so does the first read.
	return os.NewFile(uintptr(fd), "sandbox socket") //nolint:gosec // A descriptor is positive.
}

// A process is a child as its parent sees it.
type process struct {
	*frame.Conn
	cmd    *exec.Cmd
	exited chan struct{}
	stderr head // where the Go runtime says why it gave up
}

// A head keeps the first bytes that are written to it.
type head []byte

func (h *head) Write(text []byte) (int, error) {
	*h = append(*h, text[:min(len(text), 400-len(*h))]...)
	return len(text), nil
}

// spawn starts a child whose frames may have maxSize bytes. Frames can be sent to it at once.
func spawn(role string, config runner.Config, maxSize int) (*process, error) {
	self, err := jail.Self()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close() //nolint:errcheck // The child has its own copy.
	p := &process{exited: make(chan struct{}), cmd: &exec.Cmd{
		Path: self,
		Args: []string{childName, role, string(value.Of(config))},
		// Work scales by children, since every JavaScript call takes a lock that is the process's.
		// Without containermaxprocs=0 the runtime holds the cgroup's files open.
		Env:         []string{"GOMAXPROCS=1", "GOGC=400", "GOMEMLIMIT=64MiB", "GODEBUG=containermaxprocs=0"},
		Dir:         "/",
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: jail.Attributes(),
	}}
	p.cmd.Stderr = &p.stderr
	started := make(chan error)
	go func() {
		// The child is killed when the thread that started it ends, so no other goroutine may have it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // ProcessState has the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	p.Conn = frame.NewConn(ours, maxSize)
	return p, nil
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // No process may be started before both ends are close-on-exec.
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return socketFile(fds[0]), socketFile(fds[1]), nil
}

// A fatalError is the reason that a child gave for exiting.
type fatalError string

func (e fatalError) Error() string { return string(e) }

// read returns the child's next frame, or why there will be no more.
func (p *process) read() (frame.Frame, error) {
	f, err := p.Read()
	if err == nil && f.Kind == frame.Fatal {
		err = fatalError(fmt.Sprintf("%.4000s", f.Fields[0]))
	}
	return f, err
}

// kill ends the child, and makes read fail. It does not wait.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may be gone already.
	p.Close()
}

// reap kills the child and returns how it ended.
func (p *process) reap() string {
	p.kill()
	<-p.exited
	return p.cmd.ProcessState.String()
}

// whyEnded explains the end of a child that has been reaped, whose last read failed with err.
func (p *process) whyEnded(err error) string {
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case errors.As(err, new(fatalError)) || errors.Is(err, frame.ErrMalformed):
		return err.Error()
	case len(p.stderr) > 0:
		said, _, _ := strings.Cut(string(p.stderr), "\n\n")
		return said
	case status.Signal() == syscall.SIGKILL:
		return "it was killed, as the kernel does when the machine or the container runs out of memory; see --memory"
	}
	return err.Error()
}
