package git

import (
	"context"
	"crypto/sha1" //nolint:gosec // A pack's format has it as a checksum.
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A selection finds the objects that a peer lacks.
type selection struct {
	store *Store
	// grafts are the commits whose parents the peer does not have, or is not to be sent.
	grafts map[Hash]bool
	// seen has the objects that are selected, and those that the peer is known to have.
	seen    map[Hash]bool
	objects []Hash
	// commits and trees are wanted, with what they refer to.
	commits, trees []Hash
}

func (s *Store) newSelection(shallows []Hash) *selection {
	sel := &selection{store: s, grafts: map[Hash]bool{}, seen: map[Hash]bool{}}
	unseen(sel.grafts, shallows...)
	return sel
}

// want asks for objects of any type.
func (s *selection) want(ctx context.Context, hashes ...Hash) error {
	for hashes = unseen(map[Hash]bool{}, hashes...); len(hashes) > 0; {
		var targets []Hash
		err := s.store.each(ctx, hashes, func(e entry) error {
			switch {
			case e.kind == plumbing.CommitObject:
				s.commits = append(s.commits, e.hash)
			case e.kind == plumbing.TreeObject:
				s.trees = append(s.trees, e.hash)
			case len(unseen(s.seen, e.hash)) > 0:
				links, err := e.links()
				for _, to := range links {
					targets = append(targets, to.hash)
				}
				s.objects = append(s.objects, e.hash)
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
		hashes = targets
	}
	return nil
}

// deepen cuts the history at a depth from some commits, which have the depth 1. It returns the commits that
// become shallow for the peer, and those that cease to be.
func (s *selection) deepen(ctx context.Context, from []Hash, depth int) (shallow, unshallow []Hash, err error) {
	visited := map[Hash]bool{}
	for level := unseen(visited, from...); len(level) > 0 && err == nil; depth-- {
		var parents []Hash
		err = s.store.eachCommit(ctx, level, func(commit *object.Commit) {
			switch {
			case depth > 1:
				parents = append(parents, unseen(visited, commit.ParentHashes...)...)
				if s.grafts[commit.Hash] {
					unshallow, s.commits = append(unshallow, commit.Hash), append(s.commits, commit.ParentHashes...)
				}
			case len(commit.ParentHashes) > 0:
				shallow = append(shallow, unseen(s.grafts, commit.Hash)...)
			}
		})
		level = parents
	}
	return shallow, unshallow, err
}

// finish selects all that is wanted, apart from the history and the files of the commits that the peer has.
func (s *selection) finish(ctx context.Context, haves []Hash) error {
	type step struct {
		tree        Hash
		parents     []Hash
		had, queued bool
	}
	var next queue
	var walked []Hash
	steps, lacking := map[Hash]*step{}, 0
	reach := func(hashes []Hash, had bool) error {
		var fresh []Hash
		for _, hash := range hashes {
			known := steps[hash]
			if known == nil {
				fresh, steps[hash] = append(fresh, hash), &step{had: had, queued: true}
				if !had {
					lacking++
				}
			} else if had && !known.had {
				known.had = true
				if known.queued {
					lacking--
				}
			}
		}
		return s.store.eachCommit(ctx, fresh, func(commit *object.Commit) {
			steps[commit.Hash].tree = commit.TreeHash
			if !s.grafts[commit.Hash] {
				steps[commit.Hash].parents = commit.ParentHashes
			}
			next.push(commit)
		})
	}
	err := reach(haves, true)
	if err == nil {
		err = reach(s.commits, false)
	}
	// The walk goes by commit dates. At worst, a wrong date makes it send a commit that the peer has.
	for err == nil && lacking > 0 {
		hash := next.pop().Hash
		at := steps[hash]
		at.queued = false
		if !at.had {
			lacking, walked = lacking-1, append(walked, hash)
		}
		err = reach(at.parents, at.had)
	}
	if err != nil {
		return err
	}
	edge := map[Hash]bool{}
	for _, hash := range walked {
		if at := steps[hash]; !at.had {
			s.objects, s.trees = append(s.objects, hash), append(s.trees, at.tree)
			for _, parent := range at.parents {
				if steps[parent].had {
					edge[steps[parent].tree] = true
				}
			}
		}
	}
	if _, err := s.under(ctx, slices.Collect(maps.Keys(edge))); err != nil {
		return err
	}
	files, err := s.under(ctx, s.trees)
	s.objects = append(s.objects, files...)
	return err
}

// under returns the trees and blobs, at and under some trees, that have not been seen.
func (s *selection) under(ctx context.Context, trees []Hash) (found []Hash, err error) {
	for level := unseen(s.seen, trees...); len(level) > 0 && err == nil; {
		var below []Hash
		found = append(found, level...)
		err = s.store.each(ctx, level, func(e entry) error {
			var tree object.Tree
			err := e.decode(&tree)
			for _, child := range tree.Entries {
				if child.Mode == filemode.Dir {
					below = append(below, unseen(s.seen, child.Hash)...)
				} else if isFile(child.Mode) {
					found = append(found, unseen(s.seen, child.Hash)...)
				}
			}
			return err
		})
		level = below
	}
	return found, err
}

// writePack writes what is selected, as it reads it.
func (s *selection) writePack(ctx context.Context, to io.Writer) error {
	sum := sha1.New() //nolint:gosec // As above.
	w := io.MultiWriter(to, sum)
	_, err := w.Write(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(s.objects)))) //nolint:gosec // A repo has far fewer.
	if err == nil {
		sent := map[Hash]bool{}
		unseen(sent, s.objects...)
		err = s.store.eachStored(ctx, s.objects, func(e entry) (err error) {
			if !sent[e.base] {
				e, err = s.store.deltas.whole(ctx, e)
			}
			if err == nil {
				_, err = w.Write(e.packed)
			}
			return err
		})
	}
	if err == nil {
		_, err = to.Write(sum.Sum(nil))
	}
	return err
}
