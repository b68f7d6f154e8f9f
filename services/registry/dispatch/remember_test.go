package dispatch_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/dispatch/dispatchtest"
)

// limited returns a project with a confined child, and an entry "pay" whose calls may add up to most in a second.
func limited(t *testing.T, most float64) *memory {
	m := newMemory(t)
	require.NoError(t, m.Provide(project, split("pay"), "paid"))
	require.NoError(t, m.Extend(project, nil))
	_, err := m.gate(project, limit(most))
	require.NoError(t, err)
	return m
}

func limit(most float64) *registryv1.GateRequest {
	return &registryv1.GateRequest{Name: "pay", Verdict: dispatch.Deny, Key: "k", Limit: &registryv1.Limit{Max: most, Sum: "args[0].limit", WindowMs: 1000}}
}

// pays reports whether a confined call with an amount goes. key is that of a durable run's call, or "".
func (m *memory) pays(amount any, key string) bool {
	_, grant := m.open(confined)
	ctx := auth.With(context.Background(), &itxv1.Envelope{Grant: grant, CallKey: key})
	_, err := m.call(ctx, value.Handle{Context: "1", Path: split("pay")}, value.Of(map[string]any{"limit": amount}))
	return err == nil
}

func TestALimitAddsExactlyWithinItsWindow(t *testing.T) {
	m := limited(t, 0.3)
	assert.True(t, m.pays(0.1, ""))
	m.now = m.now.Add(999 * time.Millisecond)
	assert.True(t, m.pays(0.2, ""))
	m.restart()
	assert.False(t, m.pays(0.01, ""))
	m.now = m.now.Add(time.Millisecond)
	assert.False(t, m.pays(0.11, ""))
	assert.True(t, m.pays(0.1, ""))
	assert.Equal(t, 2, m.store.Len(), "the record that is past the window is deleted")
}

func TestAnAmountThatIsNegativeOrNoNumberIsOverTheLimit(t *testing.T) {
	m := limited(t, 100)
	for _, amount := range []any{-1, "1", nil, true, []int{1}} {
		assert.False(t, m.pays(amount, ""), "%v", amount)
	}
	assert.True(t, m.pays(100, ""))
}

func TestACallOfADurableRunIsCountedOnce(t *testing.T) {
	m := limited(t, 10)
	assert.True(t, m.pays(6, "run/1"))
	m.restart()
	assert.True(t, m.pays(6, "run/1"))
	assert.False(t, m.pays(6, "run/2"))
	assert.True(t, m.pays(4, "run/3"))
}

func TestACallThatCannotBeCountedDoesNotGo(t *testing.T) {
	m := limited(t, 10)
	m.store.Refusal = errs.LimitExceeded.Errorf("full")
	assert.False(t, m.pays(10, ""))
	m.store.Refusal = nil
	assert.True(t, m.pays(10, ""))
}

func TestAKeyReplacesOnlyAGateThatTheCallerCouldLift(t *testing.T) {
	m := limited(t, 10)
	assert.True(t, m.pays(10, ""))
	set := func(on dispatchtest.Handle, most float64) {
		_, err := m.gate(on, limit(most))
		require.NoError(t, err)
	}
	set(project, 15)
	assert.False(t, m.pays(6, ""), "it keeps the history")
	assert.True(t, m.pays(5, ""))

	set(confined, 1)
	set(member, 1)
	require.Len(t, m.contexts[1].guards, 1)
	assert.False(t, auth.IsConfined(m.contexts[1].guards[0].GetInstaller()), "a member's gate is not merged into a confined one")
	set(confined, 100)
	assert.Len(t, m.contexts[1].guards, 2)
}

func TestAnRPCTriggersAGateAndPassesItUntilThen(t *testing.T) {
	m := newMemory(t)
	_, err := m.gate(project, &registryv1.GateRequest{Name: "approvals.list", Verdict: dispatch.Deny, After: []*registryv1.Path{{Items: split("contexts.list")}}})
	require.NoError(t, err)
	origin, grant := m.open(project)
	admit := func(name string) error {
		_, err := m.rules.Admit(t.Context(), origin, grant, split(name))
		return err
	}
	require.NoError(t, admit("approvals.list"))
	require.NoError(t, admit("contexts.list"))
	m.restart()
	assert.Error(t, admit("approvals.list"))
}
