// Package routing defines the table that says which replica has each live session.
//
// The table holds nothing that must last. Package routingtest is its contract.
package routing

import "context"

// A Table is one replica's view of the sessions of all. Its methods are safe for concurrent use.
type Table interface {
	// Add records that this replica has a session. The record lasts until Remove or Close, or until a
	// few seconds after the replica dies. If the table is lost, the replica writes it again.
	Add(ctx context.Context, session string) error

	// Remove forgets a session of this replica's.
	Remove(ctx context.Context, session string) error

	// Lookup returns the address of the replica that has a session, and false if none has.
	// It never reports a session of a running replica as gone: after the table was lost, it first
	// gives the replicas time to write theirs again.
	Lookup(ctx context.Context, session string) (address string, ok bool, err error)

	// Ping reports whether the table can be reached.
	Ping(ctx context.Context) error

	// Close removes this replica's sessions.
	Close() error
}
