package workspace

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

// Which side a pull keeps of a file that both have changed.
const (
	preferLocal  = "local"
	preferRemote = "remote"
)

// A merge carries what was changed here, file by file, from the remote's old commit to its new one.
type merge struct {
	checkout
	old, fresh git.Files
	freshTree  git.Hash
	prefer     string
	conflicts  git.Files
}

// ours returns the local changes to apply on top of the remote's new files, and records those that conflict.
func (m *merge) ours(here git.Files) git.Files {
	changes := m.old.Changes(here)
	maps.DeleteFunc(changes, func(path string, f git.File) bool {
		conflict := m.fresh[path] != m.old[path] && m.fresh[path] != f
		if conflict && m.prefer == "" {
			m.conflicts[path] = f
		}
		return m.fresh[path] == f || conflict && m.prefer != preferLocal
	})
	return changes
}

func (m *merge) tree(ctx context.Context, tree git.Hash) (git.Hash, error) {
	here, err := m.objects.Files(ctx, tree)
	if err != nil {
		return git.Hash{}, err
	}
	if changes := m.ours(here); len(changes) > 0 {
		return m.objects.Edit(ctx, m.freshTree, changes)
	}
	return m.freshTree, nil
}

// replay rebuilds the checkout's own commits on top of tip, and drops those that then change nothing.
func (m *merge) replay(ctx context.Context, tip git.Hash) error {
	var own []*object.Commit
	for at := git.HashOf(m.GetHead()); len(own) < int(m.GetAhead()); {
		commit, err := m.objects.Commit(ctx, at)
		if err != nil {
			return err
		}
		own = append(own, commit)
		if len(commit.ParentHashes) > 0 {
			at = commit.ParentHashes[0]
		}
	}
	m.Upstream, m.Ahead = git.Text(tip), 0
	last := m.freshTree
	for _, commit := range slices.Backward(own) {
		tree, err := m.tree(ctx, commit.TreeHash)
		if err == nil && tree != last {
			commit.TreeHash, commit.ParentHashes, commit.Committer.When = tree, []git.Hash{tip}, time.Now().UTC()
			tip, err = m.objects.Add(commit)
			last, m.Ahead = tree, m.GetAhead()+1
		}
		if err != nil {
			return err
		}
	}
	m.Head = git.Text(tip)
	return nil
}

// files returns what the files of the checkout are to be.
func (m *merge) files(here git.Files) (git.Files, error) {
	merged := maps.Clone(m.fresh)
	maps.Copy(merged, m.ours(here))
	maps.DeleteFunc(merged, func(_ string, f git.File) bool { return f.Hash.IsZero() })
	for name := range merged {
		if _, err := cleanPath(m.GetDir() + name); err != nil {
			return nil, err
		}
		for above := path.Dir(name); above != "."; above = path.Dir(above) {
			if _, isFile := merged[above]; isFile {
				return nil, errs.Conflict.Errorf("%q is a file on one side and a folder on the other; delete it here", above)
			}
		}
	}
	return merged, nil
}

// rebase moves a checkout to a commit of its remote's, which a pack has. Its commits, what is staged and its
// files keep their changes. The caller holds w.mu.
func (w *workspace) rebase(ctx context.Context, eventType string, c checkout, tip git.Hash, pack []byte, prefer string) (err error) {
	if tip.IsZero() {
		return w.apply(ctx, eventType, c.change())
	}
	if !w.unpacking.TryAcquire(1) {
		return errs.LimitExceeded.Errorf("this server is unpacking %d clones and pulls, which is the limit; try again", unpackedAtOnce)
	}
	defer w.unpacking.Release(1)
	if err := c.objects.ReceiveCommit(ctx, pack, tip); err != nil {
		return errs.From(err).Prefixf("the remote's commit %s", tip)
	}
	m := &merge{checkout: c, prefer: prefer, conflicts: git.Files{}}
	if m.old, err = c.filesOf(ctx, c.GetUpstream()); err != nil {
		return err
	}
	if m.freshTree, err = c.treeOf(ctx, tip.String()); err != nil {
		return err
	}
	if m.fresh, err = c.objects.Files(ctx, m.freshTree); err != nil {
		return err
	}
	if err := m.replay(ctx, tip); err != nil {
		return err
	}
	index, err := m.tree(ctx, git.HashOf(c.GetIndex()))
	if err != nil {
		return err
	}
	c.Index = index.String()
	files, err := w.under(ctx, c.GetDir())
	if err != nil {
		return err
	}
	here := asGitFiles(files)
	merged, err := m.files(here)
	if err != nil {
		return err
	}
	if paths := m.conflicts.Paths(); len(paths) > 0 {
		paths = paths[:min(len(paths), 20)]
		return errs.Conflict.Errorf("both sides changed %q, and nothing was pulled; give prefer: %q or %q, or push to a new branch", paths, preferLocal, preferRemote).With("paths", paths)
	}
	saved := c.change()
	for name, f := range here.Changes(merged) {
		var after file
		if !f.Hash.IsZero() {
			after = &registryv1.WorkspaceFile{Hash: f.Hash[:], Mode: uint32(f.Mode), Checkout: c.GetDir()}
		}
		w.replace(saved, c.GetDir()+name, files[name], after)
	}
	return w.apply(ctx, eventType, saved)
}
