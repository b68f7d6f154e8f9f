package runs

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/runs/waker"
)

// A call is one of a run's calls in flight, and its [capability.Witness]. The recorder's mutex guards it.
type call struct {
	recorder *recorder
	made     *registryv1.TraceCall
	// position is where the trace has it. It is zero for a call that came too late to be made here.
	position int
	// unsent says that no VM's host has sent it, and sent that this one has.
	unsent, sent bool
	// wait is set while it only waits, and can be made again.
	wait *registryv1.RunWait
	// recorded, if set, gets the position of its outcome.
	recorded func(position int)
	issues   bool // its result may hold a credential

	// concluded is the result that it stored with its effect, in an earlier VM's time.
	concluded *string

	// These are set as it is sent.
	path    []string
	args    []value.Value
	effects func(capability.Step) capability.Effect
	// vet, if set, says whether a step that has an effect may be taken. The call is then one that is made again.
	vet func(context.Context, capability.Step, capability.Effect) error

	// held is the request of a [capability.Rejoiner] that an earlier VM left waiting, and rejoins says that the
	// request which is out now can be found again so.
	held    *value.Request
	rejoins bool
	// keyed says that its mount's server honours idempotency keys.
	keyed bool

	steps int
	// targets counts the steps that did more than pass it on, and direct says that the first was a request.
	targets int
	direct  bool
}

// Reached implements [capability.Witness].
func (c *call) Reached(ctx context.Context, step capability.Step) error {
	effect := capability.Forwards
	if !step.Alias {
		effect = c.effects(step)
	}
	r := c.recorder
	r.mu.Lock()
	if r.phase == left && effect == capability.Sends { // Such as a mount's notice that the call is cancelled, which it is not.
		r.mu.Unlock()
		return errLeft
	}
	note := &registryv1.TraceNote{Guards: step.Guards}
	if c.steps++; c.steps == 1 && len(step.Path) > 0 {
		c.direct = effect == capability.Sends
		if !slices.Equal(step.Path, c.path) {
			note.Path = step.Path
		}
		if !slices.Equal(step.Args, c.args) {
			note.Args = string(value.Array(step.Args...))
		}
	}
	if len(note.GetGuards())+len(note.GetPath())+len(note.GetArgs()) > 0 {
		c.note(note)
	}
	c.issues, c.keyed = c.issues || effect == capability.Issues, c.keyed || step.Keyed
	vet := c.vet
	if effect != capability.Forwards {
		c.targets, c.vet = c.targets+1, nil
	}
	r.mu.Unlock()
	if vet == nil || effect == capability.Forwards {
		return nil
	}
	return vet(ctx, step, effect)
}

// note records something of a call that is still in flight. The caller holds the mutex.
func (c *call) note(note *registryv1.TraceNote) (position int) {
	note.Number = c.made.GetNumber()
	if r := c.recorder; r.phase <= leaving && r.flight[note.GetNumber()] == c {
		return r.add(trace.OfNote(note))
	}
	return 0
}

// Requested implements [capability.Witness].
func (c *call) Requested(_ context.Context, requests ...*registryv1.TracedRequest) {
	if len(requests) == 0 {
		return
	}
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	for _, request := range requests {
		request.Indirect = !c.direct
	}
	c.note(&registryv1.TraceNote{Requests: requests})
}

// Waiting implements [capability.Witness].
func (c *call) Waiting(wait *registryv1.RunWait) *registryv1.RunWait {
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	open := r.state.Calls[c.made.GetNumber()]
	if open == nil || r.flight[c.made.GetNumber()] != c {
		return nil
	}
	if wait != nil && !open.Spent {
		if !proto.Equal(wait, open.Wait) {
			go r.writer.sync(c.note(&registryv1.TraceNote{Wait: wait})) //nolint:errcheck // The writer reports its failure.
		}
		c.wait = wait
		r.update(r.idle)
	}
	return open.Wait
}

// Conclude is for [capability.Conclude].
func (c *call) Conclude(commit *streamsv1.CommitRequest, result value.Value) {
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.targets == 1 && !r.state.Cut() {
		ledger.Conclude(commit, r.writer.id, c.made.GetNumber(), string(result))
	}
}

// HeldRequest is for [capability.HeldRequest].
func (c *call) HeldRequest() *value.Request { return c.held }

// Sending is for [capability.Sending].
func (c *call) Sending(rejoins, acts bool) error {
	r, position := c.recorder, 0
	r.mu.Lock()
	c.rejoins = rejoins
	if open := r.state.Calls[c.made.GetNumber()]; acts && open != nil && open.Held != "" && !r.state.Cut() {
		if position = c.note(new(registryv1.TraceNote)); position == 0 {
			r.mu.Unlock()
			return errLeft
		}
	}
	r.mu.Unlock()
	if position == 0 {
		return nil
	}
	return r.writer.sync(position)
}

// Unresumable says why the call's run cannot be resumed, or returns "".
func (c *call) Unresumable() string {
	_, why := c.recorder.status()
	return why
}

// send marks a call as sent, unless the run has begun to leave or the call was never recorded.
func (c *call) send() (first, ok bool) {
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.phase != recording || c.position == 0 {
		return false, false
	}
	first, c.sent, c.unsent = c.unsent, true, false
	return first, true
}

// find returns a call in flight, or nil.
func (r *recorder) find(number int) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.flight[int32(number)] //nolint:gosec // CPU time bounds it.
}

// hold notes that the run waits for an approval, until resume is called. c is the call that is held, or nil if that is
// one which other code made for the run. parkable says whether the run can leave memory meanwhile.
func (r *recorder) hold(c *call, id string, recorded func(int)) (resume func(), parkable bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.approvals = append(r.approvals, id)
	if c == nil {
		if r.phase <= leaving {
			r.add(trace.OfNote(&registryv1.TraceNote{Approval: id}))
		}
	} else if position := c.note(&registryv1.TraceNote{Approval: id}); position > 0 {
		c.recorded = recorded
		if c.rejoins {
			go r.writer.sync(position) //nolint:errcheck // The writer reports its failure.
		}
		// Any other mount that has several requests to make would not find the approval of this one again.
		if open := r.state.Calls[c.made.GetNumber()]; c.rejoins || c.targets <= 1 && !open.Spent {
			c.wait = &registryv1.RunWait{Kind: waker.Approval, Id: id}
		}
	}
	r.moved()
	r.update(r.idle)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.Index(r.approvals, id)
		r.approvals = slices.Delete(r.approvals, i, i+1)
		if c != nil {
			c.wait = nil
		}
		r.moved()
		r.update(r.idle)
	}, c != nil && c.wait != nil && r.pinnedAt == 0
}
