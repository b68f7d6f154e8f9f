package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// The load has concurrent writers, tails that drop twice in a row, and a failing receiver of each kind.
// `-seed N` varies it. It takes all the CPU, so the test is not parallel.
func TestNoAcknowledgedEventIsLostOverKills(t *testing.T) {
	isolated(t, bothShapes, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		d, random := p.Deployment, seededRandom("kills")
		l := newLoad(t, d, 5*time.Millisecond)
		l.useStream("first", p, p.goSDK(t))
		other := d.NewProject(t)
		l.useStream("second", other, other.Via(1).goSDK(t))
		// In a cluster, each kill costs the length of a lease.
		kills := map[topology.Shape]int64{topology.Single: 20, topology.Cluster: 2}[d.Shape]
		for kill := range kills {
			l.awaitHealthy()
			time.Sleep(time.Duration((1 + random.Float64()) * float64(3*time.Second) / float64(kills)))
			require.NoError(t, d.holder(t, "streams", p.ID+loadedPath).Restart(t.Context()), "kill %d", kill)
		}
		l.awaitHealthy()
		l.finish()
	})
}
