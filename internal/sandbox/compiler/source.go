// Package compiler turns a script's source into code that the engine runs, and places in that code back
// into places in the source.
//
// The code is a module with a default export, or else global code whose last expression is the script's
// function or its result. esbuild can be made to overflow its stack, so [Serve] runs in a child process; the rest of
// the package is safe to call on any input.
package compiler

import "strings"

// functionPrefix goes before a source that starts with an anonymous function, which is no statement.
const functionPrefix = "0,\n"

// maxDirect bounds the work of looking for ambiguities, and of parsing a source twice.
const maxDirect = 32 << 10

// A Source is a script's text, made ready for a parser.
type Source struct {
	Filename string
	text     string
	prefixed bool
}

// NewSource prepares text.
func NewSource(filename, text string) Source {
	text = unfenced(strings.TrimPrefix(strings.ToValidUTF8(text, "\uFFFD"), "\uFEFF"))
	if strings.HasPrefix(text, "#!") {
		text = "//" + text[2:]
	}
	name, isFunction := leadingFunction(text)
	if isFunction && name == "" {
		return Source{filename, functionPrefix + text, true}
	}
	return Source{filename, text, false}
}

// Text returns what esbuild is given. If Direct is true, the engine may be given it instead.
func (s Source) Text() string { return s.text }

// unprefixed returns the text without a [functionPrefix] that NewSource added.
func (s Source) unprefixed() string {
	if s.prefixed {
		return s.text[len(functionPrefix):]
	}
	return s.text
}

// Direct reports whether esbuild can be skipped: if the text parses as JavaScript, it means what it
// would as TypeScript. It says nothing of whether the text does parse.
func (s Source) Direct() bool {
	if len(s.text) > maxDirect {
		return false
	}
	// One that starts with a declaration may have a function to run, which only esbuild's output shows.
	if word, _ := cutWord(s.text); word == "const" || word == "let" || word == "var" || word == "class" {
		return false
	}
	if name, _ := leadingFunction(s.text); name != "" {
		return false
	}
	// The first two have other meanings in TypeScript. The rest only save a parse that is likely to fail.
	for _, word := range [...]string{"import", "export", "using ", "(itx:", "interface "} {
		if strings.Contains(s.text, word) {
			return false
		}
	}
	return !mayHaveTypeArguments(s.text) && !mayHaveReturnType(s.text)
}

// mayHaveTypeArguments looks for f<T>(x), which JavaScript reads as two comparisons.
func mayHaveTypeArguments(text string) bool {
	_, rest, _ := strings.Cut(text, "<")
	return strings.Count(rest, ">") > strings.Count(rest, "=>")
}

// mayHaveReturnType looks for (a): b => c, which JavaScript may read as part of a conditional.
func mayHaveReturnType(text string) bool {
	for found := true; found; {
		_, text, found = strings.Cut(text, ")")
		if strings.HasPrefix(skipTrivia(text), ":") {
			return true
		}
	}
	return false
}

// skipTrivia returns text from its first token.
func skipTrivia(text string) string {
	for {
		text = strings.TrimLeftFunc(text, isSpace)
		switch {
		case strings.HasPrefix(text, "//"):
			end := strings.IndexAny(text, "\n\r")
			if end < 0 {
				return ""
			}
			text = text[end:]
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
		default:
			return text
		}
	}
}

func isSpace(r rune) bool {
	return r <= ' ' || r == '\u00A0' || r == '\uFEFF' || r == '\u2028' || r == '\u2029'
}

func isWord(r rune) bool {
	return r == '_' || r == '$' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' || r > 0xA0 && !isSpace(r)
}

// cutWord returns the first token of text if it is a word, and what follows it.
func cutWord(text string) (word, rest string) {
	text = skipTrivia(text)
	rest = strings.TrimLeftFunc(text, isWord)
	return text[:len(text)-len(rest)], rest
}

// leadingFunction reports whether text starts with the keyword function, and that function's name.
func leadingFunction(text string) (name string, ok bool) {
	word, rest := cutWord(text)
	if word == "async" {
		word, rest = cutWord(rest)
	}
	if word != "function" {
		return "", false
	}
	name, _ = cutWord(strings.TrimPrefix(skipTrivia(rest), "*"))
	return name, true
}
