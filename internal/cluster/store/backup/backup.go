// Package backup writes a store to a file, and reads that into a store of either kind.
//
// The file is one Zstandard frame with a checksum. It has the line "itx backup FORMAT", then each key and its value,
// each after its length as a varint, and then an empty key.
package backup

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/itx/itx/internal/cluster/store"
)

const (
	heading     = "itx backup "
	maxItem     = 256 << 20
	batchBytes  = 4 << 20
	batchWrites = 10_000
)

// everything has all keys, which start with a letter.
var everything = store.Range{End: []byte{0xff}}

// Write writes all that a store has, as of one moment.
func Write(ctx context.Context, to io.Writer, from store.Store) error {
	w, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	item := fmt.Appendln(nil, heading+strconv.Itoa(store.Format))
	var failed error
	err = from.Scan(ctx, store.Range{End: everything.End, Long: true}, func(key, value []byte) bool {
		if string(key) != store.FormatKey {
			item = append(binary.AppendUvarint(item, uint64(len(key))), key...)
			item = append(binary.AppendUvarint(item, uint64(len(value))), value...)
			_, failed = w.Write(item)
			item = item[:0]
		}
		return failed == nil
	})
	if err = errors.Join(err, failed); err == nil {
		_, err = w.Write(append(item, 0))
	}
	if err != nil {
		return err
	}
	return w.Close()
}

// Check returns an error unless a backup is whole, and has a format that this program reads.
func Check(from io.Reader) error { return read(from, func(_, _ []byte) error { return nil }) }

// Restore fills an empty store from a backup. Until it has returned nil no server opens the store, and it may be repeated.
// The writes last take effect as it finishes.
func Restore(ctx context.Context, from io.Reader, to store.Store, last ...store.Write) error {
	empty := true
	if err := to.Scan(ctx, everything, func(_, _ []byte) bool { empty = false; return false }); err != nil {
		return err
	}
	format, err := to.Get(ctx, [][]byte{[]byte(store.FormatKey)})
	if err != nil {
		return err
	}
	if !empty && string(format[0]) != store.Restoring {
		return errors.New("the store has data already; restore into a new data folder, or into an empty database")
	}
	// What an earlier attempt left is removed, but for the key that says so.
	batch, size := new(store.Batch), 0
	for _, left := range []store.Range{{End: []byte(store.FormatKey)}, {Start: []byte(store.FormatKey + "\x00"), End: everything.End}} {
		err := store.Shrink(ctx, to, left, func(part store.Range) error {
			return to.Commit(ctx, &store.Batch{Writes: []store.Write{{Key: part.Start, End: part.End}}})
		})
		if err != nil {
			return err
		}
		batch.DeleteRange(left)
	}
	batch.Put([]byte(store.FormatKey), []byte(store.Restoring))
	err = read(from, func(key, value []byte) (err error) {
		batch.Insert(key, value, store.Known)
		size += len(key) + len(value)
		if size > batchBytes || len(batch.Writes) >= batchWrites {
			err = to.Commit(ctx, batch)
			batch, size = new(store.Batch), 0
		}
		return err
	})
	if err != nil {
		return err
	}
	batch.Writes = append(batch.Writes, last...)
	batch.Put([]byte(store.FormatKey), []byte(strconv.Itoa(store.Format)))
	return to.Commit(ctx, batch)
}

func read(from io.Reader, visit func(key, value []byte) error) error {
	plain, err := zstd.NewReader(from)
	if err != nil {
		return err
	}
	defer plain.Close()
	r := bufio.NewReader(plain)
	line, err := r.ReadSlice('\n')
	format, isBackup := strings.CutPrefix(strings.TrimSpace(string(line)), heading)
	if errors.Is(err, zstd.ErrMagicMismatch) || err == nil && !isBackup {
		return errors.New("the file is not one that `itx backup` wrote")
	}
	if err == nil && !store.Reads(format) {
		return store.FormatError(format)
	}
	for key, value := []byte(nil), []byte(nil); err == nil; {
		if key, err = readItem(r); err == nil && len(key) == 0 {
			if _, err = r.ReadByte(); errors.Is(err, io.EOF) { // Only now has the checksum been compared.
				return nil
			}
			break
		}
		if err == nil {
			value, err = readItem(r)
		}
		if err == nil {
			if err := visit(key, value); err != nil {
				return err
			}
		}
	}
	return errors.Join(errors.New("the backup is damaged or cut short"), err)
}

func readItem(r *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil || size > maxItem {
		return nil, errors.Join(err, errors.New("an item has no sound length"))
	}
	item := make([]byte, size)
	_, err = io.ReadFull(r, item)
	return item, err
}
