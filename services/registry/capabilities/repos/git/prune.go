package git

import (
	"context"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
)

// removedAtOnce is how many objects one commit of the store deletes.
const removedAtOnce = 2000

// A Removal is the objects that one commit of the store deletes: the keys of their records, their count and their size.
// Or it stores whole an object whose base is about to go, and its size is then negative.
type Removal struct {
	Keys           []string
	Records        []*streamsv1.Record
	Objects, Bytes int64
}

// An unreachable is a stored object that no ref reaches.
type unreachable struct {
	kind plumbing.ObjectType
	size int64
	base Hash
	// referrers counts the links to it from other unreachable objects that are not yet removed.
	referrers int
}

// Prune calls remove for the objects that no ref reaches. Each comes before those that it refers to, so wherever
// this stops, an object that is stored has all of its history and files. Nothing may be stored meanwhile.
func (s *Store) Prune(ctx context.Context, refs Refs, remove func(Removal) error) error {
	garbage, kept, err := s.findUnreachable(ctx, refs)
	if err == nil {
		err = s.detach(ctx, kept, garbage, remove)
	}
	if err != nil {
		return err
	}
	// eachLink visits the unreachable objects that those in from refer to, or are deltas from.
	eachLink := func(from []Hash, visit func(Hash, *unreachable)) error {
		for _, hash := range from {
			if base := garbage[hash].base; garbage[base] != nil {
				visit(base, garbage[base])
			}
		}
		from = slices.DeleteFunc(slices.Clone(from), func(hash Hash) bool { return garbage[hash].kind == plumbing.BlobObject })
		return s.each(ctx, from, func(e entry) error {
			links, err := e.links()
			for _, to := range links {
				if target := garbage[to.hash]; target != nil {
					visit(to.hash, target)
				}
			}
			return err
		})
	}
	all := slices.Collect(maps.Keys(garbage))
	err = eachLink(all, func(_ Hash, target *unreachable) { target.referrers++ })
	order := slices.DeleteFunc(all, func(hash Hash) bool { return garbage[hash].referrers > 0 })
	for done := 0; err == nil && done < len(order); {
		level := order[done:]
		done = len(order)
		err = eachLink(level, func(hash Hash, target *unreachable) {
			target.referrers--
			if target.referrers == 0 {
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
			size := garbage[hash].size
			removal.Keys = append(append(removal.Keys, s.partKeys(hash, size)...), s.key(hash))
			removal.Bytes += size + recordBytes
		}
		if err := remove(removal); err != nil {
			return err
		}
	}
	return nil
}

// partKeys returns the keys that an entry of some size has beside that of its head.
func (s *Store) partKeys(hash Hash, size int64) []string {
	if size <= inlineBytes {
		return nil
	}
	return bulk.Ref{Key: s.key(hash), Size: size}.Keys()
}

// detach stores whole each kept object that is a delta from garbage. A whole entry is the larger, so its records
// replace all of the delta's.
func (s *Store) detach(ctx context.Context, kept []Hash, garbage map[Hash]*unreachable, remove func(Removal) error) error {
	return s.stored(ctx, kept, func(head entry, size int64) error {
		if garbage[head.base] == nil {
			return nil
		}
		e, err := s.getStored(ctx, head.hash)
		if err == nil {
			e, err = s.deltas.whole(ctx, e)
		}
		if err != nil {
			return err
		}
		return remove(Removal{Records: s.recordsOf(e), Bytes: size - int64(len(e.packed))})
	})
}

func (s *Store) findUnreachable(ctx context.Context, refs Refs) (garbage map[Hash]*unreachable, kept []Hash, err error) {
	// What the refs reach is what a clone is sent.
	sel := s.newSelection(nil)
	if err := sel.want(ctx, slices.Collect(maps.Values(refs.Hashes))...); err != nil {
		return nil, nil, err
	}
	if err := sel.finish(ctx, nil); err != nil {
		return nil, nil, err
	}
	keys, err := s.records.Keys(ctx, s.prefix)
	if err != nil {
		return nil, nil, err
	}
	unseen(sel.seen, sel.objects...)
	var hashes []Hash
	for _, key := range keys {
		hashes = append(hashes, unseen(sel.seen, HashOf(key))...)
	}
	garbage = make(map[Hash]*unreachable, len(hashes))
	return garbage, sel.objects, s.stored(ctx, hashes, func(e entry, size int64) error {
		garbage[e.hash] = &unreachable{kind: e.kind, size: size, base: e.base}
		return nil
	})
}
