package git

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/itx/itx/internal/wire/errs"
)

// The limits of a pack that is received. Together they bound the time and the memory that it takes.
const (
	MaxPackBytes   = 32 << 20
	maxPackObjects = 200_000
	// maxExpandedBytes bounds its objects once they are inflated and their deltas applied.
	maxExpandedBytes = 512 << 20
	// maxRepackedBytes bounds what its deltas take once each is deflated as a whole object.
	maxRepackedBytes = 96 << 20
	// baseCacheBytes is about how much of the bases of deltas is kept inflated.
	baseCacheBytes = 32 << 20
)

// errPackTooLarge is the error of a pack of more than [MaxPackBytes].
var errPackTooLarge error = errTooLarge("is over %d MiB", MaxPackBytes>>20)

func errTooLarge(format string, limit int) error {
	return errs.LimitExceeded.Errorf("the pack "+format+", which is the limit; send fewer commits or files at a time", limit)
}

func errMalformedPack(cause any) error {
	return errs.BadRequest.Errorf("the pack is malformed: %.200v", cause)
}

// packedKinds leaves out the reserved type 5, which go-git calls valid.
var packedKinds = []plumbing.ObjectType{
	plumbing.CommitObject, plumbing.TreeObject, plumbing.BlobObject, plumbing.TagObject, plumbing.OFSDeltaObject, plumbing.REFDeltaObject,
}

// An item is one entry of a pack, which may be a delta.
type item struct {
	entry
	header *packfile.ObjectHeader
}

// A prefix keeps the start of what is written to it, which for a delta has its sizes.
type prefix []byte

func (p *prefix) Write(data []byte) (int, error) {
	*p = append(*p, data[:min(len(data), 2*binary.MaxVarintLen64-len(*p))]...)
	return len(data), nil
}

// scan splits a pack into its items, and checks the size that each would have, before any is built.
func scan(ctx context.Context, data []byte) (items []item, err error) {
	if len(data) > MaxPackBytes {
		return nil, errPackTooLarge
	}
	scanner := packfile.NewScanner(bytes.NewReader(data))
	_, count, err := scanner.Header()
	if err != nil {
		return nil, errMalformedPack(err)
	}
	if count > maxPackObjects {
		return nil, errTooLarge("has over %d objects", maxPackObjects)
	}
	var expanded int64
	admit := func(kind plumbing.ObjectType, size int64) error {
		if err := checkSize(kind, size); err != nil {
			return err
		}
		expanded += size
		if expanded > maxExpandedBytes {
			return errTooLarge("expands to over %d MiB", maxExpandedBytes>>20)
		}
		return context.Cause(ctx)
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil || !slices.Contains(packedKinds, header.Type) || header.Length < 0 {
			return nil, errMalformedPack("an object's header cannot be read")
		}
		if err := admit(header.Type, header.Length); err != nil {
			return nil, err
		}
		var start prefix
		if size, _, err := scanner.NextObject(&start); err != nil || size != header.Length {
			return nil, errMalformedPack("an object is cut short, or is not of the size that it claims")
		}
		if header.Type.IsDelta() {
			_, n := binary.Uvarint(start)
			size, m := binary.Uvarint(start[max(n, 0):])
			if n <= 0 || m <= 0 || size >= 1<<62 {
				return nil, errMalformedPack(packfile.ErrInvalidDelta)
			}
			if err := admit(header.Type, int64(size)); err != nil {
				return nil, err
			}
		}
		items = append(items, item{entry{kind: header.Type}, header})
	}
	// Bytes after the checksum would be stored with the last object.
	sum, err := scanner.Checksum()
	if err != nil || bytes.Index(data, sum[:]) != len(data)-len(sum) {
		return nil, errMalformedPack("it does not end with its checksum")
	}
	for i, end := len(items)-1, int64(len(data)-len(sum)); i >= 0; i-- {
		items[i].packed, end = data[items[i].header.Offset:end], items[i].header.Offset
	}
	return items, nil
}

