package pebble

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// aheadBytes of zeros are written at a time. A log's writes of smallWrite or more need none.
	aheadBytes = 512 << 10
	smallWrite = 16 << 10
)

var zeros [aheadBytes]byte

// A logFS keeps zeros ahead of the writes to Pebble's logs. Syncing a file that has grown also commits the file
// system's journal, which takes longer than the data. Pebble reads zeros as a log's end.
type logFS struct{ vfs.FS }

func (fs logFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return asLog(name, file, err)
}

func (fs logFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(old, name, category)
	return asLog(name, file, err)
}

func asLog(name string, file vfs.File, err error) (vfs.File, error) {
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logFile{File: file, size: info.Size()}, nil
}

type logFile struct {
	vfs.File
	written, size int64
}

func (f *logFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.written += int64(n)
	// A log that stays small, as that of a single command does, is not worth the zeros.
	if err == nil && f.written > max(f.size, smallWrite) && n < smallWrite {
		ahead, _ := f.WriteAt(zeros[:], f.written) // Without them the log is only slower.
		f.size = f.written + int64(ahead)
	}
	return n, err
}
