package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	lib "modernc.org/libquickjs"

	"github.com/itx/itx/internal/wire/value"
)

const (
	classObject, classArray = 1, 2
	// plainDepth is where data is taken to have a cycle, which is for the caller to tell.
	plainDepth = 500
)

// Plain says what [Args.PlainJSON] takes for plain data.
type Plain struct {
	MaxBytes int
	// Reserved is a key that it has nowhere.
	Reserved string
	// Exact leaves out what JSON would change: members that are undefined, and -0.
	Exact bool
	// Wire writes what [VM.ParseExact] reads back: -0 with its sign, and a bigint past 2^53 as its digits.
	Wire bool
}

// PlainJSON calls use with what JSON.stringify would make of argument i, if that holds nothing but arrays with no
// holes, plain objects with no accessors, strings, finite numbers, booleans and null. It runs no JavaScript.
// The text is valid until use returns.
//
// It reads arrays and objects straight from the engine's memory. Reading them through the engine's API instead
// takes 1.4 times the CPU time on the benchmark's orders row, which then loses 29% of its rate.
func (a Args) PlainJSON(i int, plain Plain, use func(text []byte)) {
	w := writers.Get().(*plainWriter)
	*w = plainWriter{Plain: plain, vm: a.vm, out: w.out[:0]}
	if w.value(a.Value(i).raw, plainDepth) && len(w.out) <= w.MaxBytes {
		use(w.out)
	}
	w.vm = nil
	writers.Put(w)
}

var writers = sync.Pool{New: func() any { return new(plainWriter) }}

type plainWriter struct {
	Plain
	vm    *VM
	out   []byte
	steps int
	keys  [64]writtenKey // by their atoms' last bits
}

// A writtenKey says where a key was written, with its colon.
type writtenKey struct {
	atom       lib.TJSAtom
	start, end int32
}

func (w *plainWriter) value(v lib.TJSValue, depth int) bool {
	switch v.Ftag {
	case lib.EJS_TAG_NULL:
		w.out = append(w.out, "null"...)
	case lib.EJS_TAG_BOOL:
		w.out = strconv.AppendBool(w.out, Value{v}.Int() != 0)
	case lib.EJS_TAG_INT:
		w.out = strconv.AppendInt(w.out, int64(Value{v}.Int()), 10)
	case lib.EJS_TAG_FLOAT64:
		n := math.Float64frombits(uint64(*payload(&v)))
		if size := math.Abs(n); size >= 1e-6 && size < 1e21 || n == 0 && w.Wire {
			w.out = strconv.AppendFloat(w.out, n, 'f', -1, 64)
			return true
		}
		w.out = append(w.out, w.vm.Text(Value{v})...)
		return !math.IsNaN(n) && !math.IsInf(n, 0) && (!w.Exact || n != 0 || !math.Signbit(n))
	case lib.EJS_TAG_BIG_INT, lib.EJS_TAG_SHORT_BIG_INT:
		digits := w.vm.Text(Value{v})
		w.out = append(w.out, digits...)
		return w.Wire && value.IsLongInteger(digits)
	case lib.EJS_TAG_STRING, lib.EJS_TAG_STRING_ROPE:
		return w.text(v)
	case lib.EJS_TAG_OBJECT:
		return depth > 0 && w.object(at[lib.TJSObject](*payload(&v)), depth-1)
	default:
		return false
	}
	return true
}

func (w *plainWriter) text(v lib.TJSValue) (fits bool) {
	quote := func(text []byte, latin1 bool) {
		fits = len(w.out)+len(text) <= w.MaxBytes
		if fits {
			w.out = appendQuoted(w.out, text, latin1)
		}
	}
	if text, ok := narrowChars(v); ok {
		quote(text, true)
	} else {
		w.vm.withText(v, func(text []byte) { quote(text, false) })
	}
	return fits
}

var (
	shortEscapes = [...]byte{'\b': 'b', '\t': 't', '\n': 'n', '\f': 'f', '\r': 'r', '"': '"', '\\': '\\'}
	needsEscape  = func() (needs [256]bool) {
		for c := range needs {
			needs[c] = c < ' ' || c == '"' || c == '\\'
		}
		return needs
	}()
)

