package engine

import (
	"reflect"
	"runtime"
	"slices"
	"strings"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// The engine throws "not a function" without saying what it was asked to call, and has no hook for a throw. But a
// throw first releases the last exception. So between exceptions that field holds a tripwire, an object whose finalizer
// reads the value from the frame of the failed call. Code that throws nothing pays nothing.

const (
	tripwireClass   = 80 // above the engine's own classes
	framesAboveCall = 3  // on the C stack when the finalizer runs; the lowest starts with the message
	calleeOffset    = 80 // of func_obj in the C frame of JS_CallInternal
)

func (vm *VM) defineTripwire() {
	const size = 64
	definition := vm.tls.Alloc(size)
	defer vm.tls.Free(size)
	name := definition + size - 1
	*at[byte](name) = 0
	*at[lib.TJSClassDef](definition) = lib.TJSClassDef{Fclass_name: name, Ffinalizer: vm.callback(vm.tripped)}
	lib.XJS_NewClass(vm.tls, vm.rt, tripwireClass, definition)
}

// setTripwire sets one unless it is still there. Only the first exception after it is seen.
func (vm *VM) setTripwire() {
	if exception := &at[lib.TJSRuntime](vm.rt).Fcurrent_exception; exception.Ftag == lib.EJS_TAG_UNINITIALIZED {
		*exception = lib.XJS_NewObjectClass(vm.tls, vm.ctx, tripwireClass)
	}
}

func (vm *VM) tripped(tls *libc.TLS, _ uintptr, _ lib.TJSValue) {
	const message = "not a function\x00"
	state := reflect.ValueOf(tls).Elem()
	frames, top := state.FieldByName("stack"), int(state.FieldByName("sp").Int())
	if top <= framesAboveCall {
		return
	}
	call, throw := frames.Index(top-1-framesAboveCall), frames.Index(top-framesAboveCall)
	if throw.Field(1).Uint() >= uint64(len(message)) && string(bytesAt(uintptr(throw.Field(0).Uint()), len(message))) == message && thrownByCall() {
		vm.forgetUncallable()
		vm.uncallable = append(vm.uncallable, vm.keep(*at[lib.TJSValue](uintptr(call.Field(0).Uint()) + calleeOffset)))
	}
}

func (vm *VM) forgetUncallable() {
	for _, v := range vm.uncallable {
		vm.release(v.raw)
	}
	vm.uncallable = nil
}

// thrownByCall reports whether the interpreter itself is throwing a TypeError, and not a built-in that it called.
func thrownByCall() bool {
	var counters [24]uintptr
	var names []string
	for frames, more := runtime.CallersFrames(counters[:runtime.Callers(0, counters[:])]), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		names = append(names, frame.Function[strings.LastIndexByte(frame.Function, '.')+1:])
	}
	i := slices.Index(names, "XJS_ThrowTypeError")
	return i >= 0 && i+1 < len(names) && names[i+1] == "_JS_CallInternal"
}

// Uncallable takes the value that was last called and was not a function. The list is empty if none is known.
func (vm *VM) Uncallable() []any {
	var taken []any
	for _, v := range vm.uncallable {
		taken = append(taken, v)
	}
	vm.uncallable = nil
	return taken
}
