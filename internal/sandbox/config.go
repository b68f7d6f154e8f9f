package sandbox

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/sandbox/runner"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

// Config describes a [Pool]. The zero Config is usable.
type Config struct {
	Limits Limits
	Logger *slog.Logger // slog.Default() if nil
	// Results bounds the arguments and results of the scripts' calls. It may be nil.
	Results *budget.Results
}

// Limits bound scripts and the processes that run them. A zero field takes its default. Sizes are in bytes.
type Limits struct {
	CPU      time.Duration // of a run, and never more than its wall time; 10 s
	Wall     time.Duration // of a run whose Script has no Timeout; 30 s
	Grace    time.Duration // for the calls that a script did not await, after it has settled; 500 ms
	Memory   int           // of a run; 128 MiB
	Stack    int           // nested JavaScript calls; 1,000
	Source   int           // 1 MiB
	Value    int           // a result, or the arguments of one call; 16 MiB
	LogBytes int           // of a run; 1 MiB
	LogLines int           // of a run; 1,000
	// Calls is how many of a run's calls may be in flight, and how many calls to it; 256. Its further
	// calls queue. Nested calls must not wait for those that they are nested in, so they come on top,
	// up to 16 times as many.
	Calls int

	Runs        int           // at once; 4,096
	AllMemory   int           // of the processes that run scripts, together; no limit
	MemoryWait  time.Duration // for a share of AllMemory; 5 s
	Children    int           // processes that run scripts; 256, or as many as AllMemory has room for
	ChildRuns   int           // at once in one child; 128
	ChildMemory int           // of the runs in one child together; 8 times Memory
	Idle        time.Duration // after which a child with no work is retired; 1 minute
}

const (
	// stopGrace is how long a stopped run may take to leave its child before it counts as hung.
	stopGrace = time.Second
	// drainTime is how long the other runs in a child that has a hung one are given to finish.
	drainTime = 10 * time.Second

	nestingFactor = 16
)

func (l Limits) withDefaults() Limits {
	l.CPU = cmp.Or(l.CPU, 10*time.Second)
	l.Wall = cmp.Or(l.Wall, 30*time.Second)
	l.Grace = cmp.Or(l.Grace, 500*time.Millisecond)
	l.Memory = cmp.Or(l.Memory, 128<<20)
	l.Stack = cmp.Or(l.Stack, 1000)
	l.Source = cmp.Or(l.Source, 1<<20)
	l.Value = cmp.Or(l.Value, limits.ValueBytes)
	l.LogBytes = cmp.Or(l.LogBytes, 1<<20)
	l.LogLines = cmp.Or(l.LogLines, 1000)
	l.Calls = cmp.Or(l.Calls, 256)
	l.Runs = cmp.Or(l.Runs, 4096)
	l.AllMemory = cmp.Or(l.AllMemory, 1<<50)
	l.MemoryWait = cmp.Or(l.MemoryWait, 5*time.Second)
	l.Children = cmp.Or(l.Children, min(256, max(l.AllMemory/processBytes, 1)))
	l.ChildRuns = cmp.Or(l.ChildRuns, 128)
	l.ChildMemory = cmp.Or(l.ChildMemory, 8*l.Memory)
	l.Idle = cmp.Or(l.Idle, time.Minute)
	return l
}

func (l Limits) nestedCalls() int { return nestingFactor * l.Calls }

// maxCode bounds compiled code and source maps, which can be many times the size of their source.
func (l Limits) maxCode() int { return max(16*l.Source, 4*MaxBundledBytes) + 1<<20 }

func (l Limits) forRunner() runner.Config {
	return runner.Config{
		Memory:      l.Memory,
		ChildMemory: l.ChildMemory,
		Stack:       l.Stack,
		Value:       l.Value,
		LogBytes:    l.LogBytes,
		LogLines:    l.LogLines,
		Calls:       l.Calls,
		NestedCalls: l.nestedCalls(),
	}
}

// checkSize returns an error if what, which has size bytes, is over its limit.
func checkSize(what string, size, limit int) error {
	if size <= limit {
		return nil
	}
	return errs.LimitExceeded.Errorf("%s is %s, over the limit of %s", what, runner.Bytes(size), runner.Bytes(limit))
}
