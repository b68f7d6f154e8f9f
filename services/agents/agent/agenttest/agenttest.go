// Package agenttest runs agents on a test's own streams service, inside a testing/synctest bubble.
package agenttest

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/streams/streamstest"
)

// Project is the project of a test's agents.
const Project = "p"

// A Replica holds all shards of the agents service. Its Config is the one that its Set was given.
type Replica struct {
	*agent.Set
	agent.Config
	// Logged has what the replica has logged.
	Logged *strings.Builder
	// Stop ends the replica. It is called when the test ends, at the latest.
	Stop func()
}

// Start starts a replica whose agents each run a worker for each step while they are awake.
func Start(t *testing.T, node *streamstest.Node, steps ...agent.Step) *Replica {
	t.Helper()
	logged := new(strings.Builder)
	log := slog.New(slog.NewTextHandler(logged, nil))
	config := agent.Config{
		Shards: node.Holder("agents"), Journal: processor.Journal{JournalServiceClient: node.Journal, Due: due.NewRunner(node.Journal, log)},
		Workers: func(*agent.Agent) []agent.Step { return steps }, Background: new(sync.WaitGroup), Log: log,
	}
	r := &Replica{Set: agent.NewSet(config), Config: config, Logged: logged, Stop: sync.OnceFunc(func() {
		require.NoError(t, config.Shards.Close(context.Background()))
		config.Journal.Due.Wait(context.Background())
		config.Background.Wait()
	})}
	config.Shards.OnTaken(config.Journal.Due.Take)
	require.NoError(t, config.Shards.Start(t.Context()))
	t.Cleanup(r.Stop)
	return r
}

// Agent returns the agent at a path. If it does not exist, it is created with the JSON of an [agentsv1.Created].
func (r *Replica) Agent(t *testing.T, path, created string) *agent.Agent {
	t.Helper()
	a, err := r.Load(t.Context(), Project, path)
	require.NoError(t, err)
	if a.Birth() == nil {
		require.NoError(t, a.Record(t.Context(), &streamsv1.EventInput{Type: journal.Created, Payload: created}))
	}
	return a
}
