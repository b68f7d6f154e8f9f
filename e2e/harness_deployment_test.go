package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/dial"
)

// A Deployment is a running itx, and the connections to its gateways.
type Deployment struct {
	*topology.Deployment
	http  *http.Client
	conns map[*topology.Process]*grpc.ClientConn
}

// ownClusters limits how many clusters run beside the shared one. More would starve each other of CPU until leases lapse.
var ownClusters = make(chan struct{}, 2)

// deploy starts a deployment that only this test uses, and that stops when the test ends.
func deploy(t *testing.T, config topology.Config) *Deployment {
	t.Helper()
	if config.Shape == topology.Cluster {
		ownClusters <- struct{}{}
		t.Cleanup(func() { <-ownClusters })
	}
	d, err := startDeployment(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.stop()) })
	d.showLogsOnFailure(t)
	return d
}

// startDeployment returns once the deployment is ready and its shards have stopped moving.
func startDeployment(ctx context.Context, config topology.Config) (d *Deployment, err error) {
	if config.Binary, err = builtBinary(); err != nil {
		return nil, err
	}
	d = &Deployment{
		http:  &http.Client{Transport: &http.Transport{TLSClientConfig: config.TLS.Clone(), MaxIdleConnsPerHost: 64, ExpectContinueTimeout: waitLimit}},
		conns: map[*topology.Process]*grpc.ClientConn{},
	}
	if d.Deployment, err = topology.Start(ctx, config); err != nil {
		return nil, err
	}
	for _, gateway := range d.Running("gateway") {
		conn, err := grpc.NewClient(gateway.GRPC, dial.Options(config.TLS)...)
		if err != nil {
			return nil, errors.Join(err, d.stop())
		}
		d.conns[gateway] = conn
	}
	if err := d.awaitBalance(ctx, shardedServices...); err != nil {
		return nil, errors.Join(err, d.stop())
	}
	return d, nil
}

var shardedServices = []string{"streams", "registry", "egress", "agents"}

// awaitBalance waits until all shards of each service are held, and every replica holds some. The first replica to
// start takes them all. Handing them over then fails calls to stateful objects, ends watches and repeats model requests.
func (d *Deployment) awaitBalance(ctx context.Context, services ...string) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	balanced := func(service string) bool {
		var total float64
		for _, process := range d.Running(service) {
			held, err := process.Metric(ctx, "itx_shards_held", fmt.Sprintf("service=%q", service))
			if err != nil || held == 0 {
				return false
			}
			total += held
		}
		return total == shard.Count
	}
	for _, service := range services {
		for !balanced(service) {
			if err := wait.For(ctx, 100*time.Millisecond); err != nil {
				return fmt.Errorf("the replicas of %s do not share its shards: %w", service, err)
			}
		}
	}
	return nil
}

// stop ends the deployment. It fails if a process crashed, or logged a panic or a data race.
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
	return errors.New(faults.String())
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

// database connects to the PostgreSQL database of a cluster.
func (d *Deployment) database(t *testing.T) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(bounded(t), d.StoreURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// holder waits until the shards of a service are shared among the replicas that are up, and returns the
// replica that holds the shard of a key.
func (d *Deployment) holder(t *testing.T, service, key string) *topology.Process {
	t.Helper()
	replicas := slices.DeleteFunc(d.Running(service), func(p *topology.Process) bool { return p.PID() == 0 })
	if d.Shape == topology.Single {
		return replicas[0]
	}
	db := d.database(t)
	var address string
	eventually(t, func(c *assert.CollectT) {
		var holders, held int
		require.NoError(c, db.QueryRow(t.Context(), `
			SELECT count(DISTINCT holder), count(*), coalesce(min(address) FILTER (WHERE shard = $2), '')
			FROM itx_leases lease JOIN itx_replicas ON id = holder AND service = $1
			WHERE lease.expires > now() AND starts_with(encode(shard, 'escape'), $1)`,
			service, fmt.Appendf(nil, "%s/%d", service, shard.Of(key))).Scan(&holders, &held, &address))
		assert.Equal(c, []int{len(replicas), shard.Count}, []int{holders, held})
	})
	return replicas[slices.IndexFunc(replicas, func(p *topology.Process) bool { return p.Cluster == address })]
}

// crash kills every process, and then starts them all again.
func (d *Deployment) crash(t *testing.T) {
	t.Helper()
	killAndStart(t, d.Processes)
}

// crashService kills every process that runs a service, starts them again, and waits until they share its shards.
// Until then, a call may be sent to the holder that has died, and fail with an unknown outcome.
func (d *Deployment) crashService(t *testing.T, service string) {
	t.Helper()
	killAndStart(t, d.Running(service))
	require.NoError(t, d.awaitBalance(t.Context(), service))
}

// killAndStart launches all the processes before it waits for any, since one may need another to be ready.
func killAndStart(t *testing.T, processes []*topology.Process) {
	t.Helper()
	for _, process := range processes {
		require.NoError(t, process.Kill())
	}
	for _, process := range processes {
		require.NoError(t, process.Launch())
	}
	for _, process := range processes {
		require.NoError(t, process.Ready(t.Context()))
	}
}

// dialPort connects to any port of a deployment.
func dialPort(t *testing.T, d *Deployment, address string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(address, dial.Options(d.TLS)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// replaceStore restarts the only process on a new store, once fill has put data in it. flag is the one that names it.
func (d *Deployment) replaceStore(t *testing.T, masterKey string, fill func(flag, store string)) {
	t.Helper()
	process, flag, store := d.Processes[0], "--data", t.TempDir()
	require.NoError(t, process.Terminate())
	if d.Shape != topology.Single {
		flag, store = "--store", d.Postgres.Database(t)
	}
	fill(flag, store)
	d.MasterKey = masterKey
	process.Args, process.Env = append(process.Args, flag, store), append(process.Env, "ITX_MASTER_KEY="+masterKey)
	require.NoError(t, process.Start(t.Context()))
}

// Admin returns a caller with the admin's token, at the global context.
func (d *Deployment) Admin() Caller {
	return Caller{Deployment: d, Gateway: d.Gateway(0), Token: d.AdminToken, Ref: "global"}
}

// A Project is a project that one scenario has to itself. Its Caller has a member's token.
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
