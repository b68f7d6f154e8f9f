package inspect

import (
	"iter"
	"regexp"
	"slices"
	"strconv"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/schema"
)

const (
	// maxOffered is the most members, and the most fields, in an explanation.
	maxOffered = 200
	// maxVisited bounds the schemas that are looked through for those fields. A schema may contain itself.
	maxVisited = 5000
	// maxFieldDepth is how far below the argument a field may lie.
	maxFieldDepth = 4
)

// fieldsOf returns the fields of some arguments that are not objects, the shallowest first.
func fieldsOf(arguments iter.Seq2[schema.Table, schema.ID]) (fields []*registryv1.ArgumentField) {
	type place struct {
		table      schema.Table
		id         schema.ID
		expression string
		depth      int
	}
	var queue []place
	for table, id := range arguments {
		if queue = append(queue, place{table, id, "args[0]", 0}); len(queue) == maxOffered {
			break
		}
	}
	seen := map[string]bool{}
	for i := 0; i < min(len(queue), maxVisited) && len(fields) < maxOffered; i++ {
		at := queue[i]
		s := at.table.At(at.id)
		parts := slices.Concat(s.AllOf, s.AnyOf)
		if s.ReadOnly || at.depth > maxFieldDepth {
			continue
		}
		if len(s.Properties)+len(parts) == 0 && typeOf(s) != "object" && at.depth > 0 && !seen[at.expression] {
			seen[at.expression] = true
			fields = append(fields, &registryv1.ArgumentField{Expression: at.expression, Type: typeOf(s)})
		}
		if len(queue) > maxVisited {
			continue
		}
		for _, part := range parts {
			queue = append(queue, place{at.table, part, at.expression, at.depth})
		}
		for _, property := range s.Properties {
			queue = append(queue, place{at.table, property.ID, at.expression + selector(property.Name), at.depth + 1})
		}
	}
	return fields
}

func typeOf(s *schema.Schema) string {
	if i := slices.IndexFunc(s.Types, func(name string) bool { return name != "null" }); i >= 0 {
		return s.Types[i]
	}
	return ""
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// selector returns the CEL that selects a key of an object.
func selector(key string) string {
	if identifier.MatchString(key) && !slices.Contains([]string{"in", "true", "false", "null"}, key) {
		return "." + key
	}
	return "[" + strconv.Quote(key) + "]"
}
