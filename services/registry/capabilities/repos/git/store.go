package git

import (
	"context"
	"encoding/binary"
	"io"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/wire/errs"
)

// The record of an object has its type, its size as an entry, and the entry itself if that is small. A larger
// one is in records of its own, so that asking what exists is cheap.
const (
	inlineBytes   = 8 << 10
	lookupsAtOnce = 512
	// recordBytes is what an object is taken to cost beside its entry.
	recordBytes = 128
	batchBytes  = 4 << 20
)

// A Store is a set of objects, for the length of one operation. What is added to it can be read at once, and
// is stored by committing its batches. It is not safe for concurrent use.
type Store struct {
	records bulk.Reader
	prefix  string
	added   map[Hash]entry
	// order has each added object after those that it refers to. So whichever of the batches are committed,
	// an object that is stored has all of its history and files.
	order []Hash
}

// NewStore returns the objects whose records are under a prefix.
func NewStore(records bulk.Reader, prefix string) *Store {
	return &Store{records: records, prefix: prefix, added: map[Hash]entry{}}
}

func (s *Store) key(hash Hash) string { return s.prefix + hash.String() }

// stored calls visit for each hash that has a record, with its entry's size. Only a small entry comes with its data.
func (s *Store) stored(ctx context.Context, hashes []Hash, visit func(e entry, size int64) error) error {
	for some := range slices.Chunk(hashes, lookupsAtOnce) {
		keys := make([]string, len(some))
		for i, hash := range some {
			keys[i] = s.key(hash)
		}
		heads, err := s.records.Get(ctx, keys...)
		for i := 0; err == nil && i < len(some); i++ {
			if head := heads[keys[i]]; head != nil {
				size, n := binary.Varint(head[1:])
				err = visit(entry{some[i], plumbing.ObjectType(head[0]), head[1+n:]}, size) //nolint:gosec // A type has three bits.
			}
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// kinds returns the type of each object that is stored.
func (s *Store) kinds(ctx context.Context, hashes []Hash) (map[Hash]plumbing.ObjectType, error) {
	kinds := make(map[Hash]plumbing.ObjectType, len(hashes))
	return kinds, s.stored(ctx, hashes, func(e entry, _ int64) error {
		kinds[e.hash] = e.kind
		return nil
	})
}

// each visits some objects, in any order. If one is not there, it returns NOT_FOUND.
func (s *Store) each(ctx context.Context, hashes []Hash, visit func(entry) error) error {
	var asked []Hash
	missing := map[Hash]bool{}
	for _, hash := range hashes {
		if e, ok := s.added[hash]; !ok {
			asked, missing[hash] = append(asked, hash), true
		} else if err := visit(e); err != nil {
			return err
		}
	}
	var large []entry
	var refs []bulk.Ref
	err := s.stored(ctx, asked, func(e entry, size int64) error {
		delete(missing, e.hash)
		if len(e.packed) > 0 {
			return visit(e)
		}
		large, refs = append(large, e), append(refs, bulk.Ref{Key: s.key(e.hash), Size: size})
		return nil
	})
	if err != nil {
		return err
	}
	for hash := range missing {
		return errs.NotFound.Errorf("there is no object %s", hash)
	}
	return s.records.Read(ctx, refs, func(i int, packed []byte) error { return visit(entry{large[i].hash, large[i].kind, packed}) })
}

func (s *Store) get(ctx context.Context, hash Hash) (found entry, err error) {
	err = s.each(ctx, []Hash{hash}, func(e entry) error {
		found = e
		return nil
	})
	return found, err
}

// Blob returns the content of a file.
func (s *Store) Blob(ctx context.Context, hash Hash) ([]byte, error) {
	e, err := s.get(ctx, hash)
	if err != nil {
		return nil, err
	}
	return e.data()
}

// Commit returns a commit, or the one that a tag names. It returns NOT_FOUND for anything else.
func (s *Store) Commit(ctx context.Context, hash Hash) (*object.Commit, error) {
	e, err := s.peel(ctx, hash)
	if err == nil && e.kind != plumbing.CommitObject {
		err = errs.NotFound.Errorf("the object %s is a %s, and not a commit", hash, e.kind)
	}
	if err != nil {
		return nil, err
	}
	commit := new(object.Commit)
	return commit, e.decode(commit)
}

const maxTagChain = 16

// peel follows tags from a hash, and returns the first object that is not one.
func (s *Store) peel(ctx context.Context, hash Hash) (entry, error) {
	tag := object.Tag{Target: hash}
	for range maxTagChain + 1 {
		e, err := s.get(ctx, tag.Target)
		if err != nil || e.kind != plumbing.TagObject {
			return e, err
		}
		tag = object.Tag{}
		if err := e.decode(&tag); err != nil {
			return e, err
		}
	}
	return entry{}, errs.LimitExceeded.Errorf("the tag %s is a chain of more than %d tags", hash, maxTagChain)
}

func (s *Store) add(e entry) Hash {
	if _, ok := s.added[e.hash]; !ok {
		s.added[e.hash], s.order = e, append(s.order, e.hash)
	}
	return e.hash
}

// AddBlob adds the content of a file.
func (s *Store) AddBlob(data []byte) (Hash, error) {
	if err := checkSize(plumbing.BlobObject, int64(len(data))); err != nil {
		return Hash{}, err
	}
	return s.add(pack(plumbing.BlobObject, data)), nil
}

// Add adds a tree or a commit. What it refers to must be in the store.
func (s *Store) Add(o object.Object) (Hash, error) {
	var encoded plumbing.MemoryObject
	if err := o.Encode(&encoded); err != nil {
		return Hash{}, err
	}
	if err := checkSize(o.Type(), encoded.Size()); err != nil {
		return Hash{}, err
	}
	r, _ := encoded.Reader() // Reading memory does not fail.
	data, _ := io.ReadAll(r)
	return s.add(pack(o.Type(), data)), nil
}

// A Batch is as many records as suit one commit.
type Batch struct {
	Records []*streamsv1.Record
	Bytes   int64
}

// Batches returns the records of the added objects that are not stored yet, and their size. There is at least
// one batch. Commit them in order.
func (s *Store) Batches(ctx context.Context) (batches []Batch, total int64, err error) {
	known, err := s.kinds(ctx, s.order)
	if err != nil {
		return nil, 0, err
	}
	var batch Batch
	for _, hash := range s.order {
		if _, ok := known[hash]; ok {
			continue
		}
		if batch.Bytes >= batchBytes {
			batches, batch = append(batches, batch), Batch{}
		}
		e := s.added[hash]
		head := binary.AppendVarint([]byte{byte(e.kind)}, int64(len(e.packed))) //nolint:gosec // A type has three bits.
		if len(e.packed) <= inlineBytes {
			head = append(head, e.packed...)
		} else {
			batch.Records = append(batch.Records, bulk.Split(s.key(hash), e.packed)...)
		}
		batch.Records = append(batch.Records, &streamsv1.Record{Key: s.key(hash), Value: head})
		size := int64(len(e.packed)) + recordBytes
		batch.Bytes, total = batch.Bytes+size, total+size
	}
	return append(batches, batch), total, nil
}
