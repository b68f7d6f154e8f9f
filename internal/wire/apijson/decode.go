package apijson

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Unmarshal sets the fields of m that text has.
func Unmarshal(text []byte, m proto.Message) error { return Codec{}.Unmarshal(text, m) }

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Unmarshal sets the fields of m that text has. Its error is a BAD_REQUEST that names the place.
func (c Codec) Unmarshal(text []byte, m proto.Message) error {
	if !utf8.Valid(text) {
		return value.Value(text).Check()
	}
	d := decoder{c, decoders.Get().(*jsontext.Decoder)}
	d.Reset(bytes.NewBuffer(text), value.Lenient)
	defer func() {
		d.Reset(new(bytes.Buffer))
		decoders.Put(d.Decoder)
	}()
	err := d.message(m.ProtoReflect())
	if errors.Is(err, io.EOF) || err == nil && len(bytes.TrimLeft(text[d.InputOffset():], " \t\r\n")) > 0 {
		return value.Value(text).Check() // It says that the text is empty, or that more follows the value.
	}
	return value.Malformed(err)
}

type decoder struct {
	Codec
	*jsontext.Decoder
}

// place names the value that was last read, as in events[0].type.
func (d decoder) place() string {
	var b strings.Builder
	for token := range d.StackPointer().Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			b.WriteString("[" + token + "]")
		} else {
			b.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

func (d decoder) mustBe(what string) error {
	if place := d.place(); place != "" {
		return errs.BadRequest.Errorf("field %q must be %s", place, what)
	}
	return errs.BadRequest.Errorf("expected %s", what)
}

// within calls each for every member or item of the next value, which must start with open.
func (d decoder) within(open jsontext.Kind, what string, each func() error) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != open {
		return d.mustBe(what)
	}
	for next := d.PeekKind(); next != '}' && next != ']'; next = d.PeekKind() {
		if err := each(); err != nil {
			return err
		}
	}
	_, err = d.ReadToken()
	return err
}

func (d decoder) message(m protoreflect.Message) error {
	shape := ShapeOf(m.Descriptor())
	switch {
	case shape.Time:
		return d.time(m.Interface().(*timestamppb.Timestamp))
	case shape.Items != nil:
		return d.field(m, shape.Items)
	}
	return d.within('{', "an object", func() error {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		f := shape.byName[name.String()]
		switch {
		case f == nil && !d.SkipUnknown:
			return errs.BadRequest.Errorf("unknown field %.200q; the fields there are %s", d.place(), shape.names())
		case f == nil, d.PeekKind() == 'n' && !f.Raw:
			return d.SkipValue()
		}
		return d.field(m, f)
	})
}

func (s *Shape) names() string {
	var names []string
	for _, f := range s.Fields {
		names = append(names, f.JSONName())
	}
	return strings.Join(names, ", ")
}

func (d decoder) field(m protoreflect.Message, f *Field) error {
	if !f.IsList() {
		v, err := d.single(f, func() protoreflect.Value { return m.NewField(f.FieldDescriptor) })
		if err == nil {
			m.Set(f.FieldDescriptor, v)
		}
		return err
	}
	list := m.Mutable(f.FieldDescriptor).List()
	list.Truncate(0)
	return d.within('[', "an array", func() error {
		v, err := d.single(f, list.NewElement)
		if err == nil {
			list.Append(v)
		}
		return err
	})
}

func (d decoder) single(f *Field, blank func() protoreflect.Value) (protoreflect.Value, error) {
	if f.Kind() == protoreflect.MessageKind {
		v := blank()
		return v, d.message(v.Message())
	}
	text, err := d.ReadValue()
	if err != nil {
		return protoreflect.Value{}, err
	}
	switch f.Kind() {
	case protoreflect.StringKind:
		s, err := d.string(f, text)
		return protoreflect.ValueOfString(s), err
	case protoreflect.BoolKind:
		if text.Kind() != 't' && text.Kind() != 'f' {
			err = d.mustBe("true or false")
		}
		return protoreflect.ValueOfBool(text.Kind() == 't'), err
	case protoreflect.BytesKind:
		var data []byte
		if text.Kind() == '{' {
			data, err = value.Value(text).Bytes()
		} else {
			err = json.Unmarshal(text, &data)
		}
		if err != nil {
			err = d.mustBe("bytes, or a string in base64")
		}
		return protoreflect.ValueOfBytes(data), err
	case protoreflect.DoubleKind:
		number, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			err = d.mustBe("a number")
		}
		return protoreflect.ValueOfFloat64(number), err
	}
	return d.integer(f, text)
}

func (d decoder) string(f *Field, text jsontext.Value) (string, error) {
	switch {
	case f.Plain && d.Values:
		plain, err := value.Value(text).Plain()
		return string(plain), err
	case f.Raw:
		return string(text), nil
	case text.Kind() != '"':
		return "", d.mustBe("a string")
	}
	unquoted, _ := jsontext.AppendUnquote(make([]byte, 0, 64), text) // The error only says that a lone surrogate was replaced.
	return string(unquoted), nil
}

func (d decoder) integer(f *Field, text jsontext.Value) (protoreflect.Value, error) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		// JSON may write a whole number as 1e3 or 1.0.
		float, err := strconv.ParseFloat(string(text), 64)
		if err != nil || float != math.Trunc(float) || math.Abs(float) >= 1<<53 {
			return protoreflect.Value{}, d.mustBe("a whole number")
		}
		n = int64(float)
	}
	switch kind := f.Kind(); {
	case kind == protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(n), nil
	case kind == protoreflect.Int32Kind && n >= math.MinInt32 && n <= math.MaxInt32:
		return protoreflect.ValueOfInt32(int32(n)), nil
	case kind == protoreflect.Uint32Kind && n >= 0 && n <= math.MaxUint32:
		return protoreflect.ValueOfUint32(uint32(n)), nil
	case kind == protoreflect.Uint64Kind && n >= 0:
		return protoreflect.ValueOfUint64(uint64(n)), nil
	}
	return protoreflect.Value{}, d.mustBe("a number that fits in " + f.Kind().String())
}

func (d decoder) time(into *timestamppb.Timestamp) error {
	text, err := d.ReadValue()
	if err != nil {
		return err
	}
	var at time.Time
	if plain, err := value.Value(text).Plain(); err != nil || plain == value.Null || plain.Decode(&at) != nil {
		return d.mustBe(`a time with its zone, such as "2030-01-31T09:00:00Z"`)
	}
	proto.Merge(into, timestamppb.New(at))
	if !into.IsValid() {
		return d.mustBe(validTime)
	}
	return nil
}
