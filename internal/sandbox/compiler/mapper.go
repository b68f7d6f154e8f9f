package compiler

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"weak"

	"github.com/go-sourcemap/sourcemap"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	marker = frame.ScriptName + ":" // starts each place in the engine's traces

	maxFrames = 20   // in an error's stack
	maxPlaces = 2000 // that one Mapper looks up; each costs a walk along its line
)

// A Mapper rewrites the engine's stack traces in terms of a script's source.
type Mapper struct {
	source    Source
	code      string // what the engine ran, if it is at hand
	lines     []string
	sourceMap *sourcemap.Consumer // nil if the source ran as it is
	places    map[[2]int]Place
}

// NewMapper returns the Mapper of a source, given the map of its code, or "" if it was not compiled.
func NewMapper(source Source, sourceMap string) (m *Mapper, err error) {
	m = &Mapper{source: source, lines: strings.Split(source.text, "\n"), places: map[[2]int]Place{}}
	if sourceMap == "" {
		m.code = source.text
	} else {
		m.sourceMap, err = sourcemap.Parse("", []byte(sourceMap))
	}
	return m, err
}

// NewBundleMapper returns the Mapper of a bundle, whose sources it does not have.
func NewBundleMapper(bundle *Bundle) (m *Mapper, err error) {
	bundle.parsing.Lock()
	defer bundle.parsing.Unlock()
	m = &Mapper{code: bundle.Code, sourceMap: bundle.parsed.Value(), places: map[[2]int]Place{}}
	if m.sourceMap == nil {
		m.sourceMap, err = sourcemap.Parse("", []byte(bundle.SourceMap))
		bundle.parsed = weak.Make(m.sourceMap)
	}
	return m, err
}

// HasPlaces reports whether text has anything for a Mapper to rewrite.
func HasPlaces(text string) bool { return strings.Contains(text, marker) }

// Explain returns a failure's error, with the place where its trace begins in the message. The details get that
// place and the script's own frames, unless they already say where the error was first thrown.
func (m *Mapper) Explain(failure frame.Failure) *errs.Error {
	var frames []string
	var first Place
	for line := range strings.Lines(failure.Stack) {
		if mapped, place := m.line(strings.TrimSuffix(line, "\n")); place.Line > 0 {
			frames = append(frames, mapped)
			if len(frames) == 1 {
				first = place
				failure.Message = m.withCallee(failure.Message, line, place)
			}
		}
		if len(frames) == maxFrames {
			break
		}
	}
	err := failure.Err()
	if len(frames) == 0 {
		return err
	}
	if failure.Details.Stack == nil {
		err = err.With("stack", err.Message+"\n"+strings.Join(frames, "\n"))
	}
	if failure.Details.Line != nil {
		return first.mention(err)
	}
	return first.Annotate(err)
}

// withCallee adds the expression that was called to a "not a function" that was thrown at a frame.
func (m *Mapper) withCallee(message, frame string, place Place) string {
	rest, ok := strings.CutPrefix(message, "TypeError: "+notAFunction)
	if !ok {
		return message
	}
	_, position, _ := strings.Cut(frame, marker)
	line, position := cutNumber(position)
	column, _ := cutNumber(strings.TrimPrefix(position, ":"))
	code := m.code
	if code == "" { // The place is that of the name before the parenthesis.
		code, line = m.source.unprefixed(), place.Line
		column = parenthesisAfter(code, place)
	}
	if expression := callee(code, line, column); expression != "" {
		return "TypeError: " + expression + " is " + notAFunction + rest
	}
	return message
}

// parenthesisAfter returns the column, in code points, of the first parenthesis from a place on.
func parenthesisAfter(code string, place Place) int {
	column, units := 1, 1
	for _, r := range strings.SplitN(code, "\n", place.Line+1)[place.Line-1] {
		if r == '(' && units >= place.Column {
			break
		}
		column, units = column+1, units+utf16.RuneLen(r)
	}
	return column
}

// Text rewrites the places in a log line, and drops the frames of code that esbuild added.
func (m *Mapper) Text(text string) string {
	var kept []string
	for line := range strings.SplitSeq(text, "\n") {
		mapped, place := m.line(line)
		if place.Line > 0 || !HasPlaces(line) || !strings.HasPrefix(strings.TrimSpace(line), "at ") || !strings.HasSuffix(line, ")") {
			kept = append(kept, mapped)
		}
	}
	return strings.Join(kept, "\n")
}

// line rewrites the first place in a line. It returns the zero Place if there is none in the source.
func (m *Mapper) line(text string) (string, Place) {
	before, rest, _ := strings.Cut(text, marker)
	line, rest := cutNumber(rest)
	column, rest := cutNumber(strings.TrimPrefix(rest, ":"))
	place, ok := m.places[[2]int{line, column}]
	if !ok && line > 0 && column > 0 && len(m.places) < maxPlaces {
		place = m.find(line, column)
		m.places[[2]int{line, column}] = place
	}
	if place.Line == 0 {
		return text, place
	}
	return before + place.String() + rest, place
}

func cutNumber(text string) (int, string) {
	rest := strings.TrimLeft(text, "0123456789")
	n, _ := strconv.ParseInt(text[:len(text)-len(rest)], 10, 32)
	return int(n), rest
}

func (m *Mapper) find(line, column int) Place {
	width := func(rune) int { return 1 } // The engine counts code points, and a source map UTF-16 units.
	offset := column - 1
	if m.sourceMap != nil {
		var file string
		var ok bool
		if file, _, line, offset, ok = m.sourceMap.Source(line, offset); !ok {
			return Place{}
		}
		if m.lines == nil {
			return Place{fileOf(file), line, offset + 1}
		}
		if file == bodyFile {
			line--
		}
		width = utf16.RuneLen
	}
	if line < 1 || line > len(m.lines) {
		return Place{}
	}
	text := m.lines[line-1]
	at := len(text)
	for i, r := range text {
		if offset <= 0 {
			at = i
			break
		}
		offset -= width(r)
	}
	return m.source.place(line, utf16Len(text[:startOfCall(text, at)])+1)
}

// startOfCall moves a position from where the engine reports a call or a member, at its parenthesis or
// its dot, to where V8 does: the name, or the new before it.
func startOfCall(line string, at int) int {
	switch {
	case strings.HasPrefix(line[at:], "("):
		at = len(strings.TrimRightFunc(line[:at], isWord))
	case strings.HasPrefix(line[at:], "."):
		return at + 1
	}
	before := strings.TrimRight(line[:at], " ")
	if rest := strings.TrimRightFunc(before, isWord); before[len(rest):] == "new" {
		return len(rest)
	}
	return at
}
