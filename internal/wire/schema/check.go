package schema

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The limits on the work of one check. Past them the datum is allowed, and left for its server to validate.
const (
	maxSteps      = 4 << 20
	maxCheckDepth = 256
)

// A fault is what is wrong with a part of a datum.
type fault struct {
	at      []string // innermost first
	problem string
	// types are the allowed types, if the fault is that the part has the wrong one.
	types []string
}

func faultf(format string, args ...any) *fault { return &fault{problem: fmt.Sprintf(format, args...)} }

func (f *fault) under(step string) *fault {
	f.at = append(f.at, step)
	return f
}

// Check returns a BAD_REQUEST that names the part of an argument which a schema does not allow.
func (t Table) Check(id ID, d *Datum) error { return t.CheckAt("", id, d) }

// CheckAt is [Table.Check] for a member of an argument.
func (t Table) CheckAt(member string, id ID, d *Datum) error {
	f := (&checker{table: t}).check(id, d, false, 0)
	if f == nil {
		return nil
	}
	slices.Reverse(f.at)
	at := naming.Clip(strings.TrimPrefix(member+strings.Join(f.at, ""), "."), 300)
	return errs.BadRequest.Errorf("%s %s", cmp.Or(at, "the argument"), f.problem).With("parameter", at)
}

type checker struct {
	table    Table
	steps    int
	patterns map[string]pattern
	// composed has, for each object that is being checked against several schemas at once, the one that joins them.
	composed map[*Datum]ID
}

// declared reports whether any of the schemas that an object is being checked against has a property, and whether one
// says that it is only in responses. Documents close each part of an allOf, and mean the whole.
func (c *checker) declared(s *Schema, d *Datum, name string) (declared, readOnly bool) {
	for _, part := range append(slices.Collect(c.table.parts(c.composed[d], true)), s) {
		c.steps += 1 + len(part.Properties)/16
		id, has := part.Property(name)
		declared = declared || has || slices.Contains(part.Required, name)
		for property := range c.table.Parts(id) {
			readOnly = readOnly || property.ReadOnly
		}
	}
	return declared, readOnly
}

func (c *checker) check(id ID, d *Datum, textual bool, depth int) *fault {
	s := c.table.At(id)
	c.steps += 1 + len(s.Enum)
	if id == 0 || c.steps > maxSteps || depth > maxCheckDepth {
		return nil
	}
	textual = textual || s.Textual
	if d.Kind == Null && (s.Nullable || textual) {
		return nil
	}
	if s.Binary && len(s.Types) < 2 && d.Kind != Array {
		return nil // A file has several forms, which the code that sends it checks.
	}
	if len(s.Types) > 0 && !slices.ContainsFunc(s.Types, func(t string) bool { return hasType(d, t, textual) }) {
		return wrongType(s.Types, d)
	}
	if len(s.Enum) > 0 && !d.Nests() && !slices.ContainsFunc(s.Enum, func(v value.Value) bool { return equals(d, v, textual || len(s.Types) == 1) }) {
		return faultf("must be one of %s", naming.Clip(strings.Trim(string(value.Array(s.Enum...)), "[]"), 300))
	}
	if _, within := c.composed[d]; !within && d.Kind == Object && len(s.AllOf)+min(len(s.AnyOf), 1)+min(len(s.Properties), 1) > 1 {
		if c.composed == nil {
			c.composed = map[*Datum]ID{}
		}
		c.composed[d] = id
		defer delete(c.composed, d)
	}
	var f *fault
	switch {
	case d.Kind == Object:
		f = c.object(s, d, textual, depth)
	case d.Kind == Array:
		f = c.array(s, d, textual, depth)
	case textual && slices.Contains(s.Types, Array):
		f = c.check(s.Items, d, textual, depth+1) // It is a list of one.
	default:
		f = c.scalar(s, d, textual)
	}
	for i := 0; f == nil && i < len(s.AllOf); i++ {
		f = c.check(s.AllOf[i], d, textual, depth+1)
	}
	if f == nil && len(s.AnyOf) > 0 {
		f = c.anyOf(s.AnyOf, d, textual, depth)
	}
	return f
}

func hasType(d *Datum, t string, textual bool) bool {
	scalar := textual && !d.Nests()
	switch t {
	case "integer", Number:
		n, err := strconv.ParseFloat(d.Text, 64)
		return (d.Kind == Number || scalar && err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)) && (t == Number || n == math.Trunc(n))
	case Boolean:
		return d.Kind == Boolean || scalar && (d.Text == "true" || d.Text == "false")
	case String:
		return d.Kind == String || d.Kind == Bytes || scalar
	case Array:
		return d.Kind == Array || scalar
	case Object, Null:
		return d.Kind == t
	}
	return true
}

