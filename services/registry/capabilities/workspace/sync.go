package workspace

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

type cloneOptions struct {
	inDir
	credentials
	Repo   string `json:"repo"`
	URL    string `json:"url"`
	Branch string `json:"branch"`
}

func (o cloneOptions) checkout() (c *registryv1.Checkout, err error) {
	if (o.Repo == "") == (o.URL == "") {
		return nil, errs.BadRequest.Errorf("give either repo, the slug of one of the project's repos, or the url of one elsewhere")
	}
	if o.URL != "" {
		err = checkURL(o.URL)
	}
	if err == nil && o.Branch != "" {
		err = git.CheckRef(git.Heads + o.Branch)
	}
	dir, malformed := cleanDir(cmp.Or(o.Dir, strings.TrimSuffix(path.Base(o.Repo+o.URL), ".git")))
	return &registryv1.Checkout{Dir: dir, Repo: o.Repo, Url: o.URL, Branch: o.Branch}, cmp.Or(err, malformed)
}

// checkVacant returns an error unless a folder may become a checkout.
func (w *workspace) checkVacant(ctx context.Context, dir string) (err error) {
	w.journal.View(func(state *registryv1.WorkspaceState) {
		if len(state.GetCheckouts()) >= maxCheckouts {
			err = errs.LimitExceeded.Errorf("the workspace has %d checkouts, which is the limit; delete one with deleteFile(dir, { recursive: true })", maxCheckouts)
		}
		for other := range state.GetCheckouts() {
			if strings.HasPrefix(other, dir) || strings.HasPrefix(dir, other) {
				err = errs.Conflict.Errorf("%q is a checkout already; use gitPull, choose a dir apart from it, or delete it with deleteFile(dir, { recursive: true })", displayDir(other))
			}
		}
	})
	if err != nil {
		return err
	}
	return w.checkFree(ctx, dir)
}

// defaultBranch returns the branch that a remote's HEAD names, or else one that is at the same commit.
func defaultBranch(refs git.Refs) string {
	for _, name := range slices.Concat([]string{refs.Head, git.Main}, slices.Sorted(maps.Keys(refs.Hashes))) {
		if branch, ok := strings.CutPrefix(name, git.Heads); ok && refs.Hashes[name] == refs.Hashes["HEAD"] && git.CheckRef(name) == nil {
			return branch
		}
	}
	return strings.TrimPrefix(git.Main, git.Heads)
}

func (w *workspace) gitClone(ctx context.Context, o cloneOptions) (any, error) {
	wanted, err := o.checkout()
	if err != nil {
		return nil, err
	}
	headers, err := o.headersFor(wanted)
	if err := cmp.Or(err, w.checkVacant(ctx, wanted.GetDir())); err != nil {
		return nil, err
	}
	t := w.newTransfer()
	defer t.end()
	remote, err := w.remotes.open(ctx, t, wanted, headers).Discover(ctx, git.UploadPack)
	if err != nil {
		return nil, err
	}
	wanted.Branch, wanted.Headers = cmp.Or(o.Branch, defaultBranch(remote.Refs)), headersToKeep(headers)
	tip := remote.Hashes[git.Heads+wanted.GetBranch()]
	var pack []byte
	if !tip.IsZero() {
		pack, err = remote.Download(ctx, tip)
	} else if !remote.Hashes["HEAD"].IsZero() {
		err = errs.NotFound.Errorf("the remote has no branch %q; clone its default one, and name a new branch in gitPush", wanted.GetBranch())
	}
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.checkVacant(ctx, wanted.GetDir()); err != nil {
		return nil, err
	}
	c := checkout{wanted, w.objects(wanted.GetDir())}
	err = w.rebase(ctx, gitCloned, c, tip, pack, "")
	return c.position(), err
}

type pullOptions struct {
	inDir
	credentials
	Prefer string `json:"prefer"`
}

