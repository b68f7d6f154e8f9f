package engine

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sys/unix"
	"modernc.org/memory"
)

const (
	regionSize = 1 << 20
	headerSize = 16   // before each block of the region; holds the block's size
	arenaSize  = 4096 // QuickJS carves its small objects from blocks of about this size
	largeSize  = 1 << 20
)

// A Budget is the memory that the VMs of a process may take between them, beyond the first megabyte of each.
type Budget struct{ left atomic.Int64 }

// NewBudget returns a budget of the given bytes.
func NewBudget(bytes int) *Budget {
	b := &Budget{}
	b.left.Store(int64(bytes))
	return b
}

// A heap is all the memory of one VM. Its first megabyte is a region at a fixed address, so a copy of
// that region is an image of the VM, pointers and all. The rest spills to an allocator of its own, which
// is released in one step. Nothing in the engine has to be freed, or left in a sound state.
type heap struct {
	region []byte
	heapState
	spill   memory.Allocator
	large   map[uintptr][]byte // blocks of largeSize or more, which spill would round up to a power of two
	spilled int                // bytes taken from budget
	limit   int
	budget  *Budget
	grow    func(bytes int) bool

	image      []byte
	imageState heapState
	packed     int // if not 0, the region has only this many bytes, which are its contents compressed
}

type heapState struct {
	top    int       // bytes of the region handed out
	arenas []uintptr // freed blocks of arenaSize; the region's other blocks are not used twice
}

func newHeap(limit int, budget *Budget) (*heap, error) {
	region, err := mapPages(regionSize)
	return &heap{region: region, large: map[uintptr][]byte{}, limit: limit, budget: budget}, err
}

func mapPages(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func (h *heap) inRegion(p uintptr) bool { return p-address(h.region) < regionSize }

// used returns the bytes that count against the limit.
func (h *heap) used() int { return h.top + h.spilled }

// alloc returns size bytes, or the limit that they would exceed.
func (h *heap) alloc(size int) (uintptr, error) {
	if size < 0 || size > h.limit-h.used() {
		return 0, ErrMemory
	}
	rounded := (size + headerSize - 1) &^ (headerSize - 1)
	if rounded > arenaSize-512 && rounded <= arenaSize {
		rounded = arenaSize
		if last := len(h.arenas) - 1; last >= 0 {
			p := h.arenas[last]
			h.arenas = h.arenas[:last]
			return p, nil
		}
	}
	if headerSize+rounded <= regionSize-h.top {
		p := address(h.region[h.top:])
		*at[int](p) = rounded
		h.top += headerSize + rounded
		return p + headerSize, nil
	}
	if int64(size) > h.budget.left.Load() || h.grow != nil && !h.grow(size) {
		return 0, ErrBudget
	}
	p, err := h.allocOutside(size)
	if err != nil {
		return 0, ErrBudget
	}
	h.charge(h.size(p))
	return p, nil
}

func (h *heap) allocOutside(size int) (uintptr, error) {
	if size < largeSize {
		return h.spill.UintptrMalloc(size)
	}
	block, err := mapPages(size)
	if err == nil {
		h.large[address(block)] = block
	}
	return address(block), err
}

func (h *heap) charge(bytes int) {
	h.spilled += bytes
	h.budget.left.Add(-int64(bytes))
}

func (h *heap) size(p uintptr) int {
	switch {
	case p == 0:
		return 0
	case h.inRegion(p):
		return *at[int](p - headerSize)
	case h.large[p] != nil:
		return len(h.large[p])
	}
	return memory.UintptrUsableSize(p)
}

func (h *heap) free(p uintptr) {
	switch size := h.size(p); {
	case p == 0:
	case h.large[p] != nil:
		h.charge(-size)
		_ = unix.Munmap(h.large[p]) // A failure only leaves the pages mapped.
		delete(h.large, p)
	case !h.inRegion(p):
		h.charge(-size)
		_ = h.spill.UintptrFree(p) // Likewise.
	case size == arenaSize:
		h.arenas = append(h.arenas, p)
	case p+uintptr(size) == address(h.region)+uintptr(h.top): //nolint:gosec // Sizes are positive.
		h.top -= headerSize + size
	}
}

func (h *heap) realloc(p uintptr, size int) (uintptr, error) {
	if size == 0 {
		h.free(p)
		return 0, nil
	}
	old := h.size(p)
	if size > 0 && size <= old && (size > old/2 || h.inRegion(p)) {
		return p, nil
	}
	moved, err := h.alloc(size)
	if err == nil && p != 0 {
		copy(bytesAt(moved, size), bytesAt(p, old))
		h.free(p)
	}
	return moved, err
}

// scratch has the buffers that regions are packed in.
var scratch = sync.Pool{New: func() any { return new([]byte) }}

// pack compresses the region where it lies, and gives the system all the pages that are then free. Nothing but
// unpack and close may follow. Without it an idle worker takes 0.44 MiB and not 0.22, on the benchmark's worker-memory row.
func (h *heap) pack() {
	_ = h.spill.Trim() // As in free.
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	*buffer = s2.Encode((*buffer)[:cap(*buffer)], h.region[:h.top])
	if page := os.Getpagesize(); len(*buffer) < h.top-page {
		h.packed = copy(h.region, *buffer)
		_ = unix.Madvise(h.region[(h.packed+page-1)/page*page:], unix.MADV_DONTNEED) // A failure only leaves them in use.
	}
}

func (h *heap) unpack() {
	if h.packed == 0 {
		return
	}
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	*buffer, h.packed = append((*buffer)[:0], h.region[:h.packed]...), 0
	if _, err := s2.Decode(h.region, *buffer); err != nil {
		panic(err)
	}
}

// snapshot keeps an image of the heap, unless it has outgrown the region.
func (h *heap) snapshot() {
	if h.spilled == 0 {
		h.image = slices.Clone(h.region[:h.top])
		h.imageState = heapState{h.top, slices.Clone(h.arenas)}
	}
}

// restore puts the image back.
func (h *heap) restore() {
	h.releaseSpill()
	copy(h.region, h.image)
	h.heapState = heapState{h.imageState.top, append(h.arenas[:0], h.imageState.arenas...)}
}

func (h *heap) releaseSpill() {
	for p := range h.large {
		h.free(p)
	}
	h.charge(-h.spilled)
	_ = h.spill.Close() // As in free. The allocator is then as new.
}

func (h *heap) close() {
	h.releaseSpill()
	_ = unix.Munmap(h.region) // As in free.
}
