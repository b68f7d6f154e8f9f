// Package schema is the part of JSON Schema that a client needs: enough to show a signature in TypeScript, and
// to tell a caller which argument is wrong.
//
// Published schemas are often stricter than their servers, so anything uncertain is allowed: `oneOf` is read as `anyOf`,
// and `format`, `not` and the conditionals are not read at all.
package schema

import (
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/itx/itx/internal/wire/value"
)

// An ID names a schema of a [Table]. The zero ID allows anything.
type ID int

// A Table has schemas that refer to each other, perhaps in cycles.
type Table []*Schema

// A Schema says what a datum may be.
type Schema struct {
	Description string   `json:"-"`
	Types       []string `json:"types,omitzero"`
	Nullable    bool     `json:"nullable,omitzero"`
	// Binary says that a string stands for a file's content.
	Binary bool `json:"binary,omitzero"`
	// Textual says that the value and its parts are sent as text, so 7 and "7" are the same, and null counts as absent.
	Textual bool `json:"textual,omitzero"`
	// ReadOnly says that it is only in responses.
	ReadOnly bool          `json:"readOnly,omitzero"`
	Enum     []value.Value `json:"enum,omitzero"`

	Min       *float64 `json:"min,omitzero"`
	Max       *float64 `json:"max,omitzero"`
	MinLength uint64   `json:"minLength,omitzero"`
	MaxLength *uint64  `json:"maxLength,omitzero"`
	Pattern   string   `json:"pattern,omitzero"`

	Items    ID      `json:"items,omitzero"`
	MinItems uint64  `json:"minItems,omitzero"`
	MaxItems *uint64 `json:"maxItems,omitzero"`

	Properties []Property `json:"properties,omitzero"`
	Required   []string   `json:"required,omitzero"`
	// Others is the schema of the members that are not among the properties. If it is Closed, there may be none.
	Others ID   `json:"others,omitzero"`
	Closed bool `json:"closed,omitzero"`

	AllOf []ID `json:"allOf,omitzero"`
	AnyOf []ID `json:"anyOf,omitzero"`
}

// maxTypes is how many types JSON Schema has.
const maxTypes = 7

// Types returns names for [Schema.Types]. A list with more names than JSON Schema has types is ignored.
func Types(names []string) []string {
	if len(names) > maxTypes {
		return nil
	}
	return names
}

// A Property is a member of an object.
type Property struct {
	Name string `json:"name"`
	ID   ID     `json:"id"`
	// Description, if set, replaces the schema's.
	Description string `json:"-"`
}

// Add puts a schema in the table. It may be filled in afterwards.
func (t *Table) Add(s *Schema) ID {
	*t = append(*t, s)
	return ID(len(*t))
}

// At returns the schema with an id.
func (t Table) At(id ID) *Schema {
	if id == 0 {
		return new(Schema)
	}
	return t[id-1]
}

// Property returns the schema of an object's member, and whether it is among the properties.
func (s *Schema) Property(name string) (ID, bool) {
	if i := slices.IndexFunc(s.Properties, func(p Property) bool { return p.Name == name }); i >= 0 {
		return s.Properties[i].ID, true
	}
	return s.Others, false
}

// maxComposed bounds how many parts of one schema are looked through.
const maxComposed = 64

// Parts yields a schema, and those that it is made of by allOf.
func (t Table) Parts(id ID) iter.Seq[*Schema] { return t.parts(id, false) }

// parts is [Table.Parts], and with choices also follows anyOf.
func (t Table) parts(id ID, choices bool) iter.Seq[*Schema] {
	return func(yield func(*Schema) bool) {
		for i, ids := 0, []ID{id}; i < min(len(ids), maxComposed) && yield(t.At(ids[i])); i++ {
			s := t.At(ids[i])
			if ids = append(ids, s.AllOf[:min(len(s.AllOf), maxComposed)]...); choices {
				ids = append(ids, s.AnyOf[:min(len(s.AnyOf), maxComposed)]...)
			}
		}
	}
}

// maxNesting bounds how deep a JSON Schema is read. What lies deeper allows anything.
const maxNesting = 256

