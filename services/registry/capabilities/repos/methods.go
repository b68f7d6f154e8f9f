package repos

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

// The methods that a guard names to keep a repo from being written or read, by calls or by git clients.
const (
	commitFiles = "commitFiles"
	readFile    = "readFile"
	listFiles   = "listFiles"
	log         = "log"
)

const (
	timeFormat = "2006-01-02T15:04:05.000Z"
	maxChanges = 10_000
	defaultLog = 100
	// maxLogBytes ends a page of the log early.
	maxLogBytes = 4 << 20
)

func (r *repo) methods() capability.Methods {
	return capability.Methods{
		commitFiles: capability.WithOptions("commitFiles takes { message, changes, branch?, parent?, author? }", r.commitFiles),
		readFile:    capability.WithOptions("readFile takes { path, commit?, encoding? }", r.readFile),
		listFiles:   capability.WithOptions("listFiles takes { commit? }", r.listFiles),
		log:         capability.WithOptions("log takes { commit?, limit? }", r.log),
		"info":      capability.WithOptions("info takes nothing", r.info),
	}
}

type commitOptions struct {
	git.CommitInfo
	Changes []change `json:"changes"`
	Branch  string   `json:"branch"`
	// Parent, if set, must be the branch's head.
	Parent string `json:"parent"`
}

type change struct {
	Path    string      `json:"path"`
	Content value.Value `json:"content"`
	Delete  bool        `json:"delete"`
}

// stage checks a change, adds its content to objects, and records it in changes.
func (c change) stage(objects *git.Store, changes git.Files) error {
	path, err := git.CleanPath(c.Path)
	if err != nil {
		return err
	}
	if _, repeated := changes[path]; repeated {
		return errs.BadRequest.Errorf("the path %q is changed twice", path)
	}
	if c.Delete != c.Content.IsUndefined() {
		return errs.BadRequest.Errorf("give either content or delete: true")
	}
	var file git.File
	if !c.Delete {
		content, err := capability.Content(c.Content)
		if err != nil {
			return err
		}
		if file.Hash, err = objects.AddBlob(content); err != nil {
			return err
		}
	}
	changes[path] = file
	return nil
}

func (r *repo) commitFiles(ctx context.Context, o commitOptions) (any, error) {
	commit, err := o.Commit(auth.Source(auth.From(ctx)))
	switch {
	case err != nil:
		return nil, err
	case len(o.Changes) == 0:
		return nil, errs.BadRequest.Errorf("changes is empty; give at least one { path, content } or { path, delete: true }")
	case len(o.Changes) > maxChanges:
		return nil, errs.LimitExceeded.Errorf("the commit has %d changes, and the limit is %d; make several", len(o.Changes), maxChanges)
	}
	var update git.Update
	result := func() any { return map[string]string{"commit": update.After.String()} }
	err = r.write(capability.Concluding(ctx, result), func(refs git.Refs, objects *git.Store) (_ []git.Update, err error) {
		changes := git.Files{}
		for i, c := range o.Changes {
			if err := c.stage(objects, changes); err != nil {
				return nil, errs.From(err).Prefixf("changes[%d]", i)
			}
		}
		update.Ref = refs.Head
		if o.Branch != "" {
			update.Ref = git.Heads + o.Branch
		}
		update.Before = refs.Hashes[update.Ref]
		head := cmp.Or(update.Before, refs.Hashes[refs.Head])
		if o.Parent != "" && o.Parent != head.String() {
			return nil, errs.Conflict.Errorf("the branch is at %s, and not at the parent %.80q; read it again", head, o.Parent).With("commit", git.Text(head))
		}
		if !head.IsZero() {
			parent, err := objects.Commit(ctx, head)
			if err != nil {
				return nil, err
			}
			commit.ParentHashes, commit.TreeHash = []git.Hash{head}, parent.TreeHash
		}
		before := commit.TreeHash
		if commit.TreeHash, err = objects.Edit(ctx, before, changes); err != nil {
			return nil, err
		}
		if commit.TreeHash == before { // Nothing changes, so there is no commit. A new branch still starts.
			update.After = head
			return slices.DeleteFunc([]git.Update{update}, func(u git.Update) bool { return u.Before == u.After }), nil
		}
		update.After, err = objects.Add(commit)
		return []git.Update{update}, err
	})
	return result(), err
}

