// Package repos is the default `repos`, the door that git clients use, and the source of stored code.
//
// A repo belongs to the context that made it. Its refs are the fold of a journal under that context's base, and
// its objects are records of that journal.
package repos

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// Name is the default's name.
const Name = "repos"

const (
	idleRepos = 10_000
	// unpackedAtOnce bounds the pushes that a replica has in memory unpacked.
	unpackedAtOnce = 4
)

// Repos are those of the projects that a replica holds.
type Repos struct {
	contexts  capability.Contexts
	registry  registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
	resident  *resident.Cache[shard.Key, repo]
	pinned    *resident.Memo[pin, string]
	unpacking *semaphore.Weighted
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, contexts capability.Contexts) *Repos {
	return &Repos{
		contexts: contexts, registry: registryv1.NewRegistryServiceClient(conn), authority: registryv1.NewAuthorityServiceClient(conn),
		resident: resident.NewCache[shard.Key, repo](idleRepos), pinned: resident.NewMemo[pin, string](idleRepos, time.Second),
		unpacking: semaphore.NewWeighted(unpackedAtOnce),
	}
}

// split reads the remainder of a call as a repo's name and what is asked of that repo. Both ["x", "log"] and
// ["get", "x", "log"] are that.
func split(path []string) (name string, rest []string, ok bool) {
	switch {
	case len(path) > 1 && path[0] == "get":
		return path[1], path[2:], true
	case len(path) > 0 && !slices.Contains([]string{"get", "create", "list", "delete", "prune"}, path[0]):
		return path[0], path[1:], true
	}
	return "", nil, false
}

// A ref is the argument of `get`, `delete` and `prune`.
type ref struct {
	Namespace string `json:"namespace"`
	Slug      string `json:"slug"`
}

func refOf(arg value.Value) (r ref, err error) {
	if arg.IsObject() {
		err = arg.Decode(&r)
	} else if arg.Decode(&r.Slug) == nil {
		if namespace, slug, ok := strings.Cut(r.Slug, "/"); ok {
			r = ref{namespace, slug}
		}
	}
	if err == nil && r.Slug == "" {
		err = errs.BadRequest.Errorf(`a repo is named by its slug, by its id, or by { namespace, slug }`)
	}
	return r, err
}

// nameFrom returns the name that find takes, or false if the ref is of another project.
func (r ref) nameFrom(origin *itxv1.Scope) (string, bool) {
	if r.Namespace == "" {
		return r.Slug, true
	}
	if r.Namespace == origin.GetSlug() {
		r.Namespace = origin.GetProject()
	}
	project, _ := ident.ProjectOf(r.Namespace)
	return idOf(r.Namespace, r.Slug), project == origin.GetProject()
}

// Canonical implements [capability.Canonicalizer]. What is asked of a repo is ["get", SLUG, …], whichever
// context has it.
func (*Repos) Canonical(_ *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	name, rest, ok := split(path)
	if navigates = len(path) == 1 && path[0] == "get" && len(args) > 0; navigates {
		r, err := refOf(args[0])
		name, ok = r.Slug, err == nil
	}
	if !ok {
		return path, false
	}
	return slices.Concat([]string{"get", slugOf(name)}, rest), navigates
}

// Call implements [capability.Capability].
func (rs *Repos) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	name, rest, ok := split(call.Path)
	if !ok || len(call.Path) == 1 && !strings.Contains(name, "/") {
		c := collection{rs, call.Self}
		return capability.Methods{"get": c.get, "create": c.create, "list": c.list, "delete": c.delete, "prune": c.prune}.Call(ctx, call)
	}
	caller := auth.From(ctx)
	r, err := rs.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return "", err
	}
	return r.methods().Call(ctx, capability.Call{Self: call.Self.At(name), Path: rest, Args: call.Args})
}
