// Package lategc puts off the first garbage collection of the program that imports it.
//
// The packages in the binary allocate 5 MB as they initialize, so the collector would run before any command
// had begun. This package imports so little that it initializes before most of them.
package lategc

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstPercent moves the first collection from 4 MB to 16 MB.
const firstPercent = 400

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	// Nothing refers to the object, so the first collection restores the usual pace.
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
