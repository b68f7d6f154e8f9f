package workspace

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

const maxIgnoreLines = 10_000

// inDir names a checkout. It may be left out of a workspace that has only one.
type inDir struct {
	Dir string `json:"dir"`
}

// A checkout is a working copy of a git checkout's state, which one operation may change and then save.
type checkout struct {
	*registryv1.Checkout
	objects *git.Store
}

func (w *workspace) checkout(in inDir) (c checkout, err error) {
	var dir string
	if in.Dir != "" {
		if dir, err = cleanDir(in.Dir); err != nil {
			return c, err
		}
	}
	var dirs []string
	w.journal.View(func(state *registryv1.WorkspaceState) {
		for other, found := range state.GetCheckouts() {
			dirs = append(dirs, displayDir(other))
			if other == dir || dir == "" {
				c = checkout{proto.CloneOf(found), w.objects(other)}
			}
		}
	})
	slices.Sort(dirs)
	switch {
	case len(dirs) == 0:
		err = errs.NotFound.Errorf("the workspace has no checkout; gitClone makes one")
	case c.Checkout == nil:
		err = errs.NotFound.Errorf("%q is not a checkout; those are %.1000q", in.Dir, dirs)
	case dir == "" && len(dirs) > 1:
		err = errs.BadRequest.Errorf("the workspace has several checkouts; give dir, one of %.1000q", dirs)
	}
	return c, cmp.Or(w.journal.Tenure().Check(), err)
}

// change returns the change that saves the checkout as it then is, with the objects that were added.
func (c checkout) change() *change {
	saved := &change{objects: c.objects}
	saved.event.Checkout = c.Checkout
	return saved
}

// treeOf returns the tree of a commit, or the zero Hash for "".
func (c checkout) treeOf(ctx context.Context, commit string) (git.Hash, error) {
	if commit == "" {
		return git.Hash{}, nil
	}
	found, err := c.objects.Commit(ctx, git.HashOf(commit))
	if err != nil {
		return git.Hash{}, err
	}
	return found.TreeHash, nil
}

func (c checkout) filesOf(ctx context.Context, commit string) (git.Files, error) {
	tree, err := c.treeOf(ctx, commit)
	if err != nil {
		return nil, err
	}
	return c.objects.Files(ctx, tree)
}

// A worktree is how the files of a checkout differ from what is staged.
type worktree struct {
	files          map[string]file
	index, changes git.Files
	// ignored has the changes that are new files which a .gitignore names.
	ignored map[string]bool
	// folders are those of the staged files.
	folders map[string]bool
}

func (w *workspace) worktree(ctx context.Context, c checkout) (s worktree, err error) {
	if s.files, err = w.under(ctx, c.GetDir()); err != nil {
		return s, err
	}
	if s.index, err = c.objects.Files(ctx, git.HashOf(c.GetIndex())); err != nil {
		return s, err
	}
	s.folders = map[string]bool{}
	for name := range s.index {
		for above := path.Dir(name); !s.folders[above]; above = path.Dir(above) {
			s.folders[above] = true
		}
	}
	s.changes, s.ignored = s.index.Changes(asGitFiles(s.files)), map[string]bool{}
	ignore, err := w.ignoreRules(ctx, c.GetDir(), s.files)
	for name := range s.changes {
		if _, tracked := s.index[name]; !tracked && err == nil {
			s.ignored[name], err = ignore.Match(strings.Split(name, "/"), false), context.Cause(ctx)
		}
	}
	return s, err
}

func (w *workspace) ignoreRules(ctx context.Context, dir string, files map[string]file) (gitignore.Matcher, error) {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(files)), func(name string) bool { return path.Base(name) != ".gitignore" })
	// A later pattern overrules an earlier one, and so a deeper file a higher one.
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })
	var patterns []gitignore.Pattern
	for _, name := range names {
		content, err := w.content(ctx, dir+name, files[name])
		if err != nil {
			return nil, err
		}
		segments := strings.Split(name, "/")
		for line := range strings.Lines(string(textfile.Decode(content))) {
			if line := strings.TrimRight(line, "\r\n"); strings.TrimSpace(line) != "" && line[0] != '#' {
				patterns = append(patterns, gitignore.ParsePattern(line, segments[:len(segments)-1]))
			}
			if len(patterns) > maxIgnoreLines {
				return nil, errs.LimitExceeded.Errorf("the .gitignore files have over %d patterns, which is the limit", maxIgnoreLines)
			}
		}
	}
	return gitignore.NewMatcher(patterns), nil
}

type fileChange struct {
	Path   string `json:"path"`
	Change string `json:"change"`
}

func describe(before, changes git.Files) (described []fileChange) {
	for _, path := range changes.Paths() {
		kind := "modified"
		if changes[path].Hash.IsZero() {
			kind = "deleted"
		} else if before[path].Hash.IsZero() {
			kind = "added"
		}
		described = append(described, fileChange{path, kind})
	}
	return described
}

// A position is a checkout's branch and commit, as a caller gets them.
type position struct {
	Dir    string `json:"dir"`
	Branch string `json:"branch"`
	Commit string `json:"commit,omitzero"`
}

func (c checkout) position() position {
	return position{displayDir(c.GetDir()), c.GetBranch(), c.GetHead()}
}

func (w *workspace) gitStatus(ctx context.Context, in inDir) (any, error) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	c, err := w.checkout(in)
	if err != nil {
		return nil, err
	}
	s, err := w.worktree(ctx, c)
	if err != nil {
		return nil, err
	}
	committed, err := c.filesOf(ctx, c.GetHead())
	maps.DeleteFunc(s.changes, func(path string, _ git.File) bool { return s.ignored[path] })
	return struct {
		position
		Ahead    int32        `json:"ahead"`
		Staged   []fileChange `json:"staged"`
		Unstaged []fileChange `json:"unstaged"`
	}{c.position(), c.GetAhead(), describe(committed, committed.Changes(s.index)), describe(s.index, s.changes)}, err
}
