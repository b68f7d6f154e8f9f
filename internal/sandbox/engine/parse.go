package engine

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	lib "modernc.org/libquickjs"

	"github.com/itx/itx/internal/wire/value"
)

// maxOpenValues bounds the parser's own memory, which is outside the VM's limit.
const maxOpenValues = 1 << 20

// ParseJSON is JSON.parse with no reviver. mayHaveKey is false only if no object in the result has that key.
//
// It writes arrays and objects straight into the engine's memory. Making them through the engine's API instead
// takes 1.5 times the CPU time on the benchmark's orders row, which then loses 35% of its rate.
func (vm *VM) ParseJSON(text, key string) (v Value, mayHaveKey bool, err error) {
	return vm.parse(text, key, false)
}

// ParseExact is ParseJSON, except that an integer past 2^53 is a bigint.
func (vm *VM) ParseExact(text, key string) (v Value, mayHaveKey bool, err error) {
	return vm.parse(text, key, true)
}

func (vm *VM) parse(text, key string, exact bool) (v Value, mayHaveKey bool, err error) {
	p := parsers.Get().(*parser)
	p.vm, p.text, p.wanted, p.exact = vm, text, key, exact
	var ok bool
	vm.withoutCycles(func() { ok = p.value(plainDepth) })
	if ok && p.peek() == 0 && p.at == len(text) {
		v.raw, p.values, mayHaveKey = p.values[0], p.values[:0], p.found
		p.release()
		return v, mayHaveKey, nil
	}
	p.release()

	// The text is malformed, very deep or very wide. The engine has the answer.
	source, size := cString(vm, text)
	name, _ := cString(vm, "<input>")
	v, err = checked(lib.XJS_ParseJSON(vm.tls, vm.ctx, source, size, name))
	vm.free(name)
	vm.free(source)
	return v, true, err
}

// A parser makes each array and object once it has all their members, and so never grows one.
type parser struct {
	vm     *VM
	text   string
	at     int
	wanted string // a key
	found  bool
	exact  bool

	values []lib.TJSValue // the members of the arrays and objects that are open
	keys   []string       // those of the objects
	models []model        // by a hash of their keys; nil for a short text
	buffer []byte
}

