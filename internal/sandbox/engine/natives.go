package engine

import (
	"errors"
	"math"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// A Native is a Go function that JavaScript calls. It returns nil, Null, a Value, a bool, an int, a uint64,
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
	vm.set(lib.XJS_GetGlobalObject(vm.tls, vm.ctx), global, object)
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

// Value returns argument i, which may be called and must not be given away.
func (a Args) Value(i int) Value {
	if i < len(a.values) {
		return Value{a.values[i]}
	}
	return Value{undefined()}
}

// Int returns argument i if it is a number or a boolean, and otherwise 0.
func (a Args) Int(i int) int { return a.Value(i).Int() }

// Text returns argument i as [VM.Text] does. An ArrayBuffer is taken to hold the text in UTF-8.
func (a Args) Text(i int) string {
	v := a.Value(i)
	if v.raw.Ftag == lib.EJS_TAG_OBJECT {
		if bytes, ok := a.vm.bufferBytes(v.raw); ok {
			return string(bytes)
		}
	}
	return a.vm.Text(v)
}

// Scalar returns argument i as nil, a float64, a copy of a typed array's bytes, or else a string.
func (a Args) Scalar(i int) any {
	switch v := a.Value(i); v.raw.Ftag {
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
	out := vm.tls.Alloc(16)
	defer vm.tls.Free(16)
	buffer, err := checked(lib.XJS_GetTypedArrayBuffer(vm.tls, vm.ctx, a.Value(i).raw, out, out+8, 0))
	if err != nil {
		vm.release(vm.Catch().raw)
		return nil
	}
	defer vm.release(buffer.raw)
	whole, _ := vm.bufferBytes(buffer.raw)
	offset, length := *at[int](out), *at[int](out + 8)
	return whole[min(offset, len(whole)):min(offset+length, len(whole))]
}
