package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// waitLimit is the deadline of each wait. It is long, so that it ends only a test that hangs.
const waitLimit = time.Minute

var (
	// full runs every scenario in both shapes, and with its largest input.
	full = os.Getenv("ITX_TEST_FULL") != ""

	// bothShapes is for routing, for faults, and for one pass over each feature.
	bothShapes = []topology.Shape{topology.Single, topology.Cluster}
	// singleShape is for all other scenarios. It is both shapes in a full run.
	singleShape = []topology.Shape{topology.Single}

	// allowLoopback lets egress reach the servers that tests start.
	allowLoopback = []string{"--egress-allow", "127.0.0.0/8"}

	builtBinary    = sync.OnceValues(func() (string, error) { return topology.Build(context.Background()) })
	repositoryRoot = sync.OnceValues(func() (string, error) { return topology.Root(context.Background()) })

	// sharedDeployments start when a scenario first needs them.
	sharedDeployments = map[topology.Shape]func() (*Deployment, error){}
)

func TestMain(m *testing.M) {
	// Scenarios often wait, so more of them run at once than there are cores. A -parallel flag overrides this.
	_ = flag.Set("test.parallel", "8") // The flag exists.
	if full {
		singleShape = bothShapes
	}
	started := make(chan *Deployment, len(bothShapes))
	for _, shape := range bothShapes {
		sharedDeployments[shape] = sync.OnceValues(func() (*Deployment, error) {
			d, err := startDeployment(context.Background(), topology.Config{Shape: shape, Args: withModel("openai")})
			if err == nil {
				started <- d
			}
			return d, err
		})
	}
	code := m.Run()
	close(started)
	for d := range started {
		if err := d.stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// oneProcess runs a scenario on the shared single process, and in a full run on the shared cluster too.
// It makes t parallel.
func oneProcess(t *testing.T, scenario func(t *testing.T, p *Project)) {
	t.Helper()
	shared(t, singleShape, scenario)
}

// eachShape runs a scenario on the shared single process and on the shared cluster. It makes t parallel.
func eachShape(t *testing.T, scenario func(t *testing.T, p *Project)) {
	t.Helper()
	shared(t, bothShapes, scenario)
}

func shared(t *testing.T, shapes []topology.Shape, scenario func(t *testing.T, p *Project)) {
	t.Helper()
	t.Parallel()
	for _, shape := range shapes {
		t.Run(string(shape), func(t *testing.T) {
			t.Parallel()
			scenario(t, sharedProject(t, shape))
		})
	}
}

// sharedProject makes a project on the shared deployment of a shape, which has a model and whose egress may reach loopback.
func sharedProject(t *testing.T, shape topology.Shape) *Project {
	t.Helper()
	d, err := sharedDeployments[shape]()
	require.NoError(t, err)
	d.showLogsOnFailure(t)
	return d.NewProject(t)
}

// isolated runs a scenario in one shape after the other, each time on a new deployment that it may harm.
// The processes get only the flags of config. Unless t is parallel, no other test runs meanwhile.
func isolated(t *testing.T, shapes []topology.Shape, config topology.Config, scenario func(t *testing.T, p *Project)) {
	t.Helper()
	for _, config.Shape = range shapes {
		t.Run(string(config.Shape), func(t *testing.T) { scenario(t, deploy(t, config).NewProject(t)) })
	}
}

// eventually polls until check's assertions pass.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, waitLimit, 25*time.Millisecond)
}

// receive returns the next value of a channel, and fails the test if none comes.
func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(waitLimit):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

// bounded returns a context that ends with the test, or after eight minutes, which no scenario needs.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 8*waitLimit)
	t.Cleanup(cancel)
	return ctx
}
