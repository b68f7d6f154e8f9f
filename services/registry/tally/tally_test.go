package tally_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tally"
	"github.com/itx/itx/services/registry/tally/tallytest"
)

type home struct{ dispatch.Context }

func (home) Scope() *itxv1.Scope { return &itxv1.Scope{Context: "home"} }

func TestAResetAlsoForgetsTheCallsThatAreJustPastTheWindow(t *testing.T) {
	store, now := new(tallytest.Store), time.Unix(1e9, 0)
	book := tally.NewBook(store, func() time.Time { return now })
	guard := &registryv1.Guard{Limit: &registryv1.Limit{Max: 5, WindowMs: 1000}}
	of := dispatch.HistoryOf{Gate: dispatch.Gate{GuardInstalled: &registryv1.GuardInstalled{Guard: guard}, Home: home{}}}
	require.NoError(t, book.Update(t.Context(), []dispatch.HistoryOf{of}, func(h []dispatch.History) { h[0].Count("", 1, false) }))
	now = now.Add(time.Minute)
	shown, err := book.Show(t.Context(), of)
	require.NoError(t, err)
	require.Zero(t, shown.GetUsed())
	require.Equal(t, 1, store.Len())

	require.NoError(t, book.Reset(t.Context(), of))
	assert.Zero(t, store.Len())
}
