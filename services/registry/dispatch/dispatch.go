// Package dispatch decides what happens to a call: its canonical form, the guards that it meets, the entry that
// answers it, and where an alias leads. It also decides who may change an entry or a guard.
//
// It is pure. It does no I/O, reads no clock and takes no lock: it sees state only through a [Context] and the
// functions in [Rules]. Package calls carries out what it decides.
package dispatch

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// A Context is one link in a chain of contexts. What its methods return must not change afterwards.
type Context interface {
	Scope() *itxv1.Scope
	Created() *registryv1.ContextCreated
	// Parent returns nil for a project.
	Parent() Context
	Guards() []*registryv1.GuardInstalled
	// Entries returns the context's own entries, in the order of their paths.
	Entries() []*registryv1.Provision
	// Mounts returns those of the entries that [IsMount] accepts.
	Mounts() []*registryv1.Provision
	// Prefixes returns what [Prefixes] finds among the context's own entries.
	Prefixes(key string) []*registryv1.Provision
}

// Rules applies the rules of dispatch to the contexts of one deployment.
type Rules struct {
	// Set has the defaults, which every chain ends in.
	Set *capability.Set
	// Resolve returns the context that a ref names, or NOT_FOUND unless the grant reaches it.
	Resolve func(ctx context.Context, grant *itxv1.Grant, ref string) (Context, error)
	// Catalog returns the members of an entry that lists them.
	Catalog func(ctx context.Context, home Context, entry *registryv1.Provision) (*catalog.Catalog, error)
	// Compile returns a gate's condition, whose one variable is "args". CompileSum returns the sum of its limit.
	Compile, CompileSum func(source string) (*condition.Condition, error)
	Memory              Memory
}

// IsMount reports whether an entry is a mount or an alias, or lists its members.
func IsMount(entry *registryv1.Provision) bool {
	p := entry.GetProvided()
	return p.GetCatalog() != "" || p.GetLoopback() != nil || p.GetAlias() != nil
}

// depth is 1 for a project, 2 for its children, and so on.
func depth(c Context) int { return len(c.Scope().GetLineage()) }

// hasOuterParent reports whether a context sends its misses to another server or to a worker.
func hasOuterParent(c Context) bool {
	return c.Created().GetRemoteParent() != nil || c.Created().GetWorkerParent() != nil
}
