package engine

import (
	"math/bits"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	lib "modernc.org/libquickjs"
)

// The engine keeps a string as Latin-1, or else as UTF-16. Its own conversions go a byte at a time, through a copy.

// maxString is the length of the engine's longest string.
const maxString = 1<<30 - 1

// asciiPrefix returns how many of text's first bytes are ASCII.
func asciiPrefix[T string | []byte](text T) (n int) {
	for ; n+8 <= len(text); n += 8 {
		b := text[n : n+8]
		word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 | uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		if high := word & 0x8080808080808080; high != 0 {
			return n + bits.TrailingZeros64(high)/8
		}
	}
	for n < len(text) && text[n] < utf8.RuneSelf {
		n++
	}
	return n
}

// measure returns the length of text in UTF-16, and whether it is more than Latin-1.
func measure(text string) (length int, wide, valid bool) {
	for {
		n := asciiPrefix(text)
		length += n
		if n == len(text) {
			return length, wide, true
		}
		r, size := utf8.DecodeRuneInString(text[n:])
		if size == 1 {
			return 0, false, false
		}
		length, wide, text = length+utf16.RuneLen(r), wide || r > unicode.MaxLatin1, text[n+size:]
	}
}

// newString takes UTF-8, in which half of a surrogate pair may have three bytes.
func (vm *VM) newString(text string) lib.TJSValue {
	length, isWide, valid := measure(text)
	if !valid || length == 0 || length > maxString {
		p, size := cString(vm, text)
		defer vm.free(p)
		return lib.XJS_NewStringLen(vm.tls, vm.ctx, p, size)
	}
	v, narrow, wide := vm.allocString(length, isWide)
	switch {
	case length == len(text):
		copy(narrow, text)
	case isWide:
		wide = wide[:0]
		for _, r := range text {
			wide = utf16.AppendRune(wide, r)
		}
	default:
		for n := asciiPrefix(text); len(narrow) > 0; n = asciiPrefix(text) {
			copy(narrow, text[:n])
			if n == len(text) {
				break
			}
			narrow[n] = text[n]<<6 | text[n+1]&0x3f
			narrow, text = narrow[n+1:], text[n+2:]
		}
	}
	return v
}

// withText calls f with v as UTF-8, which is valid until f returns. It reports false if v cannot be made a string.
// Half of a surrogate pair becomes three bytes that are not valid UTF-8.
func (vm *VM) withText(v lib.TJSValue, f func([]byte)) bool {
	if text, ok := narrowChars(v); ok && asciiPrefix(text) == len(text) {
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
