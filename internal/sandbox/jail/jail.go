// Package jail takes from the calling process all that it does not need in order to compute and to talk
// over the descriptors that it holds.
package jail

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const niceness = 5

// Enter jails every thread of the process for good. It closes the inherited descriptors above keep, and
// caps writable memory at the given bytes. On Linux, opening a file or a socket, starting a process and
// signalling one all fail from then on. If Enter fails, the process must exit.
func Enter(keep int, memory uint64) error {
	if err := closeInherited(keep); err != nil {
		return fmt.Errorf("closing inherited descriptors: %w", err)
	}
	// Under load the server goes on answering. The process leads its group, so this reaches all its threads.
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, niceness) // It fails if the server is nicer still.
	limits := map[int]uint64{unix.RLIMIT_CORE: 0, unix.RLIMIT_FSIZE: 0}
	if canCapMemory {
		limits[unix.RLIMIT_DATA] = memory
	}
	for resource, limit := range limits {
		if err := lower(resource, limit); err != nil {
			return fmt.Errorf("setting rlimit %d: %w", resource, err)
		}
	}
	return confine()
}

func lower(resource int, limit uint64) error {
	var current unix.Rlimit
	if err := unix.Getrlimit(resource, &current); err != nil {
		return err
	}
	limit = min(limit, current.Max)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: limit})
}

// closeInherited closes what the parent's own parent left open. The Go runtime's descriptors are told
// apart by close-on-exec, which an inherited one cannot have.
func closeInherited(keep int) error {
	dir, err := os.Open(descriptorDir)
	if err != nil {
		return err
	}
	defer dir.Close() //nolint:errcheck // Read only.
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range names {
		fd, err := strconv.Atoi(name)
		if err != nil || fd <= keep {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			if err := unix.Close(fd); err != nil {
				return err
			}
		}
	}
	return nil
}
