//go:build !cgo

package pebble

// trimMalloc does nothing, since without cgo Pebble's cache is in Go's heap.
func trimMalloc() {}
