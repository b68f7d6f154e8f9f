package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
)

// chain runs what every call passes, around next: observation, authentication, and the mapping of errors.
func (c *Channel) chain(ctx context.Context, m *method, forwarded bool, next func(context.Context) error) (err error) {
	ctx, done := c.observe(ctx, m.name)
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
		err = c.visible(m, err, forwarded)
		done(err)
	}()
	if m.service.Internal || auth.From(ctx) != nil {
		return next(ctx)
	}
	return c.withToken(ctx, m, next)
}

// visible returns the error that the caller sees, and logs the text of an internal one.
func (c *Channel) visible(m *method, err error, forwarded bool) error {
	if err == nil {
		return nil
	}
	visible := errs.From(err)
	if _, shown := errors.AsType[*errs.Error](err); !shown && visible.Code == errs.Internal {
		c.log.Error("a call failed", "method", m.name, "error", err)
	}
	// The reason "moved" promises that nothing was done, so that the forwarding replica may resend the call. That holds
	// only if this handler returned it directly. In every other case, drop the reason.
	if errs.ReasonOf(visible) == shard.Moved && (!forwarded || !errors.Is(err, shard.ErrMoved)) {
		return visible.Code.Errorf("%s", visible.Message)
	}
	return visible
}

// enter validates a request and checks its guards. It returns a context whose envelope has the request's origin.
// If it returns a trace, with or without an error, the caller must end it.
func (c *Channel) enter(ctx context.Context, m *method, request proto.Message) (context.Context, *Trace, error) {
	if m.service.Internal {
		return ctx, nil, nil
	}
	if err := validate.Request(request); err != nil || m.service.Door == nil {
		return ctx, nil, err
	}
	admit, err := m.service.Door(request)
	envelope := auth.From(ctx)
	if origin := envelope.GetOrigin(); err != nil || origin != nil && origin.GetContext() == admit.GetRef() {
		return ctx, nil, err // Dispatch, or the replica that forwarded the call, has admitted it.
	}
	admit.Grant = envelope.GetGrant()
	admitted, refusal := c.authority.Admit(ctx, admit)
	var trace *Trace
	if m.service.Traced && auth.IsConfinedTokensOwn(envelope) && envelope.GetOrigin() == nil && len(admit.GetPath()) > 0 {
		trace, err = BeginTrace(ctx, c.authority, &registryv1.TraceCallRequest{
			Grant: admit.GetGrant(), Context: cmp.Or(admitted.GetOrigin(), admit.GetGrant().GetRoot()).GetContext(), Path: admit.GetPath(), Argument: forTrace(request),
		})
	}
	if err := cmp.Or(refusal, err); err != nil {
		return ctx, trace, err
	}
	entered := auth.At(envelope, admitted.GetOrigin())
	entered.Grant, entered.Direct = cmp.Or(admitted.GetShared(), entered.GetGrant()), envelope.GetDirect()
	return auth.With(ctx, entered), trace, nil
}

func (c *Channel) serveUnary(ctx context.Context, m *method, request proto.Message, forwarded bool) (reply any, err error) {
	err = c.chain(ctx, m, forwarded, func(ctx context.Context) (err error) {
		var trace *Trace
		if !forwarded {
			if ctx, trace, err = c.enter(ctx, m, request); err != nil {
				return trace.End(err)
			}
		}
		defer func() { _ = trace.End(err) }()
		here := func() (err error) {
			reply, err = m.unary(m.service.Impl, ctx, func(any) error { return nil },
				func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
					return handle(ctx, request)
				})
			return err
		}
		err = c.route(ctx, m, request, forwarded, here, func(ctx context.Context, peer grpc.ClientConnInterface) error {
			reply = m.output.New().Interface()
			return peer.Invoke(ctx, m.name, request, reply)
		})
		if err == nil && trace != nil {
			trace.Outcome.Result = forTrace(reply.(proto.Message))
		}
		return err
	})
	return reply, err
}

// serveStream admits and routes a stream by its first message. A session, which is a lasting stream of requests,
// is not admitted or routed as a whole: its handler does that for each request.
func (c *Channel) serveStream(stream *serverEnd, m *method, forwarded bool) error {
	return c.chain(stream.ctx, m, forwarded, func(ctx context.Context) (err error) {
		if m.lasting && m.stream.ClientStreams {
			return m.stream.Handler(m.service.Impl, stream.within(ctx))
		}
		first := m.input.New().Interface()
		if err := stream.within(ctx).RecvMsg(first); errors.Is(err, io.EOF) {
			return errs.BadRequest.Errorf("the call ended before its first message")
		} else if err != nil {
			return err
		}
		if !forwarded {
			// A trace has a stream's opening, and not what it goes on to carry.
			var trace *Trace
			if ctx, trace, err = c.enter(ctx, m, first); trace.End(err) != nil {
				return err
			}
		}
		return c.routeStream(ctx, m, stream, first, forwarded)
	})
}

// recheckEvery bounds how long a call goes on after its token is revoked or expires.
const recheckEvery = 2 * time.Second

// withToken runs next under the grant of the call's token, once the project's limits allow it. It cancels next
// if the token stops being valid.
func (c *Channel) withToken(ctx context.Context, m *method, next func(context.Context) error) error {
	token := auth.Token(ctx)
	if token == "" {
		return auth.ErrNoToken
	}
	grant, err := c.Authenticate(ctx, token)
	if err != nil {
		return err
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(recheckEvery, func() {
		for ended := error(nil); ended == nil; ended = wait.For(watched, recheckEvery) {
			if _, err := c.Authenticate(watched, token); errs.Is(err, errs.Unauthenticated) {
				cancel(err)
			}
		}
	}).Stop()
	err = c.limiter.Run(watched, grant, m.lasting, func() error {
		return next(auth.With(watched, &itxv1.Envelope{Grant: grant, Depth: uint32(auth.Depth(ctx)), Direct: true}))
	})
	if cause := context.Cause(watched); err != nil && errs.Is(cause, errs.Unauthenticated) {
		return cause
	}
	return err
}
