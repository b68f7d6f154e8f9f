package repos

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

const (
	// configSlug is that of the repo which a project has without creating it.
	configSlug = "config"
	// latest names the head of the default branch.
	latest       = "latest"
	maxRepoBytes = 512 << 20
)

// A repo is the state of one slug in one context, for one tenure. It may not have been created, or may be deleted.
type repo struct {
	journal capability.Journal[*registryv1.RepoState]
	slug    string
	// writing is held from reading the refs to committing what follows from them.
	writing sync.Mutex
}

func idOf(context, slug string) string { return context + "/" + slug }

func (r *repo) id() string { return idOf(r.journal.Scope.GetContext(), r.slug) }

func (r *repo) objectPrefix() string { return streampath.Record(r.journal.Path, "object/") }

func (r *repo) objects() *git.Store { return git.NewStore(r.journal.Records, r.objectPrefix()) }

func (r *repo) isConfig() bool {
	return r.slug == configSlug && r.journal.Scope.GetContext() == r.journal.Scope.GetProject()
}

// created returns nil unless the repo exists.
func (r *repo) created() (created *registryv1.RepoCreated) {
	if r.isConfig() {
		return configOf(r.journal.Scope.GetProject())
	}
	r.journal.View(func(state *registryv1.RepoState) { created = state.GetCreated() })
	return created
}

func configOf(project string) *registryv1.RepoCreated {
	return &registryv1.RepoCreated{Slug: configSlug, Context: project, Base: "/", Creator: auth.Installed(nil, project)}
}

func (r *repo) storedBytes() (stored int64) {
	r.journal.View(func(state *registryv1.RepoState) { stored = state.GetStoredBytes() })
	return stored
}

// refs returns the refs as of all that has been acknowledged.
func (r *repo) refs() (git.Refs, error) {
	refs := git.Refs{Hashes: map[string]git.Hash{}}
	r.journal.View(func(state *registryv1.RepoState) {
		refs.Head = cmp.Or(state.GetHead(), git.Main)
		for name, hash := range state.GetRefs() {
			refs.Hashes[name] = git.HashOf(hash)
		}
	})
	return refs, r.journal.Tenure().Check()
}

// commit returns the commit that has a hash, or that a branch or a tag names. For the default branch, which
// is "" or "latest", it returns nil if there is none yet.
func (r *repo) commit(ctx context.Context, name string) (*object.Commit, error) {
	refs, err := r.refs()
	if err != nil {
		return nil, err
	}
	hash := cmp.Or(refs.Hashes[git.Heads+name], refs.Hashes["refs/tags/"+name], refs.Hashes[name])
	if name == "" || name == latest || name == "HEAD" {
		hash = refs.Hashes[refs.Head]
		if hash.IsZero() {
			return nil, nil
		}
	} else if plumbing.IsHash(name) {
		hash = git.HashOf(name)
	}
	commit, err := r.objects().Commit(ctx, hash)
	if errs.Is(err, errs.NotFound) {
		return nil, errs.NotFound.Errorf("the repo %q has no commit, branch or tag %.100q; a hash must have all 40 digits", r.slug, name)
	}
	return commit, err
}

// write makes all of the updates that prepare returns, or none, and stores the objects that it added. One write
// runs at a time, so the refs that prepare is given are still current when it ends.
func (r *repo) write(ctx context.Context, prepare func(git.Refs, *git.Store) ([]git.Update, error)) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	refs, err := r.refs()
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	if r.created() == nil {
		return notFound(r.slug)
	}
	objects := r.objects()
	updates, err := prepare(refs, objects)
	if err != nil || len(updates) == 0 {
		return err
	}
	updated, err := r.plan(ctx, refs, updates)
	if err != nil {
		return err
	}
	batches, added, err := objects.Batches(ctx)
	if err != nil {
		return err
	}
	if total := r.storedBytes() + added; added > 0 && total > maxRepoBytes {
		return errs.LimitExceeded.Errorf("the repo %q would take %d bytes, and the limit is %d MiB; delete branches or shorten its history, and call repos.prune", r.slug, total, maxRepoBytes>>20)
	}
	last := batches[len(batches)-1]
	for _, batch := range batches[:len(batches)-1] {
		if err := r.journal.Commit(ctx, objectsStored, &registryv1.ObjectsStored{AddedBytes: batch.Bytes}, &streamsv1.CommitRequest{Records: batch.Records}); err != nil {
			return err
		}
	}
	updated.AddedBytes = last.Bytes
	return r.journal.Commit(ctx, repoUpdated, updated, capability.Conclude(ctx, &streamsv1.CommitRequest{Records: last.Records}))
}

// plan returns the event for some updates, or why they cannot be made.
func (r *repo) plan(ctx context.Context, refs git.Refs, updates []git.Update) (*registryv1.RepoUpdated, error) {
	updated, after := new(registryv1.RepoUpdated), maps.Clone(refs.Hashes)
	for _, u := range updates {
		if err := git.CheckRef(u.Ref); err != nil {
			return nil, err
		}
		switch {
		case after[u.Ref] != u.Before:
			return nil, errs.Conflict.Errorf("%s has moved; fetch first", u.Ref)
		case !u.After.IsZero():
			after[u.Ref] = u.After
		case u.Ref == refs.Head:
			return nil, errs.BadRequest.Errorf("%s is the default branch, and cannot be deleted", u.Ref)
		default:
			delete(after, u.Ref)
		}
		updated.Updates = append(updated.Updates, &registryv1.RefUpdate{Ref: u.Ref, Before: git.Text(u.Before), After: git.Text(u.After)})
	}
	if max(len(after), len(updates)) > git.MaxRefs {
		return nil, errs.LimitExceeded.Errorf("a repo may have %d branches and tags; delete some", git.MaxRefs)
	}
	for _, u := range updates {
		if err := checkNesting(after, u); err != nil {
			return nil, err
		}
	}
	// The first write that makes a branch chooses the default one.
	for _, name := range slices.Concat([]string{refs.Head, git.Heads + "master"}, slices.Sorted(maps.Keys(after))) {
		if _, exists := after[name]; exists && strings.HasPrefix(name, git.Heads) {
			updated.Head = name
			break
		}
	}
	author := auth.Author(auth.From(ctx)).GetGrant()
	updated.Lent = after[updated.GetHead()] != refs.Hashes[updated.GetHead()] && !capability.Reaches(author, r.journal.Scope)
	if updated.GetLent() && r.isConfig() {
		return nil, errs.Forbidden.Errorf("the default branch of %q runs as a member of the project, so confined code cannot write it; commit to another branch", configSlug)
	}
	return updated, nil
}

// checkNesting refuses a new ref such as "a/b" beside "a". Clients keep refs as files, and could not fetch both.
func checkNesting(refs map[string]git.Hash, u git.Update) error {
	if !u.Before.IsZero() || u.After.IsZero() {
		return nil
	}
	for other := range refs {
		if other != u.Ref && (streampath.Under(other, u.Ref) || streampath.Under(u.Ref, other)) {
			return errs.Conflict.Errorf("%s cannot exist beside %s; choose another name", u.Ref, other)
		}
	}
	return nil
}