func article(kind string) string {
	switch kind {
	case Null, Bytes:
		return kind
	case Array, Object, "integer":
		return "an " + kind
	}
	return "a " + kind
}

func wrongType(types []string, d *Datum) *fault {
	var names []string
	for _, t := range types {
		if !slices.Contains(names, article(t)) {
			names = append(names, article(t))
		}
	}
	return &fault{problem: fmt.Sprintf("must be %.200s, and is %s", strings.Join(names, " or "), article(d.Kind)), types: types}
}

func equals(d *Datum, allowed value.Value, textual bool) bool {
	text := string(allowed)
	if allowed.IsString() {
		return (textual || d.Kind == String) && allowed.Decode(&text) == nil && text == d.Text
	}
	a, errA := strconv.ParseFloat(text, 64)
	b, errB := strconv.ParseFloat(d.Text, 64)
	return (textual || d.Kind != String) && (text == d.Text || errA == nil && errB == nil && a == b)
}

func (c *checker) scalar(s *Schema, d *Datum, textual bool) *fault {
	if n, err := strconv.ParseFloat(d.Text, 64); err == nil && (d.Kind == Number || textual) {
		switch {
		case s.Min != nil && n < *s.Min:
			return faultf("must be at least %v", *s.Min)
		case s.Max != nil && n > *s.Max:
			return faultf("must be at most %v", *s.Max)
		}
	}
	if d.Kind != String {
		return nil
	}
	c.steps += len(d.Text) / 64
	switch length := uint64(utf8.RuneCountInString(d.Text)); { //nolint:gosec // A count.
	case length < s.MinLength:
		return faultf("must have at least %d characters", s.MinLength)
	case s.MaxLength != nil && length > *s.MaxLength:
		return faultf("must have at most %d characters", *s.MaxLength)
	}
	if s.Pattern != "" && !c.mayMatch(s.Pattern, d.Text) {
		return faultf("must match %.200s", s.Pattern)
	}
	return nil
}

func (c *checker) array(s *Schema, d *Datum, textual bool, depth int) *fault {
	switch length := uint64(len(d.Items)); {
	case length < s.MinItems:
		return faultf("must have at least %d items", s.MinItems)
	case s.MaxItems != nil && length > *s.MaxItems:
		return faultf("must have at most %d items", *s.MaxItems)
	}
	for i := 0; i < len(d.Items) && c.steps <= maxSteps; i++ {
		if f := c.check(s.Items, d.Items[i], textual, depth+1); f != nil {
			return f.under(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}

func (c *checker) object(s *Schema, d *Datum, textual bool, depth int) *fault {
	c.steps += (len(d.Keys) + 1) * (len(s.Properties) + len(s.Required)) / 16
	if c.steps > maxSteps {
		return nil
	}
	for i, key := range d.Keys {
		id, declared := s.Property(key)
		if !declared && s.Closed && c.steps <= maxSteps {
			if elsewhere, _ := c.declared(s, d, key); elsewhere {
				continue
			}
			names := make([]string, len(s.Properties))
			for i, p := range s.Properties {
				names[i] = p.Name
			}
			return faultf("is unknown; there may be %s", naming.Clip(cmp.Or(strings.Join(names, ", "), "nothing here"), 400)).under("." + key)
		}
		if f := c.check(id, d.Items[i], textual, depth+1); f != nil {
			return f.under("." + key)
		}
	}
	for _, key := range s.Required {
		if id, _ := s.Property(key); (d.Get(key) == nil || textual && d.Get(key).Absent()) && c.steps <= maxSteps {
			if _, readOnly := c.declared(s, d, key); readOnly {
				continue
			}
			// Name what is missing within it, if something is.
			f := c.check(id, &Datum{Kind: Object}, textual, depth+1)
			if f == nil || len(f.at) == 0 {
				f = faultf("is required")
			}
			return f.under("." + key)
		}
	}
	return nil
}

// anyOf returns nil if any choice allows d, and otherwise the fault that lies deepest in d.
func (c *checker) anyOf(choices []ID, d *Datum, textual bool, depth int) (nearest *fault) {
	var types []string
	for _, id := range choices {
		switch f := c.check(id, d, textual, depth+1); {
		case f == nil:
			return nil
		case len(f.at) == 0 && f.types != nil:
			types = append(types, f.types...)
		case nearest == nil || len(f.at) > len(nearest.at):
			nearest = f
		}
	}
	if nearest == nil {
		return wrongType(types[:min(len(types), 64)], d)
	}
	return nearest
}
