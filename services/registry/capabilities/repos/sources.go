package repos

import (
	"cmp"
	"context"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// sources implements [capability.Sources].
type sources struct {
	finder *finder
	pinned *resident.Memo[pin, string]
}

// A pin is a commit as stored code names it.
type pin struct{ home, territory, repo, commit string }

func (s sources) Resolve(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, name, commit string) (string, error) {
	if commit == latest {
		return s.latest(ctx, home, installer, name)
	}
	if !plumbing.IsHash(commit) {
		return "", errs.BadRequest.Errorf(`source.commit must be "latest" or all 40 digits of a hash, and not %.80q`, commit)
	}
	return s.pinned.Get(pin{home.GetContext(), auth.DataRoot(installer), name, commit}, func() (string, error) {
		r, err := s.finder.find(ctx, installer, home, name)
		if err != nil {
			return "", err
		}
		found, err := r.commit(ctx, strings.ToLower(commit))
		if err != nil {
			return "", err
		}
		return found.Hash.String(), nil
	})
}

func (s sources) latest(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, name string) (head string, err error) {
	r, err := s.finder.find(ctx, installer, home, name)
	if err != nil {
		return "", err
	}
	var lent bool
	r.journal.View(func(state *registryv1.RepoState) { head, lent = state.GetRefs()[state.GetHead()], state.GetLent() })
	switch {
	case lent || r.journal.Scope.GetBase() != auth.DataRoot(installer):
		err = errs.Forbidden.Errorf(`a narrower grant can write the repo %q, so code at "latest" would let it act as you; give a commit's hash`, name)
	case head == "":
		err = errs.NotFound.Errorf("the repo %q has no commits; push the code to it, or use commitFiles", name)
	}
	return head, cmp.Or(r.journal.Tenure().Check(), err)
}

func (s sources) ReadFile(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, name, commit, path string) ([]byte, error) {
	r, err := s.finder.find(ctx, installer, home, name)
	if err != nil {
		return nil, err
	}
	tree, err := r.tree(ctx, commit)
	if err != nil {
		return nil, err
	}
	content, err := r.objects().ReadFile(ctx, tree, path)
	return textfile.Decode(content), err
}
