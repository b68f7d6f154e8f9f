package repos

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

// A collection is the methods of `repos` itself.
type collection struct {
	finder   *finder
	registry registryv1.RegistryServiceClient
	self     value.Handle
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
	r, err := c.finder.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return "", err
	}
	return c.self.At(r.id()).Value(), nil
}

// getElsewhere returns a handle of another project, whose calls pass that project's guards.
func (c collection) getElsewhere(ctx context.Context, named ref) (value.Value, error) {
	if ident.Parse(named.Namespace).Kind == ident.KindSelf {
		return "", errs.BadRequest.Errorf(`a repo's namespace is "global", a project's id or slug, or a context's id`)
	}
	// A handle can be passed on, so it must reach no more than its project, whatever the token does.
	if auth.From(ctx).GetOrigin().GetProject() != ident.Global {
		return "", notFound(idOf(named.Namespace, named.Slug))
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
	r, err := c.finder.load(ctx, caller.GetGrant(), on.Ref, options.Slug)
	if err != nil {
		return "", err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.created() != nil {
		return "", errs.Conflict.Errorf("this context has a repo %q already; use repos.get, or choose another slug", r.slug)
	}
	created := &registryv1.RepoCreated{
		Slug: r.slug, Context: on.Ref, Base: r.journal.Scope.GetBase(), CreatedAt: timestamppb.Now(),
		Creator: auth.Installed(auth.Author(caller).GetGrant(), r.journal.Scope.GetProject()),
	}
	listing := &streamsv1.CommitRequest{Records: []*streamsv1.Record{processor.Record(listKey(r.journal.Scope, r.slug), created)}}
	return c.self.At(r.id()).Value(), r.journal.Commit(ctx, repoCreated, created, listing)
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
	all, err := c.finder.listed(ctx, grant, origin, auth.DataRoot(grant))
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

// lockForRemoval finds the repo that a call names, and returns it with r.writing held. The caller must have at least
// the access of the repo's creator, since what is removed cannot be restored.
func (c collection) lockForRemoval(ctx context.Context, verb string, args []value.Value) (*repo, error) {
	caller := auth.From(ctx)
	named, err := refOf(capability.Arg(args, 0))
	if err != nil {
		return nil, err
	}
	name, _ := named.nameFrom(caller.GetOrigin())
	r, err := c.finder.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	if err != nil {
		return nil, err
	}
	r.writing.Lock()
	switch created := r.created(); {
	case created == nil:
		err = notFound(name)
	case !auth.Overrules(caller.GetGrant(), created.GetCreator()):
		err = errs.Forbidden.Errorf("a wider grant made the repo %q, and only one as wide can %s it", r.slug, verb)
	default:
		return r, nil
	}
	r.writing.Unlock()
	return nil, err
}

func (c collection) delete(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	r, err := c.lockForRemoval(ctx, "delete", args)
	if err != nil {
		return "", err
	}
	defer r.writing.Unlock()
	if r.isConfig() {
		return "", errs.BadRequest.Errorf("a project's %q repo cannot be deleted; force-push a new history, and call repos.prune", configSlug)
	}
	return "", r.journal.Commit(ctx, repoDeleted, &registryv1.RepoDeleted{}, &streamsv1.CommitRequest{
		DeleteRecords: []string{listKey(r.journal.Scope, r.slug)}, DeleteRecordPrefixes: []string{r.objectPrefix()}, Essential: true,
	})
}

// prune removes the objects that no branch or tag reaches. It never runs automatically, since stored code may name
// such a commit by its hash.
func (c collection) prune(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	r, err := c.lockForRemoval(ctx, "prune", args)
	if err != nil {
		return "", err
	}
	defer r.writing.Unlock()
	refs, err := r.refs()
	if err != nil {
		return "", err
	}
	var objects, freed int64
	err = r.objects().Prune(ctx, refs, func(removal git.Removal) error {
		objects, freed = objects+removal.Objects, freed+removal.Bytes
		return r.journal.Commit(ctx, repoPruned, &registryv1.RepoPruned{Objects: removal.Objects, FreedBytes: removal.Bytes}, &streamsv1.CommitRequest{
			Records: removal.Records, DeleteRecords: removal.Keys, Essential: true,
		})
	})
	return value.Of(map[string]int64{"objects": objects, "freedBytes": freed}), err
}
