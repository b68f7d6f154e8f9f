package engine

import lib "modernc.org/libquickjs"

// newString takes UTF-8, in which half of a surrogate pair may have three bytes.
func (vm *VM) newString(text string) lib.TJSValue {
	p, size := cString(vm, text)
	defer vm.free(p)
	return lib.XJS_NewStringLen(vm.tls, vm.ctx, p, size)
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
