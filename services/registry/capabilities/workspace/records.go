package workspace

import (
	"context"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

// A file is a file's record, or nil if there is no such file.
type file = *registryv1.WorkspaceFile

func asGit(f file) (g git.File) {
	copy(g.Hash[:], f.GetHash())
	g.Mode = filemode.FileMode(f.GetMode())
	return g
}

func asGitFiles(files map[string]file) git.Files {
	all := make(git.Files, len(files))
	for path, f := range files {
		all[path] = asGit(f)
	}
	return all
}

func cleanPath(given string) (string, error) {
	clean, err := git.CleanPath(given)
	return "/" + clean, err
}

// cleanDir returns a folder's path with a slash at each end.
func cleanDir(given string) (string, error) {
	if given == "/" || given == "." {
		return "/", nil
	}
	clean, err := cleanPath(strings.TrimSuffix(given, "/"))
	return clean + "/", err
}

// displayDir returns a folder's path as a caller writes it.
func displayDir(dir string) string { return path.Clean(dir) }

func errNoFile(path string) error {
	return errs.NotFound.Errorf(`the workspace has no file %q; glob("**") lists those that it has`, path)
}

func (w *workspace) stat(ctx context.Context, path string) (file, error) {
	found, err := w.journal.Records.Get(ctx, w.fileKey(path))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	f := new(registryv1.WorkspaceFile)
	return f, proto.Unmarshal(found[w.fileKey(path)], f)
}

// under returns the files in a folder, by their paths from it.
func (w *workspace) under(ctx context.Context, dir string) (map[string]file, error) {
	files, prefix := map[string]file{}, w.fileKey(dir)
	for record, err := range w.journal.Records.Scan(ctx, prefix) {
		f := new(registryv1.WorkspaceFile)
		if err == nil {
			err = proto.Unmarshal(record.GetValue(), f)
		}
		if err != nil {
			return nil, err
		}
		files[record.GetKey()[len(prefix):]] = f
	}
	return files, nil
}

func (w *workspace) content(ctx context.Context, path string, f file) (content []byte, err error) {
	if f.GetCheckout() != "" {
		return w.objects(f.GetCheckout()).Blob(ctx, asGit(f).Hash)
	}
	err = w.journal.Records.Read(ctx, []bulk.Ref{{Key: w.contentKey(path), Size: f.GetSize()}}, func(_ int, data []byte) error {
		content = data
		return nil
	})
	return content, err
}

// checkFree returns an error if a path is a file or a folder that has any, or lies under a file.
func (w *workspace) checkFree(ctx context.Context, free string) error {
	var keys []string
	for above := displayDir(free); above != "/"; above = path.Dir(above) {
		keys = append(keys, w.fileKey(above))
	}
	found, err := w.journal.Records.Get(ctx, keys...)
	if err != nil {
		return err
	}
	for key := range found {
		return errs.Conflict.Errorf("%q is a file; delete it, or choose another path", strings.TrimPrefix(key, w.fileKey("")))
	}
	inside, err := w.journal.Records.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{
		Namespace: w.journal.Records.Namespace, Prefix: w.fileKey(strings.TrimSuffix(free, "/") + "/"), Limit: 1,
	})
	if len(inside.GetRecords()) > 0 {
		return errs.Conflict.Errorf("%q is a folder that has files; delete it with deleteFile(path, { recursive: true }), or choose another path", displayDir(free))
	}
	return err
}

// replace adds to a change the replacement of the file at a path. before is nil for a new file, and after for a deletion.
func (w *workspace) replace(c *change, path string, before, after file) {
	c.event.FileBytes += after.GetSize() - before.GetSize()
	c.commit.DeleteRecords = append(c.commit.DeleteRecords, bulk.Ref{Key: w.contentKey(path), Size: before.GetSize()}.Keys()...)
	if before != nil {
		c.event.Files--
	}
	if after == nil {
		c.commit.DeleteRecords = append(c.commit.DeleteRecords, w.fileKey(path))
		return
	}
	c.event.Files++
	c.commit.Records = append(c.commit.Records, processor.Record(w.fileKey(path), after))
}
