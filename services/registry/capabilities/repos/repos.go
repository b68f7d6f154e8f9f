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
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/auth"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/ident"
	"github.com/itx/itx/internal/paging"
	"github.com/itx/itx/internal/processor"
	"github.com/itx/itx/internal/resident"
	"github.com/itx/itx/internal/shard"
	"github.com/itx/itx/internal/streampath"
	"github.com/itx/itx/internal/value"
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
	host      capability.Host
	registry  registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
	resident  *resident.Cache[shard.Key, repo]
	pinned    *resident.Memo[pin, string]
	unpacking *semaphore.Weighted
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, host capability.Host) *Repos {
	return &Repos{
		host: host, registry: registryv1.NewRegistryServiceClient(conn), authority: registryv1.NewAuthorityServiceClient(conn),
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
	case len(path) > 0 && !slices.Contains([]string{"get", "create", "list", "delete"}, path[0]):
		return path[0], path[1:], true
	}
	return "", nil, false
}

// A ref is the argument of `get` and of `delete`.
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
		return capability.Methods{"get": c.get, "create": c.create, "list": c.list, "delete": c.delete}.Call(ctx, call)
	}
	caller := auth.From(ctx)
	r, err := rs.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return "", err
	}
	return r.methods().Call(ctx, capability.Call{Self: call.Self.At(name), Path: rest, Args: call.Args})
}

// A collection is the methods of `repos` itself.
type collection struct {
	*Repos
	self value.Handle
}

func (c collection) get(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	caller := auth.From(ctx)
	named, err := refOf(capability.Arg(args, 0))
	if err != nil {
		return "", err
	}
	name, here := named.nameFrom(caller.GetOrigin())
	if !here {
		return c.getElsewhere(ctx, named)
	}
	r, err := c.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return "", err
	}
	return c.self.At(r.id()).Value(), nil
}

// getElsewhere returns a handle of another project, whose calls pass that project's guards.
func (c collection) getElsewhere(ctx context.Context, named ref) (value.Value, error) {
	if named.Namespace == ident.Self {
		return "", errs.BadRequest.Errorf(`a repo's namespace is "global", a project's id or slug, or a context's id`)
	}
	reply, err := c.registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: named.Namespace, Path: []string{Name, "get"}, Args: string(value.Array(value.Of(named)))})
	if errs.Is(err, errs.NotFound) {
		return "", notFound(idOf(named.Namespace, named.Slug))
	}
	return value.Value(reply.GetResult()), err
}

func (c collection) create(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	var options struct {
		Slug string `json:"slug"`
	}
	if err := capability.Arg(args, 0).Decode(&options); err != nil {
		return "", errs.From(err).Prefixf("create takes { slug }")
	}
	if err := checkSlug(options.Slug); err != nil {
		return "", err
	}
	caller := auth.From(ctx)
	r, err := c.place(ctx, caller.GetGrant(), on.Ref, options.Slug)
	if err != nil {
		return "", err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.created() != nil {
		return "", errs.Conflict.Errorf("this context has a repo %q already; use repos.get, or choose another slug", r.slug)
	}
	created := &registryv1.RepoCreated{
		Slug: r.slug, Context: on.Ref, Base: r.scope.GetBase(), CreatedAt: timestamppb.Now(),
		Creator: auth.Installed(auth.Author(caller).GetGrant(), r.scope.GetProject()),
	}
	listing := &streamsv1.CommitRequest{Records: []*streamsv1.Record{processor.Record(listKey(r.scope, r.slug), created)}}
	return c.self.At(r.id()).Value(), r.note(ctx, repoCreated, created, listing)
}

// list returns the repos of this context, of those above it that the grant reaches, and of those below it.
func (c collection) list(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	var page struct {
		Limit int32  `json:"limit"`
		After string `json:"after"`
	}
	if err := capability.Arg(args, 0).Decode(&page); err != nil {
		return "", errs.From(err).Prefixf("list takes { limit?, after? }")
	}
	grant, origin := auth.From(ctx).GetGrant(), auth.From(ctx).GetOrigin()
	all, err := c.listed(ctx, grant, origin, auth.Territory(grant))
	if err != nil {
		return "", err
	}
	if !auth.IsConfined(grant) {
		all = append(all, configOf(origin.GetProject()))
	}
	all = slices.DeleteFunc(all, func(r *registryv1.RepoCreated) bool {
		return !slices.Contains(origin.GetLineage(), r.GetContext()) && !streampath.Under(r.GetBase(), origin.GetBase())
	})
	after := slugOf(page.After) + " " + page.After
	if !strings.Contains(page.After, "/") {
		after = page.After + " ~" // After each repo with that slug.
	}
	var infos []value.Value
	order := func(r *registryv1.RepoCreated) string { return r.GetSlug() + " " + idOf(r.GetContext(), r.GetSlug()) }
	for _, r := range paging.Of(all, order, after, page.Limit) {
		info := &registryv1.RepoInfo{Id: idOf(r.GetContext(), r.GetSlug()), Slug: r.GetSlug(), Context: r.GetContext(), CreatedAt: r.GetCreatedAt()}
		infos = append(infos, capability.Result(info, capability.Whole))
	}
	return value.Array(infos...), nil
}

func (c collection) delete(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	caller := auth.From(ctx)
	named, err := refOf(capability.Arg(args, 0))
	if err != nil {
		return "", err
	}
	name, _ := named.nameFrom(caller.GetOrigin())
	r, err := c.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return "", err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	switch created := r.created(); {
	case created == nil:
		return "", notFound(name)
	case r.isConfig():
		return "", errs.BadRequest.Errorf("a project's %q repo cannot be deleted; delete its files", configSlug)
	case !auth.Overrules(caller.GetGrant(), created.GetCreator()):
		return "", errs.Forbidden.Errorf("a wider grant made the repo %q, and only one as wide can delete it", r.slug)
	}
	return "", r.note(ctx, repoDeleted, &registryv1.RepoDeleted{}, &streamsv1.CommitRequest{
		DeleteRecords: []string{listKey(r.scope, r.slug)}, DeleteRecordPrefixes: []string{r.objectPrefix()},
	})
}
