package compiler

import (
	"runtime/debug"
	"time"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

// maxStack makes a source that nests too deeply end the process soon, and well past what the engine parses.
const maxStack = 32 << 20

// trimAfter is how long after the last request free memory is returned to the system.
const trimAfter = time.Second

// Request returns the frame that asks [Serve] for the code of s, or for that code's source map.
func (s Source) Request(sourceMap bool) frame.Frame {
	f := frame.Frame{Kind: frame.Transform, Fields: []string{s.Filename, s.unprefixed()}}
	if sourceMap {
		f.ID = 1
	}
	return f
}

// Serve answers the requests on conn until it breaks. The parent sends one at a time, so that it knows
// which source ended the process.
func Serve(conn *frame.Conn) error {
	debug.SetMaxStack(maxStack)
	trim := time.AfterFunc(trimAfter, debug.FreeOSMemory)
	for files := make(chan frame.Frame, 1); ; {
		f, err := conn.Read()
		if err != nil {
			return err
		}
		if f.Kind == frame.Return || f.Kind == frame.Throw {
			files <- f
			continue
		}
		go func() { // The loop goes on reading, to notice if the parent dies.
			defer trim.Reset(trimAfter)
			var output string
			var err *errs.Error
			if f.Kind == frame.Bundle {
				output, err = serveBundle(conn, f, files)
			} else {
				output, err = NewSource(f.Fields[0], f.Fields[1]).transform(f.ID == 1)
			}
			if err != nil {
				conn.Post(frame.Thrown(0, f.ID, err))
			} else {
				conn.Post(frame.Frame{Kind: frame.Return, ID: f.ID, Fields: []string{output}})
			}
		}()
	}
}