func (w *workspace) gitPull(ctx context.Context, o pullOptions) (any, error) {
	if !slices.Contains([]string{"", preferLocal, preferRemote}, o.Prefer) {
		return nil, errs.BadRequest.Errorf("prefer must be %q or %q", preferLocal, preferRemote)
	}
	before, err := w.checkout(o.inDir)
	if err != nil {
		return nil, err
	}
	t := w.newTransfer()
	defer t.end()
	remote, err := w.discover(ctx, t, before, o.credentials, git.UploadPack)
	if err != nil {
		return nil, err
	}
	tip := remote.Hashes[git.Heads+before.GetBranch()]
	if git.Text(tip) == before.GetUpstream() {
		return before.position(), nil
	}
	if tip.IsZero() {
		return nil, errs.NotFound.Errorf("the remote no longer has the branch %q; gitPush makes it again", before.GetBranch())
	}
	pack, err := remote.Download(ctx, tip)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c, err := w.reload(before)
	if err == nil {
		err = w.rebase(ctx, gitPulled, c, tip, pack, o.Prefer)
	}
	return c.position(), err
}

func (w *workspace) discover(ctx context.Context, t *transfer, c checkout, cr credentials, service string) (*git.Advertisement, error) {
	headers, err := cr.headersFor(c.Checkout)
	if err != nil {
		return nil, err
	}
	return w.remotes.open(ctx, t, c.Checkout, headers).Discover(ctx, service)
}

// reload returns a checkout as it now is, or CONFLICT if it was pulled, pushed or replaced while its remote was asked.
func (w *workspace) reload(before checkout) (checkout, error) {
	c, err := w.checkout(inDir{before.GetDir()})
	if err == nil && (c.GetUpstream() != before.GetUpstream() || c.GetBranch() != before.GetBranch() || c.GetRepo()+c.GetUrl() != before.GetRepo()+before.GetUrl()) {
		err = errs.Conflict.Errorf("another call pulled or pushed %q meanwhile; call again", displayDir(c.GetDir()))
	}
	return c, err
}

type pushOptions struct {
	inDir
	credentials
	Branch string `json:"branch"`
	Force  bool   `json:"force"`
}

// unpushed returns a checkout, and a pack of its commits that the remote lacks.
func (w *workspace) unpushed(ctx context.Context, t *transfer, in inDir) (c checkout, _ []byte, err error) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if c, err = w.checkout(in); err != nil {
		return c, nil, err
	}
	if c.GetHead() == "" {
		return c, nil, errs.BadRequest.Errorf("%q has no commit to push; gitAdd and gitCommit make one", displayDir(c.GetDir()))
	}
	pack := &buffer{of: t}
	err = c.objects.Pack(ctx, git.HashOf(c.GetUpstream()), git.HashOf(c.GetHead()), pack)
	return c, pack.data, err
}

func (w *workspace) gitPush(ctx context.Context, o pushOptions) (any, error) {
	t := w.newTransfer()
	defer t.end()
	pushed, pack, err := w.unpushed(ctx, t, o.inDir)
	if err != nil {
		return nil, err
	}
	branch := cmp.Or(o.Branch, pushed.GetBranch())
	if err := git.CheckRef(git.Heads + branch); err != nil {
		return nil, err
	}
	remote, err := w.discover(ctx, t, pushed, o.credentials, git.ReceivePack)
	if err != nil {
		return nil, err
	}
	switch theirs := git.Text(remote.Hashes[git.Heads+branch]); {
	case theirs == pushed.GetHead():
	case theirs != "" && theirs != pushed.GetUpstream() && !o.Force:
		err = errs.Conflict.Errorf("the remote's branch %q has commits that this checkout lacks; use gitPull first, or push to a new branch", branch)
	default:
		err = remote.Push(ctx, git.Heads+branch, git.HashOf(pushed.GetHead()), pack)
	}
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c, err := w.reload(pushed)
	if err == nil {
		c.Branch, c.Upstream, c.Ahead = branch, pushed.GetHead(), c.GetAhead()-pushed.GetAhead()
		err = w.apply(ctx, gitPushed, c.change())
	} else if errs.Is(err, errs.Conflict) || errs.Is(err, errs.NotFound) {
		err = nil // The remote has the commits, whatever has become of the checkout.
	}
	return position{displayDir(pushed.GetDir()), branch, pushed.GetHead()}, err
}
