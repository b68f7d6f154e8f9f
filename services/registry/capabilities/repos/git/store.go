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
// one is in records of its own, so that asking what exists is cheap. If the type has deltaFlag, the size is
// followed by the delta's version and base.
const (
	deltaFlag     = 0x40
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
	// planned has the added objects that are in a batch, in the form in which they will be stored.
	planned map[Hash]entry
	deltas  deltas
	// Expect, if set, is told how large a file may be before [Store.ReadFile] reads it, unless it is small.
	Expect    func(bytes int) error
	expecting func(bytes int) error
}

// NewStore returns the objects whose records are under a prefix.
func NewStore(records bulk.Reader, prefix string) *Store {
	s := &Store{records: records, prefix: prefix, added: map[Hash]entry{}}
	s.deltas = deltas{store: s, built: newCache(builtBytes)}
	return s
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
				err = visit(readHead(some[i], head))
			}
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func readHead(hash Hash, head []byte) (e entry, size int64) {
	size, n := binary.Varint(head[1:])
	e = entry{hash: hash, kind: plumbing.ObjectType(head[0] &^ deltaFlag), packed: head[1+n:]} //nolint:gosec // A type has three bits.
	if head[0]&deltaFlag != 0 {
		e.version, n = binary.Uvarint(e.packed)
		e.packed = e.packed[n+copy(e.base[:], e.packed[n:]):]
	}
	return e, size
}

// recordsOf returns the records that store an entry.
func (s *Store) recordsOf(e entry) (records []*streamsv1.Record) {
	head := binary.AppendVarint([]byte{byte(e.kind)}, int64(len(e.packed))) //nolint:gosec // A type has three bits.
	if e.isDelta() {
		head[0] |= deltaFlag
		head = append(binary.AppendUvarint(head, e.version), e.base[:]...)
	}
	if len(e.packed) <= inlineBytes {
		head = append(head, e.packed...)
	} else {
		records = bulk.Split(s.key(e.hash), e.packed)
	}
	return append(records, &streamsv1.Record{Key: s.key(e.hash), Value: head})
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
	return s.eachStored(ctx, hashes, func(e entry) error {
		e, err := s.deltas.build(ctx, e)
		if err != nil {
			return err
		}
		return visit(e)
	})
}

// eachStored is each, but does not build the objects that are stored as deltas.
func (s *Store) eachStored(ctx context.Context, hashes []Hash, visit func(entry) error) error {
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
		if err := s.expect(max(size, int64(len(e.packed)))); err != nil {
			return err
		}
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
	return s.records.Read(ctx, refs, func(i int, packed []byte) error {
		e := large[i]
		e.packed = packed
		return visit(e)
	})
}

func (s *Store) get(ctx context.Context, hash Hash) (entry, error) {
	e, err := s.getStored(ctx, hash)
	if err != nil {
		return e, err
	}
	return s.deltas.build(ctx, e)
}

func (s *Store) getStored(ctx context.Context, hash Hash) (found entry, err error) {
	if e, ok := s.planned[hash]; ok {
		return e, nil
	}
	err = s.eachStored(ctx, []Hash{hash}, func(e entry) error {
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
	earlier, err := s.earlierVersions(ctx)
	if err != nil {
		return nil, 0, err
	}
	for hash := range known { // The stored form is the one to make deltas from.
		delete(s.added, hash)
	}
	s.planned = map[Hash]entry{}
	var batch Batch
	for _, hash := range s.order {
		e, ok := s.added[hash]
		if !ok {
			continue
		}
		if batch.Bytes >= batchBytes {
			batches, batch = append(batches, batch), Batch{}
		}
		// A base that is added must come first in the order, since any of the batches may be the last to be committed.
		if base := earlier[hash]; !base.IsZero() && len(e.packed) >= minDeltaBytes && (s.added[base].packed == nil || s.planned[base].packed != nil) {
			if e, err = s.deltas.compress(ctx, e, base); err != nil {
				return nil, 0, err
			}
		}
		s.planned[hash], batch.Records = e, append(batch.Records, s.recordsOf(e)...)
		size := int64(len(e.packed)) + recordBytes
		batch.Bytes, total = batch.Bytes+size, total+size
	}
	return append(batches, batch), total, nil
}
