package database

import (
	"errors"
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
)

var errTooMuch = errors.New("it changed more than a transaction may")

// A file is a database's only file. Its pages are the parent's, apart from those that have changed since
// they were last taken. It is also the VFS that has it.
type file struct {
	read     func(first, count int) (string, error)
	pages    int
	changed  map[int][]byte
	maxBytes int
	failed   error

	ahead      string
	aheadFirst int
}

func (f *file) Open(_ string, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	if flags&vfs.OPEN_MAIN_DB == 0 {
		return nil, flags, sqlite3.CANTOPEN
	}
	return f, flags, nil
}

func (*file) Delete(string, bool) error                       { return nil }
func (*file) Access(string, vfs.AccessFlag) (bool, error)     { return false, nil }
func (*file) FullPathname(name string) (string, error)        { return name, nil }
func (*file) Close() error                                    { return nil }
func (*file) Sync(vfs.SyncFlag) error                         { return nil }
func (*file) Lock(vfs.LockLevel) error                        { return nil }
func (*file) Unlock(vfs.LockLevel) error                      { return nil }
func (*file) CheckReservedLock() (bool, error)                { return false, nil }
func (*file) SectorSize() int                                 { return pageSize }
func (*file) DeviceCharacteristics() vfs.DeviceCharacteristic { return vfs.IOCAP_POWERSAFE_OVERWRITE }
func (f *file) Size() (int64, error)                          { return int64(f.pages) * pageSize, nil }

// ReadAt reads within one page, as SQLite does.
func (f *file) ReadAt(into []byte, offset int64) (int, error) {
	page, within := int(offset/pageSize), int(offset%pageSize)
	if page >= f.pages {
		return 0, io.EOF
	}
	if data, ok := f.changed[page]; ok {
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
	if f.changed[page] == nil && (len(f.changed)+1)*(pageSize+frame.PageNumberSize) > f.maxBytes {
		f.failed = errTooMuch
		return 0, sqlite3.IOERR_WRITE
	}
	f.changed[page], f.pages = append(f.changed[page][:0], data...), max(f.pages, page+1)
	return len(data), nil
}

func (f *file) Truncate(size int64) error {
	f.pages = int(size / pageSize)
	maps.DeleteFunc(f.changed, func(page int, _ []byte) bool { return page >= f.pages })
	return nil
}

// take returns the pages that have changed, in the form of a frame's field.
func (f *file) take() string {
	if len(f.changed) == 0 {
		return ""
	}
	field := frame.JoinPages(f.changed)
	f.ahead = "" // It may hold old copies of those pages.
	clear(f.changed)
	return field
}
