package capnweb

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// ownDepth has room for any stored JSON and what wraps it. It is taken from any peer, and sent only to itx's own clients.
const ownDepth = limits.JSONDepth + 32

// maxDepth returns the deepest that the peer can read.
func (s *Session) maxDepth() int {
	if s != nil && s.config.SendNames { // An error is written with no session.
		return ownDepth
	}
	return limits.CapnWebDepth
}

var errTooDeep error = errs.LimitExceeded.Errorf("the value is nested more than %d deep, which is the limit of Cap'n Web", limits.CapnWebDepth)

// An errorValue is a value of the kind error.
type errorValue struct {
	Kind    value.Kind  `json:"$itx"`
	Name    string      `json:"name"`
	Message string      `json:"message"`
	Code    string      `json:"code,omitempty"`
	Details value.Value `json:"details,omitzero"` // plain JSON
}

// error reads an error. Of its properties, only `code` and `details` are kept.
func (d *decoder) error() {
	e := errorValue{Kind: value.KindError, Name: d.text(), Message: d.text()}
	if d.more() {
		d.raw() // The stack.
	}
	if !d.more() {
		d.emit(value.Of(e))
		return
	}
	d.convert(d.apart(d.expression), func(properties value.Value) (value.Value, error) {
		e := e
		if code, _ := member(properties, "code"); code.IsString() {
			_ = read(code, &e.Code) // It is a string.
		}
		details, _ := member(properties, "details")
		e.Details, _ = details.Plain() // Details that are not data are left out.
		return value.Of(e), nil
	})
}

// errorOf returns the error of a call that threw a value. One of itx's codes is kept, with its details.
func errorOf(thrown value.Value) *errs.Error {
	var e errorValue
	if thrown.Kind() != value.KindError || read(thrown, &e) != nil {
		if thrown.MayHaveLive() {
			thrown = "a value that cannot be shown"
		}
		return errs.CapabilityError.Errorf("Uncaught %.16000s", thrown)
	}
	err := errs.Code(e.Code).Errorf("%.16000s", e.Message)
	if !err.Code.Known() {
		err = errs.CapabilityError.Errorf("%.100s: %s", e.Name, err.Message)
	}
	if details := map[string]jsontext.Value{}; e.Details.IsObject() && read(e.Details, &details) == nil {
		err.Details = details
	}
	return err
}

func (w *encoder) error(e errorValue) {
	w.out = fmt.Appendf(w.out, `["error",%s,%s,null,{`, value.Of(e.Name), value.Of(e.Message))
	if e.Code != "" {
		w.out = fmt.Appendf(w.out, `"code":%s`, value.Of(e.Code))
	}
	if e.Details != "" {
		if e.Code != "" {
			w.out = append(w.out, ',')
		}
		w.out = append(w.out, `"details":`...)
		w.depth += 2 // The properties, and this one of them.
		w.plain(e.Details)
		w.depth -= 2
	}
	w.out = append(w.out, "}]"...)
}

// valueOf returns err as a caller may see it. Details that could not be sent are left out.
func valueOf(err error) errorValue {
	visible := errs.From(err)
	e := errorValue{Kind: value.KindError, Name: "Error", Message: fmt.Sprintf("%.100000s", visible.Message), Code: string(visible.Code)}
	if len(visible.Details) > 0 {
		if details := value.Of(visible.Details); len(details) < limits.MessageBytes/4 && details.CheckDepth(limits.CapnWebDepth/2) == nil {
			e.Details = details
		}
	}
	return e
}

func appendError(out []byte, err error) []byte {
	w := &encoder{out: out}
	w.error(valueOf(err))
	return w.out
}
