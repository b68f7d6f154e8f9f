package compiler

import (
	"fmt"
	"path"
	"runtime/debug"
	"time"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

// maxStack makes a source that nests too deeply end the process soon, and well past what the engine parses.
const maxStack = 32 << 20

// trimAfter is how long after the last request free memory is returned to the system.
const trimAfter = time.Second

// Request returns the frame that asks [Serve] for the code of s, or for that code's source map.
func (s Source) Request(sourceMap bool) frame.Frame {
	f := frame.Frame{Kind: frame.Transform, Fields: []string{s.Filename, s.text}}
	if s.prefixed {
		f.Fields[1] = s.text[len(functionPrefix):]
	}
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

func (s Source) options(sourceMap bool) api.TransformOptions {
	options := api.TransformOptions{
		Loader:         api.LoaderTS,
		Target:         api.ES2024,
		Sourcefile:     "script",
		SourcesContent: api.SourcesContentExclude,
		LegalComments:  api.LegalCommentsNone,
		LogLevel:       api.LogLevelSilent,
	}
	if ext := path.Ext(s.Filename); ext == ".js" || ext == ".mjs" {
		options.Loader = api.LoaderJS
	}
	if sourceMap {
		options.Sourcemap = api.SourceMapExternal
	}
	return options
}

func (s Source) syntaxError(message api.Message) *errs.Error {
	err := errs.BadRequest.Errorf("SyntaxError: %.500s", message.Text)
	at := message.Location
	if at == nil {
		return err
	}
	before := at.LineText[:min(at.Column, len(at.LineText))]
	return s.place(at.Line, utf16Len(before)+1).Annotate(err)
}

// A Place is a position in a script's source. Lines and columns count from 1.
type Place struct {
	Filename     string
	Line, Column int
}

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.Filename, p.Line, p.Column) }

// Annotate returns err with p in its message and in its details.
func (p Place) Annotate(err *errs.Error) *errs.Error {
	return p.mention(err).With("line", p.Line).With("column", p.Column)
}

// mention returns err with p in its message.
func (p Place) mention(err *errs.Error) *errs.Error {
	return &errs.Error{Code: err.Code, Message: fmt.Sprintf("%s (%s)", err.Message, p), Details: err.Details}
}

// place turns a position in s.text into one in what the user wrote.
func (s Source) place(line, column int) Place {
	if s.prefixed {
		line = max(line-1, 1)
	}
	return Place{s.Filename, line, column}
}
