package git

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/itx/itx/internal/wire/errs"
)

// A File is a blob with its mode. The zero File is none.
type File struct {
	Hash Hash
	Mode filemode.FileMode
}

// Files are the files of a tree, by their paths.
type Files map[string]File

// Paths returns the paths in order.
func (f Files) Paths() []string { return slices.Sorted(maps.Keys(f)) }

// Changes returns the changes, as [Store.Edit] takes them, that turn f into to.
func (f Files) Changes(to Files) Files {
	changes := Files{}
	for path := range f {
		if _, kept := to[path]; !kept {
			changes[path] = File{}
		}
	}
	for path, file := range to {
		if f[path] != file {
			changes[path] = file
		}
	}
	return changes
}

// BlobHash returns the hash of a blob with some content.
func BlobHash(data []byte) Hash { return plumbing.ComputeHash(plumbing.BlobObject, data) }

func isFile(mode filemode.FileMode) bool { return mode != filemode.Dir && mode != filemode.Submodule }

func (s *Store) tree(ctx context.Context, hash Hash) (map[string]object.TreeEntry, error) {
	children := map[string]object.TreeEntry{}
	if hash.IsZero() {
		return children, nil
	}
	var tree object.Tree
	e, err := s.get(ctx, hash)
	if err == nil {
		err = e.decode(&tree)
	}
	for _, child := range tree.Entries {
		children[child.Name] = child
	}
	return children, err
}

// ReadFile returns a file of a tree, or fs.ErrNotExist.
func (s *Store) ReadFile(ctx context.Context, tree Hash, path string) ([]byte, error) {
	at := object.TreeEntry{Hash: tree, Mode: filemode.Dir}
	for name := range strings.SplitSeq(path, "/") {
		if at.Mode != filemode.Dir {
			return nil, fs.ErrNotExist
		}
		children, err := s.tree(ctx, at.Hash)
		if err != nil {
			return nil, err
		}
		at = children[name]
	}
	if at.Hash.IsZero() || !isFile(at.Mode) {
		return nil, fs.ErrNotExist
	}
	s.expecting = s.Expect
	return s.Blob(ctx, at.Hash)
}

// Files lists a tree, without its submodules. A small tree can name one subtree many times over, so it counts
// as it goes.
func (s *Store) Files(ctx context.Context, root Hash) (Files, error) {
	files, count := Files{}, 0
	for level := map[Hash][]string{root: {""}}; len(level) > 0 && !root.IsZero(); {
		below := map[Hash][]string{}
		err := s.each(ctx, slices.Collect(maps.Keys(level)), func(e entry) error {
			var tree object.Tree
			if err := e.decode(&tree); err != nil {
				return err
			}
			count += len(tree.Entries) * len(level[e.hash])
			if count > MaxFiles {
				return errs.LimitExceeded.Errorf("the commit has more than %d files and folders, which is the limit", MaxFiles)
			}
			for _, folder := range level[e.hash] {
				for _, child := range tree.Entries {
					switch path := folder + child.Name; {
					case len(path) > maxPathBytes:
						return errs.LimitExceeded.Errorf("the commit has a path of more than %d bytes, which is the limit", maxPathBytes)
					case child.Mode == filemode.Dir:
						below[child.Hash] = append(below[child.Hash], path+"/")
					case isFile(child.Mode):
						files[path] = File{child.Hash, child.Mode}
					}
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		level = below
	}
	return files, nil
}

// Edit applies changes to the tree root, adds the result, and returns its hash. The paths must be clean. The zero File
// deletes a file, and a File with no mode keeps the mode that the path had.
func (s *Store) Edit(ctx context.Context, root Hash, changes Files) (Hash, error) {
	return s.edit(ctx, root, "", changes)
}

// edit returns no hash for a folder that is left empty.
func (s *Store) edit(ctx context.Context, hash Hash, folder string, changes Files) (Hash, error) {
	children, err := s.tree(ctx, hash)
	if err != nil {
		return Hash{}, err
	}
	// Deletions come first, so that a folder can take a file's place, and a file a folder's.
	written, below := Files{}, map[string]Files{}
	for path, file := range changes {
		switch name, rest, nested := strings.Cut(path, "/"); {
		case nested:
			if below[name] == nil {
				below[name] = Files{}
			}
			below[name][rest] = file
		case !file.Hash.IsZero():
			written[name] = file
		case children[name].Hash.IsZero() || children[name].Mode == filemode.Dir:
			return Hash{}, errs.NotFound.Errorf("there is no file %q to delete", folder+name)
		default:
			delete(children, name)
		}
	}
	for name, changes := range below {
		child, exists := children[name]
		if exists && child.Mode != filemode.Dir {
			return Hash{}, errs.Conflict.Errorf("%q is not a folder; delete it to put files under it", folder+name)
		}
		edited, err := s.edit(ctx, child.Hash, folder+name+"/", changes)
		if err != nil {
			return Hash{}, err
		}
		children[name] = object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: edited}
		if edited.IsZero() {
			delete(children, name)
		}
	}
	for name, file := range written {
		if !isFile(children[name].Mode) {
			return Hash{}, errs.Conflict.Errorf("%q is a folder; delete its files to make it a file", folder+name)
		}
		children[name] = object.TreeEntry{Name: name, Mode: cmp.Or(file.Mode, children[name].Mode, filemode.Regular), Hash: file.Hash}
	}
	if len(children) == 0 && folder != "" {
		return Hash{}, nil
	}
	tree := &object.Tree{Entries: slices.Collect(maps.Values(children))}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	return s.Add(tree)
}
