// Package sandbox runs tenant code in jailed child processes of this binary.
package sandbox

import (
	"context"
	"time"

	"github.com/itx/itx/internal/wire/value"
)

// A Class is a level of trust. Code of different classes never shares a process.
type Class string

// The classes.
const (
	Owner    Class = "owner"    // a script that an admin or a member is running in person
	Member   Class = "member"   // code that a member installed
	Confined Class = "confined" // code under a confined grant
)

// A Script is one run's input.
type Script struct {
	Project  string
	Root     string // the confined root whose share of memory and CPU time it uses, if any
	Patient  bool   // it waits for room to start for as long as that takes
	Class    Class
	Code     string
	Filename string        // what errors call the source; "script.ts" if empty
	Vars     value.Value   // a plain JSON object, not interpreted; may be empty
	Context  string        // the context that the script's handle points at
	Session  string        // the first part of the id of each live value that the script makes
	Timeout  time.Duration // wall time
	// Console, if set, gets each line of the log as it is written, and the Outcome then has none.
	// The run's other frames wait for it.
	Console func(Log)
	// Durable, if set, lets the script be run again to the same effect.
	Durable *Durable
}

// A Call is a script's call on a handle or on a live value of another session.
type Call struct {
	Context string // the handle's context; empty if Live is set
	Live    string // the live value's id
	Path    []string
	Args    []value.Value // each is well-formed JSON
	// Cause is the context of the [Run.Call] that the script was serving when it made this call, if
	// that one is still in flight. Otherwise it is nil.
	Cause context.Context
	// Number counts the run's calls from 1. Repeated says that an earlier VM made the call, and got no outcome.
	Number   int
	Repeated bool
}

// A Host answers a script's calls, each in a goroutine of its own. ctx derives from that of [Run.Wait],
// and ends when the script aborts the call or the run ends.
type Host func(ctx context.Context, call Call) (value.Value, error)

// A Log is one line of a script's console.
type Log struct {
	Level   string // "debug", "log", "info", "warn" or "error"
	Message string
}

// An Outcome is what a run leaves. A run that fails still has its logs.
type Outcome struct {
	Result value.Value
	Logs   []Log
	// Crashed says that the script failed because its process ended. A durable script's calls in flight then go on.
	Crashed bool
	// Replayed says that it made all the calls of its Past again. Diverged is set if it failed because it did not.
	Replayed bool
	Diverged *Divergence
}
