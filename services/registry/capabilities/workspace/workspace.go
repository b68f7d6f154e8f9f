// Package workspace is the default `workspace`: files, some of whose folders are checkouts of git repos.
//
// Each file is a record of the workspace's journal. A checkout keeps git objects of its own, and a file that is
// as it was cloned only names its blob there.
package workspace

import (
	"context"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

const (
	maxWorkspaceBytes = 256 << 20
	maxCheckouts      = 100
	idleWorkspaces    = 10_000
	// unpackedAtOnce bounds the clones and pulls that a replica has in memory unpacked.
	unpackedAtOnce = 16
)

type workspaces struct {
	contexts  capability.Contexts
	resident  *resident.Cache[shard.Key, workspace]
	remotes   *remotes
	unpacking *semaphore.Weighted
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, contexts capability.Contexts, fetcher capability.Fetcher) capability.Capability {
	transfers := &fair.Gate{What: "the MiB of clones, pulls and pushes in flight", Total: 512, PerKey: 192}
	return &workspaces{
		contexts: contexts, resident: resident.NewCache[shard.Key, workspace](idleWorkspaces),
		remotes: &remotes{fetcher, registryv1.NewGitServiceClient(conn), transfers}, unpacking: semaphore.NewWeighted(unpackedAtOnce),
	}
}

// A workspace is the files of one context, for one tenure.
type workspace struct {
	journal   capability.Journal[*registryv1.WorkspaceState]
	remotes   *remotes
	unpacking *semaphore.Weighted
	// mu is held while records are read or changed, and never while a remote is asked.
	mu sync.RWMutex
}

// ownerOf returns the context whose workspace a caller has. An extension shares that of its parent, if the
// grant reaches it. A host has a base of its own, and so a workspace.
func ownerOf(origin *itxv1.Scope, grant *itxv1.Grant) string {
	base, lineage := origin.GetBase(), origin.GetLineage()
	for ; ; lineage = lineage[:len(lineage)-1] {
		id := lineage[len(lineage)-1]
		parentBase, extension := strings.CutSuffix(base, "/contexts/"+id)
		if !extension || id == grant.GetRoot().GetContext() {
			return id
		}
		base = parentBase
	}
}

func (ws *workspaces) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	grant, origin := auth.From(ctx).GetGrant(), auth.From(ctx).GetOrigin()
	storage, err := ws.contexts.Storage(ctx, grant, ownerOf(origin, grant))
	if err != nil {
		return "", err
	}
	if !capability.Reaches(grant, storage.Scope) {
		return "", errs.NotFound.Errorf("no workspace here that this grant reaches; its data lies under %q", auth.DataRoot(grant))
	}
	w, err := ws.resident.Get(ctx, shard.Key{Name: storage.Scope.GetContext(), Epoch: storage.Tenure.Epoch}, func() (*workspace, error) {
		journal, err := capability.LoadJournal(ctx, ws.contexts, storage, workspaceProcessor, "itx/workspace")
		return &workspace{journal: journal, remotes: ws.remotes, unpacking: ws.unpacking}, err
	})
	if err != nil {
		return "", err
	}
	const login = "headers?, username?, password?" //nolint:gosec // Names of options.
	return capability.Methods{
		"readFile":   w.readFile,
		"writeFile":  w.writeFile,
		"deleteFile": w.deleteFile,
		"glob":       w.glob,
		"edit":       capability.WithOptions("edit takes { path, oldString, newString, replaceAll? }", w.edit),
		"gitClone":   capability.WithOptions("gitClone takes { repo or url, dir?, branch?, "+login+" }", w.gitClone),
		"gitPull":    capability.WithOptions("gitPull takes { dir?, prefer?, "+login+" }", w.gitPull),
		"gitPush":    capability.WithOptions("gitPush takes { dir?, branch?, force?, "+login+" }", w.gitPush),
		"gitAdd":     capability.WithOptions("gitAdd takes { dir?, paths? }", w.gitAdd),
		"gitCommit":  capability.WithOptions("gitCommit takes { message, dir?, author? }", w.gitCommit),
		"gitStatus":  capability.WithOptions("gitStatus takes { dir? }", w.gitStatus),
	}.Call(ctx, call)
}

// The records of a workspace. A path here starts with a slash, and a folder's also ends with one.
func (w *workspace) fileKey(path string) string {
	return streampath.Record(w.journal.Path, "file"+path)
}

func (w *workspace) contentKey(path string) string {
	return streampath.Record(w.journal.Path, "content"+path)
}

// objectPrefix ends in a tab, which no path has.
func (w *workspace) objectPrefix(dir string) string {
	return streampath.Record(w.journal.Path, "object"+dir+"\t")
}

func (w *workspace) objects(dir string) *git.Store {
	return git.NewStore(w.journal.Records, w.objectPrefix(dir))
}

// A change is what one event does to a workspace.
type change struct {
	event  registryv1.WorkspaceChanged
	commit streamsv1.CommitRequest
	// objects, if set, has what was added for the event's checkout.
	objects *git.Store
}

// apply commits a change. The caller holds w.mu.
func (w *workspace) apply(ctx context.Context, eventType string, c *change) (err error) {
	batches, added := []git.Batch{{}}, int64(0)
	if c.objects != nil {
		if batches, added, err = c.objects.Batches(ctx); err != nil {
			return err
		}
	}
	if err := w.checkRoom(c.event.GetFiles(), c.event.GetFileBytes()+added); err != nil {
		return err
	}
	for _, batch := range batches[:len(batches)-1] {
		stored := &registryv1.ObjectsStored{Dir: c.event.GetCheckout().GetDir(), AddedBytes: batch.Bytes}
		if err := w.journal.Commit(ctx, objectsStored, stored, &streamsv1.CommitRequest{Records: batch.Records}); err != nil {
			return err
		}
	}
	last := batches[len(batches)-1]
	c.event.AddedBytes, c.commit.Records = last.Bytes, append(c.commit.Records, last.Records...)
	c.commit.Essential = eventType == fileDeleted
	return w.journal.Commit(ctx, eventType, &c.event, capability.Conclude(ctx, &c.commit))
}

// checkRoom returns an error unless the workspace may grow by some files and bytes.
func (w *workspace) checkRoom(files, bytes int64) (err error) {
	w.journal.View(func(state *registryv1.WorkspaceState) {
		total := state.GetFileBytes() + bytes
		for _, size := range state.GetObjectBytes() {
			total += size
		}
		if files > 0 && state.GetFiles()+files > git.MaxFiles || bytes > 0 && total > maxWorkspaceBytes {
			err = errs.LimitExceeded.Errorf("the workspace would have %d files and %d bytes, and the limits are %d and %d MiB; delete files or checkouts",
				state.GetFiles()+files, total, git.MaxFiles, maxWorkspaceBytes>>20)
		}
	})
	return err
}
