package openapi

import (
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"

	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

// schemas puts a document's schemas in a table, each once.
type schemas struct {
	schema.Table
	ids map[*openapi3.Schema]schema.ID
}

func (t *schemas) add(ref *openapi3.SchemaRef) schema.ID {
	if ref == nil || ref.Value == nil {
		return 0
	}
	from := ref.Value
	if id, known := t.ids[from]; known {
		return id
	}
	s := &schema.Schema{
		Description: withoutMarkup(from.Description), Types: schema.Types(from.Type.Slice()), Nullable: from.Nullable || from.Extensions["x-nullable"] == true, ReadOnly: from.ReadOnly,
		Binary: isFile(from), Min: from.Min, Max: from.Max, MinLength: from.MinLength, MaxLength: from.MaxLength, Pattern: from.Pattern,
		MinItems: from.MinItems, MaxItems: from.MaxItems, Required: from.Required,
	}
	id := t.Add(s)
	if t.ids == nil {
		t.ids = map[*openapi3.Schema]schema.ID{}
	}
	t.ids[from] = id

	allowed := from.Enum
	if from.Const != nil {
		allowed = []any{from.Const}
	}
	for _, item := range allowed {
		if text, err := json.Marshal(item, value.Lenient, json.Deterministic(true)); err == nil {
			s.Enum = append(s.Enum, value.Value(text))
		}
	}
	s.Items = t.add(from.Items)
	for _, name := range slices.Sorted(maps.Keys(from.Properties)) {
		s.Properties = append(s.Properties, schema.Property{Name: name, ID: t.add(from.Properties[name])})
	}
	others := from.AdditionalProperties
	s.Others, s.Closed = t.add(others.Schema), others.Has != nil && !*others.Has
	for _, part := range from.AllOf {
		s.AllOf = append(s.AllOf, t.add(part))
	}
	for _, choice := range from.AnyOf {
		s.AnyOf = append(s.AnyOf, t.add(choice))
	}
	return id
}

func isFile(s *openapi3.Schema) bool {
	return s.Format == "binary" && !s.Type.Is(schema.Array) || s.Type.Is("file") || s.ContentMediaType != "" && s.ContentEncoding == "" && !isJSON(s.ContentMediaType)
}

// fieldsOf returns the properties of an object, with those of what it is made of.
func fieldsOf(ref *openapi3.SchemaRef, fields map[string]*openapi3.Schema, seen map[*openapi3.Schema]bool) map[string]*openapi3.Schema {
	if ref == nil || ref.Value == nil || seen[ref.Value] || len(seen) > 100 {
		return fields
	}
	seen[ref.Value] = true
	for _, part := range slices.Concat(ref.Value.AllOf, ref.Value.AnyOf) {
		fieldsOf(part, fields, seen)
	}
	for name, property := range ref.Value.Properties {
		if property != nil && property.Value != nil {
			fields[name] = property.Value
		}
	}
	return fields
}
