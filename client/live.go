package client

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
)

// A Live is a function or an object of this program. Whoever it is passed to can call it, until it is
// released or the connection that carried it ends.
type Live struct {
	exports *exports
	id      string
	handler Handler
	// released, if set, is called when the server says that the value's provision has ended.
	released func()
}

// Export makes a target, of any kind that [Handle.Provide] takes, a value to pass in arguments and results.
func (c *Client) Export(target any) (*Live, error) {
	handler, err := handlerOf(target)
	if err != nil {
		return nil, err
	}
	return c.exports.add(handler, nil), nil
}

// Release makes later calls to the value fail.
func (l *Live) Release() { l.exports.byID.Delete(l.id) }

// exports are a client's live values. An id is never used twice.
type exports struct {
	last atomic.Uint64
	byID sync.Map
}

func (e *exports) add(handler Handler, released func()) *Live {
	live := &Live{exports: e, id: strconv.FormatUint(e.last.Add(1), 10), handler: handler, released: released}
	e.byID.Store(live.id, live)
	return live
}

func (e *exports) released(id string) {
	if live, ok := e.byID.Load(id); ok && live.(*Live).released != nil {
		live.(*Live).released()
	}
}

// serve answers a call to one of the client's live values.
func (c *Client) serve(ctx context.Context, call *registryv1.Call) (result value.Value, err error) {
	live, ok := c.exports.byID.Load(call.GetLiveId())
	if !ok {
		return "", NotFound.Errorf("the live value was released; a Go func that is an argument lasts until that call returns, unless it is made with Export")
	}
	items, err := value.Value(call.GetArgs()).Items()
	if err != nil {
		return "", err
	}
	args := make([]Value, len(items))
	for i, item := range items {
		args[i] = Value{item, c}
	}
	handlerCtx := newHandlerContext(ctx)
	var made exported
	defer func() {
		if panicked := recover(); panicked != nil {
			result, err = "", CapabilityError.Errorf("the provider panicked: %v", panicked)
		}
		c.finish(handlerCtx, made, err)
	}()
	returned, err := live.(*Live).handler.Call(handlerCtx, Invocation{Path: call.GetPath(), Args: args})
	if err != nil {
		return "", providerError(err)
	}
	values, made, err := c.encode(returned)
	if err != nil {
		return "", providerError(err).Prefixf("the provider's result")
	}
	return values[0], checkSendable("the provider's result", string(values[0]))
}

// finish ends a call. The functions and the bodies in its result stay callable for as long as the session lasts.
func (c *Client) finish(call *handlerContext, made exported, err error) {
	s, connected := c.calls.alive()
	if err != nil || !connected {
		made.discard()
	} else {
		made.discardWhenDone(s.Context())
	}
	call.detach()
	if len(made.bodies) == 0 {
		call.end(nil)
		return
	}
	go func() {
		defer call.end(nil)
		for _, body := range made.bodies {
			<-body.ctx.Done()
		}
	}()
}

// A handlerContext is the context of a call that a handler answers. It outlasts the call while a body in the result
// is being read, so that a handler can return the response to a request that it made under it.
type handlerContext struct {
	context.Context
	call   context.Context
	end    context.CancelCauseFunc
	detach func() bool
}

func newHandlerContext(call context.Context) *handlerContext {
	a := &handlerContext{call: call}
	a.Context, a.end = context.WithCancelCause(context.WithoutCancel(call))
	a.detach = context.AfterFunc(call, func() { a.end(context.Cause(call)) })
	return a
}

func (a *handlerContext) Deadline() (time.Time, bool) { return a.call.Deadline() }

func (a *handlerContext) Err() error {
	err := a.Context.Err()
	if err != nil && errors.Is(context.Cause(a.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}
