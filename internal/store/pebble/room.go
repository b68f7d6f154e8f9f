package pebble

import (
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/itx/itx/internal/store"
)

// DefaultReserve is the free space that a store keeps. Pebble must end the process if a write to its log fails, and
// needs room to flush and to compact, so it is never let near a full disk.
const DefaultReserve = 256 << 20

// FreeBytes returns the room on the disk that has a folder.
func FreeBytes(dir string) (uint64, error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	return usage.AvailBytes, err
}

// checkRoom refuses a batch that would leave less than the reserve. One that deletes may use most of that, since
// it is how room is made.
func (s *Store) checkRoom(batch *store.Batch, size int) error {
	free, err := FreeBytes(s.dir)
	need := s.Reserve
	if size < 64<<10 && slices.ContainsFunc(batch.Writes, func(w store.Write) bool { return w.Value == nil }) {
		need = min(need, DefaultReserve) / 4
	}
	if err == nil && free < need+uint64(size) { //nolint:gosec // A size is positive.
		return store.ErrFull
	}
	return nil
}
