package capability

import (
	"context"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

// Sources has the repos that stored code is built from. It is asked on the holder of their project.
type Sources interface {
	// Resolve returns the full hash of a commit, or for "latest" of the default branch's head, in a repo that
	// the installer reaches. It refuses "latest" on a repo that code with less access can write. It is asked on
	// each call of code at "latest", so it answers from memory, and sees every push that has been acknowledged.
	Resolve(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, repo, commit string) (string, error)

	// ReadFile returns a file of a commit that Resolve gave, or fs.ErrNotExist, also for a folder.
	ReadFile(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, repo, commit, path string) ([]byte, error)
}

// A Set is all the first-party capabilities.
type Set struct {
	Defaults []Default
	// Entrypoints are what platform code can mount, by name.
	Entrypoints map[string]Capability
	Sources
	// Bindings are the operator's resources, and Objects the namespaces of domain objects, by name.
	Bindings map[string]Capability
	Objects  map[string]func(name string) Capability
	// Services are the capabilities' own RPCs. Each request has a `ref`, and is served on that project's holder.
	Services []rpc.Service

	byName map[string]*Default
}

// Index checks that the defaults have distinct and allowed names, and readies [Set.Default]. Call it once the set is complete.
func (s *Set) Index(allowed func(name string) bool) error {
	s.byName = map[string]*Default{}
	for i, d := range s.Defaults {
		if s.byName[d.Name] != nil || !allowed(d.Name) {
			return errs.BadRequest.Errorf("the name %q is taken; a binding can only add to the defaults, so choose another", d.Name)
		}
		s.byName[d.Name] = &s.Defaults[i]
	}
	return nil
}

// Default returns the default with a name, or nil.
func (s *Set) Default(name string) *Default { return s.byName[name] }
