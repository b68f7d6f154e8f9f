package capnweb

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/value"
)

// A decoder reads one message, and builds the expression that it has. It binds each reference as it goes,
// because the next message may release what this one refers to. After a breach it reads nothing more.
type decoder struct {
	session *Session
	in      *jsontext.Decoder
	x       expression
	depth   int
	// mapping says that ids refer to the variables of a mapper, and answering that this is a call's result.
	mapping, answering bool
	broken             error
}

func (s *Session) newDecoder(message []byte) (*decoder, error) {
	if len(message) > MaxMessageBytes {
		return nil, ErrTooLarge
	}
	if !utf8.Valid(message) {
		return nil, errs.BadRequest.Errorf("not Cap'n Web: a message is not valid UTF-8")
	}
	return &decoder{session: s, in: jsontext.NewDecoder(bytes.NewBuffer(message), value.Lenient)}, nil
}

// breach notes a message that is not of the protocol, which ends the session.
func (d *decoder) breach(format string, args ...any) {
	if d.broken == nil {
		d.broken = errs.BadRequest.Errorf(format, args...).Prefixf("not Cap'n Web")
	}
}

func (d *decoder) check(err error) {
	if err != nil {
		d.breach("%s", value.Malformed(err))
	}
}

// refuse notes that the expression cannot be evaluated, which fails only its call.
func (d *decoder) refuse(err error) {
	if d.x.err == nil {
		d.x.err = err
	}
}

func (d *decoder) peek() jsontext.Kind {
	if d.broken != nil {
		return 0
	}
	return d.in.PeekKind()
}

// more reports whether the array or the object has another item.
func (d *decoder) more() bool {
	kind := d.peek()
	return kind != 0 && kind != ']' && kind != '}'
}

func (d *decoder) expect(kind jsontext.Kind) (token jsontext.Token) {
	if d.broken != nil {
		return token
	}
	token, err := d.in.ReadToken()
	if d.check(err); err == nil && token.Kind() != kind {
		d.breach("expected %v before byte %d", kind, d.in.InputOffset())
	}
	return token
}

func (d *decoder) text() string {
	if token := d.expect('"'); d.broken == nil {
		return token.String()
	}
	return ""
}

func (d *decoder) integer() int64 {
	if token := d.expect('0'); d.broken == nil {
		n, err := strconv.ParseInt(token.String(), 10, 64)
		if err != nil {
			d.breach("%.40s is not an id or a count", token.String())
		}
		return n
	}
	return 0
}

// raw returns the text of the next value, which lasts until the next read.
func (d *decoder) raw() []byte {
	if d.broken != nil {
		return nil
	}
	text, err := d.in.ReadValue()
	d.check(err)
	return text
}

// into reads JSON that is not an expression.
func (d *decoder) into(x any) {
	if text := d.raw(); d.broken == nil {
		d.check(read(value.Value(text), x))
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
	if d.leave(); d.broken == nil {
		if _, err := d.in.ReadToken(); !errors.Is(err, io.EOF) {
			d.breach("more text follows the message")
		}
	}
	return d.broken == nil
}

func (d *decoder) emit(v value.Value) { d.x.text = append(d.x.text, v...) }

func (d *decoder) emitOr(v value.Value, err error) {
	if err != nil {
		d.refuse(err)
	}
	d.emit(cmp.Or(v, undefined))
}

func (d *decoder) later(f fill) { d.x.holes = append(d.x.holes, hole{len(d.x.text), f}) }

// A mark is a place in the expression that is being built.
type mark struct{ text, holes int }

func (d *decoder) mark() mark { return mark{len(d.x.text), len(d.x.holes)} }

// cut takes out all that was built since a mark.
func (d *decoder) cut(m mark) expression {
	x := expression{text: slices.Clone(d.x.text[m.text:]), holes: slices.Clone(d.x.holes[m.holes:])}
	for i := range x.holes {
		x.holes[i].at -= m.text
	}
	d.x.text, d.x.holes = d.x.text[:m.text], d.x.holes[:m.holes]
	return x
}

// apart reads an expression that is not yet part of the whole.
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
	d.later(func(in *scope) (value.Value, error) {
		v, err := x.evaluate(in)
		if err != nil {
			return "", err
		}
		return f(v)
	})
}

