package pebble

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void trim(void) { malloc_trim(0); }
#else
static void trim(void) {}
#endif
*/
import "C"

// trimMalloc returns the free pages of C's heap, where a build with cgo has Pebble's cache.
func trimMalloc() { C.trim() }
