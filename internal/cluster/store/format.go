package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Format is the version of the layout of keys and values that this program reads and writes.
const Format = 1

// FormatKey holds the version of a store's data, in decimal.
const FormatKey = "format"

// Restoring is the format of a store that has a part of a backup.
const Restoring = "restoring"

// FormatError returns the refusal of data that has another format than [Format].
func FormatError(format string) error {
	if format == Restoring {
		return errors.New("the store has a restore that did not finish; run `itx restore` again")
	}
	return fmt.Errorf("the data has format %.20s and this itx reads format %d; use the newer itx that wrote it", format, Format)
}

// CheckFormat stamps a new store with [Format], and refuses one that has another.
func CheckFormat(ctx context.Context, s Store) error {
	values, err := s.Get(ctx, [][]byte{[]byte(FormatKey)})
	if err != nil {
		return fmt.Errorf("reading the data's format: %w", err)
	}
	ours := strconv.Itoa(Format)
	if values[0] == nil {
		var batch Batch
		batch.Put([]byte(FormatKey), []byte(ours))
		return s.Commit(ctx, &batch)
	}
	if string(values[0]) != ours {
		return FormatError(string(values[0]))
	}
	return nil
}
