package topology

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/itx/itx/internal/testing/testenv"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
)

// A Process is one `itx serve`. It keeps its addresses, data and log across restarts. The methods that
// start, stop and signal it are not safe for concurrent use.
type Process struct {
	Name     string
	Services []string
	// HTTP and GRPC are the addresses for users, and Cluster the one for other processes.
	HTTP, GRPC, Cluster string
	// Args and Env may be changed before a restart.
	Args, Env []string

	deployment *Deployment
	cmd        *exec.Cmd // nil while it is down
	exited     chan struct{}
}

// Runs reports whether the process runs a service.
func (p *Process) Runs(service string) bool { return slices.Contains(p.Services, service) }

// URL returns the base of the process's HTTP routes.
func (p *Process) URL() string {
	if p.deployment.TLS != nil {
		return "https://" + p.HTTP
	}
	return "http://" + p.HTTP
}

// PID returns the id of the process, or zero while it is down.
func (p *Process) PID() int {
	if p.cmd == nil {
		return 0
	}
	return p.cmd.Process.Pid
}

// LogPath returns the file that has the output of every start of the process.
func (p *Process) LogPath() string { return filepath.Join(p.deployment.Dir, p.Name+".log") }

// Log returns what is in that file.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.LogPath()) // A process that never started has none.
	return string(log)
}

// Start starts a process that is down, and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	return p.Ready(ctx)
}

// Launch starts a process that is down, and does not wait.
func (p *Process) Launch() error {
	if p.cmd != nil {
		return fmt.Errorf("%s is running already", p.Name)
	}
	log, err := os.OpenFile(p.LogPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()                                   //nolint:errcheck // Only the child writes to it.
	cmd := exec.Command(p.deployment.Binary, p.Args...) //nolint:gosec // The caller's own binary.
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.deployment.Dir, p.Env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	dismiss, err := testenv.Watch(cmd.Process.Pid, syscall.SIGKILL, p.deployment.Dir)
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Its state says how it ended.
		dismiss()
	}()
	return nil
}

// Ready waits until the process's /readyz says that it is.
func (p *Process) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		_, err := p.Get(ctx, "/readyz")
		if err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-p.exited:
			err = errors.New("it exited")
		case <-ctx.Done():
		}
		log := p.Log()
		return fmt.Errorf("%s is not ready: %w\n%s", p.Name, err, log[max(0, len(log)-4096):])
	}
}

// Exited reports whether the process has ended by itself.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return p.cmd != nil
	default:
		return false
	}
}

// Kill ends the process with SIGKILL, if it is up.
func (p *Process) Kill() error {
	_, err := p.halt(syscall.SIGKILL)
	return err
}

// Terminate sends SIGTERM and waits for the process to drain. It is an error unless it then exits with 0.
func (p *Process) Terminate() error {
	state, err := p.halt(syscall.SIGTERM)
	if err == nil && state != nil && !state.Success() {
		err = fmt.Errorf("%s ended with %s", p.Name, state)
	}
	return err
}

// Restart is Kill and then Start.
func (p *Process) Restart(ctx context.Context) error {
	if err := p.Kill(); err != nil {
		return err
	}
	return p.Start(ctx)
}

// Freeze stops the process where it is, with its sockets open, until Thaw.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

func (p *Process) halt(signal syscall.Signal) (*os.ProcessState, error) {
	cmd := p.cmd
	if cmd == nil {
		return nil, nil
	}
	if err := cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return nil, err
	}
	p.cmd = nil
	select {
	case <-p.exited:
		return cmd.ProcessState, nil
	case <-time.After(stopTimeout):
		err := cmd.Process.Kill()
		<-p.exited
		return nil, errors.Join(fmt.Errorf("%s did not stop within %v, and was killed", p.Name, stopTimeout), err)
	}
}

// Get returns the body of a route that needs no token. A status other than 200 is an error.
func (p *Process) Get(ctx context.Context, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL()+path, nil)
	if err != nil {
		return "", err
	}
	transport := http.Transport{TLSClientConfig: p.deployment.TLS, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Metric returns the sum of the series of a metric that have all the labels, each written as `name="value"`.
// It is an error if there is none.
func (p *Process) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	text, err := p.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	err = fmt.Errorf("%s has no metric %s with the labels %v", p.Name, name, labels)
	for line := range strings.SplitSeq(text, "\n") {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		var n float64
		if n, err = strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64); err != nil {
			return 0, err
		}
		sum += n
	}
	return sum, err
}
