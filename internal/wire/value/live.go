package value

import (
	"strings"
	"unicode/utf8"
)

// MayHaveLive is a quick test for a live value in v. It may report one that is not there, and it misses one whose
// kind is written with escapes, which no encoder does.
func (v Value) MayHaveLive() bool { return strings.Contains(string(v), `"`+string(KindLive)+`"`) }

// RewriteLive returns v with each live value, streamed bodies included, replaced by what replace returns.
func (v Value) RewriteLive(replace func(Live) (Value, error)) (Value, error) {
	return v.rewriteLive(replace, replace)
}

// RewriteBodies returns v with each streamed body replaced by what replace returns.
func (v Value) RewriteBodies(replace func(Live) (Value, error)) (Value, error) {
	return v.rewriteLive(func(l Live) (Value, error) { return l.Value(), nil }, replace)
}

func (v Value) rewriteLive(function, body func(Live) (Value, error)) (Value, error) {
	if !v.MayHaveLive() {
		return v, nil
	}
	return v.Rewrite(func(kind Kind, tag Value) (Value, error) {
		switch kind {
		case KindRequest:
			r, err := tag.Request()
			if err == nil {
				r.Body, err = r.Body.ifLive(body)
			}
			return r.Value(), err
		case KindResponse:
			r, err := tag.Response()
			if err == nil {
				r.Body, err = r.Body.ifLive(body)
			}
			return r.Value(), err
		}
		return tag.ifLive(function)
	})
}

func (v Value) ifLive(replace func(Live) (Value, error)) (Value, error) {
	if v.Kind() != KindLive {
		return v, nil
	}
	l, err := v.Live()
	if err != nil {
		return "", err
	}
	return replace(l)
}

// OfBody returns a whole body: a string if it is text, and else bytes.
func OfBody(data []byte) Value {
	if utf8.Valid(data) {
		return Of(string(data))
	}
	return OfBytes(data)
}
