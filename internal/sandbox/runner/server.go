// Package runner is the child process that runs scripts, each in a VM and a goroutine of its own.
package runner

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/sandbox/compiler"
	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/sandbox/js"
)

// Config has the limits that the child enforces. sandbox.Limits describes them.
type Config struct {
	Memory      int
	ChildMemory int
	Stack       int
	Value       int
	LogBytes    int
	LogLines    int
	Calls       int
	NestedCalls int
}

// MaxFrame returns the most bytes that the child puts in a frame: a value or a log line, and room for
// an error's text and stack.
func (c Config) MaxFrame() int { return max(c.Value, c.LogBytes) + 256<<10 }

const (
	maxIdleMachines = 64
	// trimAfter is how long after the last compaction the Go heap's free memory is returned to the system.
	trimAfter = 500 * time.Millisecond
)

type server struct {
	conn     *frame.Conn
	config   Config
	library  *engine.Library
	budget   *engine.Budget
	watchdog *watchdog
	fatal    func(error)
	// granted is the bytes of all the runs' leases, and shrunk says that some memory was freed since the last trim.
	granted          atomic.Int64
	trimming, shrunk atomic.Bool

	mu        sync.Mutex
	runs      map[uint64]*run
	idle      []*machine
	leastIdle int // since the last trim
}

// Serve runs the scripts that arrive on conn until it breaks. It calls fatal, which must end the process,
// if the engine faults, since no VM can be trusted after that.
func Serve(conn *frame.Conn, config Config, fatal func(error)) error {
	s := &server{
		conn:     conn,
		config:   config,
		library:  engine.NewLibrary(js.Files, compiler.Builtins()),
		budget:   engine.NewBudget(config.ChildMemory),
		watchdog: newWatchdog(),
		fatal:    fatal,
		runs:     map[uint64]*run{},
	}
	// The first machine compiles the prelude, and the second is ready for the first script.
	for range 2 {
		m, err := newMachine(s, true)
		if err != nil {
			return err
		}
		s.recycle(m)
	}
	debug.SetMemoryLimit(goHeap)
	s.shrink()
	for {
		f, err := conn.Read()
		if err != nil {
			return err
		}
		s.dispatch(f)
	}
}

// dispatch never waits on a script, so one that is busy holds up no other.
func (s *server) dispatch(f frame.Frame) {
	s.mu.Lock()
	r := s.runs[f.Run]
	if f.Kind == frame.Start || f.Kind == frame.Load {
		r = newRun(s, f)
		s.runs[f.Run] = r
		go s.execute(r)
	}
	s.mu.Unlock()
	switch {
	case r == nil: // It ended while f was on its way.
	case f.Kind == frame.Stop:
		r.stop(errStopped)
	case f.Kind == frame.Grant:
		r.lease.answer <- f.Ref == 1
	case f.Kind == frame.Pages:
		r.storage.answer <- f.Fields[0]
	default:
		r.deliver(f)
	}
}

func (s *server) execute(r *run) {
	debug.SetPanicOnFault(true)
	defer func() {
		if fault := recover(); fault != nil {
			s.fatal(fmt.Errorf("the engine faulted: %v\n%s", fault, debug.Stack()))
		}
	}()
	m, err := s.machine(r.stored)
	if err != nil {
		s.fatal(err)
	}
	r.execute(m)

	s.mu.Lock()
	delete(s.runs, r.id)
	s.mu.Unlock()
	s.conn.Post(frame.Frame{Kind: frame.Done, Run: r.id})
	s.recycle(m)
}

// machine returns a machine for a run. Stored code gets one with no snapshot, which would double its memory.
func (s *server) machine(stored bool) (*machine, error) {
	s.mu.Lock()
	last := len(s.idle) - 1
	if last < 0 || stored {
		s.mu.Unlock()
		return newMachine(s, !stored)
	}
	defer s.mu.Unlock()
	m := s.idle[last]
	s.idle, s.leastIdle = s.idle[:last], min(s.leastIdle, last)
	return m, nil
}

func (s *server) recycle(m *machine) {
	m.run = nil
	reusable := m.vm.Reset()
	s.mu.Lock()
	defer s.mu.Unlock()
	if reusable && len(s.idle) < maxIdleMachines {
		if s.idle = append(s.idle, m); len(s.idle) > keptMachines {
			s.trimSoon()
		}
	} else {
		m.vm.Close()
	}
}
