package capnweb

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// A decoder reads one message, and builds the expression that it has. It binds each reference as it goes,
// because the next message may release what this one refers to. After a protocol error it reads nothing more.
type decoder struct {
	session *Session
	in      jsonscan.Scanner
	x       expression
	depth   int
	// mapping says that ids refer to the variables of a mapper, and answering that this is a call's result.
	mapping, answering bool
	broken             error
}

func newDecoder(s *Session, message []byte) (*decoder, error) {
	if len(message) > limits.MessageBytes {
		return nil, ErrTooLarge
	}
	text := value.Value(message)
	if err := text.Check(); err != nil {
		return nil, errs.From(err).Prefixf("not Cap'n Web")
	}
	return &decoder{session: s, in: jsonscan.Scanner{Text: string(text)}, x: expression{text: make([]byte, 0, len(text))}}, nil
}

// malformed notes a protocol error, which ends the session.
func (d *decoder) malformed(format string, args ...any) {
	if d.broken == nil {
		d.broken = errs.BadRequest.Errorf(format, args...).Prefixf("not Cap'n Web")
	}
}

func (d *decoder) peek() jsontext.Kind {
	if d.broken != nil {
		return 0
	}
	return d.in.Peek()
}

func (d *decoder) more() bool { return d.broken == nil && d.in.More() }

// at reports whether the next token is of a kind. Any other is a protocol error.
func (d *decoder) at(kind jsontext.Kind) bool {
	if d.peek() != kind {
		d.malformed("expected %v at byte %d", kind, d.in.At)
	}
	return d.broken == nil
}

// expect reads a bracket or a brace.
func (d *decoder) expect(kind jsontext.Kind) {
	if d.at(kind) {
		d.in.At++
	}
}

func (d *decoder) text() string {
	if !d.at('"') {
		return ""
	}
	return jsonscan.Unquote(d.in.Value())
}

func (d *decoder) integer() int64 {
	if !d.at('0') {
		return 0
	}
	digits := d.in.Value()
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		d.malformed("%.40s is not an id or a count", digits)
	}
	return n
}

// raw returns the text of the next value. It is a part of the message, so what is kept of it must be copied.
func (d *decoder) raw() string {
	if !d.more() {
		d.malformed("expected a value at byte %d", d.in.At)
		return ""
	}
	return d.in.Value()
}

// into reads JSON that is not an expression.
func (d *decoder) into(x any) {
	if text := d.raw(); d.broken == nil {
		if err := read(value.Value(text), x); err != nil {
			d.malformed("%s", err)
		}
	}
}

// leave skips what a later version may have added to an array, and its end.
func (d *decoder) leave() {
	for d.more() {
		d.raw()
	}
	d.expect(']')
}

// finish reads the end of the message, and reports whether all of it was good.
func (d *decoder) finish() bool {
	d.leave()
	return d.broken == nil
}

func (d *decoder) emit(v value.Value) { d.x.text = append(d.x.text, v...) }

// emitOr adds v, unless err says that the expression cannot be evaluated. That fails only its call.
func (d *decoder) emitOr(v value.Value, err error) {
	d.x.err = cmp.Or(d.x.err, err)
	d.emit(cmp.Or(v, undefined))
}

// addHole adds a hole, which f fills when the expression is evaluated.
func (d *decoder) addHole(f fill) { d.x.holes = append(d.x.holes, hole{len(d.x.text), f}) }

// A mark is a place in the expression that is being built.
type mark struct{ text, holes int }

func (d *decoder) mark() mark { return mark{len(d.x.text), len(d.x.holes)} }

// cut takes out all that was built since a mark.
func (d *decoder) cut(m mark) expression {
	x := expression{text: append([]byte(nil), d.x.text[m.text:]...), holes: slices.Clone(d.x.holes[m.holes:])}
	for i := range x.holes {
		x.holes[i].at -= m.text
	}
	d.x.text, d.x.holes = d.x.text[:m.text], d.x.holes[:m.holes]
	return x
}

// result returns the expression that was read, without the room that it did not need.
func (d *decoder) result() expression {
	if 2*len(d.x.text) < cap(d.x.text) {
		d.x.text = append([]byte(nil), d.x.text...)
	}
	return d.x
}

// apart returns what read builds, and leaves it out of the whole expression.
func (d *decoder) apart(read func()) expression {
	m := d.mark()
	read()
	return d.cut(m)
}

// convert adds what f makes of the value of x, as soon as that is known.
func (d *decoder) convert(x expression, f func(value.Value) (value.Value, error)) {
	if d.broken != nil {
		return
	}
	if len(x.holes) == 0 {
		d.emitOr(f(value.Value(x.text)))
		return
	}
	d.addHole(func(in *scope) (value.Value, error) {
		v, err := x.evaluate(in)
		if err != nil {
			return "", err
		}
		return f(v)
	})
}

func (d *decoder) expression() {
	d.depth++
	if d.depth > ownDepth && d.broken == nil {
		d.broken = errTooDeep
	}
	switch d.peek() {
	case '{':
		d.object()
	case '[':
		d.expect('[')
		if d.peek() == '[' {
			d.list()
			d.expect(']')
		} else {
			d.special(d.text())
			d.leave()
		}
	default:
		d.x.text = append(d.x.text, d.raw()...)
	}
	d.depth--
}

func (d *decoder) list() (items int) {
	d.expect('[')
	d.emit("[")
	for ; d.more(); items++ {
		if items > 0 {
			d.emit(",")
		}
		d.expression()
	}
	d.expect(']')
	d.emit("]")
	return items
}

// object leaves out the members that are undefined, as JSON.stringify does.
func (d *decoder) object() {
	start, escapes, awaits := d.mark(), false, false
	d.expect('{')
	d.emit("{")
	for d.more() {
		before := d.mark()
		if before.text > start.text+1 {
			d.emit(",")
		}
		key := d.raw()
		tag := jsonscan.IsString(key, "$itx")
		d.x.text = append(append(d.x.text, key...), ':')
		member := d.mark()
		d.expression()
		if text := d.x.text[member.text:]; string(text) == string(undefined) {
			d.cut(before)
		} else {
			escapes, awaits = escapes || tag, awaits || len(text) == 0
		}
	}
	d.expect('}')
	d.emit("}")
	if escapes || awaits {
		d.convert(d.cut(start), normalizeObject)
	}
}

// normalizeObject drops an object's undefined members, and escapes it if it has the key of a tag.
func normalizeObject(object value.Value) (value.Value, error) {
	var members, entries []string
	escapes := false
	for key, member := range jsonscan.Members(string(object)) {
		if member != string(undefined) {
			escapes = escapes || jsonscan.IsString(key, "$itx")
			members, entries = append(members, key+":"+member), append(entries, "["+key+","+member+"]")
		}
	}
	if escapes {
		return value.Value(`{"$itx":"object","entries":[` + strings.Join(entries, ",") + "]}"), nil
	}
	return value.Value("{" + strings.Join(members, ",") + "}"), nil
}
