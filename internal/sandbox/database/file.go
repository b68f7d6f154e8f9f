package database

import (
	"io"
	"maps"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/itx/itx/internal/sandbox/frame"
)

const (
	pageSize = frame.PageSize
	// A read fetches the pages after the one that it needs too, and more of them while reads go in order.
	leastAhead = 8
	// partPages is how many pages one frame has at most.
	partPages = 4 << 20 / pageSize
)

// A file is a database's main file. Its pages are the parent's, apart from those that have changed since
// they were last taken. It is also the VFS that has it.
type file struct {
	read  func(first, count int) (string, error)
	pages int
	// kept has the changes that SQLite has committed, at which point the file had keptPages. changed has those since.
	kept, changed map[int][]byte
	keptPages     int
	failed        error

	unshared
	room       room
	ahead      string
	aheadFirst int
}

func (f *file) Open(_ string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if flags&vfs.OPEN_MAIN_DB == 0 {
		return &scratch{room: &f.room}, flags, nil
	}
	return f, flags, nil
}

// unshared has the methods of a file that is in memory, and that no other connection has.
type unshared struct{}

func (*file) Delete(string, bool) error                   { return nil }
func (*file) Access(string, vfs.AccessFlag) (bool, error) { return false, nil }
func (*file) FullPathname(name string) (string, error)    { return name, nil }
func (*file) Close() error                                { return nil }
func (unshared) Sync(vfs.SyncFlag) error                  { return nil }
func (unshared) Lock(vfs.LockLevel) error                 { return nil }
func (unshared) Unlock(vfs.LockLevel) error               { return nil }
func (unshared) CheckReservedLock() (bool, error)         { return false, nil }
func (unshared) SectorSize() int                          { return pageSize }
func (unshared) DeviceCharacteristics() vfs.DeviceCharacteristic {
	return vfs.IOCAP_POWERSAFE_OVERWRITE
}
func (f *file) Size() (int64, error) { return int64(f.pages) * pageSize, nil }

// ReadAt reads within one page, as SQLite does.
func (f *file) ReadAt(into []byte, offset int64) (int, error) {
	page, within := int(offset/pageSize), int(offset%pageSize)
	if page >= f.pages {
		return 0, io.EOF
	}
	if data, ok := f.changed[page]; ok {
		return copy(into, data[within:]), nil
	}
	if data, ok := f.kept[page]; ok {
		return copy(into, data[within:]), nil
	}
	if held := len(f.ahead) / pageSize; page < f.aheadFirst || page >= f.aheadFirst+held {
		count := leastAhead
		if page == f.aheadFirst+held {
			count = min(max(2*held, count), frame.MaxReadPages)
		}
		f.aheadFirst = page
		f.ahead, f.failed = f.read(page, min(count, f.pages-page))
		if f.failed != nil {
			return 0, sqlite3.IOERR_READ
		}
	}
	return copy(into, f.ahead[(page-f.aheadFirst)*pageSize+within:]), nil
}

// WriteAt writes one whole page, as SQLite does.
func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	page := int(offset / pageSize)
	if len(data) != pageSize || offset%pageSize != 0 {
		return 0, sqlite3.IOERR_WRITE
	}
	if f.changed[page] == nil && !f.room.take(&f.room.changes, pageSize) {
		return 0, sqlite3.FULL
	}
	f.changed[page], f.pages = append(f.changed[page][:0], data...), max(f.pages, page+1)
	return len(data), nil
}

func (f *file) Truncate(size int64) error {
	f.pages = int(size / pageSize)
	return nil
}

// keep makes the changes so far ones that undo leaves.
func (f *file) keep() {
	maps.DeleteFunc(f.changed, func(page int, _ []byte) bool { return page >= f.pages })
	maps.Copy(f.kept, f.changed)
	clear(f.changed)
	f.room.changes = len(f.kept) * pageSize
	if f.pages < f.keptPages {
		maps.DeleteFunc(f.kept, func(page int, _ []byte) bool { return page >= f.pages })
	}
	f.keptPages = f.pages
}

// undo drops the changes since keep. SQLite must have closed its files.
func (f *file) undo() {
	f.changed, f.pages = map[int][]byte{}, f.keptPages
	f.room.changes = len(f.kept) * pageSize
}

// take returns some of the kept pages in the form of a frame's field, and whether more are left.
func (f *file) take() (field string, more bool) {
	if len(f.kept) == 0 {
		return "", false
	}
	f.ahead = "" // It may hold old copies of those pages.
	if len(f.kept) <= partPages {
		field = frame.JoinPages(f.kept)
		clear(f.kept)
		return field, false
	}
	part := make(map[int][]byte, partPages)
	for number, page := range f.kept {
		delete(f.kept, number)
		if part[number] = page; len(part) == partPages {
			break
		}
	}
	return frame.JoinPages(part), true
}
