package git

import (
	"context"
	"math/bits"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A new version of a file or a folder is stored as a delta, where that takes under half of the room. Version n of
// a path has as its base the version whose number is n without its lowest set bit, as in Subversion's skip deltas.
// So reading one applies about log n deltas, and storing one rewrites nothing.
const (
	// minDeltaBytes is the size below which an entry is stored whole.
	minDeltaBytes = 256
	// builtBytes is about how much of what was built from deltas is kept.
	builtBytes = 16 << 20
)

// A delta says how an object is stored, if it is not whole. Its entry is then of the type REFDeltaObject.
type delta struct {
	base Hash
	// version counts the versions since one that was stored whole.
	version uint64
}

func (e entry) isDelta() bool { return e.version > 0 }

// deltas makes a store's deltas and applies them. It keeps what it built last, which is often the next one's base.
type deltas struct {
	store *Store
	built cache
}

// build returns an entry whose data can be read.
func (d *deltas) build(ctx context.Context, e entry) (_ entry, err error) {
	if e.isDelta() {
		e.built, err = d.content(ctx, e)
	}
	return e, err
}

func (d *deltas) content(ctx context.Context, e entry) ([]byte, error) {
	if data, ok := d.built.data[e.hash]; ok {
		return data, nil
	}
	if !e.isDelta() {
		data, err := e.data()
		return d.keep(e.hash, data, err)
	}
	base, ok := d.built.data[e.base]
	if !ok {
		stored, err := d.store.getStored(ctx, e.base)
		if err != nil {
			return nil, err
		}
		if base, err = d.content(ctx, stored); err != nil {
			return nil, err
		}
	}
	data, err := entry{kind: plumbing.REFDeltaObject, packed: e.packed}.data()
	if err == nil {
		data, err = packfile.PatchDelta(base, data)
	}
	return d.keep(e.hash, data, err)
}

func (d *deltas) keep(hash Hash, data []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	d.built.keep(hash, data)
	return data, nil
}

// whole returns an object as an entry that needs no base.
func (d *deltas) whole(ctx context.Context, e entry) (entry, error) {
	if !e.isDelta() {
		return e, nil
	}
	data, err := d.content(ctx, e)
	return pack(e.kind, data), err
}

// compress returns a whole entry as a delta from an earlier version, which is stored before it, if that is worth it.
func (d *deltas) compress(ctx context.Context, e entry, earlier Hash) (entry, error) {
	base, err := d.store.getStored(ctx, earlier)
	version := base.version + 1
	for err == nil && base.version > version&^(1<<bits.TrailingZeros64(version)) {
		base, err = d.store.getStored(ctx, base.base)
	}
	if err != nil || base.kind != e.kind {
		return e, err
	}
	from, err := d.content(ctx, base)
	if err != nil {
		return e, err
	}
	to, err := d.content(ctx, e)
	if err != nil {
		return e, err
	}
	if packed := deflate(plumbing.REFDeltaObject, base.hash[:], packfile.DiffDelta(from, to)); len(packed) < len(e.packed)/2 {
		e.packed, e.delta = packed, delta{base.hash, version}
	}
	return e, nil
}

// earlierVersions returns, for each added file and folder that has one, what its path had in its commit's first parent.
func (s *Store) earlierVersions(ctx context.Context) (map[Hash]Hash, error) {
	earlier := map[Hash]Hash{}
	for _, hash := range s.order {
		var commit object.Commit
		if e := s.added[hash]; e.kind != plumbing.CommitObject || e.decode(&commit) != nil || len(commit.ParentHashes) == 0 {
			continue
		}
		parent, err := s.Commit(ctx, commit.ParentHashes[0])
		if isRefusal(err) { // The history is shallow.
			continue
		}
		if err == nil {
			err = s.pair(ctx, earlier, commit.TreeHash, parent.TreeHash)
		}
		if err != nil {
			return nil, err
		}
	}
	return earlier, nil
}

// pair records that a tree follows another, and likewise for what they have under the same names.
func (s *Store) pair(ctx context.Context, earlier map[Hash]Hash, tree, before Hash) error {
	for pairs := [][2]Hash{{tree, before}}; len(pairs) > 0; pairs = pairs[1:] {
		tree, before := pairs[0][0], pairs[0][1]
		e, added := s.added[tree]
		if !added || tree == before || !earlier[tree].IsZero() {
			continue
		}
		earlier[tree] = before
		if e.kind != plumbing.TreeObject {
			continue
		}
		var now object.Tree
		if err := e.decode(&now); err != nil {
			return err
		}
		was, err := s.tree(ctx, before)
		if err != nil {
			return err
		}
		for _, child := range now.Entries {
			if old, ok := was[child.Name]; ok && old.Hash != child.Hash && (isFile(old.Mode) && isFile(child.Mode) || old.Mode == filemode.Dir && child.Mode == filemode.Dir) {
				pairs = append(pairs, [2]Hash{child.Hash, old.Hash})
			}
		}
	}
	return nil
}