// appendQuoted takes Latin-1, or UTF-8 in which half of a surrogate pair has three bytes, which no library does.
func appendQuoted(out, text []byte, latin1 bool) []byte {
	out = append(out, '"')
	start := 0
	for i, c := range text {
		if !needsEscape[c] && (c < utf8.RuneSelf || !latin1 && (c != 0xed || text[i+1] < 0xa0)) {
			continue
		}
		out, start = append(out, text[start:i]...), i+1
		switch {
		case c >= utf8.RuneSelf && latin1:
			out = utf8.AppendRune(out, rune(c))
		case c >= utf8.RuneSelf:
			out, start = fmt.Appendf(out, `\u%04x`, 0xd000|int(text[i+1]&0x3f)<<6|int(text[i+2]&0x3f)), i+3
		case shortEscapes[c] != 0:
			out = append(out, '\\', shortEscapes[c])
		default:
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(append(out, text[start:]...), '"')
}

func (w *plainWriter) object(object *lib.TJSObject, depth int) bool {
	class, prototype := object.Fclass_id, at[lib.TJSShape](object.Fshape).Fproto
	if class != classObject && class != classArray {
		return false
	}
	usual := *payload(&valuesAt(at[lib.TJSContext](w.vm.ctx).Fclass_proto, classArray+1)[class])
	names, values := propertiesOf(object)
	w.steps += len(names)
	if w.steps > w.MaxBytes || len(w.out) > w.MaxBytes || prototype != usual && (prototype != 0 || class == classArray) {
		return false
	}
	var indexed []int // the properties whose names are numbers, which come first and in order
	for i, name := range names {
		if name.Fatom != 0 && flagsOf(name)&lib.MJS_PROP_TMASK != 0 && (class == classObject || i > 0) {
			return false
		}
		if name.Fatom&lib.MJS_ATOM_TAG_INT != 0 {
			indexed = append(indexed, i)
		}
	}
	if len(indexed) > 1 {
		slices.SortFunc(indexed, func(a, b int) int { return cmp.Compare(names[a].Fatom, names[b].Fatom) })
	}
	if class == classArray {
		items, dense := denseItems(object)
		for i := 0; !dense && i < len(indexed); i++ {
			items = append(items, values[indexed[i]])
		}
		// Its length is its first property. Any other might be a toJSON.
		return len(items) == Value{values[0]}.Int() && len(names) == 1+len(indexed) && w.array(items, depth)
	}
	w.out = append(w.out, '{')
	for _, i := range indexed {
		if !w.member(names[i], values[i], depth) {
			return false
		}
	}
	for i, name := range names {
		if name.Fatom != 0 && name.Fatom&lib.MJS_ATOM_TAG_INT == 0 && !w.member(name, values[i], depth) {
			return false
		}
	}
	w.end('}')
	return true
}

func (w *plainWriter) array(items []lib.TJSValue, depth int) bool {
	w.out = append(w.out, '[')
	for _, item := range items {
		if !w.value(item, depth) {
			return false
		}
		w.out = append(w.out, ',')
	}
	w.end(']')
	return true
}

// end puts a bracket in place of the last comma.
func (w *plainWriter) end(bracket byte) {
	if last := len(w.out) - 1; w.out[last] == ',' {
		w.out = w.out[:last]
	}
	w.out = append(w.out, bracket)
}

func (w *plainWriter) member(name lib.TJSShapeProperty, v lib.TJSValue, depth int) bool {
	if v.Ftag == lib.EJS_TAG_UNDEFINED {
		return !w.Exact
	}
	if flagsOf(name)&lib.MJS_PROP_ENUMERABLE == 0 {
		return v.Ftag != lib.EJS_TAG_OBJECT // It might be a toJSON.
	}
	if key := w.keys[int(name.Fatom)%len(w.keys)]; key.atom == name.Fatom {
		w.out = append(w.out, w.out[key.start:key.end]...)
	} else if isKey, ok := w.newKey(name.Fatom); !isKey || !ok {
		return ok
	}
	ok := w.value(v, depth)
	w.out = append(w.out, ',')
	return ok
}

// newKey writes a key unless it is a symbol.
func (w *plainWriter) newKey(atom lib.TJSAtom) (isKey, ok bool) {
	key, start := lib.XJS_AtomToValue(w.vm.tls, w.vm.ctx, atom), len(w.out)
	defer w.vm.release(key)
	if key.Ftag == lib.EJS_TAG_SYMBOL {
		return false, true
	}
	if !w.text(key) || w.Reserved != "" && string(w.out[start+1:len(w.out)-1]) == w.Reserved {
		return true, false
	}
	w.out = append(w.out, ':')
	w.keys[int(atom)%len(w.keys)] = writtenKey{atom, int32(start), int32(len(w.out))} //nolint:gosec // MaxBytes bounds them.
	return true, true
}
