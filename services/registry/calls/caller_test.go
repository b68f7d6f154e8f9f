package calls

import (
	"testing"

	"github.com/stretchr/testify/assert"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/live"
)

func TestAnAgentWaitsForACallIfItWaitsForItsSessionOrItsCause(t *testing.T) {
	agent := &itxv1.Envelope{Runs: []string{"tool"}, AgentWaits: true, AgentRun: true}
	other := &itxv1.Envelope{Runs: []string{"other"}}
	for _, c := range []struct {
		owner, cause *itxv1.Envelope
		waits        bool
	}{{agent, other, true}, {other, agent, true}, {other, other, false}} {
		caller := callerOf(c.owner, live.Call{Cause: auth.With(t.Context(), c.cause)})
		assert.Equal(t, c.waits, caller.GetAgentWaits(), caller.GetRuns())
		assert.Equal(t, c.owner == agent, caller.GetAgentRun(), caller.GetRuns())
	}
}
