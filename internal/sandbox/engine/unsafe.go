package engine

import (
	"unsafe"

	lib "modernc.org/libquickjs"
)

// The engine is C translated to Go. Its pointers are uintptrs into memory that Go does not manage, and
// this file holds every conversion between the two. The layouts are those of the version in go.mod.

const valueSize = unsafe.Sizeof(lib.TJSValue{})

func at[T any](p uintptr) *T { return (*T)(unsafe.Add(nil, p)) } //nolint:gosec // See above.

func bytesAt(p uintptr, size int) []byte { return unsafe.Slice(at[byte](p), size) } //nolint:gosec // See above.

func valuesAt(p uintptr, n int) []lib.TJSValue { return unsafe.Slice(at[lib.TJSValue](p), n) } //nolint:gosec // See above.

// address returns where b starts. b must not be Go's memory.
func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) } //nolint:gosec // See above.

// payload returns the pointer or the integer that v holds.
func payload(v *lib.TJSValue) *uintptr { return (*uintptr)(unsafe.Pointer(v)) } //nolint:gosec // See above.

// callback returns the func f as a C function pointer, which is valid for the life of vm.
func (vm *VM) callback(f any) uintptr {
	vm.callbacks = append(vm.callbacks, f)
	return (*[2]uintptr)(unsafe.Pointer(&f))[1] //nolint:gosec // The second word of an interface is the func value.
}
