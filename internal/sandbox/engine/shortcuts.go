package engine

import (
	"bytes"
	"strconv"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// The built-ins that take text apart and put it together spend most of their time in the engine's general paths for
// properties and conversions. A shortcut does the usual case straight in the engine's memory, and runs no JavaScript.
// If it reports false it has done nothing, and the built-in runs.
type shortcut func(this lib.TJSValue, args []lib.TJSValue) (result lib.TJSValue, ok bool)

type (
	cFunction      = func(*libc.TLS, uintptr, lib.TJSValue, int32, uintptr) lib.TJSValue
	cMagicFunction = func(*libc.TLS, uintptr, lib.TJSValue, int32, uintptr, int32) lib.TJSValue
)

func (vm *VM) addShortcuts() {
	vm.addShortcut(vm.split, "String", "prototype", "split")
	vm.addShortcut(vm.join, "Array", "prototype", "join")
	vm.addShortcut(toNumber, "Number")
}

// addShortcut changes the code of the built-in function at a path from the global, which stays the same object.
func (vm *VM) addShortcut(try shortcut, path ...string) {
	v := Value{lib.XJS_GetGlobalObject(vm.tls, vm.ctx)}
	for _, name := range path {
		v, _ = vm.Get(v, name) // No script has run.
	}
	code, kind := codeOf(v.raw)
	original := *code
	if kind == lib.EJS_CFUNC_generic_magic {
		*code = vm.callback(func(tls *libc.TLS, ctx uintptr, this lib.TJSValue, argc int32, argv uintptr, magic int32) lib.TJSValue {
			if result, ok := try(this, valuesAt(argv, int(argc))); ok {
				return result
			}
			return funcAt[cMagicFunction](original)(tls, ctx, this, argc, argv, magic)
		})
		return
	}
	*code = vm.callback(func(tls *libc.TLS, ctx uintptr, this lib.TJSValue, argc int32, argv uintptr) lib.TJSValue {
		if result, ok := try(this, valuesAt(argv, int(argc))); ok {
			return result
		}
		return funcAt[cFunction](original)(tls, ctx, this, argc, argv)
	})
}

// split takes Latin-1 and a separator that is not empty.
func (vm *VM) split(this lib.TJSValue, args []lib.TJSValue) (_ lib.TJSValue, ok bool) {
	text, ok := narrowChars(this)
	if !ok || len(args) != 1 {
		return this, false
	}
	separator, _ := narrowChars(args[0])
	if len(separator) == 0 {
		return this, false
	}
	array, items := newArrayOf(vm, bytes.Count(text, separator)+1)
	for i := range items {
		var piece, chars []byte
		piece, text, _ = bytes.Cut(text, separator)
		items[i], chars = newNarrowString(vm, len(piece))
		copy(chars, piece)
	}
	return array, true
}

// join takes an array of Latin-1 and small integers, with no holes.
func (vm *VM) join(this lib.TJSValue, args []lib.TJSValue) (_ lib.TJSValue, ok bool) {
	const maxString = 1<<30 - 1
	if this.Ftag != lib.EJS_TAG_OBJECT || len(args) != 1 {
		return this, false
	}
	array := at[lib.TJSObject](*payload(&this))
	separator, ok := narrowChars(args[0])
	if !ok || array.Fclass_id != classArray {
		return this, false
	}
	items, ok := denseItems(array)
	if !ok || len(items) == 0 || len(items) != (Value{*at[lib.TJSValue](array.Fprop)}).Int() {
		return this, false
	}
	var digits [12]byte
	size := (len(items) - 1) * len(separator)
	for _, item := range items {
		text, ok := shortText(item, digits[:0])
		if size += len(text); !ok || size > maxString {
			return this, false
		}
	}
	result, out := newNarrowString(vm, size)
	for i, item := range items {
		if i > 0 {
			out = out[copy(out, separator):]
		}
		text, _ := shortText(item, digits[:0])
		out = out[copy(out, text):]
	}
	return result, true
}

func shortText(v lib.TJSValue, buffer []byte) ([]byte, bool) {
	if v.Ftag == lib.EJS_TAG_INT {
		return strconv.AppendInt(buffer, int64(Value{v}.Int()), 10), true
	}
	return narrowChars(v)
}

// toNumber is Number, without new, of a few digits with perhaps a point. Both parts of the quotient are exact,
// so it is rounded as the whole text would be.
func toNumber(newTarget lib.TJSValue, args []lib.TJSValue) (_ lib.TJSValue, ok bool) {
	const exactDigits = 15
	if newTarget.Ftag != lib.EJS_TAG_UNDEFINED || len(args) != 1 {
		return newTarget, false
	}
	text, _ := narrowChars(args[0])
	if len(text) == 0 || len(text) > exactDigits {
		return newTarget, false
	}
	n, scale := 0, 0
	for i, c := range text {
		switch {
		case c == '.' && scale == 0 && i > 0:
			scale = 1
		case c-'0' <= 9:
			n, scale = 10*n+int(c-'0'), 10*scale
		default:
			return newTarget, false
		}
	}
	return number(float64(n) / float64(max(scale, 1))), true
}