// A model is an object whose shape the next with the same keys can share.
type model struct {
	object lib.TJSValue
	keys   []string
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func (p *parser) release() {
	for _, v := range p.values {
		p.vm.release(v)
	}
	for _, m := range p.models {
		p.vm.release(m.object)
	}
	if len(p.text) < 1<<12 { // Otherwise its slices may be large, and refer to much.
		*p = parser{values: p.values[:0], keys: p.keys[:0], buffer: p.buffer}
		parsers.Put(p)
	}
}

// peek skips space, and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// take skips space and then c, if that is next.
func (p *parser) take(c byte) bool {
	found := p.peek() == c
	if found {
		p.at++
	}
	return found
}

func (p *parser) push(v lib.TJSValue) bool {
	p.values = append(p.values, v)
	return len(p.values) <= maxOpenValues
}

// value adds the next value to p.values.
func (p *parser) value(depth int) bool {
	switch p.peek() {
	case '{':
		return depth > 0 && p.object(depth-1)
	case '[':
		return depth > 0 && p.array(depth-1)
	case '"':
		text, ok := p.string()
		return ok && p.push(p.vm.newString(text))
	case 't':
		return p.word("true", primitive(lib.EJS_TAG_BOOL, 1))
	case 'f':
		return p.word("false", primitive(lib.EJS_TAG_BOOL, 0))
	case 'n':
		return p.word("null", primitive(lib.EJS_TAG_NULL, 0))
	}
	return p.number()
}

func (p *parser) word(word string, v lib.TJSValue) bool {
	found := strings.HasPrefix(p.text[p.at:], word)
	p.at += len(word)
	return found && p.push(v)
}

func (p *parser) array(depth int) bool {
	first := len(p.values)
	for p.at++; !p.take(']'); {
		if len(p.values) > first && !p.take(',') || !p.value(depth) {
			return false
		}
	}
	array := newArray(p.vm, p.values[first:])
	p.values = p.values[:first]
	return p.push(array)
}

func (p *parser) object(depth int) bool {
	first, firstKey, hash := len(p.values), len(p.keys), 0
	for p.at++; !p.take('}'); {
		if len(p.values) > first && !p.take(',') || p.peek() != '"' {
			return false
		}
		key, ok := p.string()
		p.keys = append(p.keys, key)
		if !ok || !p.take(':') || !p.value(depth) {
			return false
		}
		if key != "" {
			hash = 31*hash + 7*len(key) + int(key[0])
		}
	}
	object := p.newObject(p.keys[firstKey:], p.values[first:], hash)
	p.values, p.keys = p.values[:first], p.keys[:firstKey]
	return p.push(object)
}

func (p *parser) newObject(keys []string, values []lib.TJSValue, hash int) lib.TJSValue {
	const modelCount, worthModels = 128, 1 << 10
	vm, slot := p.vm, hash&(modelCount-1)
	if p.models == nil && len(p.text) > worthModels {
		p.models = make([]model, modelCount)
	}
	if p.models != nil && len(keys) > 0 && slices.Equal(p.models[slot].keys, keys) {
		return newObjectLike(vm, p.models[slot].object, values)
	}
	object := lib.XJS_NewObject(vm.tls, vm.ctx)
	for i, key := range keys {
		p.found = p.found || key == p.wanted
		name, size := cString(vm, key)
		atom := lib.XJS_NewAtomLen(vm.tls, vm.ctx, name, size)
		lib.XJS_DefinePropertyValue(vm.tls, vm.ctx, object, atom, values[i], lib.MJS_PROP_C_W_E)
		lib.XJS_FreeAtom(vm.tls, vm.ctx, atom)
		vm.free(name)
	}
	if p.models != nil && canShareShape(object, len(keys)) {
		m := &p.models[slot]
		vm.release(m.object)
		m.object, m.keys = vm.keep(object).raw, append(m.keys[:0], keys...)
	}
	return object
}

// string reads the string that starts at p.at.
func (p *parser) string() (text string, ok bool) {
	rest, unescaped := p.text[p.at+1:], p.buffer[:0]
	for {
		n := 0
		for n < len(rest) && !needsEscape[rest[n]] {
			n++
		}
		if n == len(rest) || rest[n] < ' ' {
			return "", false
		}
		if rest[n] == '"' {
			p.at = len(p.text) - len(rest) + n + 1
			if len(unescaped) == 0 {
				return rest[:n], true
			}
			p.buffer = append(unescaped, rest[:n]...)
			return string(p.buffer), true
		}
		if unescaped, rest, ok = appendEscaped(append(unescaped, rest[:n]...), rest[n+1:]); !ok {
			return "", false
		}
	}
}

// appendEscaped appends the character that follows a backslash, and returns the text after it.
func appendEscaped(out []byte, text string) (_ []byte, rest string, ok bool) {
	if text == "" {
		return nil, "", false
	}
	if i := strings.IndexByte(`"n\/trbf`, text[0]); i >= 0 {
		return append(out, "\"\n\\/\t\r\b\f"[i]), text[1:], true
	}
	if text[0] != 'u' || len(text) < 5 {
		return nil, "", false
	}
	unit, err := strconv.ParseUint(text[1:5], 16, 16)
	if unit < 0x800 {
		return utf8.AppendRune(out, rune(unit)), text[5:], err == nil
	}
	// Each half of a surrogate pair gets three bytes.
	return append(out, 0xe0|byte(unit>>12), 0x80|byte(unit>>6&0x3f), 0x80|byte(unit&0x3f)), text[5:], true //nolint:gosec // Masked.
}

func (p *parser) number() bool {
	start := p.at
	negative := p.skip('-', '-')
	whole, length := p.digits()
	if length == 0 || length > 1 && p.text[p.at-length] == '0' {
		return false
	}
	end := p.at
	if p.skip('.', '.') {
		if _, length := p.digits(); length == 0 {
			return false
		}
	}
	if p.skip('e', 'E') {
		p.skip('+', '-')
		if _, length := p.digits(); length == 0 {
			return false
		}
	}
	if p.exact && length > 15 && p.at == end && value.IsLongInteger(p.text[start:end]) {
		return p.push(p.vm.newBigInt(p.text[start:end]))
	}
	n := float64(whole)
	if p.at > end || length > 15 {
		n, _ = strconv.ParseFloat(p.text[start:p.at], 64) // One that is too large is infinite, as in JavaScript.
	} else if negative {
		n = math.Copysign(n, -1)
	}
	return p.push(number(n))
}

// skip passes the next byte if it is a or b.
func (p *parser) skip(a, b byte) bool {
	found := p.at < len(p.text) && (p.text[p.at] == a || p.text[p.at] == b)
	if found {
		p.at++
	}
	return found
}

func (p *parser) digits() (n int64, length int) {
	for _, c := range []byte(p.text[p.at:]) {
		if c-'0' > 9 {
			break
		}
		n, length = 10*n+int64(c-'0'), length+1
	}
	p.at += length
	return n, length
}
