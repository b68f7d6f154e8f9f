package workspace

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

type addOptions struct {
	inDir
	Paths []string `json:"paths"`
}

// chosen returns the changes that some paths, folders or patterns name. An ignored file must be named in full.
func (s worktree) chosen(ctx context.Context, dir string, patterns []string) (git.Files, error) {
	chosen := git.Files{}
	if patterns == nil {
		patterns = []string{"."}
	}
	for _, given := range patterns {
		pattern := path.Clean(strings.TrimPrefix(given+"/", dir))
		names, err := s.named(ctx, pattern)
		// It may be written from the workspace's top with no first slash, as for the other calls.
		if rest, ok := strings.CutPrefix("/"+pattern+"/", dir); ok && err == nil && len(names) == 0 {
			pattern = path.Clean(rest)
			names, err = s.named(ctx, pattern)
		}
		if err != nil || len(names) == 0 && pattern != "." {
			return nil, cmp.Or[error](err, errs.NotFound.Errorf("%.200q names no file of the checkout %q; gitStatus shows what has changed", given, displayDir(dir)))
		}
		for _, name := range names {
			if f, changed := s.changes[name]; changed && (!s.ignored[name] || name == pattern) {
				chosen[name] = f
			}
		}
	}
	return chosen, nil
}

// named returns the files, staged or changed, that a path, a folder or a pattern names.
func (s worktree) named(ctx context.Context, pattern string) (names []string, _ error) {
	// A file's name is taken literally, even "[id].ts". If the file has replaced a folder, the folder's files match too.
	if s.files[pattern] != nil && !s.folders[pattern] {
		return []string{pattern}, nil
	}
	malformed := checkPattern(pattern)
	for _, files := range []git.Files{s.index, s.changes} {
		for name := range files {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			if pattern == "." || strings.HasPrefix(name+"/", pattern+"/") || malformed == nil && doublestar.MatchUnvalidated(pattern, name) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil, malformed
	}
	return names, nil
}

func (w *workspace) gitAdd(ctx context.Context, o addOptions) (any, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c, err := w.checkout(o.inDir)
	if err != nil {
		return nil, err
	}
	s, err := w.worktree(ctx, c)
	if err != nil {
		return nil, err
	}
	chosen, err := s.chosen(ctx, c.GetDir(), o.Paths)
	if err != nil || len(chosen) == 0 {
		return chosen.Paths(), err
	}
	for name := range chosen {
		if f := s.files[name]; f != nil && f.GetCheckout() == "" {
			content, err := w.content(ctx, c.GetDir()+name, f)
			if err == nil {
				_, err = c.objects.AddBlob(content)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	index, err := c.objects.Edit(ctx, git.HashOf(c.GetIndex()), chosen)
	if err != nil {
		return nil, err
	}
	c.Index = index.String()
	return chosen.Paths(), w.apply(ctx, gitAdded, c.change())
}

type commitOptions struct {
	inDir
	git.CommitInfo
}

func (w *workspace) gitCommit(ctx context.Context, o commitOptions) (any, error) {
	commit, err := o.Commit(auth.Source(auth.From(ctx)))
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c, err := w.checkout(o.inDir)
	if err != nil {
		return nil, err
	}
	committed, err := c.treeOf(ctx, c.GetHead())
	commit.TreeHash = git.HashOf(c.GetIndex())
	if err != nil || commit.TreeHash == committed {
		return nil, cmp.Or[error](err, errs.BadRequest.Errorf("nothing is staged in %q; gitAdd stages changes", displayDir(c.GetDir())))
	}
	if c.GetHead() != "" {
		commit.ParentHashes = []git.Hash{git.HashOf(c.GetHead())}
	}
	hash, err := c.objects.Add(commit)
	if err != nil {
		return nil, err
	}
	c.Head, c.Ahead = hash.String(), c.GetAhead()+1
	result := map[string]string{"commit": c.GetHead()}
	return result, w.apply(capability.Concluding(ctx, func() any { return result }), gitCommitted, c.change())
}
