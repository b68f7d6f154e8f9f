package engine

import (
	"errors"
	"fmt"
	"math"
	"strconv"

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

func number(n float64) lib.TJSValue {
	if n >= math.MinInt32 && n <= math.MaxInt32 && n == math.Trunc(n) && (n != 0 || !math.Signbit(n)) {
		return primitive(lib.EJS_TAG_INT, uint64(uint32(int32(n)))) //nolint:gosec // The low half is the number.
	}
	return primitive(lib.EJS_TAG_FLOAT64, math.Float64bits(n))
}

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

// Release gives up a reference.
func (vm *VM) Release(v Value) { vm.release(v.raw) }

// malloc never fails: a VM that is out of memory stops.
func (vm *VM) malloc(size int) uintptr { return lib.Xjs_malloc_rt(vm.tls, vm.rt, lib.Tsize_t(size)) } //nolint:gosec // Sizes are positive.

// cString copies s to the VM's heap, with a NUL after it. The caller passes the copy to free.
func cString[T string | []byte](vm *VM, s T) (uintptr, lib.Tsize_t) {
	p := vm.malloc(len(s) + 1)
	b := bytesAt(p, len(s)+1)
	b[copy(b, s)] = 0
	return p, lib.Tsize_t(len(s))
}

func (vm *VM) free(p uintptr) { lib.Xjs_free(vm.tls, vm.ctx, p) }

// Null is passed to JavaScript as null, where nil is undefined.
type Null struct{}

// convert returns x, which has one of the types that a [Native] may return.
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
		return number(float64(x))
	case uint64:
		return number(float64(x))
	case float64:
		return number(x)
	case string:
		return vm.newString(x)
	case []byte:
		return vm.Buffer(x).raw
	case []any:
		items := make([]lib.TJSValue, len(x))
		for i, item := range x {
			items[i] = vm.convert(item)
		}
		return newArray(vm, items)
	}
	panic(fmt.Sprintf("engine: a %T cannot be passed to JavaScript", x))
}

// Buffer returns an ArrayBuffer that has a copy of data.
func (vm *VM) Buffer(data []byte) Value {
	buffer := lib.XJS_NewArrayBufferCopy(vm.tls, vm.ctx, 0, lib.Tsize_t(len(data))) // With no source, it has zeros.
	bytes, _ := vm.bufferBytes(buffer)
	copy(bytes, data)
	return Value{buffer}
}

// bufferBytes returns the memory of v, if it is an ArrayBuffer.
func (vm *VM) bufferBytes(v lib.TJSValue) ([]byte, bool) {
	size := vm.tls.Alloc(8)
	defer vm.tls.Free(8)
	start := lib.XJS_GetArrayBuffer(vm.tls, vm.ctx, size, v)
	if start == 0 {
		vm.release(vm.Catch().raw)
		return nil, false
	}
	return bytesAt(start, *at[int](size)), true
}

// Catch takes the exception behind an ErrThrown.
func (vm *VM) Catch() Value { return Value{lib.XJS_GetException(vm.tls, vm.ctx)} }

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

// newString takes UTF-8, in which half of a surrogate pair may have three bytes.
func (vm *VM) newString(text string) lib.TJSValue {
	p, size := cString(vm, text)
	defer vm.free(p)
	return lib.XJS_NewStringLen(vm.tls, vm.ctx, p, size)
}

// newBigInt takes decimal digits, perhaps after a minus.
func (vm *VM) newBigInt(digits string) lib.TJSValue {
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return lib.XJS_NewBigInt64(vm.tls, vm.ctx, n)
	}
	literal, size := cString(vm, digits+"n")
	defer vm.free(literal)
	return lib.XJS_Eval(vm.tls, vm.ctx, literal, size, literal+uintptr(size), lib.MJS_EVAL_TYPE_GLOBAL)
}

// withText calls f with v as UTF-8, which is valid until f returns. It reports false if v cannot be made a string.
// Half of a surrogate pair becomes three bytes that are not valid UTF-8.
func (vm *VM) withText(v lib.TJSValue, f func([]byte)) bool {
	size := vm.tls.Alloc(8)
	p := lib.XJS_ToCStringLen2(vm.tls, vm.ctx, size, v, 0)
	n := *at[int](size)
	vm.tls.Free(8)
	if p == 0 {
		vm.release(vm.Catch().raw)
		return false
	}
	f(bytesAt(p, n))
	lib.XJS_FreeCString(vm.tls, vm.ctx, p)
	return true
}

// Text returns v as a string. Half of a surrogate pair becomes three bytes that are not valid UTF-8.
func (vm *VM) Text(v Value) (text string) {
	vm.withText(v.raw, func(b []byte) { text = string(b) })
	return text
}
