package stored

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/live"
)

const (
	// callTime bounds a call to stored code, apart from its waiting for a person.
	callTime = 5 * time.Minute
	// drainTime is how long the calls of a replaced stateful object may delay its successor.
	drainTime = 5 * time.Second
)

var errReplaced = errs.Unavailable.Errorf("the code was replaced or unloaded during the call, which may or may not have taken effect")

// An instance is code that is loaded, or is about to be.
type instance struct {
	runtime *Runtime
	key     key
	code    *Code
	commit  string
	after   <-chan struct{} // closed when the instance that it replaces has gone; may be nil

	ctx  context.Context
	stop context.CancelCauseFunc
	// These two are set before ready is closed.
	loaded  *sandbox.Instance
	session *live.Session
	ready   chan struct{}
	gone    chan struct{}
	// holds counts its waits for approval, and heldUntil is when one last ended.
	holds     atomic.Int64
	heldUntil atomic.Pointer[time.Time]

	// The runtime's mutex guards these.
	busy    int
	used    time.Time
	retired bool
}

// occupy waits until the instance that i replaces has gone, runs f, and then removes i from the runtime.
func (i *instance) occupy(f func()) {
	defer close(i.gone)
	defer i.runtime.forget(i)
	defer i.stop(errReplaced)
	if i.after != nil {
		<-i.after
	}
	f()
}

// usable reports whether a new call may go to the instance. The caller holds the runtime's mutex.
func (i *instance) usable() bool {
	select {
	case <-i.ready:
		return !i.retired && i.loaded.Context().Err() == nil
	default:
		return !i.retired && i.ctx.Err() == nil
	}
}

// retire stops the instance once its calls have ended. The caller holds the runtime's mutex.
func (i *instance) retire() {
	if i.retired {
		return
	}
	i.retired = true
	if i.busy == 0 {
		i.stop(errReplaced)
	} else if i.code.stateful() {
		time.AfterFunc(drainTime, func() { i.stop(errReplaced) })
	}
}

func (i *instance) use() {
	i.runtime.mu.Lock()
	defer i.runtime.mu.Unlock()
	i.busy++
}

func (i *instance) release() {
	i.runtime.mu.Lock()
	defer i.runtime.mu.Unlock()
	i.busy, i.used = i.busy-1, time.Now()
	if i.busy == 0 && i.retired {
		i.stop(errReplaced)
	}
}

func (i *instance) await(ctx context.Context) error {
	select {
	case <-i.ready:
		return nil
	default:
	}
	select {
	case <-i.ready:
		return nil
	case <-i.ctx.Done():
		return context.Cause(i.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// run loads the code, and returns when it has ended.
func (i *instance) run(owner *itxv1.Envelope) {
	r, id := i.runtime, ident.New("wrk_")
	owner.Runs = []string{id}
	defer context.AfterFunc(i.code.Tenure.Context(), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		i.retire()
		if i.code.stateful() {
			i.stop(errReplaced)
		}
	})()
	session := r.config.Sessions.Open(i.ctx, id, live.Owner{Call: i.callLive, Hold: i.hold, Sandboxed: true})
	defer session.Close()
	log := &logWriter{instance: i, source: auth.Source(&itxv1.Envelope{Grant: owner.GetGrant(), Origin: owner.GetOrigin()})}
	worker := sandbox.Worker{
		Project: i.code.Home.GetProject(), Class: sandbox.Member, Context: i.code.Home.GetContext(), Session: id,
		Export: exportOf(i.code.Address), Props: value.Value(i.code.Address.GetProps()), Log: log.add, CallTime: callTime, Overdue: i.overdue,
	}
	if auth.IsConfined(i.code.Installer) {
		worker.Class, worker.Root = sandbox.Confined, fair.ShareOf(worker.Project, i.code.Installer).Root
	}
	err := i.prepare(&worker)
	if err == nil {
		i.loaded, err = r.config.Sandbox.Load(i.ctx, worker, func(ctx context.Context, call sandbox.Call) (value.Value, error) {
			return r.config.Serve(ctx, i.code, owner, session.CallFrom(call))
		})
	}
	if err == nil {
		i.session = session
		close(i.ready)
		err = i.loaded.Wait()
	}
	i.stop(err)
}

func (i *instance) prepare(worker *sandbox.Worker) (err error) {
	if worker.Bundle, err = i.runtime.build(i.ctx, i.code, i.commit); err != nil || !i.code.stateful() {
		return err
	}
	s, err := i.runtime.openStorage(i.ctx, i.code)
	if err == nil {
		err = s.recover(i.ctx)
	}
	if err != nil {
		return err
	}
	worker.Storage, worker.ObjectID = s, strings.Join(i.code.Path, ".")
	worker.State = sandbox.State{Pages: int(s.state.GetPages()), Alarm: s.state.GetAlarm()}
	return nil
}

// callLive calls a function or a body that the code has handed out.
func (i *instance) callLive(ctx context.Context, liveID string, path []string, args []value.Value) (value.Value, error) {
	i.use()
	defer i.release()
	if err := i.await(ctx); err != nil {
		return "", err
	}
	return i.invoke(ctx, liveID, path, args)
}

func (i *instance) hold(_, _ string) (resume func(), err error) {
	i.use()
	i.holds.Add(1)
	return func() {
		i.heldUntil.Store(new(time.Now()))
		i.holds.Add(-1)
		i.release()
	}, nil
}

// overdue is [sandbox.Worker.Overdue]. A call's time starts again if the instance has waited for a person during it.
func (i *instance) overdue(since time.Time) error {
	if i.holds.Load() > 0 {
		return nil
	}
	if until := i.heldUntil.Load(); until != nil && until.After(since) {
		return nil
	}
	return errs.Timeout.Errorf("the code at %q did not answer within %v", strings.Join(i.code.Path, "."), callTime)
}

func (i *instance) invoke(ctx context.Context, target string, path []string, args []value.Value) (value.Value, error) {
	result, err := i.loaded.Call(ctx, target, path, args)
	if result.MayHaveLive() {
		i.session.Announce()
	}
	return result, err
}
