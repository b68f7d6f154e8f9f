package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
)

// Format is the version of the layout of keys and values that this program writes. Format 2 added the gaps that
// erased events leave, and checkpoints. Data of format 1 is also data of format 2, and needs no migration.
const Format = 2

// Reads reports whether this program reads data of a format.
func Reads(format string) bool { return format == "1" || format == strconv.Itoa(Format) }

// FormatKey holds the version of a store's data, in decimal.
const FormatKey = "format"

// Restoring is the format of a store that has a part of a backup.
const Restoring = "restoring"

// FormatError returns the refusal of data that has a format which this program does not read.
func FormatError(format string) error {
	if format == Restoring {
		return errors.New("the store has a restore that did not finish; run `itx restore` again")
	}
	return fmt.Errorf("the data has format %.20s and this itx reads formats up to %d; use the newer itx that wrote it", format, Format)
}

// ReadFormat returns the format of a store's data, or "" if the store is new. It fails for a format that this program
// does not read, and changes nothing.
func ReadFormat(ctx context.Context, s Store) (string, error) {
	values, err := s.Get(ctx, [][]byte{[]byte(FormatKey)})
	if err != nil {
		return "", fmt.Errorf("reading the data's format: %w", err)
	}
	format := string(values[0])
	if values[0] != nil && !Reads(format) {
		return "", FormatError(format)
	}
	return format, nil
}

// CheckFormat stamps a store that is new or of an earlier format with [Format], and refuses one of a later format.
func CheckFormat(ctx context.Context, s Store) error {
	ours := strconv.Itoa(Format)
	if found, err := ReadFormat(ctx, s); err != nil || found == ours {
		return err
	}
	var batch Batch
	batch.Put([]byte(FormatKey), []byte(ours))
	return s.Commit(ctx, &batch)
}
