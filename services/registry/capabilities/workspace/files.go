package workspace

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

// arguments returns a call's first argument, which is a string, and decodes the optional second one.
func arguments(usage string, args []value.Value, second any) (first string, err error) {
	if !capability.Arg(args, 0).IsString() || !capability.Arg(args, 2).IsUndefined() {
		return "", errs.BadRequest.Errorf("the call is %s", usage)
	}
	if err := cmp.Or(args[0].Decode(&first), capability.Arg(args, 1).Decode(second)); err != nil {
		return "", errs.From(err).Prefixf("the call is %s", usage)
	}
	return first, nil
}

// read returns a file that must exist. The caller holds w.mu.
// The content counts against the caller's share until release is called, which is needed only if there is no error.
func (w *workspace) read(ctx context.Context, given string) (path string, f file, content []byte, release func(), err error) {
	if path, err = cleanPath(given); err != nil {
		return "", nil, nil, nil, err
	}
	if f, err = w.stat(ctx, path); f == nil || err != nil {
		return "", nil, nil, nil, cmp.Or(err, errNoFile(given))
	}
	if release, err = w.journal.Expect(ctx, int(f.GetSize())); err == nil {
		content, err = w.content(ctx, path, f)
	}
	if err = cmp.Or(w.journal.Tenure().Check(), err); err != nil {
		release()
	}
	return path, f, content, release, err
}

