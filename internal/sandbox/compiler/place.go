package compiler

import (
	"fmt"
	"unicode/utf16"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/itx/itx/internal/wire/errs"
)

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

// columnOf returns the column of a location in UTF-16 units. esbuild counts bytes, from 0.
func columnOf(at *api.Location) int {
	return utf16Len(at.LineText[:min(at.Column, len(at.LineText))]) + 1
}

func utf16Len(text string) (n int) {
	for _, r := range text {
		n += utf16.RuneLen(r)
	}
	return n
}