// Read adds a JSON Schema, which may refer to its own parts.
func (t *Table) Read(root *Datum) ID {
	return (&reader{table: t, root: root, ids: map[*Datum]ID{}, members: map[*Datum]map[string]*Datum{}}).read(root, 0)
}

type reader struct {
	table *Table
	root  *Datum
	ids   map[*Datum]ID
	// members indexes each array and object that a $ref has passed through.
	members map[*Datum]map[string]*Datum
}

func (r *reader) read(d *Datum, depth int) ID {
	if id, known := r.ids[d]; known || d == nil || d.Kind != Object || depth > maxNesting {
		return id
	}
	s := &Schema{
		Description: d.Get("description").Str(), Nullable: d.Get("nullable").IsTrue(), Pattern: d.Get("pattern").Str(),
		Min: number(d.Get("minimum")), Max: number(d.Get("maximum")), MaxLength: count(d.Get("maxLength")), MaxItems: count(d.Get("maxItems")),
	}
	id := r.table.Add(s)
	r.ids[d] = id
	each := func(key string) (ids []ID) {
		for _, item := range d.Get(key).List() {
			ids = append(ids, r.read(item, depth+1))
		}
		return ids
	}
	s.Types, s.Required = Types(strs(d.Get("type"))), strs(d.Get("required"))
	if n := count(d.Get("minLength")); n != nil {
		s.MinLength = *n
	}
	if n := count(d.Get("minItems")); n != nil {
		s.MinItems = *n
	}
	for _, item := range append(slices.Clip(d.Get("enum").List()), d.Get("const")) {
		if item != nil {
			s.Enum = append(s.Enum, item.JSON())
		}
	}
	if d.Get("prefixItems") == nil {
		s.Items = r.read(d.Get("items"), depth+1)
	}
	if properties := d.Get("properties"); properties != nil && properties.Kind == Object {
		for i, property := range each("properties") {
			s.Properties = append(s.Properties, Property{Name: properties.Keys[i], ID: property})
		}
	}
	if others := d.Get("additionalProperties"); others != nil && d.Get("patternProperties") == nil {
		s.Others, s.Closed = r.read(others, depth+1), others.Text == "false"
	}
	s.AllOf, s.AnyOf = each("allOf"), append(each("anyOf"), each("oneOf")...)
	if target := r.read(r.find(d.Get("$ref").Str()), depth+1); target != 0 {
		s.AllOf = append(s.AllOf, target)
	}
	return id
}

// find returns what a reference within the schema points to, or nil.
func (r *reader) find(ref string) *Datum {
	tokens, ok := Pointer(ref)
	if !ok {
		return nil
	}
	d := r.root
	for _, token := range tokens {
		if r.members[d] == nil {
			r.members[d] = map[string]*Datum{}
			for i, item := range d.List() {
				if d.Kind == Object {
					r.members[d][d.Keys[i]] = item
				} else {
					r.members[d][strconv.Itoa(i)] = item
				}
			}
		}
		d = r.members[d][token]
	}
	return d
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// Pointer returns the keys that a reference such as "#/a/b" follows, and false if it is of another kind.
func Pointer(ref string) (tokens []string, ok bool) {
	if ref != "#" && !strings.HasPrefix(ref, "#/") {
		return nil, false
	}
	if unescaped, err := url.PathUnescape(ref); err == nil {
		ref = unescaped
	}
	for _, token := range strings.Split(ref, "/")[1:] {
		tokens = append(tokens, pointerEscapes.Replace(token))
	}
	return tokens, true
}

// strs returns the strings in a list, or a lone string as a list of one.
func strs(d *Datum) (texts []string) {
	for _, item := range append(slices.Clip(d.List()), d) {
		if text := item.Str(); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func number(d *Datum) *float64 {
	if d == nil || d.Kind != Number {
		return nil
	}
	n, err := strconv.ParseFloat(d.Text, 64)
	if err != nil {
		return nil
	}
	return &n
}

func count(d *Datum) *uint64 {
	if n := number(d); n != nil && *n >= 0 && *n < 1<<53 {
		return new(uint64(*n))
	}
	return nil
}
