package runs

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// diverged is the reason of the error of a run that did not do, when it was resumed, what its trace has.
	diverged errs.Reason = "diverged"

	// A run is given up when its sandbox process has ended under it maxCrashes times, or when it has been cut off
	// maxStalls times in a row before it stored anything.
	maxCrashes = 5
	maxStalls  = 10

	// A run's last replica has announceWithin to make its session known, and handOverWithin to store its last outcomes.
	announceWithin = 2 * time.Second
	handOverWithin = handOverGrace + 5*time.Second
)

// errLater says that a run cannot be taken yet, because an earlier VM may still have it.
var errLater = errors.New("the run has not left its last VM")

// take is [queue.take].
func (r *Runner) take(t *ticket, rested func()) {
	unlock := r.locks.lock(t.id)
	launched, err := r.resume(t.tenure.Context(), t, rested)
	unlock()
	if launched {
		return
	}
	r.Active.rise(t.share)
	rested()
	if err == nil {
		return
	}
	if !errors.Is(err, errLater) && t.tenure.Check() == nil {
		r.config.Log.Warn("could not resume a run", "run", t.id, "error", err)
	}
	time.AfterFunc(min(max(time.Since(t.since)/8, 50*time.Millisecond), 2*time.Second), func() { r.queue.push(t) })
}

// resume gives a stored run a VM, or settles it if it cannot have one. The caller has the run's lock.
func (r *Runner) resume(ctx context.Context, t *ticket, rested func()) (launched bool, _ error) {
	if here := r.Active.get(t.share.Project, t.id); here != nil {
		if here.node.Tenure() == t.tenure && here.ctx.Err() == nil {
			return false, nil
		}
		return false, errLater
	}
	record, err := r.ledger.Record(ctx, t.share.Project, t.id)
	if err != nil {
		return false, err
	}
	if record == nil || ledger.Settled(record.GetState()) {
		r.settled(t.tenure, t.share.Project, t.id)
		return false, r.config.Tree.Finish(ctx, t.tenure, t.openWork())
	}
	n, err := r.config.Tree.Find(ctx, ledger.ContextOf(record))
	if err != nil {
		return false, err
	}
	if n == nil {
		return false, r.settleStored(t.tenure, nil, record, stopped{errContextDeleted})
	}
	if err := r.revoked(ctx, record); err != nil {
		return false, r.settleStored(t.tenure, n, record, stopped{err})
	}
	if paused, err := r.restore.pauses(ctx, record); err != nil || paused {
		return false, err
	}
	past, err := r.ledger.Trace(ctx, record)
	if err == nil {
		err = r.awaitLastReplica(ctx, t, record, past)
	}
	var run *run
	if err == nil {
		run, err = r.revive(ctx, n, record, past, rested)
	}
	if err != nil && !errors.Is(err, errLater) && (!errs.IsTransient(err) || errs.ReasonOf(err) == errs.Interrupted) {
		return false, r.settleStored(t.tenure, n, record, err)
	}
	return run != nil, err
}

// awaitLastReplica returns errLater while the replica that last had a run may still have something of it.
func (r *Runner) awaitLastReplica(ctx context.Context, t *ticket, record *registryv1.RunRecord, past *ledger.Trace) error {
	if r.config.Sole || record.GetState() != ledger.Running || past.Late != nil {
		return nil
	}
	state := trace.StateOf(past.Entries)
	stays, open := !isDurable(record) || state.Unresumable() != "", len(state.Bodies) > 0
	for _, call := range state.Calls {
		open = open || call.Wait == nil
	}
	if !stays && !open {
		return nil
	}
	alive, err := r.config.Sessions.Alive(ctx, t.id)
	if waited := time.Since(t.since); err != nil || waited < announceWithin || alive && (stays || waited < handOverWithin) {
		return errLater
	}
	return nil
}

