package capability

import (
	"context"
	"strings"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

// A Reader is a default whose target may read a call's arguments in more than one way.
type Reader interface {
	// Read returns the arguments in their canonical form, and each reading of them as a plain JSON array. A gate's
	// condition holds if it holds of any reading.
	Read(ctx context.Context, args []value.Value) (canonical, readings []value.Value, err error)
}

// A SideEffect is another operation that a call has the effect of, so that the call must pass its gates too.
type SideEffect struct {
	Path []string
	// Within is how many of the path's first segments may be gated as a whole without covering the call.
	Within int
	// Later says that it happens after the call has returned, when no gate could hold or count it.
	Later bool
}

// An Effector is a default or a domain object, some of whose operations have the effect of others.
type Effector interface {
	// SideEffects takes the canonical remainder of a call from origin, and returns whole paths.
	SideEffects(origin *itxv1.Scope, path []string) []SideEffect
}

// A Lister is a default that knows its methods, so that a gate on a misspelt one can be refused.
type Lister interface {
	// MethodsAt returns the methods among which the canonical remainder of a path is looked for, and what is looked
	// for. They are nil if any path may be answered.
	MethodsAt(path []string) (methods Methods, rest []string)
}

// MethodsAt implements [Lister].
func (m Methods) MethodsAt(path []string) (Methods, []string) { return m, path }

// CheckPath returns an error that names the nearest method, unless one is at a path or, with under, below it.
// self is the path of the capability that has the methods.
func (m Methods) CheckPath(self, path []string, under bool) error {
	wanted := strings.Join(path, ".")
	for name := range m {
		if name == wanted || under && (wanted == "" || strings.HasPrefix(name, wanted+".")) {
			return nil
		}
	}
	_, err := m.On(context.Background(), Target{}, Call{Self: value.Handle{Path: self}, Path: path}) // It has no method to call.
	return err
}

// CheckField returns an error that names the nearest field, if a schema lists the fields of an object on the way along
// a path of keys and indexes, and the path's is not among them.
func CheckField(table schema.Table, id schema.ID, path []string) error {
	at := []schema.ID{id}
	for _, key := range path {
		var next []schema.ID
		var names []string
		for seen := map[schema.ID]bool{}; len(at) > 0; at = at[1:] {
			if seen[at[0]] {
				continue
			}
			seen[at[0]] = true
			s := table.At(at[0])
			if property, listed := s.Property(key); listed || property != 0 {
				next = append(next, property)
			}
			if s.Items != 0 && strings.Trim(key, "0123456789") == "" {
				next = append(next, s.Items)
			}
			for _, property := range s.Properties {
				names = append(names, property.Name)
			}
			at = append(append(at, s.AllOf...), s.AnyOf...)
		}
		if at = next; len(next) > 0 || len(names) == 0 {
			continue
		}
		if nearest := naming.Nearest(names, key); nearest != "" {
			return errs.BadRequest.Errorf("the argument has no field %.80q; did you mean %q?", key, nearest)
		}
		return errs.BadRequest.Errorf("the argument has no field %.80q; it has %.300s", key, strings.Join(names, ", "))
	}
	return nil
}

// NoGuard is the error for an id or a key that names none of a context's guards.
func NoGuard(idOrKey string) error {
	return errs.NotFound.Errorf("this context has no guard with the id or the key %.80q; guards.list() shows those that it has", idOrKey)
}
