package schema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/itx/itx/internal/names/naming"
)

// The bytes that a signature may spend on its argument and on its result.
const (
	argumentBytes = 4000
	resultBytes   = 900
	// maxChoices is how many values of an enum are spelled out.
	maxChoices = 24
	// maxPairs bounds the comparing of an object's properties with those that it requires.
	maxPairs = 1 << 18
)

// A detail is how much of a schema is shown: how many levels of objects, and how many bytes of each description.
// Below reserve bytes of room, optional members lose their descriptions, so that their names still fit.
type detail struct{ levels, commentBytes, reserve int }

// An argument gives up depth before it gives up descriptions, which say such things as the unit of an amount.
var (
	argumentDetails = []detail{{6, 300, 0}, {4, 300, 0}, {3, 300, 0}, {3, 160, 0}, {2, 300, 0}, {2, 160, 0}, {2, 160, argumentBytes / 3}}
	resultDetails   = []detail{{4, 100, 0}, {4, 0, 0}, {2, 0, 0}, {1, 0, 0}}
)

// Signature returns, in TypeScript, a function that takes one object. result is the type that it promises.
func (t Table) Signature(argument ID, result string) string {
	s, parameter := t.At(argument), "args?: "
	if len(s.Required) > 0 || len(s.AllOf) > 0 {
		parameter = "args: "
	}
	if len(s.Properties)+len(s.AllOf)+len(s.AnyOf) == 0 && s.Others == 0 {
		return "(): Promise<" + result + ">"
	}
	return "(" + parameter + t.typeOf(argument, true, argumentBytes, argumentDetails) + "): Promise<" + result + ">"
}

// Result returns the type of a result, in TypeScript.
func (t Table) Result(id ID) string { return t.typeOf(id, false, resultBytes, resultDetails) }

// typeOf returns the most detailed type that fits in room bytes. If none does, the last is cut short.
func (t Table) typeOf(id ID, request bool, room int, details []detail) (text string) {
	for _, d := range details {
		w := writer{table: t, request: request, room: room}
		text = w.write(id, d)
		if w.room >= 0 {
			break
		}
	}
	if len(text) > 2*room {
		return "any"
	}
	return text
}

type writer struct {
	table   Table
	request bool
	// room is how many bytes are left. Once it is negative, the writer only closes the types that it has begun.
	room int
	open []ID
}

func (w *writer) spend(text string) string {
	w.room -= len(text) + 1
	return text
}

func (w *writer) write(id ID, d detail) string {
	if id == 0 || w.room < 0 || len(w.open) > 24 || slices.Contains(w.open, id) {
		return w.spend("any")
	}
	w.open, w.room = append(w.open, id), w.room-1
	defer func() { w.open = w.open[:len(w.open)-1] }()
	s := w.table.At(id)

	var parts []string
	if own := w.own(s, d); own != "" {
		parts = append(parts, own)
	}
	for _, part := range s.AllOf {
		parts = append(parts, w.write(part, d))
		if w.room < 0 {
			break
		}
	}
	if len(s.AnyOf) > 0 {
		var choices []string
		for _, choice := range s.AnyOf {
			choices = append(choices, w.write(choice, d))
			if choices[len(choices)-1] == "any" {
				break
			}
		}
		parts = append(parts, union(choices))
	}
	parts = slices.DeleteFunc(distinct(parts), func(part string) bool { return part == "any" || part == anyObject && len(parts) > 1 })
	for i := 0; len(parts) > 1 && i < len(parts); i++ {
		parts[i] = grouped(parts[i])
	}
	text := cmp.Or(strings.Join(parts, " & "), "any")
	if s.Nullable && text != "any" {
		text += w.spend(" | null")
	}
	return text
}

const anyObject = "Record<string, any>"

// own returns the type of a schema apart from its allOf and anyOf, or "" if it says nothing.
func (w *writer) own(s *Schema, d detail) string {
	var choices []string
	if len(s.Enum) > 0 && len(s.Enum) <= maxChoices {
		for _, v := range s.Enum {
			choices = append(choices, w.spend(string(v)))
		}
		return union(choices)
	}
	types := s.Types
	switch {
	case s.Binary && w.request:
		return w.spend("Uint8Array | string")
	case s.Binary:
		return w.spend("Uint8Array")
	case len(types) == 0 && (len(s.Properties) > 0 || s.Others != 0):
		types = []string{Object}
	case len(types) == 0 && s.Items != 0:
		types = []string{Array}
	case len(types) == 0:
		return ""
	}
	for _, t := range distinct(types) {
		switch t {
		case Object:
			choices = append(choices, w.object(s, d))
		case Array:
			choices = append(choices, grouped(w.write(s.Items, d))+w.spend("[]"))
		case "integer":
			choices = append(choices, w.spend(Number))
		case Number, String, Boolean, Null:
			choices = append(choices, w.spend(t))
		default:
			return ""
		}
	}
	return union(choices)
}

func (w *writer) object(s *Schema, d detail) string {
	inner := detail{d.levels - 1, d.commentBytes, d.reserve}
	if d.levels <= 0 || len(s.Properties) == 0 && s.Others == 0 || len(s.Properties)*len(s.Required) > maxPairs {
		return w.spend(anyObject)
	}
	if len(s.Properties) == 0 {
		return w.spend("Record<string, ") + w.write(s.Others, inner) + ">"
	}
	var members []string
	// Required properties come first, so that optional ones are cut first.
	for _, required := range []bool{true, false} {
		for _, p := range s.Properties {
			if slices.Contains(s.Required, p.Name) != required || w.request && w.table.At(p.ID).ReadOnly {
				continue
			}
			if w.room < 0 {
				return "{ " + strings.Join(append(members, "[more: string]: any"), "; ") + " }"
			}
			member := naming.Key(p.Name) + "?: "
			if required {
				member = naming.Key(p.Name) + ": "
			}
			if about := cmp.Or(p.Description, w.table.description(p.ID)); d.commentBytes > 0 && strings.TrimSpace(about) != "" && (required || w.room >= d.reserve) {
				member = naming.Comment(about, d.commentBytes) + " " + member
			}
			members = append(members, w.spend(member)+w.write(p.ID, inner))
		}
	}
	return "{ " + strings.Join(members, "; ") + " }"
}

// description returns that of a schema, or else of the first schema that it refers to or is made of.
func (t Table) description(id ID) string {
	const maxHops = 8
	s := t.At(id)
	for hops := 0; s.Description == "" && hops < maxHops && len(s.AllOf)+len(s.AnyOf) > 0; hops++ {
		s = t.At(slices.Concat(s.AllOf[:min(1, len(s.AllOf))], s.AnyOf[:min(1, len(s.AnyOf))])[0])
	}
	return s.Description
}

func distinct(texts []string) (kept []string) {
	seen := map[string]bool{}
	for _, text := range texts {
		if !seen[text] {
			kept, seen[text] = append(kept, text), true
		}
	}
	return kept
}

func union(choices []string) string {
	if slices.Contains(choices, "any") {
		return "any"
	}
	return strings.Join(distinct(choices), " | ")
}

// grouped returns a type that can stand before "[]" or beside "&".
func grouped(text string) string {
	if !strings.ContainsAny(text, "|&") || text[0] == '{' && strings.Index(text, "}") == len(text)-1 {
		return text
	}
	return "(" + text + ")"
}
