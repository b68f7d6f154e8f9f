package client

import (
	"context"
	"reflect"
	"slices"
	"unicode/utf8"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// A Capability is something to call: a path under a context, or a remote function or object that came
// in a value. It is only a name, so making one sends nothing.
type Capability struct {
	client    *Client
	ref, live string // one is set
	path      []string
}

// At returns the capability at a longer path.
func (c Capability) At(path ...string) Capability {
	c.path = slices.Concat(c.path, path)
	return c
}

// Path returns the path under the context, or under the live value.
func (c Capability) Path() []string { return slices.Clone(c.path) }

// Call calls the capability and waits for its result. Ending ctx cancels the call at its provider, and
// ctx's deadline goes with it. It is never retried.
//
// Arguments are encoded as by encoding/json, except for the types that [Value.Decode] lists. A func among
// them can be called back until Call returns; see [Client.Export] for one that lasts longer.
func (c Capability) Call(ctx context.Context, args ...any) (Value, error) {
	if c.client == nil {
		return Value{}, BadRequest.Errorf("the capability is unset: nothing was passed for it")
	}
	s, err := c.client.calls.get(ctx)
	if err != nil {
		return Value{}, err
	}
	return c.callOn(ctx, s, args...)
}

func (c Capability) callOn(ctx context.Context, s *duplex.Client, args ...any) (Value, error) {
	values, live, err := c.client.encode(args...)
	if err != nil {
		return Value{}, err
	}
	call := &registryv1.Call{Ref: c.ref, LiveId: c.live, Path: c.path, Args: string(value.Array(values...))}
	var result value.Value
	if err = checkSendable("the call", append([]string{c.ref, call.GetArgs()}, c.path...)...); err == nil {
		if (value.Live{ID: c.live}).IsLocal() {
			result, err = c.client.serve(ctx, call)
		} else {
			result, err = s.Call(ctx, call)
		}
	}
	if err != nil {
		live.discard()
		return Value{}, withCode(ctx, err)
	}
	live.releaseFunctions()
	exported{bodies: live.bodies}.discardWhenDone(s.Context())
	return Value{result, c.client}, nil
}

// maxItemBytes leaves room in a message for the frame around one item.
const maxItemBytes = limits.MessageBytes - 64<<10

// checkSendable refuses text that is too large or is not UTF-8. gRPC would end the whole session over it, and so fail
// every other request in flight.
func checkSendable(what string, texts ...string) error {
	size := 0
	for _, text := range texts {
		size += len(text)
		if !utf8.ValidString(text) {
			return BadRequest.Errorf("%s has text that is not valid UTF-8; send binary data as []byte", what)
		}
	}
	if size > maxItemBytes {
		return LimitExceeded.Errorf("%s has %d bytes, and the limit is %d; split it, or stream it as a body", what, size, maxItemBytes)
	}
	return nil
}

// Call calls a capability and decodes its result as a T.
func Call[T any](ctx context.Context, capability Capability, args ...any) (T, error) {
	return decoded[T](capability.Call(ctx, args...))
}

func decoded[T any](v Value, err error) (result T, _ error) {
	if err == nil {
		err = v.Decode(&result)
	}
	return result, err
}

// value returns the capability as it is passed to others.
func (c Capability) value() value.Value {
	if c.live != "" {
		return value.Live{ID: c.live}.Value()
	}
	return value.Handle{Context: c.ref, Path: c.path}.Value()
}

// as returns the capability in the form that a variable of type t can hold, if there is one.
func (c Capability) as(t reflect.Type) any {
	if c.ref != "" && len(c.path) == 0 && reflect.TypeFor[Handle]().AssignableTo(t) {
		return Handle{client: c.client, ref: c.ref}
	}
	if t.Kind() == reflect.Func {
		if s, err := signatureOf(t); err == nil && s.fails {
			return reflect.MakeFunc(t, func(in []reflect.Value) []reflect.Value { return s.callRemote(c, in) }).Interface()
		}
	}
	return c
}

// Forward passes a call that a [Handler] received on to this capability, as middleware does.
func (c Capability) Forward(ctx context.Context, call Invocation) (any, error) {
	args := make([]any, len(call.Args))
	for i, arg := range call.Args {
		args[i] = arg
	}
	return c.At(call.Path...).Call(ctx, args...)
}
