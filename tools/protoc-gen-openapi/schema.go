package main

import (
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/itx/itx/internal/wire/apijson"
)

func ref(name string) object { return object{"$ref": "#/components/schemas/" + name} }

// describe gives into the comment of a part of a proto, if it has one.
func describe(part protoreflect.Descriptor, into object) object {
	comment := part.ParentFile().SourceLocations().ByDescriptor(part).LeadingComments
	if text := strings.TrimSpace(strings.ReplaceAll(comment, "\n ", "\n")); text != "" {
		into["description"] = text
	}
	return into
}

func (d document) message(m protoreflect.MessageDescriptor) object {
	shape, name := apijson.ShapeOf(m), string(m.FullName())
	switch {
	case shape.Time:
		return object{"type": "string", "format": "date-time"}
	case shape.Items != nil:
		return d.field(shape.Items)
	case d.schemas[name] == nil:
		d.schemas[name] = object{} // A message may hold itself.
		d.schemas[name] = describe(m, d.object(shape.Fields))
	}
	return ref(name)
}

func (d document) object(fields []*apijson.Field) object {
	properties, required := object{}, []string{}
	for _, f := range fields {
		properties[f.JSONName()] = describe(f.FieldDescriptor, d.field(f))
		if r := rules(f); r.GetRequired() || r.GetRepeated().GetMinItems() > 0 || r.GetString().GetMinBytes() > 0 {
			required = append(required, f.JSONName())
		}
	}
	schema := object{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func rules(f *apijson.Field) *validate.FieldRules {
	return proto.GetExtension(f.Options(), validate.E_Field).(*validate.FieldRules)
}

func (d document) field(f *apijson.Field) object {
	if f.IsList() {
		return object{"type": "array", "items": d.single(f)}
	}
	return d.single(f)
}

func (d document) single(f *apijson.Field) object {
	switch kind := f.Kind(); {
	case f.Plain:
		return object{"title": "Any JSON"}
	case f.Raw:
		return object{"title": `Any JSON, in which an object with the key "$itx" stands for what JSON lacks`}
	case kind == protoreflect.MessageKind:
		return d.message(f.Message())
	case kind == protoreflect.BoolKind:
		return object{"type": "boolean"}
	case kind == protoreflect.BytesKind:
		return object{"type": "string", "contentEncoding": "base64"}
	case kind != protoreflect.StringKind:
		return object{"type": "integer", "format": kind.String()}
	case len(rules(f).GetString().GetIn()) > 0:
		return object{"type": "string", "enum": rules(f).GetString().GetIn()}
	}
	return object{"type": "string"}
}
