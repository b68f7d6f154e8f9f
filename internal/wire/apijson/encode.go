package apijson

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/internal/wire/value"
)

// TimeFormat is that of JavaScript's toISOString.
const TimeFormat = "2006-01-02T15:04:05.000Z"

// Marshal returns a message's JSON.
func Marshal(m proto.Message) []byte { return Codec{}.Append(make([]byte, 0, 512), m) }

// Append appends a message's JSON to b.
func (c Codec) Append(b []byte, m proto.Message) []byte { return c.message(b, m.ProtoReflect()) }

// AppendField appends the JSON of one field of a message, by its name in JSON.
func (c Codec) AppendField(b []byte, m proto.Message, name string) []byte {
	return c.field(b, m.ProtoReflect(), ShapeOf(m.ProtoReflect().Descriptor()).byName[name])
}

func (c Codec) message(b []byte, m protoreflect.Message) []byte {
	shape := ShapeOf(m.Descriptor())
	switch {
	case shape.Time:
		at := m.Interface().(*timestamppb.Timestamp).AsTime()
		return append(at.AppendFormat(append(b, '"'), TimeFormat), '"')
	case shape.Items != nil:
		return c.field(b, m, shape.Items)
	}
	b = append(b, '{')
	start := len(b)
	for _, f := range shape.Fields {
		optional := f.OmitEmpty || f.HasPresence() || !f.IsList() && f.Kind() == protoreflect.StringKind
		if optional && !m.Has(f.FieldDescriptor) {
			continue
		}
		if len(b) > start {
			b = append(b, ',')
		}
		b = c.field(append(b, f.key...), m, f)
	}
	return append(b, '}')
}

func (c Codec) field(b []byte, m protoreflect.Message, f *Field) []byte {
	v := m.Get(f.FieldDescriptor)
	if !f.IsList() {
		return c.single(b, f, v)
	}
	b = append(b, '[')
	for list, i := v.List(), 0; i < list.Len(); i++ {
		if i > 0 {
			b = append(b, ',')
		}
		b = c.single(b, f, list.Get(i))
	}
	return append(b, ']')
}

func (c Codec) single(b []byte, f *Field, v protoreflect.Value) []byte {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return c.message(b, v.Message())
	case protoreflect.StringKind:
		if f.Plain && c.Values {
			return append(b, value.Escape(value.Value(v.String()))...)
		}
		if f.Raw {
			return append(b, v.String()...)
		}
		b, _ = jsontext.AppendQuote(b, v.String()) // The error only says that invalid UTF-8 was replaced.
		return b
	case protoreflect.BoolKind:
		return strconv.AppendBool(b, v.Bool())
	case protoreflect.DoubleKind:
		if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
			return append(b, "null"...)
		}
		return strconv.AppendFloat(b, v.Float(), 'f', -1, 64)
	case protoreflect.BytesKind:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), v.Bytes()), '"')
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind:
		return strconv.AppendUint(b, v.Uint(), 10)
	}
	return strconv.AppendInt(b, v.Int(), 10)
}
