package engine

import (
	"unsafe"

	lib "modernc.org/libquickjs"
)

// The engine is C translated to Go. Its pointers are uintptrs into memory that Go does not manage, and
// this file holds every conversion between the two. The layouts are those of the version in go.mod.
// After an upgrade, the sandbox's tests that compare JSON with the engine's own show whether they still hold.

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

// blockOf returns what the engine's allocator keeps before an object or a shape.
func blockOf(p uintptr) *lib.TJSMallocBlockHeader {
	return at[lib.TJSMallocBlockHeader](p - unsafe.Sizeof(lib.TJSMallocBlockHeader{}))
}

const (
	stringHeader = unsafe.Sizeof(lib.TJSString{})
	wideFlag     = 1 << 31 // beside a string's length
)

// narrowChars returns the characters of v, if it is a string in one piece that is kept as Latin-1.
func narrowChars(v lib.TJSValue) ([]byte, bool) {
	p := *payload(&v)
	if v.Ftag != lib.EJS_TAG_STRING || at[lib.TJSString](p).F__ccgo0&wideFlag != 0 {
		return nil, false
	}
	return bytesAt(p+stringHeader, int(at[lib.TJSString](p).F__ccgo0)), true
}

// copyValues returns a block of the engine's that has room for size values, and starts with these.
func copyValues(vm *VM, values []lib.TJSValue, size int) uintptr {
	p := vm.malloc(size * int(valueSize))
	copy(valuesAt(p, size), values)
	return p
}

// newNarrowString returns a Latin-1 string and its characters, which the caller must set.
func newNarrowString(vm *VM, size int) (lib.TJSValue, []byte) {
	p := vm.malloc(int(stringHeader) + size + 1)
	blockOf(p).Fref_count = 1
	*at[lib.TJSString](p) = lib.TJSString{F__ccgo0: uint32(size)} //nolint:gosec // It fits in the VM's memory.
	chars := bytesAt(p+stringHeader, size+1)
	chars[size] = 0
	return primitive(lib.EJS_TAG_STRING, uint64(p)), chars[:size]
}

// newArray returns an array of items, whose references it takes.
func newArray(vm *VM, items []lib.TJSValue) lib.TJSValue {
	v, own := newArrayOf(vm, len(items))
	copy(own, items)
	return v
}

// newArrayOf returns an array and its items, which the caller must set before it makes another object.
func newArrayOf(vm *VM, count int) (lib.TJSValue, []lib.TJSValue) {
	v := lib.XJS_NewArray(vm.tls, vm.ctx)
	if count == 0 {
		return v, nil
	}
	array, length := at[lib.TJSObject](*payload(&v)), uint32(count) //nolint:gosec // They fit in the VM's memory.
	block := member(&array.Fu.Farray)
	block.Fu.Fvalues, block.Fu1.Fsize, block.Fcount = copyValues(vm, nil, count), length, length
	*at[lib.TJSValue](array.Fprop) = number(float64(length))
	return v, valuesAt(block.Fu.Fvalues, count)
}

// codeOf returns where a built-in function keeps its C function, and that function's kind.
func codeOf(function lib.TJSValue) (*uintptr, uint8) {
	c := member(&at[lib.TJSObject](*payload(&function)).Fu.Fcfunc)
	return (*uintptr)(unsafe.Pointer(&c.Fc_function)), c.Fcproto //nolint:gosec // See above.
}

// funcAt returns a C function pointer of the engine's as a func.
func funcAt[F any](p uintptr) F { return *(*F)(unsafe.Pointer(&p)) } //nolint:gosec // See above.

// canShareShape reports whether a plain object has count properties, in a shape that the engine copies before
// it changes it.
func canShareShape(object lib.TJSValue, count int) bool {
	shape := at[lib.TJSShape](at[lib.TJSObject](*payload(&object)).Fshape)
	return shape.Fis_hashed != 0 && int(shape.Fprop_count) == count
}

// newObjectLike returns an object that has the keys of a model and these values, whose references it takes.
func newObjectLike(vm *VM, model lib.TJSValue, values []lib.TJSValue) lib.TJSValue {
	from, p := *payload(&model), vm.malloc(int(unsafe.Sizeof(lib.TJSObject{})))
	object := at[lib.TJSObject](p)
	*object = *at[lib.TJSObject](from)
	object.Fprop = copyValues(vm, values, int(at[lib.TJSShape](object.Fshape).Fprop_size))
	blockOf(object.Fshape).Fref_count++
	blockOf(p).Fref_count, blockOf(p).F__ccgo3 = 1, lib.EJS_GC_OBJ_TYPE_JS_OBJECT

	// It goes at the end of the collector's list.
	list := vm.rt + unsafe.Offsetof(lib.TJSRuntime{}.Fgc_obj_list)
	head := at[lib.Tlist_head](list)
	object.Fheader.Flink = lib.Tlist_head{Fprev: head.Fprev, Fnext: list}
	at[lib.Tlist_head](head.Fprev).Fnext, head.Fprev = p, p
	return primitive(lib.EJS_TAG_OBJECT, uint64(p))
}
