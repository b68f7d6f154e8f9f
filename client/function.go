package client

import (
	"context"
	"reflect"

	"github.com/itx/itx/internal/wire/errs"
)

// A signature is the type of a func that can be called, or can call, across a session:
// func([context.Context,] ARGS...) ([RESULT,] [error]).
type signature struct {
	typ     reflect.Type // embedded, its MethodByName would make the linker keep every method
	first   int          // the index of the first parameter that is an argument
	returns bool
	fails   bool
}

func signatureOf(t reflect.Type) (signature, error) {
	s := signature{typ: t}
	if t.NumIn() > 0 && t.In(0) == reflect.TypeFor[context.Context]() {
		s.first = 1
	}
	results := t.NumOut()
	s.fails = results > 0 && t.Out(results-1) == reflect.TypeFor[error]()
	if s.fails {
		results--
	}
	s.returns = results == 1
	if results > 1 {
		return s, BadRequest.Errorf("a %s cannot be called by others; return at most one result and an error", t)
	}
	return s, nil
}

// A function is a Go func that answers calls.
type function struct {
	signature
	value reflect.Value
}

func functionOf(v reflect.Value) (Handler, error) {
	s, err := signatureOf(v.Type())
	return &function{s, v}, err
}

// Call implements [Handler]. As in JavaScript, arguments that are missing are zero and extra ones are ignored.
func (f *function) Call(ctx context.Context, call Invocation) (any, error) {
	if len(call.Path) > 0 {
		return nil, NotFound.Errorf("the provided function has no member %q; call it directly", call.Path[0])
	}
	in := make([]reflect.Value, 0, f.typ.NumIn())
	if f.first == 1 {
		in = append(in, reflect.ValueOf(ctx))
	}
	count := f.typ.NumIn() - f.first
	if f.typ.IsVariadic() {
		count = max(count-1, len(call.Args))
	}
	for i := range count {
		parameter := f.typ.In(min(f.first+i, f.typ.NumIn()-1))
		if f.typ.IsVariadic() && f.first+i >= f.typ.NumIn()-1 {
			parameter = parameter.Elem()
		}
		arg := reflect.New(parameter)
		if i < len(call.Args) {
			if err := call.Args[i].Decode(arg.Interface()); err != nil {
				return nil, errs.From(err).Prefixf("args[%d]", i)
			}
		}
		in = append(in, arg.Elem())
	}
	out := f.value.Call(in)
	if f.fails && !out[len(out)-1].IsNil() {
		return nil, out[len(out)-1].Interface().(error)
	}
	if !f.returns {
		return Value{}, nil
	}
	return out[0].Interface(), nil
}

// callRemote is the body of a Go function that calls a capability. The signature has an error to return.
func (s signature) callRemote(capability Capability, in []reflect.Value) []reflect.Value {
	ctx := context.Background()
	if s.first == 1 {
		ctx = in[0].Interface().(context.Context)
	}
	var args []any
	for i, arg := range in[s.first:] {
		if !s.typ.IsVariadic() || s.first+i < len(in)-1 {
			args = append(args, arg.Interface())
			continue
		}
		for _, item := range arg.Seq2() {
			args = append(args, item.Interface())
		}
	}
	result, err := capability.Call(ctx, args...)
	var out []reflect.Value
	if s.returns {
		into := reflect.New(s.typ.Out(0))
		out = append(out, into.Elem())
		if err == nil {
			err = result.Decode(into.Interface())
		}
	}
	return append(out, reflect.ValueOf(&err).Elem())
}
