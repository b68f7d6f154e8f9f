// Package repos is the default `repos`, the service that git clients use, and the source of stored code.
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
	"github.com/itx/itx/internal/wire/rpc"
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

// repos is the default.
type repos struct {
	finder   *finder
	registry registryv1.RegistryServiceClient
}

// New returns three ways to the repos of the projects that a replica holds: the default, the sources of stored
// code, and the service for git clients.
func New(conn grpc.ClientConnInterface, contexts capability.Contexts) (capability.Capability, capability.Sources, rpc.Service) {
	f := &finder{contexts, resident.NewCache[shard.Key, repo](idleRepos)}
	service := gitService{finder: f, authority: registryv1.NewAuthorityServiceClient(conn), unpacking: semaphore.NewWeighted(unpackedAtOnce)}
	return repos{f, registryv1.NewRegistryServiceClient(conn)},
		sources{f, resident.NewMemo[pin, string](idleRepos, time.Second)},
		rpc.Service{Desc: &registryv1.GitService_ServiceDesc, Impl: service}
}

// isRef reports whether a segment names a repo, as in ["x", "log"].
func isRef(segment string) bool {
	return !slices.Contains([]string{"get", "create", "list", "delete", "prune"}, segment)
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
	return idOf(r.Namespace, r.Slug), ident.Parse(r.Namespace).Project() == origin.GetProject()
}

// Canonical implements [capability.Canonicalizer]. A call on a repo is spelled ["get", SLUG, …], whichever
// context has it.
func (repos) Canonical(_ *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	name, rest, ok := capability.SplitRef(path, isRef)
	navigates = len(path) == 1 && path[0] == "get" && len(args) > 0
	if navigates {
		r, err := refOf(args[0])
		name, ok = r.Slug, err == nil
	}
	if !ok {
		return path, false
	}
	return slices.Concat([]string{"get", slugOf(name)}, rest), navigates
}

// Call implements [capability.Capability].
func (rs repos) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	name, rest, ok := capability.SplitRef(call.Path, isRef)
	if !ok || len(call.Path) == 1 && !strings.Contains(name, "/") {
		c := collection{rs.finder, rs.registry, call.Self}
		return capability.Methods{"get": c.get, "create": c.create, "list": c.list, "delete": c.delete, "prune": c.prune}.Call(ctx, call)
	}
	caller := auth.From(ctx)
	r, err := rs.finder.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return "", err
	}
	return r.methods().Call(ctx, capability.Call{Self: call.Self.At(name), Path: rest, Args: call.Args})
}
