package engine

import (
	"unicode/utf16"
	"unicode/utf8"

	lib "modernc.org/libquickjs"
)

// The engine keeps a string as Latin-1, or else as UTF-16. Its own conversions go a byte at a time, through a copy.

// maxString is the length of the engine's longest string.
const maxString = 1<<30 - 1

func isASCII[T string | []byte](text T) bool {
	for ; len(text) >= 8; text = text[8:] {
		if text[0]|text[1]|text[2]|text[3]|text[4]|text[5]|text[6]|text[7] >= utf8.RuneSelf {
			return false
		}
	}
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// newString takes UTF-8, in which half of a surrogate pair may have three bytes.
func (vm *VM) newString(text string) lib.TJSValue {
	usual := text != "" && len(text) <= maxString
	if usual && isASCII(text) {
		v, narrow, _ := vm.allocString(len(text), false)
		copy(narrow, text)
		return v
	}
	if !usual || !utf8.ValidString(text) {
		p, size := cString(vm, text)
		defer vm.free(p)
		return lib.XJS_NewStringLen(vm.tls, vm.ctx, p, size)
	}
	length, bits := 0, rune(0)
	for _, r := range text {
		length, bits = length+utf16.RuneLen(r), bits|r
	}
	v, narrow, wide := vm.allocString(length, bits > 0xff)
	narrow, wide = narrow[:0], wide[:0]
	for _, r := range text {
		if bits > 0xff {
			wide = utf16.AppendRune(wide, r)
		} else {
			narrow = append(narrow, byte(r)) //nolint:gosec // It is Latin-1.
		}
	}
	return v
}

// withText calls f with v as UTF-8, which is valid until f returns. It reports false if v cannot be made a string.
// Half of a surrogate pair becomes three bytes that are not valid UTF-8.
func (vm *VM) withText(v lib.TJSValue, f func([]byte)) bool {
	if text, ok := narrowChars(v); ok && isASCII(text) {
		f(text)
		return true
	}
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
