package runs

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/waker"
)

const (
	// handOverGrace is how long the calls in flight of a run that is leaving a replica have to finish.
	handOverGrace = 10 * time.Second
	// lifetime is how long a run may last. It has a day to spare for one that sleeps a year.
	lifetime = 366 * 24 * time.Hour
)

var errLeft = errs.Unavailable.Errorf("the run has left this replica's memory")

// A rest is what a run does about having nothing to do but wait. The recorder's mutex guards unpause and timer.
type rest struct {
	unpause func()
	timer   *time.Timer
	// rested gives back the run's turn in the queue. It may be nil, and may be called again.
	rested func()
	waited atomic.Bool
	// parked is the run's record as it leaves memory to wait.
	parked atomic.Pointer[registryv1.RunRecord]
}

func (r *rest) release() {
	if r.rested != nil {
		r.rested()
	}
}

// moved stops the run's clock while it waits, and has it leave memory if that goes on. The recorder's mutex is held.
func (r *run) moved() {
	rec, rest := r.recorder, &r.rest
	if r.script == nil {
		return
	}
	if waiting := rec.resting || len(rec.approvals) > 0; waiting && rest.unpause == nil {
		rest.unpause = r.script.Pause()
		rest.waited.Store(true)
	} else if !waiting && rest.unpause != nil {
		rest.unpause()
		rest.unpause = nil
	}
	if rest.timer != nil {
		rest.timer.Stop()
	}
	if waits, until := rec.waits(); rec.resting {
		go rest.release()
		delay := rec.restAfter
		if !waker.Watches(waits) {
			delay = 0 // Nothing can end a sleep early.
		}
		if until.IsZero() || time.Until(until) > delay+rec.restAfter {
			rest.timer = time.AfterFunc(delay, r.leaveToWait)
		}
	}
	r.runner.watchers.ring(r.id)
}

// leaveToWait drops the VM of a run that still rests.
func (r *run) leaveToWait() {
	if waits, _ := r.recorder.status(); r.runner.waker.Ending(r.node.Tenure(), r.record, waits) {
		return
	}
	r.bodies.readAhead(r.ctx, false)
	r.recorder.leaveToWait(func(waits []*registryv1.RunWait, until time.Time) {
		parked := proto.CloneOf(r.record)
		parked.State, parked.Waits, parked.Stalls, parked.Crashes = ledger.Waiting, waits, 0, 0
		parked.WakeAt = time.UnixMicro(parked.GetCreatedUs()).Add(lifetime).UnixMilli()
		if !until.IsZero() {
			parked.WakeAt = min(parked.GetWakeAt(), until.UnixMilli())
		}
		r.rest.parked.Store(parked)
		r.cancel(errLeft)
	})
}

// park stores a run as one that waits out of memory.
func (r *run) park(parked *registryv1.RunRecord) error {
	tenure := r.node.Tenure()
	return r.recorder.writer.finish(func(commit *streamsv1.CommitRequest) {
		watched := waker.Watches(parked.GetWaits())
		ledger.Park(commit, parked, watched)
		moveWork(commit, workOf(tenure, r.record), workOf(tenure, parked))
		if watched {
			commit.Due = append(commit.Due, tenure.Due(time.Time{}, watchWork, r.project(), ""))
		}
		if parked.GetDetached() {
			commit.Due = append(commit.Due, tellWork(tenure, parked))
		}
	})
}

// handOver leaves a run to the next holder of its project. One that cannot be resumed stays, and makes its calls there.
func (r *run) handOver() {
	r.session.Announce() // The next holder waits while it finds the session.
	if r.durable && !r.recorder.stay() {
		r.leave(r.attached && r.node.Tenure().Check() == nil)
	}
}

// leave makes no more calls, records the outcomes of those in flight and drops the VM. If toEnd is set, a script that
// needs no other call may end first.
func (r *run) leave(toEnd bool) {
	ctx, cancel := context.WithTimeout(r.ctx, handOverGrace)
	defer cancel()
	if r.recorder.enter(leaving) {
		r.recorder.writer.stop()
		r.recorder.awaitQuiet(ctx, toEnd)
		r.bodies.readAhead(ctx, true)
	} else {
		<-ctx.Done() // It is leaving already.
	}
	r.abandon()
}

// abandon drops the VM of a durable run at once, and leaves the run to another.
func (r *run) abandon() {
	if r.recorder.enter(left) {
		r.cancel(errLeft)
	}
}

// storeLate stores what the trace lacks of a run that has left. It needs no fence, because only the run's next VM reads
// it, and only if this one was its last.
func (r *run) storeLate(crashed bool) {
	parts := r.recorder.writer.late()
	last := parts[len(parts)-1]
	last.Epoch, last.Unsent, last.Crashed = r.record.GetEpoch(), r.recorder.unsent(), crashed
	if !r.recorder.writer.has(1) {
		return // This VM never got its epoch, and did nothing.
	}
	for i, part := range parts {
		commit := &streamsv1.CommitRequest{Essential: true}
		ledger.AppendLate(commit, r.record, i, part)
		if err := r.runner.writeUnfenced(r.record, commit); err != nil {
			r.runner.config.Log.Warn("could not store the last outcomes of a run", "run", r.id, "error", err)
			return
		}
	}
}
