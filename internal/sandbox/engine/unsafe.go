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

// member returns a member of a C union, which the translation declares as an array with no items.
func member[T any](union *[0]T) *T { return (*T)(unsafe.Pointer(union)) } //nolint:gosec // See above.

// denseItems returns the items of an array that keeps them in one block.
func denseItems(array *lib.TJSObject) (items []lib.TJSValue, ok bool) {
	const isDense = 0x10
	if array.F__ccgo16&isDense == 0 {
		return nil, false
	}
	block := member(&array.Fu.Farray)
	return valuesAt(block.Fu.Fvalues, int(block.Fcount)), true
}

// propertiesOf returns the names and flags of an object's own properties, and their values, which are values only
// for those that are data.
func propertiesOf(object *lib.TJSObject) ([]lib.TJSShapeProperty, []lib.TJSValue) {
	shape := at[lib.TJSShape](object.Fshape)
	names := object.Fshape + unsafe.Sizeof(*shape) + 4*(uintptr(shape.Fprop_hash_mask)+1)
	return unsafe.Slice(at[lib.TJSShapeProperty](names), shape.Fprop_count), valuesAt(object.Fprop, int(shape.Fprop_count)) //nolint:gosec // See above.
}

func flagsOf(property lib.TJSShapeProperty) uint32 { return property.F__ccgo0 >> 26 }