func (d *decoder) expression() {
	if d.depth++; d.depth > maxDepth && d.broken == nil {
		d.broken = errTooDeep
	}
	switch d.peek() {
	case '{':
		d.object()
	case '[':
		if d.expect('['); d.peek() == '[' {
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

func (d *decoder) list() {
	d.expect('[')
	d.emit("[")
	for first := true; d.more(); first = false {
		if !first {
			d.emit(",")
		}
		d.expression()
	}
	d.expect(']')
	d.emit("]")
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
		tag := isTagKey(key)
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
	if d.emit("}"); escapes || awaits {
		d.convert(d.cut(start), tidy)
	}
}

func isTagKey(quoted []byte) bool {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted) == `"$itx"`
	}
	key, _ := jsontext.AppendUnquote(nil, quoted) // It reports, and replaces, half of a surrogate pair.
	return string(key) == "$itx"
}

// tidy drops an object's undefined members, and escapes it if it has the key of a tag.
func tidy(object value.Value) (value.Value, error) {
	d := &decoder{in: jsontext.NewDecoder(strings.NewReader(string(object)), value.Lenient)}
	var members, entries []string
	escapes := false
	for d.expect('{'); d.more(); {
		key := string(d.raw())
		if member := string(d.raw()); member != string(undefined) {
			escapes = escapes || isTagKey([]byte(key))
			members, entries = append(members, key+":"+member), append(entries, "["+key+","+member+"]")
		}
	}
	if escapes {
		return value.Value(`{"$itx":"object","entries":[` + strings.Join(entries, ",") + "]}"), d.broken
	}
	return value.Value("{" + strings.Join(members, ",") + "}"), d.broken
}

var numbers = map[string]value.Value{"inf": `"Infinity"`, "-inf": `"-Infinity"`, "nan": `"NaN"`}

// special reads the rest of an array that stands for something else.
func (d *decoder) special(kind string) {
	switch kind {
	case "undefined":
		d.emit(undefined)
	case "inf", "-inf", "nan":
		d.emit(`{"$itx":"number","value":` + numbers[kind] + "}")
	case "bigint":
		bigint := `{"$itx":"bigint","value":` + value.Of(d.text()) + "}"
		_, err := bigint.Plain()
		d.emitOr(bigint, err)
	case "date":
		var ms *float64
		d.into(&ms)
		d.emit(`{"$itx":"date","value":` + dateText(ms) + "}")
	case "bytes":
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(d.text(), "="))
		if err != nil {
			d.breach("bytes are not in base64")
		}
		d.emit(value.OfBytes(data))
	case "url":
		d.url(d.text())
	case "headers":
		var pairs [][2]string
		d.into(&pairs)
		d.emit(value.Of(pairs))
	case "error":
		d.error()
	case "request":
		d.request()
	case "response":
		d.response()
	case "blob":
		d.blob()
	case "import", "pipeline":
		d.pipeline()
	case "remap":
		d.remap()
	case "export", "writable", "promise", "readable":
		d.imported(kind, d.integer())
	default:
		d.breach("a value of the unknown type %.40q", kind)
	}
}

// dateText returns what toJSON gives for a date.
func dateText(ms *float64) value.Value {
	if ms == nil || math.Abs(*ms) > 8.64e15 {
		return value.Null
	}
	at := time.UnixMilli(int64(*ms)).UTC()
	year := strconv.Itoa(10_000 + at.Year())[1:]
	if at.Year() < 0 {
		year = "-" + strconv.Itoa(1_000_000 - at.Year())[1:]
	} else if at.Year() > 9999 {
		year = "+" + strconv.Itoa(1_000_000 + at.Year())[1:]
	}
	return value.Of(year + at.Format("-01-02T15:04:05.000Z"))
}

// url reads a name, or else a URL as its text.
func (d *decoder) url(text string) {
	readName := d.session.config.ReadName
	if readName == nil || !strings.HasPrefix(text, scheme) {
		d.emit(value.Of(text))
	} else if name, err := parseName(text); err != nil {
		d.emitOr("", err)
	} else {
		d.emitOr(readName(name))
	}
}