type atCommit struct {
	Commit string `json:"commit"`
}

// tree returns the tree of a commit, or none if the repo is empty.
func (r *repo) tree(ctx context.Context, name string) (git.Hash, error) {
	commit, err := r.commit(ctx, name)
	if commit == nil {
		return git.Hash{}, err
	}
	return commit.TreeHash, err
}

type readOptions struct {
	atCommit
	Path     string `json:"path"`
	Encoding string `json:"encoding"`
}

func (r *repo) readFile(ctx context.Context, o readOptions) (any, error) {
	path, err := git.CleanPath(o.Path)
	if err != nil {
		return nil, err
	}
	tree, err := r.tree(ctx, o.Commit)
	if err != nil {
		return nil, err
	}
	objects, release := r.objects(), func() {}
	defer func() { release() }()
	objects.Expect = func(bytes int) (err error) {
		release, err = r.journal.Expect(ctx, bytes)
		return err
	}
	content, err := objects.ReadFile(ctx, tree, path)
	if errors.Is(err, fs.ErrNotExist) {
		err = errs.NotFound.Errorf("the repo %q has no file %q at %s; listFiles() shows those that it has", r.slug, path, cmp.Or(o.Commit, latest))
	}
	if err != nil {
		return nil, err
	}
	return capability.Encoded(path, content, o.Encoding)
}

func (r *repo) listFiles(ctx context.Context, o atCommit) (any, error) {
	tree, err := r.tree(ctx, o.Commit)
	if err != nil {
		return nil, err
	}
	files, err := r.objects().Files(ctx, tree)
	return files.Paths(), err
}

type logOptions struct {
	atCommit
	Limit int32 `json:"limit"`
}

func (r *repo) log(ctx context.Context, o logOptions) (any, error) {
	type logged struct {
		Commit  string     `json:"commit"`
		Message string     `json:"message"`
		Author  git.Person `json:"author"`
		Date    string     `json:"date"`
		Parents []string   `json:"parents"`
	}
	var page []value.Value
	from, err := r.commit(ctx, o.Commit)
	if err != nil || from == nil {
		return page, err
	}
	size, limit := 0, paging.Limit(cmp.Or(max(o.Limit, 0), defaultLog))
	valid := func(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
	err = r.objects().Log(ctx, from, func(c *object.Commit) bool {
		item := logged{
			Commit: c.Hash.String(), Message: valid(strings.TrimRight(c.Message, "\n")),
			Author: git.Person{Name: valid(c.Author.Name), Email: valid(c.Author.Email)}, Date: c.Author.When.UTC().Format(timeFormat),
		}
		for _, parent := range c.ParentHashes {
			item.Parents = append(item.Parents, parent.String())
		}
		page = append(page, value.Of(item))
		size += len(page[len(page)-1])
		return len(page) < limit && size < maxLogBytes
	})
	return page, err
}

func (r *repo) info(context.Context, struct{}) (any, error) {
	refs, err := r.refs()
	branches, tags := map[string]string{}, map[string]string{}
	for name, hash := range refs.Hashes {
		if branch, ok := strings.CutPrefix(name, git.Heads); ok {
			branches[branch] = hash.String()
		} else if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
			tags[tag] = hash.String()
		}
	}
	namespace := r.journal.Scope.GetContext()
	if namespace == r.journal.Scope.GetProject() {
		namespace = r.journal.Scope.GetSlug()
	}
	return map[string]any{
		"id": r.id(), "slug": r.slug, "gitPath": "/git/" + idOf(namespace, r.slug) + ".git", "stream": r.journal.Path, "storedBytes": r.storedBytes(),
		"defaultBranch": strings.TrimPrefix(refs.Head, git.Heads), "branches": value.Escape(value.Of(branches)), "tags": value.Escape(value.Of(tags)),
	}, err
}
