package answer

import (
	"errors"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A stepCounter ends a validation with a panic after maxSteps. The library has no such limit, but it checks a
// schema's format before it applies any subschema, so the count is kept there.
type stepCounter struct {
	seen  map[*jsonschema.Schema]bool
	steps int
}

// watch counts each use of a schema and of all that it leads to.
func (c *stepCounter) watch(s *jsonschema.Schema) error {
	if s == nil || c.seen[s] {
		return nil
	}
	if s.DynamicRef != nil {
		return errors.New("$dynamicRef is not supported; use $ref")
	}
	c.seen[s] = true
	format := s.Format
	if format == nil || format.Name == "regex" { // The library checks this one itself, and would not call the counter.
		format = &jsonschema.Format{Validate: func(any) error { return nil }}
	}
	s.Format = &jsonschema.Format{Name: format.Name, Validate: func(v any) error {
		c.steps++
		if c.steps > maxSteps {
			panic(errTooCostly)
		}
		return format.Validate(v)
	}}
	for _, part := range partsOf(s) {
		if err := c.watch(part); err != nil {
			return err
		}
	}
	return nil
}

func partsOf(s *jsonschema.Schema) []*jsonschema.Schema {
	parts := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, []*jsonschema.Schema{
		s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.PropertyNames, s.UnevaluatedProperties, s.Contains, s.Items2020, s.UnevaluatedItems,
	})
	parts = slices.AppendSeq(slices.AppendSeq(slices.AppendSeq(parts, maps.Values(s.Properties)), maps.Values(s.PatternProperties)), maps.Values(s.DependentSchemas))
	for _, other := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch other := other.(type) {
		case *jsonschema.Schema:
			parts = append(parts, other)
		case []*jsonschema.Schema:
			parts = append(parts, other...)
		}
	}
	return parts
}
