package e2e

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/rpc"
)

// patience bounds each wait. It is long so that a loaded machine fails no test.
const patience = time.Minute

var (
	// shapes are those that every scenario runs in.
	shapes = []topology.Shape{topology.Single, topology.Cluster}
	// allowLoopback lets egress reach the servers that tests start.
	allowLoopback = []string{"--egress-allow", "127.0.0.0/8"}

	builtBinary    = sync.OnceValues(func() (string, error) { return topology.Build(context.Background()) })
	repositoryRoot = sync.OnceValues(func() (string, error) { return topology.Root(context.Background()) })

	// sharedDeployments start when a scenario first needs them.
	sharedDeployments = map[topology.Shape]func() (*Deployment, error){}
)

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "8") // The flag exists.
	var started sync.Map
	for _, shape := range shapes {
		sharedDeployments[shape] = sync.OnceValues(func() (*Deployment, error) {
			d, err := startDeployment(context.Background(), topology.Config{Shape: shape, Args: withModel("openai")})
			if err == nil {
				started.Store(shape, d)
				err = d.awaitShares("streams", "registry", "egress", "agents")
			}
			return d, err
		})
	}
	code := m.Run()
	for _, d := range started.Range {
		if err := d.(*Deployment).stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// eachShape runs a scenario in each shape, with a new project on a shared deployment whose egress may
// reach loopback. It makes t parallel, so call it once for each t.
func eachShape(t *testing.T, scenario func(t *testing.T, p *Project)) {
	t.Helper()
	t.Parallel()
	for _, shape := range shapes {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			d, err := sharedDeployments[shape]()
			require.NoError(t, err)
			d.showLogsOnFailure(t)
			scenario(t, d.NewProject(t))
		})
	}
}

// eachOwnShape runs a scenario in each shape, one after the other, on a deployment that it may harm.
// The processes get only the given flags, so pass allowLoopback for egress to reach a test's servers.
func eachOwnShape(t *testing.T, args []string, scenario func(t *testing.T, p *Project)) {
	t.Helper()
	for _, shape := range shapes {
		t.Run(string(shape), func(t *testing.T) {
			scenario(t, deploy(t, topology.Config{Shape: shape, Args: args}).NewProject(t))
		})
	}
}

// deploy starts a deployment that stops when the test ends.
func deploy(t *testing.T, config topology.Config) *Deployment {
	t.Helper()
	d, err := startDeployment(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.stop()) })
	d.showLogsOnFailure(t)
	return d
}

// A Deployment is a running itx, and the connections to its gateways.
type Deployment struct {
	*topology.Deployment
	http  *http.Client
	conns map[*topology.Process]*grpc.ClientConn
}

func startDeployment(ctx context.Context, config topology.Config) (d *Deployment, err error) {
	if config.Binary, err = builtBinary(); err != nil {
		return nil, err
	}
	d = &Deployment{
		http:  &http.Client{Transport: &http.Transport{TLSClientConfig: config.TLS.Clone(), MaxIdleConnsPerHost: 64, ExpectContinueTimeout: patience}},
		conns: map[*topology.Process]*grpc.ClientConn{},
	}
	if d.Deployment, err = topology.Start(ctx, config); err != nil {
		return nil, err
	}
	for _, gateway := range d.Running("gateway") {
		if d.conns[gateway], err = grpc.NewClient(gateway.GRPC, rpc.DialOptions(config.TLS)...); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// awaitShares returns once every replica of each service holds some of its shards, and all are held. The first to
// start takes them all, and a call to a stateful object fails if its shard is handed over meanwhile.
func (d *Deployment) awaitShares(services ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	shared := func(service string) bool {
		var all float64
		for _, process := range d.Running(service) {
			held, err := process.Metric(ctx, "itx_shards_held", fmt.Sprintf("service=%q", service))
			if all += held; err != nil || held == 0 {
				return false
			}
		}
		return all == shard.Count
	}
	for _, service := range services {
		for !shared(service) {
			if err := wait.For(ctx, 25*time.Millisecond); err != nil {
				return fmt.Errorf("the replicas of %s do not share its shards: %w", service, err)
			}
		}
	}
	return nil
}

// stop also reports a process that crashed, or that saw a panic or a data race.
func (d *Deployment) stop() error {
	d.http.CloseIdleConnections()
	for _, conn := range d.conns {
		_ = conn.Close() // It fails only if it is closed already.
	}
	var faults strings.Builder
	for _, p := range d.Processes {
		if log := p.Log(); p.Exited() || strings.Contains(log, "panic: ") || strings.Contains(log, "DATA RACE") {
			fmt.Fprintf(&faults, "%s crashed, panicked or raced:\n%s\n", p.Name, lastBytes(log, 16<<10))
		}
	}
	if err := d.Stop(); err != nil || faults.Len() == 0 {
		return err
	}
	return fmt.Errorf("%s", faults.String())
}

// showLogsOnFailure prints what the processes log between now and the end of a test that fails.
func (d *Deployment) showLogsOnFailure(t *testing.T) {
	before := make([]int, len(d.Processes))
	for i, p := range d.Processes {
		before[i] = len(p.Log())
	}
	t.Cleanup(func() {
		for i := 0; t.Failed() && i < len(before); i++ {
			if log := d.Processes[i].Log()[before[i]:]; log != "" {
				t.Logf("the log of %s:\n%s", d.Processes[i].Name, lastBytes(log, 4<<10))
			}
		}
	})
}

func lastBytes(text string, n int) string { return text[max(0, len(text)-n):] }

// Admin returns a caller with the admin's token, at the global context.
func (d *Deployment) Admin() Caller {
	return Caller{Deployment: d, Gateway: d.Gateway(0), Token: d.AdminToken, Ref: "global"}
}

// A Project is a project of a scenario's own, and a member of it.
type Project struct {
	Caller
	ID, Slug string
}

// NewProject makes a project and a member's token.
func (d *Deployment) NewProject(t *testing.T) *Project {
	t.Helper()
	p := &Project{Slug: "p-" + strings.ToLower(rand.Text()[:12])}
	p.ID = d.Admin().Post(t, "/v1/projects", Object{"slug": p.Slug}).OK(t).Get("project.id").String()
	p.Caller = d.Admin().At(p.ID)
	p.Caller = p.NewToken(t, Object{"name": "member"})
	return p
}

// eventually polls until check's assertions pass.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 25*time.Millisecond)
}

// receive returns the next value of a channel.
func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

// bounded returns a context that ends with the test, or after as long as a whole scenario may take.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 8*patience)
	t.Cleanup(cancel)
	return ctx
}