// An unpacker makes whole objects of a pack's items.
type unpacker struct {
	objects map[Hash]entry
	// The deltas that wait for a base, by its offset or by its hash.
	byOffset map[int64][]item
	byHash   map[Hash][]item
	inflated cache

	reinflated, repacked int
}

// unpack returns the objects of a pack. The base of a delta may be in the store.
func (s *Store) unpack(ctx context.Context, data []byte) (map[Hash]entry, error) {
	items, err := scan(ctx, data)
	if err != nil {
		return nil, err
	}
	u := &unpacker{objects: map[Hash]entry{}, byOffset: map[int64][]item{}, byHash: map[Hash][]item{}, inflated: newCache(baseCacheBytes)}
	for _, it := range items {
		if h := it.header; h.Type == plumbing.OFSDeltaObject {
			u.byOffset[h.OffsetReference] = append(u.byOffset[h.OffsetReference], it)
		} else if h.Type == plumbing.REFDeltaObject {
			u.byHash[h.Reference] = append(u.byHash[h.Reference], it)
		}
	}
	for _, it := range items {
		if it.kind.IsDelta() {
			continue
		}
		content, err := it.data()
		if err != nil {
			return nil, errMalformedPack(err)
		}
		it.hash = plumbing.ComputeHash(it.kind, content)
		u.objects[it.hash] = it.entry
		if err := u.applyDeltas(ctx, it.entry, it.header.Offset); err != nil {
			return nil, err
		}
	}
	// Any base that is still awaited must be in the store, or be built from one that is.
	stored, err := s.kinds(ctx, slices.Collect(maps.Keys(u.byHash)))
	if err == nil {
		err = s.each(ctx, slices.Collect(maps.Keys(stored)), func(base entry) error { return u.applyDeltas(ctx, base, -1) })
	}
	if err == nil && len(u.byOffset)+len(u.byHash) > 0 {
		err = errMalformedPack("a delta has no base")
	}
	return u.objects, err
}

// applyDeltas builds all that descends from a base, depth first, so that most bases are still inflated.
func (u *unpacker) applyDeltas(ctx context.Context, root entry, offset int64) error {
	type task struct {
		base  entry
		delta item
	}
	var tasks []task
	follow := func(base entry, offset int64) {
		for _, delta := range append(u.byOffset[offset], u.byHash[base.hash]...) {
			tasks = append(tasks, task{base, delta})
		}
		delete(u.byOffset, offset)
		delete(u.byHash, base.hash)
	}
	follow(root, offset)
	for len(tasks) > 0 && ctx.Err() == nil {
		t := tasks[len(tasks)-1]
		tasks = tasks[:len(tasks)-1]
		base, err := u.inflate(t.base)
		if err != nil {
			return err
		}
		content, err := t.delta.data()
		if err == nil {
			content, err = packfile.PatchDelta(base, content)
		}
		if err != nil {
			return errMalformedPack(err)
		}
		if err := checkSize(t.base.kind, int64(len(content))); err != nil {
			return err
		}
		built := pack(t.base.kind, content)
		u.repacked += len(built.packed)
		if u.repacked > maxRepackedBytes {
			return errTooLarge("has deltas that take over %d MiB to store", maxRepackedBytes>>20)
		}
		u.objects[built.hash] = built
		u.inflated.keep(built.hash, content)
		follow(built, t.delta.header.Offset)
	}
	return context.Cause(ctx)
}

func (u *unpacker) inflate(base entry) (data []byte, err error) {
	if data, ok := u.inflated.data[base.hash]; ok {
		return data, nil
	}
	if data, err = base.data(); err != nil {
		return nil, err
	}
	u.reinflated += len(data)
	if u.reinflated > maxExpandedBytes {
		return nil, errTooLarge("has deltas whose bases expand to over %d MiB", maxExpandedBytes>>20)
	}
	u.inflated.keep(base.hash, data)
	return data, nil
}
