package client

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// An Invocation is a call as its provider sees it.
type Invocation struct {
	// Path is the remainder after the provided path.
	Path []string
	Args []Value
}

// A Handler answers every call at and under the path that it is provided at, concurrently. ctx ends when
// the caller gives up. Return the zero [Value] for no result.
type Handler interface {
	Call(ctx context.Context, call Invocation) (any, error)
}

// A HandlerFunc is a func that is a [Handler].
type HandlerFunc func(ctx context.Context, call Invocation) (any, error)

// Call calls f.
func (f HandlerFunc) Call(ctx context.Context, call Invocation) (any, error) { return f(ctx, call) }

// handlerOfFunc is handlerOf for a func that is not nil. The encoder calls this one, because a program that can reach
// handlerOf lists methods by reflection, and so is linked with every method of every type.
func handlerOfFunc(v reflect.Value) (Handler, error) {
	switch target := v.Interface().(type) {
	case Handler:
		return target, nil
	case func(context.Context, Invocation) (any, error):
		return HandlerFunc(target), nil
	}
	return functionOf(v)
}

// handlerOf returns what answers the calls to a target, as [Handle.Provide] describes it.
func handlerOf(target any) (Handler, error) {
	switch target := target.(type) {
	case Handler:
		return target, nil
	case Capability:
		return HandlerFunc(target.Forward), nil
	}
	v, all := reflect.ValueOf(target), members{}
	switch {
	case !v.IsValid(), (v.Kind() == reflect.Func || v.Kind() == reflect.Pointer) && v.IsNil():
		return nil, BadRequest.Errorf("nil cannot be called; give a func, a value with methods, or a map of them")
	case v.Kind() == reflect.Func:
		return handlerOfFunc(v)
	case v.NumMethod() > 0:
		all.addMethods(v)
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for name, member := range v.Seq2() {
			var err error
			all[name.String()], err = handlerOf(member.Interface())
			if err != nil {
				return nil, providerError(err).Prefixf("the member %q", name.String())
			}
		}
	}
	if len(all) == 0 {
		return nil, BadRequest.Errorf("a %T has nothing to call; give a func, a map of them, or a value with exported methods (a pointer, if they take one)", target)
	}
	return all, nil
}

// members are the methods of a value, or the entries of a map. Fields are never reachable.
type members map[string]Handler

func (m members) addMethods(v reflect.Value) {
	_, locks := v.Interface().(interface{ TryLock() bool })
	for i := range v.NumMethod() {
		name := v.Type().Method(i).Name
		// A caller could stop the provider with the methods of a mutex that it embeds.
		if _, ofMutex := reflect.TypeFor[*sync.RWMutex]().MethodByName(name); locks && ofMutex {
			continue
		}
		if handler, err := functionOf(v.Method(i)); err == nil {
			m[name] = handler
		}
	}
}

func (m members) Call(ctx context.Context, call Invocation) (any, error) {
	if len(call.Path) > 0 {
		if member := m.find(call.Path[0]); member != nil {
			return member.Call(ctx, Invocation{Path: call.Path[1:], Args: call.Args})
		}
	}
	names := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
	if len(call.Path) == 0 {
		return nil, NotFound.Errorf("the provided value is not a function; it has %s", names)
	}
	return nil, NotFound.Errorf("the provided value has no member %q; it has %s", call.Path[0], names)
}

// find returns the member with a name, or with that name as Go exports it.
func (m members) find(name string) Handler {
	if member := m[name]; member != nil || name == "" {
		return member
	}
	return m[strings.ToUpper(name[:1])+name[1:]]
}
