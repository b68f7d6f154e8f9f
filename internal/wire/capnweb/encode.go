package capnweb

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// An encoder writes one message. It refuses all that the npm package could not read, since that would end
// the session and not just the call.
type encoder struct {
	session *Session
	ctx     context.Context
	out     []byte
	depth   int
	// answering says that this is a call's result, whose stubs the peer owns. Those in arguments it only borrows.
	answering bool
	stubs     []int64
	pumps     []*pump
	err       error
}

// fail keeps the first error.
func (w *encoder) fail(err error) { w.err = cmp.Or(w.err, err) }

// send calls post under the session's lock, if the message is good. If either fails, it undoes the exports.
func (w *encoder) send(post func() error) error {
	s := w.session
	if len(w.out) > limits.MessageBytes {
		w.fail(ErrTooLarge)
	}
	s.mu.Lock()
	if w.err == nil {
		w.err = post()
	}
	if w.err != nil {
		for _, id := range w.stubs {
			s.exports.remove(id)
		}
	}
	s.mu.Unlock()
	for _, p := range w.pumps {
		go p.run(w.err)
	}
	return w.err
}

func (w *encoder) value(v value.Value) {
	v = cmp.Or(v, undefined)
	tags, err := v.TagOffsets()
	w.fail(err)
	w.copy(v, tags)
}

// plain writes JSON in which no object is a tag.
func (w *encoder) plain(v value.Value) { w.copy(v, nil) }

// copy writes v without its white space, with each array doubled, and with the objects at tags replaced.
func (w *encoder) copy(v value.Value, tags []int64) {
	w.fail(v.Check())
	w.out = slices.Grow(w.out, len(v)+len(v)/8)
	text, base := string(v), w.depth
	defer func() { w.depth = base }()
	// All before done has been written.
	done := 0
	for at := 0; at < len(text) && w.err == nil; {
		c := text[at]
		if c > ' ' && c != ']' && c != '}' && w.depth >= w.session.maxDepth() {
			w.fail(errTooDeep)
		}
		switch {
		case c == '"':
			at = jsonscan.StringEnd(text, at)
			continue
		case c == '-' || '0' <= c && c <= '9':
			end := len(text) - len(strings.TrimLeft(text[at:], "0123456789+-.eE"))
			if value.IsLongInteger(text[at:end]) {
				w.out, done = fmt.Appendf(append(w.out, text[done:at]...), `["bigint","%s"]`, text[at:end]), end
			}
			at = end
			continue
		case c <= ' ':
			w.out, done = append(w.out, text[done:at]...), at+1
		case c == '[' || c == ']':
			w.out, done = append(append(w.out, text[done:at]...), c), at
		case len(tags) > 0 && int64(at) == tags[0]:
			in := jsonscan.Scanner{Text: text, At: at}
			w.out = append(w.out, text[done:at]...)
			w.tagged(value.Value(in.Value()))
			at, done, tags = in.At, in.At, tags[1:]
			continue
		}
		at++
		switch c {
		case '[', '{':
			w.depth++
		case ']', '}':
			w.depth--
		}
	}
	w.out = append(w.out, text[done:]...)
}

var infinities = map[value.Value]string{`"Infinity"`: "inf", `"-Infinity"`: "-inf"}

func (w *encoder) tagged(tag value.Value) {
	switch kind := tag.Kind(); kind {
	case value.KindUndefined:
		w.out = append(w.out, `["undefined"]`...)
	case value.KindNumber:
		w.out = fmt.Appendf(w.out, `["%s"]`, cmp.Or(infinities[plainMember(tag, "value")], "nan"))
	case value.KindBigInt:
		digits, err := tag.Plain()
		w.fail(err)
		w.out = fmt.Appendf(w.out, `["bigint","%s"]`, digits)
	case value.KindDate:
		text, _ := plainMember(tag, "value").Bytes() // An invalid date has none.
		w.out = fmt.Appendf(w.out, `["date",%s]`, milliseconds(string(text)))
	case value.KindBytes:
		w.bytes(tag.Bytes())
	case value.KindError:
		e := errorValue{Name: "Error"}
		w.fail(read(tag, &e))
		w.error(e)
	case value.KindRequest:
		w.request(tag)
	case value.KindResponse:
		w.response(tag)
	case value.KindHandle, value.KindLive:
		w.stub(tag)
	case value.KindJSON:
		plain, err := tag.Plain()
		w.fail(err)
		w.plain(plain)
	case value.KindObject:
		w.escaped(tag)
	default:
		w.fail(errs.BadRequest.Errorf("a value has the unknown kind %.40q", kind))
	}
}

// milliseconds reads what toJSON gives for a date.
func milliseconds(text string) string {
	year := 0
	if len(text) > 7 && (text[0] == '+' || text[0] == '-') {
		// The calendar repeats every 400 years, so the rest can be read in a year that has four digits.
		year, _ = strconv.Atoi(text[:7])
		text, year = strconv.Itoa(2000+year%400)+text[7:], year-year%400-2000
	}
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return "null"
	}
	return strconv.FormatInt(at.AddDate(year, 0, 0).UnixMilli(), 10)
}

// bytes writes data, or fails with the error of reading it.
func (w *encoder) bytes(data []byte, err error) {
	w.fail(err)
	w.out = append(base64.RawStdEncoding.AppendEncode(append(w.out, `["bytes","`...), data), `"]`...)
}

func (w *encoder) escaped(tag value.Value) {
	entries, err := entriesOf(tag)
	w.fail(err)
	w.out = append(w.out, '{')
	w.depth++
	for i, entry := range entries {
		if !entry[0].IsString() {
			w.fail(errs.BadRequest.Errorf("the keys of an object value must be strings"))
		}
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.out = append(append(w.out, entry[0]...), ':')
		w.value(entry[1])
	}
	w.depth--
	w.out = append(w.out, '}')
}

func (w *encoder) stub(tag value.Value) {
	s := w.session
	name, ok := nameOf(tag)
	switch {
	case !ok:
		w.fail(errs.BadRequest.Errorf("a %s value is malformed", tag.Kind()))
	case name.Live == "" && s.config.Main == "":
		w.fail(errs.BadRequest.Errorf("a handle means nothing to %s; pass a function that calls it", s.config.Peer))
	case s.config.SendNames:
		if name.Context == s.config.Main {
			name.Context = ""
		}
		w.out = fmt.Appendf(w.out, `["url","%s"]`, name)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(s.exports.byID) >= maxExports {
			w.fail(errNoExport)
			return
		}
		s.exports.lastStub--
		s.exports.stubs++
		s.exports.byID[s.exports.lastStub] = &export{settled: closed, done: true, value: tag, disposes: name.Disposable && w.answering}
		w.stubs = append(w.stubs, s.exports.lastStub)
		w.out = fmt.Appendf(w.out, `["export",%d]`, s.exports.lastStub)
	}
}
