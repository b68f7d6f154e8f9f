package database

import (
	"errors"
	"io"
	"slices"

	"github.com/ncruces/go-sqlite3"
)

const (
	// maxHeld bounds what a transaction changes, with its journal and what it sorts.
	maxHeld = 512 << 20
	// headroom is what a statement can be sure to have. One that needs no more either does not start, or has room to end.
	headroom = 2 << 20
	// cacheBytes is the most that SQLite keeps of the pages that it has read.
	cacheBytes = 2 << 20
)

var errNoRoom = errors.New("the statement changes or sorts more than the object has memory for, and was undone; do it in parts, or when fewer scripts are running")

// A room counts the bytes that a database holds.
type room struct {
	reserve                 func(bytes int) bool
	cache, changes, scratch int
	// lenient says that nothing is refused, as while a transaction commits. refused says that something was.
	lenient, refused bool
}

func (r *room) held() int { return r.cache + r.changes + r.scratch }

// fits reports whether there is room for more bytes. A small transaction always has room.
func (r *room) fits(bytes int) bool {
	return r.lenient || r.changes+r.scratch+bytes <= 2*headroom || r.held()+bytes <= maxHeld && r.reserve(r.held()+bytes)
}

// take adds bytes to one of the room's counts, if they fit.
func (r *room) take(count *int, bytes int) bool {
	if !r.fits(bytes) {
		r.refused = true
		return false
	}
	*count += bytes
	return true
}

const chunkSize = 16 << 10

// A scratch is a file in memory: a journal, or one that SQLite sorts in.
type scratch struct {
	unshared
	room   *room
	chunks [][]byte
	size   int64
}

func (s *scratch) Size() (int64, error) { return s.size, nil }

func (s *scratch) ReadAt(into []byte, offset int64) (n int, _ error) {
	for n < len(into) {
		at := offset + int64(n)
		if at >= s.size {
			return n, io.EOF
		}
		n += copy(into[n:n+int(min(int64(len(into)-n), s.size-at))], s.chunks[at/chunkSize][at%chunkSize:])
	}
	return n, nil
}

func (s *scratch) WriteAt(data []byte, offset int64) (n int, _ error) {
	end := offset + int64(len(data))
	for int64(len(s.chunks))*chunkSize < end {
		if !s.room.take(&s.room.scratch, chunkSize) {
			return 0, sqlite3.FULL
		}
		s.chunks = append(s.chunks, make([]byte, chunkSize))
	}
	for n < len(data) {
		at := offset + int64(n)
		n += copy(s.chunks[at/chunkSize][at%chunkSize:], data[n:])
	}
	s.size = max(s.size, end)
	return n, nil
}

// Truncate only shrinks. It keeps a first chunk, which the journal of each small transaction would else allocate.
func (s *scratch) Truncate(size int64) error {
	keep := min(int(size/chunkSize)+1, len(s.chunks))
	s.room.scratch -= (len(s.chunks) - keep) * chunkSize
	s.chunks, s.size = slices.Delete(s.chunks, keep, len(s.chunks)), min(size, s.size)
	return nil
}

func (s *scratch) Close() error {
	s.room.scratch -= len(s.chunks) * chunkSize
	s.chunks = nil
	return nil
}
