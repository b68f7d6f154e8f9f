package topology

import (
	"context"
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

	"github.com/itx/itx/internal/testing/testenv"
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
	child      *testenv.Child // nil while it is down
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
func (p *Process) PID() int { return p.child.PID() }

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
func (p *Process) Launch() (err error) {
	if p.child != nil {
		return fmt.Errorf("%s is running already", p.Name)
	}
	cmd := exec.Command(p.deployment.Binary, p.Args...) //nolint:gosec // The caller's own binary.
	cmd.Dir, cmd.Env = p.deployment.Dir, p.Env
	p.child, err = testenv.StartChild(cmd, p.LogPath(), syscall.SIGKILL)
	return err
}

// Ready waits until a process that was launched says at /readyz that it is ready.
func (p *Process) Ready(ctx context.Context) error {
	err := p.child.Await(ctx, func(ctx context.Context) error {
		_, err := p.Get(ctx, "/readyz")
		return err
	})
	if err != nil {
		return fmt.Errorf("%s is not ready: %w", p.Name, err)
	}
	return nil
}

// Exited reports whether the process has ended by itself.
func (p *Process) Exited() bool { return p.child != nil && p.child.Exited() }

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
func (p *Process) Freeze() error { return p.child.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.child.Signal(syscall.SIGCONT) }

// halt returns a nil state if the process is down already.
func (p *Process) halt(signal syscall.Signal) (*os.ProcessState, error) {
	child := p.child
	if child == nil {
		return nil, nil
	}
	p.child = nil
	state, err := child.Stop(signal)
	if err != nil {
		return nil, fmt.Errorf("stopping %s: %w", p.Name, err)
	}
	return state, nil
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
