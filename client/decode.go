package client

import (
	stdjson "encoding/json"
	"errors"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/value"
)

// A Value is an argument or a result that has not been decoded. Passed on, it goes byte for byte.
// The zero Value is JavaScript's undefined.
type Value struct {
	text   value.Value
	client *Client
}

// IsUndefined reports whether the value is absent, as is the result of a call that returns nothing.
func (v Value) IsUndefined() bool { return v.text.IsUndefined() }

// String returns the value as it travels: JSON, with an object that has the key "$itx" for what JSON lacks.
func (v Value) String() string { return string(v.text) }

// JSON returns the value as plain JSON: a time is its string, a big integer its number, and undefined is
// empty. A function is an error.
func (v Value) JSON() (JSON, error) {
	if v.IsUndefined() {
		return "", nil
	}
	plain, err := v.text.Plain()
	return JSON(plain), err
}

// MarshalJSON returns what [Value.JSON] does, and null for undefined.
func (v Value) MarshalJSON() ([]byte, error) {
	plain, err := v.JSON()
	if err != nil {
		return nil, err
	}
	return plain.MarshalJSON()
}

// UnmarshalJSON makes v the value that stands for plain JSON.
func (v *Value) UnmarshalJSON(text []byte) error {
	*v = Value{text: value.Escape(value.Value(text))}
	return nil
}

// Decode reads the value into the Go value at x, as encoding/json does. Undefined leaves x as it is.
// At any depth, a type that JSON lacks becomes a []byte, time.Time, *big.Int, *[Error], *http.Request,
// *http.Response, [Handle] or [Capability]. A capability may also be read into a func whose last result is an error.
func (v Value) Decode(x any) error {
	if into, ok := x.(*Value); ok {
		*into = v
		return nil
	}
	tags, err := v.text.TagOffsets()
	if err != nil {
		return err
	}
	return v.decode(tags, x)
}

// decode reads v, whose tagged objects start at the given offsets.
func (v Value) decode(tags []int64, x any) error {
	if len(tags) == 0 {
		return JSON(v.text).Decode(x)
	}
	unmarshal := func(from *jsontext.Decoder, pointer any) error {
		start := int64(len(v.text) - len(strings.TrimLeft(string(v.text[from.InputOffset():]), " \t\r\n,:")))
		_, isTag := slices.BinarySearch(tags, start)
		switch pointer.(type) {
		case *Value, *JSON, *stdjson.RawMessage:
		default:
			if !isTag {
				return errors.ErrUnsupported
			}
		}
		if err := from.SkipValue(); err != nil {
			return err
		}
		return Value{v.text[start:from.InputOffset()], v.client}.decodePart(pointer)
	}
	return value.Malformed(json.Unmarshal([]byte(v.text), x, jsonOptions, json.WithUnmarshalers(json.UnmarshalFromFunc(unmarshal))))
}

// decodePart reads v into the Go value at pointer. Either v is a tagged object, or the target is a type that keeps
// JSON text.
func (v Value) decodePart(pointer any) error {
	switch into := pointer.(type) {
	case *Value:
		*into = v
		return nil
	case *JSON, *stdjson.RawMessage:
		return v.decodePlain(pointer)
	}
	kind, into := v.text.Kind(), reflect.ValueOf(pointer).Elem()
	switch kind {
	case value.KindUndefined:
		return nil
	case value.KindJSON:
		return v.decodePlain(pointer)
	case value.KindObject:
		return v.decodeEscaped(pointer)
	}
	native, err := v.native(kind)
	if err != nil || native == nil {
		return err
	}
	if capability, ok := native.(Capability); ok {
		native = capability.as(into.Type())
	}
	switch from := reflect.ValueOf(native); {
	case from.Type().AssignableTo(into.Type()):
		into.Set(from)
	case from.Kind() == into.Kind() && from.CanConvert(into.Type()):
		into.Set(from.Convert(into.Type()))
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return v.decodePart(into.Interface())
	case kind == value.KindDate, kind == value.KindBigInt:
		return v.decodePlain(pointer)
	default:
		return BadRequest.Errorf("a %s value cannot be read into a %s", kind, into.Type())
	}
	return nil
}

func (v Value) decodePlain(pointer any) error {
	plain, err := v.JSON()
	if err != nil {
		return err
	}
	return plain.Decode(pointer)
}

// decodeEscaped reads an object that has the tag key as data.
func (v Value) decodeEscaped(pointer any) error {
	var t tag
	if err := JSON(v.text).Decode(&t); err != nil {
		return err
	}
	if t.Entries == nil {
		return BadRequest.Errorf("the entries of an object value must be an array")
	}
	var tags []int64
	object := []byte{'{'}
	for i, entry := range t.Entries {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(object, entry[0]...), ':')
		within, err := entry[1].TagOffsets()
		if err != nil {
			return err
		}
		for _, offset := range within {
			tags = append(tags, int64(len(object))+offset)
		}
		object = append(object, entry[1]...)
	}
	return Value{value.Value(append(object, '}')), v.client}.decode(tags, pointer)
}

// native returns the Go value that a tagged object stands for, or nil for an invalid date.
func (v Value) native(kind value.Kind) (any, error) {
	switch kind {
	case value.KindBytes:
		return v.text.Bytes()
	case value.KindRequest:
		return v.request()
	case value.KindResponse:
		return v.response()
	case value.KindHandle:
		handle, err := v.text.Handle()
		return Capability{client: v.client, ref: handle.Context, path: handle.Path}, err
	case value.KindLive:
		live, err := v.text.Live()
		return Capability{client: v.client, live: live.ID}, err
	case value.KindBigInt:
		n := new(big.Int)
		return n, v.decodePlain(n)
	case value.KindDate:
		var at *time.Time
		if err := v.decodePlain(&at); at == nil {
			return nil, err
		}
		return *at, nil
	}
	var t tag
	if err := JSON(v.text).Decode(&t); err != nil {
		return nil, err
	}
	switch kind {
	case value.KindError:
		if !t.Code.Known() {
			t.Code = CapabilityError
		}
		return &Error{Code: t.Code, Message: t.Message, Details: t.Details}, nil
	case value.KindNumber:
		if f, err := strconv.ParseFloat(strings.Trim(string(t.Value), `"`), 64); err == nil {
			return f, nil
		}
	}
	return nil, BadRequest.Errorf("%.100s is not a value that this client knows", v.text)
}
