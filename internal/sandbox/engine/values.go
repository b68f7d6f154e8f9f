package engine

import (
	"errors"
	"fmt"
	"math"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// ErrThrown says that JavaScript threw. A [Native] that returns it passes the exception on; any other
// caller takes it with [VM.Catch].
var ErrThrown = errors.New("JavaScript threw an exception")

// A Value is a reference to a JavaScript value. Passing it to JavaScript gives the reference away.
// One that is never given away lasts until the VM is reset.
type Value struct{ raw lib.TJSValue }

func primitive(tag int64, bits uint64) lib.TJSValue {
	v := lib.TJSValue{Ftag: tag}
	*payload(&v) = uintptr(bits)
	return v
}

func undefined() lib.TJSValue { return primitive(lib.EJS_TAG_UNDEFINED, 0) }

func checked(v lib.TJSValue) (Value, error) {
	if v.Ftag == lib.EJS_TAG_EXCEPTION {
		return Value{undefined()}, ErrThrown
	}
	return Value{v}, nil
}

// Int returns v if it is a number, and otherwise 0.
func (v Value) Int() int {
	switch bits := *payload(&v.raw); v.raw.Ftag {
	case lib.EJS_TAG_INT, lib.EJS_TAG_BOOL:
		return int(int32(bits)) //nolint:gosec // The low half is the number.
	case lib.EJS_TAG_FLOAT64:
		return int(math.Float64frombits(uint64(bits)))
	}
	return 0
}

func (vm *VM) keep(v lib.TJSValue) Value { return Value{lib.XDupValue(vm.tls, vm.ctx, v)} }

func (vm *VM) release(v lib.TJSValue) { lib.XFreeValue(vm.tls, vm.ctx, v) }

// cString copies s to the VM's heap, with a NUL after it. The caller passes the copy to free.
func cString[T string | []byte](vm *VM, s T) (uintptr, lib.Tsize_t) {
	p := lib.Xjs_malloc(vm.tls, vm.ctx, lib.Tsize_t(len(s))+1)
	b := bytesAt(p, len(s)+1)
	b[copy(b, s)] = 0
	return p, lib.Tsize_t(len(s))
}

func (vm *VM) free(p uintptr) { lib.Xjs_free(vm.tls, vm.ctx, p) }

// Null is passed to JavaScript as null, where nil is undefined.
type Null struct{}

// convert returns x, which is nil, Null, a Value, a bool, an int, a uint64, a float64, a string, a []byte
// (as an ArrayBuffer) or a []any of these.
func (vm *VM) convert(x any) lib.TJSValue {
	switch x := x.(type) {
	case nil:
		return undefined()
	case Null:
		return primitive(lib.EJS_TAG_NULL, 0)
	case Value:
		return x.raw
	case bool:
		return primitive(lib.EJS_TAG_BOOL, uint64(libc.Bool32(x))) //nolint:gosec // 0 or 1.
	case int:
		return vm.convert(float64(x))
	case uint64:
		return vm.convert(float64(x))
	case float64:
		if x >= 0 && x <= math.MaxInt32 && x == math.Trunc(x) {
			return primitive(lib.EJS_TAG_INT, uint64(x))
		}
		return primitive(lib.EJS_TAG_FLOAT64, math.Float64bits(x))
	case string:
		p, size := cString(vm, x)
		defer vm.free(p)
		return lib.XJS_NewStringLen(vm.tls, vm.ctx, p, size)
	case []byte:
		p, size := cString(vm, x)
		defer vm.free(p)
		return lib.XJS_NewArrayBufferCopy(vm.tls, vm.ctx, p, size)
	case []any:
		array := lib.XJS_NewArray(vm.tls, vm.ctx)
		for i, item := range x {
			lib.XJS_DefinePropertyValueInt64(vm.tls, vm.ctx, array, int64(i), vm.convert(item), lib.MJS_PROP_C_W_E)
		}
		return array
	}
	panic(fmt.Sprintf("engine: a %T cannot be passed to JavaScript", x))
}

// Text returns v as a string. Half of a surrogate pair becomes three bytes that are not valid UTF-8.
func (vm *VM) Text(v Value) string {
	size := vm.tls.Alloc(8)
	p := lib.XJS_ToCStringLen2(vm.tls, vm.ctx, size, v.raw, 0)
	n := *at[int](size)
	vm.tls.Free(8)
	if p == 0 {
		vm.release(vm.Catch().raw)
		return ""
	}
	text := string(bytesAt(p, n))
	lib.XJS_FreeCString(vm.tls, vm.ctx, p)
	return text
}

// Catch takes the exception behind an ErrThrown.
func (vm *VM) Catch() Value { return Value{lib.XJS_GetException(vm.tls, vm.ctx)} }

// Global returns the global object.
func (vm *VM) Global() Value { return Value{lib.XJS_GetGlobalObject(vm.tls, vm.ctx)} }

// Get returns a property of object.
func (vm *VM) Get(object Value, name string) (Value, error) {
	p, _ := cString(vm, name)
	defer vm.free(p)
	return checked(lib.XJS_GetPropertyStr(vm.tls, vm.ctx, object.raw, p))
}

func (vm *VM) set(object lib.TJSValue, name string, v lib.TJSValue) {
	p, _ := cString(vm, name)
	defer vm.free(p)
	lib.XJS_DefinePropertyValueStr(vm.tls, vm.ctx, object, p, v, lib.MJS_PROP_C_W_E)
}

// Call calls f. See [Native] for the types that args may have.
func (vm *VM) Call(f Value, args ...any) (Value, error) {
	size := (len(args) + 1) * int(valueSize)
	argv := vm.tls.Alloc(size)
	defer vm.tls.Free(size)
	values := valuesAt(argv, len(args))
	for i, arg := range args {
		values[i] = vm.convert(arg)
	}
	result := lib.XJS_Call(vm.tls, vm.ctx, f.raw, undefined(), int32(len(args)), argv) //nolint:gosec // A handful.
	for _, v := range values {
		vm.release(v)
	}
	return checked(result)
}

// A Native is a Go function that JavaScript calls. It returns nil, a Value, a bool, an int, a uint64,
// a float64, a string, a []byte (as an ArrayBuffer) or a []any of these. An error is thrown as a TypeError.
type Native func(Args) (any, error)

// Define makes a global object that holds natives.
func (vm *VM) Define(global string, natives map[string]Native) {
	object := lib.XJS_NewObject(vm.tls, vm.ctx)
	for name, native := range natives {
		f := func(_ *libc.TLS, _ uintptr, _ lib.TJSValue, argc int32, argv uintptr) lib.TJSValue {
			result, err := native(Args{vm, valuesAt(argv, int(argc))})
			if err != nil {
				return vm.throw(err)
			}
			return vm.convert(result)
		}
		vm.set(object, name, lib.XJS_NewCFunction2(vm.tls, vm.ctx, vm.callback(f), 0, 0, lib.EJS_CFUNC_generic, 0))
	}
	vm.set(vm.Global().raw, global, object)
}

func (vm *VM) throw(err error) lib.TJSValue {
	if errors.Is(err, ErrThrown) {
		return primitive(lib.EJS_TAG_EXCEPTION, 0)
	}
	format, _ := cString(vm, "%s")
	defer vm.free(format)
	message, _ := cString(vm, err.Error())
	defer vm.free(message)
	list := vm.tls.Alloc(16)
	defer vm.tls.Free(16)
	return lib.XJS_ThrowTypeError(vm.tls, vm.ctx, format, libc.VaList(list, message))
}

// Args are the arguments of a [Native], valid until it returns. A missing one is undefined.
type Args struct {
	vm     *VM
	values []lib.TJSValue
}

// Len returns the number of arguments.
func (a Args) Len() int { return len(a.values) }

func (a Args) at(i int) Value {
	if i < len(a.values) {
		return Value{a.values[i]}
	}
	return Value{undefined()}
}

// Int returns argument i if it is a number or a boolean, and otherwise 0.
func (a Args) Int(i int) int { return a.at(i).Int() }

// Text returns argument i as [VM.Text] does.
func (a Args) Text(i int) string { return a.vm.Text(a.at(i)) }

// Scalar returns argument i as nil, a float64, a copy of a typed array's bytes, or else a string.
func (a Args) Scalar(i int) any {
	switch v := a.at(i); v.raw.Ftag {
	case lib.EJS_TAG_NULL, lib.EJS_TAG_UNDEFINED:
		return nil
	case lib.EJS_TAG_INT:
		return float64(v.Int())
	case lib.EJS_TAG_FLOAT64:
		return math.Float64frombits(uint64(*payload(&v.raw)))
	case lib.EJS_TAG_OBJECT:
		return append([]byte{}, a.Bytes(i)...)
	}
	return a.Text(i)
}

// Bytes returns the memory that argument i views, not a copy, or nil if it is not a typed array.
// It is valid until JavaScript next runs, as it may in Text.
func (a Args) Bytes(i int) []byte {
	vm := a.vm
	out := vm.tls.Alloc(24)
	defer vm.tls.Free(24)
	var start uintptr
	buffer, err := checked(lib.XJS_GetTypedArrayBuffer(vm.tls, vm.ctx, a.at(i).raw, out, out+8, 0))
	if err == nil {
		start = lib.XJS_GetArrayBuffer(vm.tls, vm.ctx, out+16, buffer.raw)
		vm.release(buffer.raw)
	}
	if start == 0 {
		vm.release(vm.Catch().raw)
		return nil
	}
	whole, offset, length := bytesAt(start, *at[int](out + 16)), *at[int](out), *at[int](out + 8)
	return whole[min(offset, len(whole)):min(offset+length, len(whole))]
}
