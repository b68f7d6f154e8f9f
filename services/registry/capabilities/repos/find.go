package repos

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
)

// A finder resolves the names of repos, and keeps those in use in memory.
type finder struct {
	contexts capability.Contexts
	resident *resident.Cache[shard.Key, repo]
}

// listedAs is in the key of each record that lists a repo, between its context's base and its slug.
const listedAs = "#repo/"

func listKey(scope *itxv1.Scope, slug string) string {
	return streampath.ListingPrefix(scope.GetBase()) + listedAs + slug
}

var slugPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

func checkSlug(slug string) error {
	if !slugPattern.MatchString(slug) || strings.HasSuffix(slug, ".git") || naming.Unreachable(slug) {
		return errs.BadRequest.Errorf(`a repo cannot have the slug %.80q; use 1 to 63 lower-case letters, digits, ".", "_" and "-", starting with a letter or a digit and not ending in ".git"`, slug)
	}
	return nil
}

// slugOf returns the slug in a repo's name, which is a slug or an id, "CONTEXT/SLUG".
func slugOf(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// notFound is the error of a repo that does not exist, and the same for one outside the grant.
func notFound(name string) error {
	return errs.NotFound.Errorf("no repo %.120q that this grant reaches; repos.list() shows those that there are, and repos.create({ slug }) makes one", name)
}

// load returns a repo, created or not, of a context in the call's project, if the grant reaches that context.
func (f *finder) load(ctx context.Context, grant *itxv1.Grant, contextID, slug string) (*repo, error) {
	storage, err := f.contexts.Storage(ctx, grant, contextID)
	if err != nil {
		return nil, err
	}
	if !capability.Reaches(grant, storage.Scope) {
		return nil, notFound(idOf(contextID, slug))
	}
	return f.resident.Get(ctx, shard.Key{Name: idOf(contextID, slug), Epoch: storage.Tenure.Epoch}, func() (*repo, error) {
		journal, err := capability.LoadJournal(ctx, f.contexts, storage, repoProcessor, "itx/repos/"+slug)
		return &repo{journal: journal, slug: slug}, err
	})
}

// existing is load for a repo that must exist. It returns nil if it does not, or if the grant does not reach it.
func (f *finder) existing(ctx context.Context, grant *itxv1.Grant, contextID, slug string) (*repo, *registryv1.RepoCreated, error) {
	r, err := f.load(ctx, grant, contextID, slug)
	if errs.Is(err, errs.NotFound) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	created := r.created()
	if err := r.journal.Tenure().Check(); err != nil || created == nil {
		return nil, nil, err
	}
	return r, created, nil
}

// find returns the repo that an id names, or that a slug does as seen from a context.
func (f *finder) find(ctx context.Context, grant *itxv1.Grant, from *itxv1.Scope, name string) (r *repo, err error) {
	contextID, slug, isID := strings.Cut(name, "/")
	if !isID {
		slug = name
	}
	if err := checkSlug(slug); err != nil {
		return nil, err
	}
	if !isID {
		r, err = f.nearest(ctx, grant, from, slug)
	} else if ident.Parse(contextID).Project() == from.GetProject() {
		r, _, err = f.existing(ctx, grant, contextID, slug)
	}
	if r == nil {
		return nil, cmp.Or(err, notFound(name))
	}
	return r, nil
}

// nearest looks for a slug from a context up, and then among its descendants. As with entries, a repo made
// with less access than the caller's is chosen only if there is no other.
func (f *finder) nearest(ctx context.Context, grant *itxv1.Grant, from *itxv1.Scope, slug string) (fallback *repo, _ error) {
	for _, contextID := range slices.Backward(from.GetLineage()) {
		r, created, err := f.existing(ctx, grant, contextID, slug)
		if err != nil || r != nil && auth.Overrules(created.GetCreator(), grant) {
			return r, err
		}
		fallback = cmp.Or(fallback, r)
	}
	if fallback != nil {
		return fallback, nil
	}
	listed, err := f.listed(ctx, grant, from, from.GetBase())
	listed = slices.DeleteFunc(listed, func(c *registryv1.RepoCreated) bool { return c.GetSlug() != slug })
	// The oldest, so that no later repo changes what the slug means.
	slices.SortFunc(listed, func(a, b *registryv1.RepoCreated) int {
		return a.GetCreatedAt().AsTime().Compare(b.GetCreatedAt().AsTime())
	})
	for i := 0; fallback == nil && err == nil && i < len(listed); i++ {
		fallback, _, err = f.existing(ctx, grant, listed[i].GetContext(), slug)
	}
	return fallback, err
}

// listed returns the repos under a base, apart from the project's config.
func (f *finder) listed(ctx context.Context, grant *itxv1.Grant, from *itxv1.Scope, base string) (all []*registryv1.RepoCreated, err error) {
	storage, err := f.contexts.Storage(ctx, grant, from.GetContext())
	if err != nil {
		return nil, err
	}
	for record, err := range (bulk.Reader{Journal: storage.Journal, Namespace: from.GetProject()}).Scan(ctx, streampath.ListingPrefix(base)) {
		if err != nil {
			return nil, err
		}
		if created := new(registryv1.RepoCreated); strings.Contains(record.GetKey(), listedAs) && proto.Unmarshal(record.GetValue(), created) == nil {
			all = append(all, created)
		}
	}
	return all, nil
}
