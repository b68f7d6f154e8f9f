//go:build !linux || race

package jail

// The race detector maps terabytes of shadow memory that RLIMIT_DATA would count, and macOS refuses a
// limit below the address space that a process starts with.
const canCapMemory = false
