package git

import (
	"context"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/itx/itx/internal/cluster/bulk"
)

// removedAtOnce is how many objects one commit of the store deletes.
const removedAtOnce = 2000

// A Removal is as many objects as suit one commit: the keys of their records, and what they took.
type Removal struct {
	Keys           []string
	Objects, Bytes int64
}

// A stray is a stored object that no ref reaches.
type stray struct {
	kind plumbing.ObjectType
	size int64
	// referrers counts the links to it from the strays that are not yet removed.
	referrers int
}

// Prune calls remove for the objects that no ref reaches. Each comes before those that it refers to, so wherever
// this stops, an object that is stored has all of its history and files. Nothing may be stored meanwhile.
func (s *Store) Prune(ctx context.Context, refs Refs, remove func(Removal) error) error {
	strays, err := s.strays(ctx, refs)
	if err != nil {
		return err
	}
	// eachLink visits the strays that some others refer to.
	eachLink := func(from []Hash, visit func(Hash, *stray)) error {
		from = slices.DeleteFunc(slices.Clone(from), func(hash Hash) bool { return strays[hash].kind == plumbing.BlobObject })
		return s.each(ctx, from, func(e entry) error {
			links, err := e.links()
			for _, to := range links {
				if target := strays[to.hash]; target != nil {
					visit(to.hash, target)
				}
			}
			return err
		})
	}
	all := slices.Collect(maps.Keys(strays))
	err = eachLink(all, func(_ Hash, target *stray) { target.referrers++ })
	order := slices.DeleteFunc(all, func(hash Hash) bool { return strays[hash].referrers > 0 })
	for done := 0; err == nil && done < len(order); {
		level := order[done:]
		done = len(order)
		err = eachLink(level, func(hash Hash, target *stray) {
			if target.referrers--; target.referrers == 0 {
				order = append(order, hash)
			}
		})
	}
	if err != nil {
		return err
	}
	for some := range slices.Chunk(order, removedAtOnce) {
		removal := Removal{Objects: int64(len(some))}
		for _, hash := range some {
			size := strays[hash].size
			if size > inlineBytes {
				removal.Keys = append(removal.Keys, bulk.Ref{Key: s.key(hash), Size: size}.Keys()...)
			}
			removal.Keys, removal.Bytes = append(removal.Keys, s.key(hash)), removal.Bytes+size+recordBytes
		}
		if err := remove(removal); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) strays(ctx context.Context, refs Refs) (map[Hash]*stray, error) {
	// What the refs reach is what a clone is sent.
	sel := s.newSelection(nil)
	if err := sel.want(ctx, slices.Collect(maps.Values(refs.Hashes))...); err != nil {
		return nil, err
	}
	if err := sel.finish(ctx, nil); err != nil {
		return nil, err
	}
	keys, err := s.records.Keys(ctx, s.prefix)
	if err != nil {
		return nil, err
	}
	unseen(sel.seen, sel.objects...)
	var hashes []Hash
	for _, key := range keys {
		hashes = append(hashes, unseen(sel.seen, HashOf(key))...)
	}
	strays := make(map[Hash]*stray, len(hashes))
	return strays, s.stored(ctx, hashes, func(e entry, size int64) error {
		strays[e.hash] = &stray{kind: e.kind, size: size}
		return nil
	})
}
