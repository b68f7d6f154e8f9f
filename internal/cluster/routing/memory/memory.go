// Package memory is the routing table of one machine.
package memory

import (
	"context"
	"sync"
)

// A Table is a routing.Table of one process. The zero value is ready to use.
type Table struct {
	// Address is what Lookup returns for a session that is here.
	Address  string
	sessions sync.Map
}

// Add implements routing.Table.
func (t *Table) Add(_ context.Context, session string) error {
	t.sessions.Store(session, nil)
	return nil
}

// Remove implements routing.Table.
func (t *Table) Remove(_ context.Context, session string) error {
	t.sessions.Delete(session)
	return nil
}

// Lookup implements routing.Table.
func (t *Table) Lookup(_ context.Context, session string) (string, bool, error) {
	if _, ok := t.sessions.Load(session); !ok {
		return "", false, nil
	}
	return t.Address, true, nil
}

// Ping implements routing.Table.
func (*Table) Ping(context.Context) error { return nil }

// Close implements routing.Table.
func (t *Table) Close() error {
	t.sessions.Clear()
	return nil
}
