package remote

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// maxKept is how many calls of one script or session may have left something open at a server.
const maxKept = 256

// Sessions is what a call needs of its caller's script or session. The methods are those of live.Table.
type Sessions interface {
	Export(ctx context.Context, serve func(ctx context.Context, path []string, args []value.Value) (value.Value, error)) value.Live
	CallValue(ctx context.Context, live value.Live, path []string, args ...value.Value) (value.Value, error)
	Inline(ctx context.Context, v value.Value) (value.Value, error)
	Outlast(ctx context.Context) (_ context.Context, keep, stop func())
}

type entrypoint struct {
	fetcher  capability.Fetcher
	sessions Sessions

	mu   sync.Mutex
	kept map[string]int // by the caller's session
}

// New returns the entrypoint that calls a server. It is a [capability.PropsChecker].
func New(fetcher capability.Fetcher, sessions Sessions) capability.Capability {
	return &entrypoint{fetcher: fetcher, sessions: sessions, kept: map[string]int{}}
}

// A dialer makes one call of a mount, and any that follow from it.
type dialer struct {
	*entrypoint
	call    capability.Call
	caller  *itxv1.Envelope
	request value.Request
	sockets bool
}

func (e *entrypoint) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	var s server
	if err := call.Mount.Props.Decode(&s); err != nil {
		return "", err
	}
	request, err := s.request()
	if err != nil {
		return "", err
	}
	d := dialer{entrypoint: e, call: call, caller: auth.From(ctx), request: request, sockets: strings.HasPrefix(s.scheme(), "ws")}
	return d.invoke(ctx, call.Path, call.Args)
}

func (d dialer) invoke(ctx context.Context, path []string, args []value.Value) (value.Value, error) {
	if d.count(auth.From(ctx).GetSession(), 0) >= maxKept {
		return "", errs.LimitExceeded.Errorf("%d earlier calls hold a remote server's object, body or callback, which is the limit; dispose of some", maxKept)
	}
	batch := !d.sockets && !slices.ContainsFunc(args, hasLive)
	result, err := d.callInSession(ctx, batch, path, args)
	if errors.Is(err, errWantsSocket) {
		return d.callInSession(ctx, false, path, args)
	}
	return result, err
}

func hasLive(v value.Value) (found bool) {
	_, _ = v.RewriteLive(func(l value.Live) (value.Value, error) { // Sending reports a malformed value.
		found = true
		return l.Value(), nil
	})
	return found
}

// callInSession makes a call in a Cap'n Web session of its own, which outlasts the call
// while either end holds a stub of the other's, and the caller's script or session goes on.
func (d dialer) callInSession(ctx context.Context, batch bool, path []string, args []value.Value) (value.Value, error) {
	lasting, keep, stop := d.sessions.Outlast(ctx)
	var returned atomic.Bool
	session := d.open(lasting, batch, &returned)
	result, err := d.exchange(ctx, session, batch, path, args)
	returned.Store(true)
	owner := auth.From(ctx).GetSession()
	if err == nil && owner == "" {
		result, err = d.sessions.Inline(ctx, result)
	}
	if err != nil || owner == "" || session.Idle() {
		stop()
		return result, relabelAuthError(err)
	}
	keep()
	d.count(owner, 1)
	go func() {
		defer d.count(owner, -1)
		defer stop()
		session.AwaitIdle()
	}()
	return result, nil
}

func (d dialer) exchange(ctx context.Context, session *capnweb.Session, batch bool, path []string, args []value.Value) (value.Value, error) {
	promise, err := session.Start(ctx, path, args)
	if err != nil {
		return "", err
	}
	if batch {
		err = d.post(ctx, session)
	} else {
		err = d.upgrade(session)
	}
	if err != nil {
		return "", err
	}
	return promise.Wait(ctx)
}

// relabelAuthError changes a remote server's UNAUTHENTICATED, which a caller would take to be about its own token.
func relabelAuthError(err error) error {
	if errs.Is(err, errs.Unauthenticated) {
		return errs.CapabilityError.Errorf("the remote server refused the mount's credentials: %s", errs.From(err).Message)
	}
	return err
}

// count adds to the number of calls that a session keeps open, and returns the sum.
func (e *entrypoint) count(session string, change int) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := e.kept[session] + change
	e.kept[session] = n
	if n == 0 {
		delete(e.kept, session)
	}
	return n
}

// open returns the session of one call. Once that has returned, calls go either way only while the mount exists.
func (d dialer) open(ctx context.Context, batch bool, returned *atomic.Bool) (session *capnweb.Session) {
	session = capnweb.NewSession(ctx, capnweb.Config{
		Peer: "the remote server", Disposable: true, Batch: batch, Lend: d.sessions.Export, Redial: d.redial, Permit: d.call.Mount.Check,
		Call: func(ctx context.Context, target capnweb.Name, args []value.Value) (value.Value, error) {
			if target.Live == "" { // It was pipelined on what a callback returned.
				return "", errs.Forbidden.Errorf("a remote server cannot call a handle; give it a function that does")
			}
			if returned.Load() {
				// A project that has only moved keeps its callbacks, since no caller would hear that they had ended.
				if err := d.call.Mount.Check(ctx); errs.Is(err, errs.NotFound) {
					return "", errs.NotFound.Errorf("the mount through which this was passed is gone")
				}
			}
			return d.sessions.CallValue(ctx, value.Live{ID: target.Live}, target.Path, args...)
		},
		ReadName: func(name capnweb.Name) (value.Value, error) {
			if name.Live == "" && name.Context != "" && d.call.Partly && !name.Disposable {
				return "", errs.Forbidden.Errorf("a guard covers a part of this mount, and the handle of another of its contexts would go round it")
			}
			if !d.reaches(name) {
				return session.Borrow(name)
			}
			handle := d.call.Self.At(name.Path...)
			handle.Disposable = name.Disposable
			return handle.Value(), nil
		},
	})
	return session
}

// reaches reports whether the same path under the mount leads to what another itx names. Such a handle needs
// no connection, and its calls pass the guards here.
func (d dialer) reaches(name capnweb.Name) bool {
	if name.Live != "" || name.Context != "" {
		return false
	}
	if slices.ContainsFunc(d.call.Self.Path, func(segment string) bool { return segment != "parent" }) {
		return true
	}
	// A parent has no path of its own, and must not name what is answered here, such as `secrets`.
	var asked struct {
		Path []string    `json:"path"`
		Args value.Value `json:"args"`
	}
	return capability.Arg(d.call.Args, 0).Decode(&asked) == nil && len(asked.Path) > 0 && len(name.Path) > 0 && name.Path[0] == asked.Path[0]
}

// redial calls something that an earlier call returned, from where that one was made.
func (d dialer) redial(ctx context.Context, path []string, args []value.Value) (value.Value, error) {
	again := auth.At(auth.From(ctx), d.caller.GetOrigin())
	again.Author, again.Hops = d.caller.GetAuthor(), d.caller.GetHops()
	return d.invoke(auth.With(ctx, again), path, args)
}
