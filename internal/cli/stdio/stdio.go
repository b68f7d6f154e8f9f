// Package stdio reads a command's input and prints its output, as text for a person or as JSON.
package stdio

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
	"google.golang.org/grpc/status"

	"github.com/itx/itx/internal/wire/errs"
)

// Streams are a command's standard streams.
type Streams struct {
	In       *os.File
	Out, Err io.Writer
	Terminal bool // Out is a terminal
	JSON     bool // results and errors are printed as JSON
}

// New returns the streams of this process.
func New() *Streams {
	return &Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Terminal: IsTerminal(os.Stdout)}
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) } //nolint:gosec // A descriptor is small.

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// Report prints the error that a command ended with.
func (s *Streams) Report(err error) {
	if replied, ok := errors.AsType[statusError](err); ok { // As a generated client returns it.
		err = errs.From(replied)
	}
	visible, coded := errors.AsType[*errs.Error](err)
	switch {
	case s.JSON && coded:
		s.Note("%s", (&errs.Error{Code: visible.Code, Message: err.Error(), Details: visible.Details}).JSON())
	case s.JSON:
		s.Note("%s", errs.BadRequest.Errorf("%v", err).JSON())
	case coded:
		s.Note("itx: %s: %s", visible.Code, Printable(err.Error()))
	default:
		s.Note("itx: %s", Printable(err.Error()))
	}
}

// Note prints a line on standard error.
func (s *Streams) Note(format string, args ...any) { _, _ = fmt.Fprintf(s.Err, format+"\n", args...) }
