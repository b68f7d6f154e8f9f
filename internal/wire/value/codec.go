package value

import (
	"errors"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
)

// Of returns the JSON of x, which must be of a type that JSON can hold.
func Of(x any) Value {
	text, err := json.Marshal(x, Lenient, jsontext.PreserveRawStrings(true), json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return Value(text)
}

// Decode reads v into the Go value at x. An unknown member is an error. Undefined leaves x as it is.
func (v Value) Decode(x any) error {
	if v.IsUndefined() {
		return nil
	}
	return Malformed(json.Unmarshal(v.text(), x, jsontext.AllowInvalidUTF8(true), json.RejectUnknownMembers(true)))
}

// MarshalJSON writes v as it is, and undefined as its tag.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v.defined()), nil }

// UnmarshalJSONFrom keeps the text of the next value.
func (v *Value) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	text, err := decoder.ReadValue()
	*v = Value(text)
	return err
}

// Array joins items into an array, byte for byte.
func Array(items ...Value) Value {
	var b strings.Builder
	b.WriteByte('[')
	for i, item := range items {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(string(item.defined()))
	}
	b.WriteByte(']')
	return Value(b.String())
}

// Items splits an array into its items, byte for byte. Undefined has none.
func (v Value) Items() ([]Value, error) {
	var items []Value
	if v == "" || v == "[]" {
		return items, nil
	}
	if err := json.Unmarshal(v.text(), &items, Lenient); err != nil {
		return nil, Malformed(err)
	}
	return items, nil
}

// Malformed turns an error of the JSON packages into one that tells a user what to change. It returns nil for nil.
func Malformed(err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*errs.Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errs.BadRequest.Errorf("malformed JSON: the text ends early, at byte %d", e.ByteOffset)
		}
		return errs.BadRequest.Errorf("malformed JSON at byte %d: %v", e.ByteOffset, e.Err)
	}
	e, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return errs.BadRequest.Errorf("malformed JSON: %v", err)
	}
	field := strings.ReplaceAll(strings.TrimPrefix(string(e.JSONPointer), "/"), "/", ".")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return errs.BadRequest.Errorf("unknown field %q", field)
	case field == "":
		return errs.BadRequest.Errorf("expected %s", describeType(e.GoType))
	}
	return errs.BadRequest.Errorf("field %q must be %s", field, describeType(e.GoType))
}

func describeType(t reflect.Type) string {
	if t == nil {
		return "another type"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describeType(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice, reflect.Array:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "a whole number"
}
