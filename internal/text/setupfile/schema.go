package setupfile

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/value"
)

// Schema returns the file's JSON Schema, for editors.
func Schema() string {
	defs := Object{"variable": Object{"type": "string", "pattern": `\$\{`}}
	schema := Project.schema(defs)
	schema["$schema"], schema["title"], schema["definitions"] = "http://json-schema.org/draft-07/schema#", "itx.yaml", defs
	schema["patternProperties"] = Object{"^x-": true}
	text := jsontext.Value(value.Of(schema))
	_ = text.Indent(jsontext.WithIndent("  ")) // It is valid.
	return string(text) + "\n"
}

func definition(name string) Object { return Object{"$ref": "#/definitions/" + name} }

// schema returns a shape's schema, and adds to defs those that it refers to.
func (s *Shape) schema(defs Object) Object {
	if s.def == "" {
		return s.inline(defs)
	}
	if defs[s.def] == nil {
		defs[s.def] = true // It may refer to itself.
		defs[s.def] = s.inline(defs)
	}
	return definition(s.def)
}

func (s *Shape) inline(defs Object) (schema Object) {
	orVariable := func(exact Object) Object { return Object{"anyOf": []Object{exact, definition("variable")}} }
	typed := func(nullable bool, types ...string) Object {
		if nullable {
			types = append(types, "null")
		}
		return Object{"type": types}
	}
	switch s.form {
	case textForm:
		if schema = typed(s.nullable, "string", "number", "boolean"); s.enum != nil {
			schema = orVariable(Object{"enum": s.enum})
		}
	case numberForm:
		schema = orVariable(typed(false, "number"))
	case integerForm:
		schema = orVariable(typed(false, "integer"))
	case booleanForm:
		schema = orVariable(typed(false, "boolean"))
	case durationForm:
		schema = orVariable(Object{"type": "string", "pattern": wholeDuration.String()})
	case pathForm:
		schema = Object{"type": []string{"string", "array"}, "items": text("").schema(defs)}
	case jsonForm:
		schema = Object{}
	case listForm:
		schema = typed(!s.keepEmpty, "array")
		schema["items"] = s.item.schema(defs)
	case mapForm:
		schema = typed(!s.keepEmpty, "object")
		schema["additionalProperties"] = s.item.schema(defs)
	case objectForm:
		if schema = typed(s == Context, "object"); s.orTrue {
			schema = typed(false, "object", "boolean")
		}
		s.describeFields(schema, defs)
	}
	if s.doc != "" {
		schema["description"] = s.doc
	}
	return schema
}

func (s *Shape) describeFields(schema, defs Object) {
	properties := Object{}
	var required []string
	for _, f := range s.fields {
		if properties[f.name] = f.schema(defs); f.required {
			required = append(required, f.name)
		}
	}
	if schema["properties"], schema["additionalProperties"] = properties, false; required != nil {
		schema["required"] = required
	}
	for _, name := range s.oneOf {
		schema["oneOf"] = append(schema.List("oneOf"), Object{"required": []string{name}})
	}
}
