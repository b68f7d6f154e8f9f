// Package apijson is the JSON form of the API's messages, at every door.
//
// It differs from protojson where users would be surprised: 64-bit integers are numbers, a field that
// holds JSON text appears as that JSON byte for byte, an empty list is [], and an unknown field is an error.
package apijson

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	itxv1 "github.com/itx/itx/gen/itx/v1"
)

// A Codec reads and writes messages. The zero value is that of REST, the CLI and the journals.
type Codec struct {
	// Values says that the JSON is a [value.Value], so fields of plain JSON are escaped in it.
	Values bool
	// SkipUnknown ignores fields that the message lacks.
	SkipUnknown bool
}

// A Field is a field's descriptor, with the options that affect its JSON.
type Field struct {
	protoreflect.FieldDescriptor
	Plain     bool // it holds plain JSON text
	Raw       bool // it holds JSON text, plain or a value
	OmitEmpty bool
	key       string // `"name":`
}

// A Shape is how a message appears in JSON.
type Shape struct {
	Fields []*Field
	// Items is set if the message appears as its one field, a list named "items".
	Items  *Field
	Time   bool
	byName map[string]*Field
}

var shapes sync.Map // protoreflect.MessageDescriptor to *Shape

// ShapeOf returns how a message appears in JSON.
func ShapeOf(message protoreflect.MessageDescriptor) *Shape {
	if known, ok := shapes.Load(message); ok {
		return known.(*Shape)
	}
	s := &Shape{byName: map[string]*Field{}, Time: message.FullName() == "google.protobuf.Timestamp"}
	for i := range message.Fields().Len() {
		descriptor := message.Fields().Get(i)
		has := func(option protoreflect.ExtensionType) bool {
			return proto.GetExtension(descriptor.Options(), option).(bool)
		}
		f := &Field{
			FieldDescriptor: descriptor, key: `"` + descriptor.JSONName() + `":`,
			Plain: has(itxv1.E_Json), Raw: has(itxv1.E_Json) || has(itxv1.E_Value), OmitEmpty: has(itxv1.E_OmitEmpty),
		}
		s.Fields = append(s.Fields, f)
		s.byName[descriptor.JSONName()], s.byName[string(descriptor.Name())] = f, f
	}
	if len(s.Fields) == 1 && s.Fields[0].IsList() && s.Fields[0].Name() == "items" {
		s.Items = s.Fields[0]
	}
	shapes.Store(message, s)
	return s
}

// Outside returns the fields that a route's pattern, such as "/v1/streams/{namespace}/{path=**}", does not set.
func (s *Shape) Outside(pattern string) []*Field {
	return slices.DeleteFunc(slices.Clone(s.Fields), func(f *Field) bool {
		name := "{" + string(f.Name())
		return strings.Contains(pattern, name+"}") || strings.Contains(pattern, name+"=")
	})
}
