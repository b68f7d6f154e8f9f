package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// pinGateways restarts each gateway of a cluster so that it knows only the registry of its own number.
func (d *Deployment) pinGateways(t *testing.T) {
	t.Helper()
	for i, registry := range d.Running("registry") {
		gateway := d.Gateway(i + 1)
		at := slices.Index(gateway.Args, "registry="+registry.Cluster)
		gateway.Args = slices.Delete(gateway.Args, at-1, at+1)
		require.NoError(t, gateway.Restart(t.Context()))
	}
}

// sessionsOnEachRegistry counts the clients' sessions.
func (d *Deployment) sessionsOnEachRegistry(t *testing.T) (counts []float64) {
	t.Helper()
	for _, registry := range d.Running("registry") {
		count, _ := registry.Metric(t.Context(), "itx_rpc_in_flight", `RegistryService/Session"`) // There is no series before the first.
		counts = append(counts, count)
	}
	return counts
}

func TestAScriptCallsPythonThroughNodeMiddleware(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{}, func(t *testing.T, p *Project) {
		d := p.Deployment
		clustered := d.Shape == topology.Cluster
		if clustered {
			d.pinGateways(t)
		}
		trial := p.child(t, "trial")
		provider := inBackground(t, p.Via(0).example(t, python, "provide")).prints(t, "providing stats")
		if clustered {
			require.Equal(t, []float64{1, 0}, d.sessionsOnEachRegistry(t))
		}
		middleware := inBackground(t, trial.Via(1).example(t, node, "cache", "stats")).prints(t, "caching stats")
		if clustered {
			require.Equal(t, []float64{1, 1}, d.sessionsOnEachRegistry(t))
		}

		trial.Via(0).expect(t, `return await itx.stats.mean([1, 2]);`, `1.5`)
		trial.Via(1).expect(t, `return [await itx.stats.mean([1, 2]), await itx.stats.max([3, 4])];`, `[1.5, 4]`)
		provider.prints(t, "mean [[1,2]]", "max [[3,4]]") // The middleware answered the second mean.
		trial.TryRun(t, `async (itx) => itx.stats.mean([])`).Fails(t, errs.CapabilityError, "at least one data point")
		trial.TryRun(t, `async (itx) => itx.stats.mode([])`).Fails(t, errs.NotFound, "stats has no 'mode'")

		require.NoError(t, middleware.cmd.Process.Kill())
		eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, "offline", trial.Invoke(t, []string{"stats", "max"}, []int{5}).Get("details.reason").String())
		})
		p.expect(t, `return await itx.stats.max([6]);`, `6`)
		provider.prints(t, "mean [[]]", "mode [[]]", "max [[6]]") // Nothing fell through the dead shadow.
	})
}
