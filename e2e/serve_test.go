package e2e

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/jhump/protoreflect/v2/grpcreflect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func healthOf(ctx context.Context, conn *grpc.ClientConn) string {
	reply, _ := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}) // An error is UNKNOWN.
	return reply.GetStatus().String()
}

func TestProcessesShowTheirHealthAndMetrics(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		for _, process := range p.Deployment.Processes {
			_, err := process.Get(bounded(t), "/healthz")
			require.NoError(t, err)
			conn := dialPort(t, p.Deployment, process.GRPC)
			eventually(t, func(c *assert.CollectT) { assert.Equal(c, "SERVING", healthOf(t.Context(), conn), process.Name) })
		}
		for _, address := range []string{p.Gateway.GRPC, p.Gateway.HTTP} {
			services, err := grpcreflect.NewClientAuto(bounded(t), dialPort(t, p.Deployment, address)).ListServices()
			require.NoError(t, err)
			assert.ElementsMatch(t, []protoreflect.FullName{
				"grpc.health.v1.Health", "itx.egress.v1.EgressService", "itx.registry.v1.RegistryService", "itx.streams.v1.StreamsService",
				"itx.streams.v1.BackupService", "itx.agents.v1.AgentsService", "itx.agents.v1.NotifyService", "itx.egress.v1.AccountService",
				"itx.egress.v1.HookService", "itx.registry.v1.IdentityService", "itx.registry.v1.RunsService", "itx.registry.v1.SetupService",
			}, services)
		}

		total := func(name string) (sum float64) {
			for _, process := range p.Deployment.Running("streams") {
				n, err := process.Metric(bounded(t), name)
				require.NoError(t, err)
				sum += n
			}
			return sum
		}
		before := total("itx_store_commits_total")
		p.Post(t, "/v1/streams/"+p.ID+"/counted:append", `{"events": [{"type": "t"}]}`).OK(t)
		assert.Greater(t, total("itx_store_commits_total"), before)
		assert.Positive(t, total("itx_store_reads_total"))
	})
}

func TestEgressReachesNoPortOfTheDeployment(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		for _, process := range p.Deployment.Processes {
			eventually(t, func(c *assert.CollectT) {
				reply := p.TryRun(t, `async () => (await fetch(vars.url)).status`, Object{"url": process.URL() + "/healthz"})
				assert.Equal(c, string(errs.Forbidden), reply.Get("code").String(), "%s: %s", process.Name, reply.Body)
			})
		}
	})
}

func TestSIGTERMFinishesCallsAndEndsTails(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		arrived, answer := make(chan struct{}), make(chan struct{})
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			close(arrived)
			<-answer
			_, _ = io.WriteString(w, "finished")
		}))
		defer api.Close()
		release := sync.OnceFunc(func() { close(answer) })
		defer release()
		events := p.sentEvents(t, "/v1/streams/"+p.ID+"/quiet")
		run := inBackground(t, p.Command(t, "run", "--var", "url="+api.URL, "-e", `async () => (await fetch(vars.url)).text()`))
		receive(t, arrived)

		stopped := make(chan error, 1)
		go func() { stopped <- p.Gateway.Terminate() }()
		eventually(t, func(c *assert.CollectT) {
			_, err := p.Gateway.Get(t.Context(), "/readyz")
			assert.Error(c, err)
		})
		release()
		assert.Equal(t, `"finished"`, receive(t, run.stdout))
		assert.Zero(t, receive(t, events), "a stream that just ends makes its client connect again")
		require.NoError(t, receive(t, stopped))
	})
}

func TestReadinessFollowsWhatAProcessNeeds(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Cluster, Replicas: 1})
	unready := func(service, why string) {
		t.Helper()
		process := d.Running(service)[0]
		conn := dialPort(t, d, process.GRPC)
		eventually(t, func(c *assert.CollectT) {
			_, err := process.Get(t.Context(), "/readyz")
			assert.ErrorContains(c, err, why)
			assert.Equal(c, "NOT_SERVING", healthOf(t.Context(), conn))
		})
		_, err := process.Get(bounded(t), "/healthz")
		require.NoError(t, err)
	}

	egress := d.Running("egress")[0]
	require.NoError(t, egress.Kill())
	unready("gateway", "no replica of egress")
	require.NoError(t, egress.Start(bounded(t)))
	require.NoError(t, d.Gateway(0).Ready(bounded(t)))

	gateway := d.Gateway(0)
	require.NoError(t, gateway.Kill())
	gateway.Env = append(gateway.Env, "ITX_CLUSTER_TOKEN="+strings.ToLower(d.ClusterToken))
	require.NoError(t, gateway.Launch())
	unready("gateway", "ITX_CLUSTER_TOKEN")

	require.NoError(t, d.Redis.Stop())
	unready("registry", "Redis")
	require.NoError(t, d.Postgres.Stop())
	unready("streams", "store")
}
