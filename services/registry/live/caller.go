package live

import (
	"context"
	"io"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
)

// What a capability does with the session of its caller, which is in the envelope of ctx.

// CallValue calls a live value that was passed to the caller, one level deeper than the call that ctx belongs to.
func (t *Table) CallValue(ctx context.Context, function value.Live, path []string, args ...value.Value) (value.Value, error) {
	if err := dispatch.CheckPath(path); err != nil {
		return "", err
	}
	ctx, err := dispatch.Nest(ctx, nil, path)
	if err != nil {
		return "", err
	}
	return t.Call(ctx, targetOf(function), path, args)
}

// Linger returns a context for work that goes on after the call has returned, until stop is called or the
// caller's script or session ends. ok is false if the caller has no session, as over REST.
func (t *Table) Linger(ctx context.Context) (_ context.Context, stop func(), ok bool) {
	caller := auth.From(ctx)
	if caller.GetSession() == "" {
		return nil, nil, false
	}
	apart := auth.At(caller, caller.GetOrigin())
	apart.Runs, apart.AgentWaits, apart.CallKey = nil, false, "" // No script waits for what the work does.
	ctx, stop = t.within(capability.WithWitness(auth.With(ctx, apart), nil), caller.GetSession())
	return ctx, stop, true
}

// Outlast returns a context that ends with ctx until keep is called, and from then on with the caller's script
// or session. Call stop when done with it.
func (t *Table) Outlast(ctx context.Context) (_ context.Context, keep, stop func()) {
	session := auth.From(ctx).GetSession()
	if session == "" {
		ctx, stop := context.WithCancel(ctx)
		return ctx, func() {}, stop
	}
	lasting, stop := t.within(ctx, session)
	detach := context.AfterFunc(ctx, stop)
	return lasting, func() { detach() }, stop
}

// Held stops the clocks of the scripts that wait for the call, until resume is called.
func (t *Table) Held(ctx context.Context, approvalID string) (resume func(), err error) {
	var resumes []func()
	resume = func() {
		for _, resume := range resumes {
			resume()
		}
	}
	for _, run := range auth.From(ctx).GetRuns() {
		one, err := t.hold(ctx, run, approvalID)
		if err != nil {
			resume()
			return nil, err
		}
		resumes = append(resumes, one)
	}
	return resume, nil
}

// Stream returns a body that reads r and then closes it. r must outlast the call: see [Table.Outlast]. Closing r
// must interrupt a Read. A caller that has no session gets the whole body at once.
func (t *Table) Stream(ctx context.Context, r io.ReadCloser) (value.Value, error) {
	if session := auth.From(ctx).GetSession(); session != "" {
		return t.stream(ctx, session, r).Value(), nil
	}
	defer context.AfterFunc(ctx, func() { _ = r.Close() })()
	return readWhole(r)
}