func (w *workspace) readFile(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	var options struct {
		Encoding string `json:"encoding"`
	}
	given, err := arguments("readFile(path, { encoding? })", args, &options)
	if err != nil {
		return "", err
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	_, _, content, release, err := w.read(ctx, given)
	if err != nil {
		return "", err
	}
	defer release()
	return capability.Encoded(given, content, options.Encoding)
}

func (w *workspace) writeFile(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	var given value.Value
	path, err := arguments("writeFile(path, content)", args, &given)
	if err == nil {
		path, err = cleanPath(path)
	}
	if err != nil {
		return "", err
	}
	content, err := capability.Content(given)
	if err != nil {
		return "", err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	before, err := w.stat(ctx, path)
	if err == nil && before == nil {
		err = cmp.Or(w.checkFree(ctx, path), w.checkNoCheckout(path))
	}
	if err != nil {
		return "", err
	}
	return "", w.write(capability.Concluding(ctx, nothing), path, before, content)
}

// checkNoCheckout returns an error if a path is the folder of a checkout, or above one, even one that has no files.
func (w *workspace) checkNoCheckout(path string) (err error) {
	w.journal.View(func(state *registryv1.WorkspaceState) {
		for dir := range state.GetCheckouts() {
			if strings.HasPrefix(dir, path+"/") {
				err = errs.Conflict.Errorf("%q is a folder, since %q is a checkout; choose another path", path, displayDir(dir))
			}
		}
	})
	return err
}

func checkFileSize(size int) error {
	if size > git.MaxFileBytes {
		return errs.LimitExceeded.Errorf("the file would have %d bytes, and the limit is %d MiB", size, git.MaxFileBytes>>20)
	}
	return nil
}

func (w *workspace) write(ctx context.Context, path string, before file, content []byte) error {
	if err := checkFileSize(len(content)); err != nil {
		return err
	}
	hash, c := git.BlobHash(content), new(change)
	c.event.Path, c.commit.Records = path, bulk.Split(w.contentKey(path), content)
	w.replace(c, path, before, &registryv1.WorkspaceFile{Hash: hash[:], Mode: cmp.Or(before.GetMode(), uint32(filemode.Regular)), Size: int64(len(content))})
	return w.apply(ctx, fileWritten, c)
}

type editOptions struct {
	Path       string  `json:"path"`
	OldString  string  `json:"oldString"`
	NewString  *string `json:"newString"`
	ReplaceAll bool    `json:"replaceAll"`
}

func (w *workspace) edit(ctx context.Context, o editOptions) (any, error) {
	if o.OldString == "" || o.NewString == nil {
		return nil, errs.BadRequest.Errorf("edit needs an oldString that is not empty, and a newString; writeFile replaces a whole file")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	path, f, content, release, err := w.read(ctx, o.Path)
	if err != nil {
		return nil, err
	}
	defer release()
	from, to := []byte(o.OldString), []byte(*o.NewString)
	// A file whose lines all end in CRLF is edited as if they did not, and stays as it is.
	if lines := bytes.Count(content, []byte("\n")); lines > 0 && lines == bytes.Count(content, []byte("\r\n")) {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		from, to = []byte(crlf.Replace(o.OldString)), []byte(crlf.Replace(*o.NewString))
	}
	count := bytes.Count(content, from)
	switch {
	case count == 0:
		return nil, errs.Conflict.Errorf("the file %q does not have the oldString; read it, and copy the text exactly", o.Path)
	case count > 1 && !o.ReplaceAll:
		return nil, errs.Conflict.Errorf("the file %q has the oldString %d times; give more of the text around it, or replaceAll: true", o.Path, count)
	}
	if err := checkFileSize(len(content) + count*(len(to)-len(from))); err != nil {
		return nil, err
	}
	result := map[string]int{"replacements": count}
	return result, w.write(capability.Concluding(ctx, func() any { return result }), path, f, bytes.ReplaceAll(content, from, to))
}

func nothing() any { return nil }

func (w *workspace) deleteFile(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	var options struct {
		Recursive bool `json:"recursive"`
	}
	given, err := arguments("deleteFile(path, { recursive? })", args, &options)
	if err != nil {
		return "", err
	}
	dir, err := cleanDir(given)
	if err != nil {
		return "", err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c := new(change)
	c.event.Path, ctx = displayDir(dir), capability.Concluding(ctx, nothing)
	if f, err := w.stat(ctx, displayDir(dir)); err != nil {
		return "", err
	} else if f != nil {
		w.replace(c, displayDir(dir), f, nil)
		return "", w.apply(ctx, fileDeleted, c)
	}
	files, err := w.under(ctx, dir)
	if err != nil {
		return "", err
	}
	for _, f := range files {
		c.event.Files, c.event.FileBytes = c.event.GetFiles()-1, c.event.GetFileBytes()-f.GetSize()
	}
	c.commit.DeleteRecordPrefixes = []string{w.fileKey(dir), w.contentKey(dir)}
	w.journal.View(func(state *registryv1.WorkspaceState) {
		for checkout := range state.GetObjectBytes() {
			if strings.HasPrefix(checkout, dir) {
				c.event.Dropped, c.commit.DeleteRecordPrefixes = append(c.event.Dropped, checkout), append(c.commit.DeleteRecordPrefixes, w.objectPrefix(checkout))
			}
		}
	})
	switch {
	case len(files)+len(c.event.GetDropped()) == 0:
		return "", errNoFile(given)
	case !options.Recursive:
		return "", errs.BadRequest.Errorf("%q is a folder; to delete all that it has, pass { recursive: true }", given)
	}
	return "", w.apply(ctx, fileDeleted, c)
}

// checkPattern also bounds the alternatives of a pattern, whose matching takes time as their product does.
func checkPattern(pattern string) error {
	if len(pattern) > 1024 || strings.Count(pattern, "{") > 4 || strings.Contains(pattern, "{") && strings.Count(pattern, ",") > 16 {
		return errs.LimitExceeded.Errorf("a pattern may have 1,024 bytes, 4 pairs of braces and 16 commas")
	}
	if !doublestar.ValidatePattern(pattern) {
		return errs.BadRequest.Errorf(`the pattern %q is malformed; write it as "src/**/*.{ts,js}"`, pattern)
	}
	return nil
}

// glob returns paths as the pattern has them, with or without a first slash.
func (w *workspace) glob(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	given, err := arguments("glob(pattern)", args, &struct{}{})
	if err := cmp.Or(err, checkPattern(given)); err != nil {
		return "", err
	}
	pattern, absolute := strings.CutPrefix(strings.TrimPrefix(given, "./"), "/")
	fixed, _ := doublestar.SplitPattern(pattern)
	dir, err := cleanDir(fixed)
	if err != nil {
		return "", err
	}
	w.mu.RLock()
	files, err := w.under(ctx, dir)
	w.mu.RUnlock()
	var matches []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path := dir + name; ctx.Err() == nil && doublestar.MatchUnvalidated(pattern, path[1:]) {
			if !absolute {
				path = path[1:]
			}
			matches = append(matches, path)
		}
	}
	return value.Of(matches), cmp.Or(err, context.Cause(ctx), w.journal.Tenure().Check())
}
