// Package setupfile is the format of itx.yaml: its shapes, and reading, checking and writing it.
//
// format.go says what the file may have. The checker, the JSON Schema for editors and the export all follow from it.
package setupfile

import (
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/value"
)

// An Object is a checked mapping. Its values are strings, booleans, paths ([]string), lists ([]any), Objects, and
// numbers and free JSON, which are each a [value.Value] so that they keep their digits.
type Object map[string]any

// Text returns a field that is a string, or "".
func (o Object) Text(field string) string { text, _ := o[field].(string); return text }

// Path returns a field that is a path, or nil.
func (o Object) Path(field string) []string { path, _ := o[field].([]string); return path }

// List returns a field that is a list, or nil.
func (o Object) List(field string) []any { list, _ := o[field].([]any); return list }

// Object returns a field that is a mapping, or nil.
func (o Object) Object(field string) Object { inner, _ := o[field].(Object); return inner }

// Same reports whether two checked values are equal.
func Same(a, b any) bool { return value.Of(a) == value.Of(b) }

type form int

const (
	textForm form = iota
	numberForm
	integerForm
	booleanForm
	durationForm // in the API, milliseconds under the field's name and "Ms"
	pathForm     // dotted, or a list
	jsonForm
	listForm
	mapForm
	objectForm
)

// A Shape says what one value of the file may be.
type Shape struct {
	form form
	doc  string
	// def names a shape that the schema defines once and refers to.
	def string

	fields []field
	// key and item are those of a map. A list has only item.
	key, item *Shape
	enum      []string
	// oneOf has fields of which an object has exactly one.
	oneOf []string
	// unset is the value that is the same as leaving the field out.
	unset    any
	required bool
	nullable bool
	// keepEmpty says that an empty value is not the same as none.
	keepEmpty bool
	// verbatim says that it is code or a document, in which "${" is not a variable.
	verbatim bool
	// orTrue says that an object may be given as true, which stands for an empty one.
	orTrue bool
	// check gets the checked value. Its errors must not quote one that could be a key.
	check func(any) error
	// load is set on the name of a file, and returns the fields that take its place.
	load func(files Files, name string, beside Object) (Object, error)
}

type field struct {
	name string
	*Shape
}

func text(doc string) *Shape     { return &Shape{form: textForm, doc: doc} }
func number(doc string) *Shape   { return &Shape{form: numberForm, doc: doc} }
func integer(doc string) *Shape  { return &Shape{form: integerForm, doc: doc} }
func boolean(doc string) *Shape  { return &Shape{form: booleanForm, doc: doc} }
func flag(doc string) *Shape     { return boolean(doc).or(false) }
func duration(doc string) *Shape { return &Shape{form: durationForm, doc: doc} }
func path(doc string) *Shape     { return &Shape{form: pathForm, doc: doc} }
func anyJSON(doc string) *Shape  { return &Shape{form: jsonForm, doc: doc} }
func texts(doc string) *Shape    { return listOf(text(""), doc) }

func choice(doc string, options ...string) *Shape {
	return &Shape{form: textForm, doc: doc, enum: options}
}

func listOf(item *Shape, doc string) *Shape { return &Shape{form: listForm, item: item, doc: doc} }

func mapOf(key, item *Shape, doc string) *Shape {
	return &Shape{form: mapForm, key: key, item: item, doc: doc}
}

func object(doc string, fields ...field) *Shape {
	return &Shape{form: objectForm, doc: doc, fields: fields}
}

func (s *Shape) must() *Shape                       { s.required = true; return s }
func (s *Shape) or(unset any) *Shape                { s.unset = unset; return s }
func (s *Shape) evenEmpty() *Shape                  { s.keepEmpty = true; return s }
func (s *Shape) asWritten() *Shape                  { s.verbatim = true; return s }
func (s *Shape) checked(by func(any) error) *Shape  { s.check = by; return s }
func (s *Shape) exactlyOne(fields ...string) *Shape { s.oneOf = fields; return s }

// Field returns the shape of one of an object's fields, or nil.
func (s *Shape) Field(name string) *Shape {
	if i := slices.IndexFunc(s.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return s.fields[i].Shape
	}
	return nil
}

// Item returns the shape of each value of a list or a map. Any other shape is its own.
func (s *Shape) Item() *Shape {
	if s.item != nil {
		return s.item
	}
	return s
}

// Blame returns the field of an object that a message of the API's starts with, as in "limit.sum: …", and the rest.
func (s *Shape) Blame(message string) (at Place, rest string) {
	first, rest, _ := strings.Cut(message, " ")
	for name := range strings.SplitSeq(strings.TrimSuffix(first, ":"), ".") {
		name, _, _ = strings.Cut(name, "[")
		if s.Field(name) == nil {
			name = strings.TrimSuffix(name, "Ms")
		}
		if s = s.Field(name); s == nil {
			break
		}
		at = at.Field(name)
	}
	if at == nil || !strings.HasSuffix(first, ":") {
		return at, message
	}
	return at, rest
}

// IsList reports whether it is a list.
func (s *Shape) IsList() bool { return s.form == listForm }

// IsMap reports whether it is a mapping whose keys are the user's.
func (s *Shape) IsMap() bool { return s.form == mapForm }

func (s *Shape) fieldNames() (names []string) {
	for _, f := range s.fields {
		names = append(names, f.name)
	}
	return names
}