// revive launches a stored run under a new epoch. An error that is not transient, or is an interruption, is the run's.
func (r *Runner) revive(ctx context.Context, n *tree.Node, stored *registryv1.RunRecord, past *ledger.Trace, rested func()) (*run, error) {
	record, tenure := proto.CloneOf(stored), n.Tenure()
	if err := checkRevival(record, past); err != nil {
		return nil, err
	}
	key, err := r.keys.of(ctx, record)
	if err != nil {
		return nil, err
	}
	late := make([]*registryv1.TraceEntry, 0, len(past.Entries)-past.Stored)
	for _, entry := range past.Entries[past.Stored:] {
		late = append(late, proto.CloneOf(entry)) // They are stored again, and must stay sealed.
	}
	state := trace.StateOf(past.Entries)
	if why := state.Unresumable(); why != "" {
		return nil, interruption(nil).With("notResumable", why)
	}
	if err := key.Open(past.Entries); err != nil {
		return nil, err
	}
	script, err := trace.ScriptOf(past.Entries)
	if err != nil {
		return nil, err
	}

	first := new(streamsv1.CommitRequest)
	if stored.GetState() == ledger.Queued {
		first = startCommit(auth.With(ctx, record.GetCaller()), record.GetId())
	}
	first.Essential = true
	ledger.Unpark(first, record)
	past.DropLate(first, record.GetId())
	record.State, record.Epoch, record.Segments = ledger.Running, record.GetEpoch()+1, past.Segments
	ledger.Update(first, record)
	moveWork(first, workOf(tenure, stored), workOf(tenure, record))

	run := r.newRun(context.Background(), n, record, first, past)
	run.rest.rested = rested
	for _, entry := range late {
		run.recorder.writer.add(entry)
	}
	// The epoch and the counts are stored before the script can do any harm.
	if script.Began != 0 {
		if err := run.recorder.writer.sync(1); err != nil {
			run.recorder.writer.stop()
			run.cancel(err)
			return nil, errLater
		}
	}
	r.waker.Remove(tenure, stored)
	run.restore(state, past)
	run.launchDurable(key, script, past.Used)
	return run, nil
}

// checkRevival counts an attempt to resume a run, and returns the run's error if there is to be none.
func checkRevival(record *registryv1.RunRecord, past *ledger.Trace) error {
	if record.Stalls++; record.GetState() != ledger.Running || past.Late != nil || past.Segments != record.GetSegments() {
		record.Stalls = 0
	}
	if past.Late.GetCrashed() {
		record.Crashes++
	}
	switch {
	case !isDurable(record):
		return interruption(nil)
	case record.GetCrashes() >= maxCrashes || record.GetStalls() >= maxStalls:
		return errs.Unavailable.Errorf("the script was given up, because its process ended each time that it was resumed; it may have run, in whole or in part").Because(errs.Interrupted)
	case time.Since(time.UnixMicro(record.GetCreatedUs())) >= lifetime-time.Second:
		return errs.LimitExceeded.Errorf("the run has lasted a year, which is the limit; have it start another with runs.start")
	}
	return nil
}

// restore gives a new VM's recorder the calls that have no outcome.
func (r *run) restore(state *trace.State, past *ledger.Trace) {
	rec := r.recorder
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.state = *state
	for number, open := range state.Calls {
		rec.flight[number] = &call{recorder: rec, made: open.TraceCall, position: rec.writer.last(), unsent: slices.Contains(past.Late.GetUnsent(), number)}
		if result, ok := past.Concluded[number]; ok {
			rec.flight[number].concluded = &result
		}
	}
}

// launchDurable launches a run whose recorder has its past, if it has one.
func (r *run) launchDurable(key trace.Key, script *trace.Script, used time.Duration) {
	rec := r.recorder
	rec.key = key
	r.bodies = &bodies{recorder: rec, read: func(ctx context.Context, id string) (value.Value, error) {
		return r.dispatch(ctx, r.record.GetCaller(), sandbox.Call{Live: id, Path: []string{"read"}})
	}}
	durable := &sandbox.Durable{Seed: key.Seed(), Began: script.Began, Used: used, Recorder: rec}
	if script.Began == 0 {
		durable.Began = time.Now().UnixMicro()
		rec.record(trace.OfInput(sandbox.Input{At: durable.Began}))
	} else {
		durable.Past, r.bodies.lost = &script.Past, map[string]bool{}
		for id := range rec.state.Bodies {
			r.bodies.lost[id] = true
		}
	}
	if len(r.record.GetSealedKey()) == 0 {
		rec.record(trace.OfCut("the egress service could not be reached to seal its seed"))
	}
	r.launch(script, durable)
}
