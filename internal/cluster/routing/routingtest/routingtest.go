// Package routingtest is the contract of [routing.Table], as tests that every table runs.
package routingtest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/cluster/routing"
)

// An Opener returns a replica's table, which has the given address and no sessions, and the table of a
// replica that shares it. A table of one process returns itself twice. Tests use distinct sessions and run
// one at a time. Run closes the first table, and the opener cleans up anything else.
type Opener func(t *testing.T, address string) (own, other routing.Table)

const address = "replica-1:7412"

// Run runs the contract.
func Run(t *testing.T, open Opener) {
	with := func(name string, test func(t *testing.T, own, other routing.Table)) {
		t.Run(name, func(t *testing.T) {
			own, other := open(t, address)
			require.NoError(t, own.Ping(t.Context()))
			require.NoError(t, own.Add(t.Context(), "last"))
			test(t, own, other)
			Expect(t, other, "last", address)
			require.NoError(t, own.Close())
			Expect(t, other, "last", "")
		})
	}
	with("AddAndRemove", testAddAndRemove)
	with("Names", testNames)
	with("Concurrency", testConcurrency)
}

// Expect asserts that a table finds a session at an address, or nowhere if that is empty.
func Expect(t *testing.T, table routing.Table, session, address string) {
	t.Helper()
	found, ok, err := table.Lookup(t.Context(), session)
	require.NoError(t, err)
	assert.Equal(t, address != "", ok, "whether %q is found", session)
	assert.Equal(t, address, found, "the address of %q", session)
}

func testAddAndRemove(t *testing.T, own, other routing.Table) {
	expect := func(session, address string) {
		t.Helper()
		Expect(t, other, session, address)
		Expect(t, own, session, address)
	}
	expect("a", "")
	for range 2 {
		require.NoError(t, own.Add(t.Context(), "a"))
		require.NoError(t, own.Add(t.Context(), "a"))
		require.NoError(t, own.Add(t.Context(), "b"))
		expect("a", address)

		require.NoError(t, own.Remove(t.Context(), "a"))
		require.NoError(t, own.Remove(t.Context(), "never added"))
		expect("a", "")
		expect("b", address)
	}
}

func testNames(t *testing.T, own, other routing.Table) {
	for _, session := range []string{"", "address", "version", "s:", "+x", "-x", "x", "*", "a b\r\n", "\x00\xff", "{é}"} {
		Expect(t, other, session, "")
		require.NoError(t, own.Add(t.Context(), session))
		Expect(t, other, session, address)
	}
}

func testConcurrency(t *testing.T, own, other routing.Table) {
	var workers errgroup.Group
	for worker := range 16 {
		workers.Go(func() error {
			for i := range 60 {
				session, change, want := fmt.Sprint(worker, "/", i/2%3), own.Add, i%2 == 0
				if !want {
					change = own.Remove
				}
				if err := change(t.Context(), session); err != nil {
					return err
				}
				_, ok, err := other.Lookup(t.Context(), session)
				if err != nil {
					return err
				}
				assert.Equal(t, want, ok, "whether %q is found", session)
			}
			return nil
		})
	}
	require.NoError(t, workers.Wait())
}
