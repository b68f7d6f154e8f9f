package pebble

import (
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/itx/itx/internal/cluster/store"
)

// DefaultReserve is the free space that a store keeps. Pebble must end the process if a write to its log fails, and
// needs room to flush and to compact, so it is never let near a full disk.
const DefaultReserve = 256 << 20

// Room returns the free and the total bytes of the disk that has a folder.
func Room(dir string) (free, total uint64, err error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	return usage.AvailBytes, usage.TotalBytes, err
}

// checkRoom refuses a batch that would leave less than the reserve. An essential one may use most of that.
func (s *Store) checkRoom(batch *store.Batch, size int) error {
	free, _, err := Room(s.dir)
	need := s.Reserve
	if batch.Essential {
		need = min(need, DefaultReserve) / 4
	}
	if err == nil && free < need+uint64(size) { //nolint:gosec // A size is positive.
		return store.ErrFull
	}
	return nil
}
