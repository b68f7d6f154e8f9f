package runs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/runs/waker"
)

// A recorder is the [sandbox.Recorder] of a run. It knows which of the run's calls are in flight and which only wait.
type recorder struct {
	writer *writer
	key    trace.Key
	// moved is called, under the mutex, when the run's rest or its approvals have changed.
	moved func()
	// restAfter is how long a run must have nothing to do for that to count as a rest.
	restAfter time.Duration

	mu        sync.Mutex
	changed   wait.Bell
	state     trace.State
	valueless bool
	pinnedAt  int // the position since which the run has not been resumable, or 0
	flight    map[int32]*call
	approvals []string
	// unsynced is the position of the last outcome that no call will sync.
	unsynced int
	idle     bool
	timer    time.Time // of the script, as of when it was last idle
	resting  bool
	phase    phase
}

// A phase says what a recorder takes.
type phase int

const (
	recording phase = iota
	// leaving takes the outcomes of the calls that are in flight. No other call is made.
	leaving
	// left takes nothing: the VM is about to be dropped, and the run goes on in another.
	left
	// ended takes nothing, because the script has ended.
	ended
)

// Why some runs can never be resumed.
const (
	ownersRun   = "it has the owner verbs, so its trace has no values"
	outsideCall = "it is a call outside any script"
)

// pin says that a run is of a kind that can never be resumed. Its record says so too, so the trace need not.
func (r *recorder) pin(why string) {
	r.state.Add(trace.OfCut(why))
	r.pinnedAt = 1
}

// add records an entry, and returns its position. The caller holds the mutex.
func (r *recorder) add(entry *registryv1.TraceEntry) (position int) {
	if !r.valueless && r.state.Bytes+trace.SizeOf(entry) > trace.MaxBytes {
		r.valueless = true
		r.add(trace.OfCut(trace.TooLarge))
	}
	kept := entry
	if r.valueless {
		kept = r.state.WithoutValues(entry)
	}
	r.state.Add(entry)
	if position = 1; kept != nil {
		position = r.writer.add(kept)
	}
	if r.state.Unresumable() == "" {
		r.pinnedAt = 0
	} else if r.pinnedAt == 0 {
		r.pinnedAt = position
	}
	return position
}

// record is add for a caller that does not hold the mutex.
func (r *recorder) record(entry *registryv1.TraceEntry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase <= leaving {
		r.add(entry)
	}
}

// Called implements [sandbox.Recorder].
func (r *recorder) Called(made sandbox.RawCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := trace.OfCall(made, time.Now().UnixMicro())
	c := &call{recorder: r, made: entry.GetCall(), unsent: true}
	if r.phase == recording {
		c.position, r.unsynced = r.add(entry), 0
	}
	r.flight[c.made.GetNumber()] = c
	r.update(false)
}

// Input implements [sandbox.Recorder].
func (r *recorder) Input(in sandbox.Input) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase > leaving {
		return
	}
	entry := trace.OfInput(in)
	c := r.flight[entry.GetOutcome().GetNumber()]
	delete(r.flight, entry.GetOutcome().GetNumber())
	switch {
	case c == nil:
		r.add(entry)
	case c.position > 0:
		if c.issues && in.Result != "" && !r.valueless {
			r.key.Seal(entry.GetOutcome())
		}
		r.unsynced = r.add(entry)
		if c.recorded != nil {
			go c.recorded(r.unsynced)
		}
	}
	r.update(false)
}

// Computed implements [sandbox.Recorder].
func (r *recorder) Computed(result string) {
	r.record(&registryv1.TraceEntry{Entry: &registryv1.TraceEntry_Computed{Computed: &registryv1.TraceComputed{Result: []byte(result)}}})
}

// Idle implements [sandbox.Recorder].
func (r *recorder) Idle(timer time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsynced > 0 {
		go r.writer.sync(r.unsynced) //nolint:errcheck // The writer reports its failure.
	}
	r.unsynced, r.timer = 0, timer
	r.update(true)
}

// update follows a change. A run rests while it could be resumed, and all that it does is wait. The caller holds the mutex.
func (r *recorder) update(idle bool) {
	r.idle = idle
	resting := idle && len(r.flight) > 0 && r.pinnedAt == 0 && (r.timer.IsZero() || time.Until(r.timer) > r.restAfter)
	for _, c := range r.flight {
		if resting = resting && c.wait != nil; !resting {
			break
		}
	}
	if resting != r.resting {
		r.resting = resting
		r.moved()
	}
	if r.phase == leaving {
		r.changed.Ring()
	}
}

// waits returns what the run's calls wait for, and when the first of those or of its timers ends, which may be never.
// The caller holds the mutex.
func (r *recorder) waits() (waits []*registryv1.RunWait, until time.Time) {
	until = r.timer
	for _, number := range slices.Sorted(maps.Keys(r.flight)) {
		wait := r.flight[number].wait
		if wait == nil {
			continue
		}
		waits = append(waits, wait)
		if at := time.UnixMilli(wait.GetUntil()); wait.GetUntil() > 0 && (until.IsZero() || at.Before(until)) {
			until = at
		}
	}
	return waits, until
}

// status returns what the run waits for, and why it cannot be resumed.
func (r *recorder) status() (waits []*registryv1.RunWait, unresumable string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range r.approvals {
		waits = append(waits, &registryv1.RunWait{Kind: waker.Approval, Id: id})
	}
	if r.resting && len(waits) == 0 {
		waits, _ = r.waits()
	}
	return waits, r.state.Unresumable()
}

// stay reports whether the run is to go on here although its project has moved. It is so if the store says that the
// run cannot be resumed, and from then on that stays true.
func (r *recorder) stay() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pinnedAt == 0 || !r.writer.has(r.pinnedAt) || r.phase == leaving || r.phase == left {
		return false
	}
	if !r.state.Cut() && r.phase == recording {
		r.add(trace.OfCut(r.state.Unresumable()))
	}
	return true
}

// closed reports whether the run's VM has ended, or is about to.
func (r *recorder) closed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.phase > leaving
}

// enter moves to a later phase, and reports whether the recorder was still taking entries and in an earlier one.
func (r *recorder) enter(next phase) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase > leaving || r.phase >= next {
		return false
	}
	r.phase = next
	r.changed.Ring()
	return true
}

// leaveToWait enters the phase left and calls drop, if the run rests and has all of its open bodies in its trace.
func (r *recorder) leaveToWait(drop func(waits []*registryv1.RunWait, until time.Time)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ok := r.resting && r.phase == recording
	for _, body := range r.state.Bodies {
		ok = ok && body.Whole
	}
	if ok {
		r.phase = left
		drop(r.waits())
	}
}

// awaitQuiet returns once the calls that have been sent have their outcomes, but for those that only wait. If toEnd is
// set, it also waits for a script that may end without making another call.
func (r *recorder) awaitQuiet(ctx context.Context, toEnd bool) {
	for ctx.Err() == nil {
		changed := r.changed.Next()
		r.mu.Lock()
		busy := toEnd && len(r.flight) == 0
		for _, c := range r.flight {
			busy = busy || c.sent && c.wait == nil
		}
		busy = busy && r.phase == leaving
		r.mu.Unlock()
		if !busy {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// unsent returns the calls in the trace that have never been sent.
func (r *recorder) unsent() (numbers []int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for number, c := range r.flight {
		if c.unsent && c.position > 0 {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
