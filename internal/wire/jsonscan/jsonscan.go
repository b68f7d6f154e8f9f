// Package jsonscan steps through JSON text that is known to be well-formed, and copies none of it.
//
// It validates nothing. On malformed text its results mean nothing, but it always advances and never panics.
// Use [jsontext] to validate text, to read text that may be malformed, and to write.
package jsonscan

import (
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Scanner is a position in a JSON text. It passes over commas and colons as it does white space,
// so an object reads as its keys and values in turn.
type Scanner struct {
	Text string
	// At is the offset of the next byte to read. Add one to it to step over the bracket or brace that Peek found.
	At int
}

// Peek moves to the start of the next token and returns its kind, or 0 at the end of the text.
func (s *Scanner) Peek() jsontext.Kind {
	for ; s.At < len(s.Text); s.At++ {
		switch c := s.Text[s.At]; {
		case c <= ' ' || c == ',' || c == ':':
		case c == '-' || '0' <= c && c <= '9':
			return '0'
		default:
			return jsontext.Kind(c)
		}
	}
	return 0
}

// More reports whether the current array or object has another item.
func (s *Scanner) More() bool {
	kind := s.Peek()
	return kind != 0 && kind != ']' && kind != '}'
}

// Token moves past the next token, and returns its kind and the offset of its start. The kind is 0 at the end of the text.
func (s *Scanner) Token() (kind jsontext.Kind, start int) {
	kind, start = s.Peek(), s.At
	switch kind {
	case 0:
	case '"':
		s.At = StringEnd(s.Text, s.At)
	case '[', '{', ']', '}':
		s.At++
	default:
		s.At = literalEnd(s.Text, s.At)
	}
	return kind, start
}

// AfterKey reports whether the string that was just read is the key of a member.
func (s *Scanner) AfterKey() bool {
	return strings.HasPrefix(strings.TrimLeft(s.Text[s.At:], " \t\r\n"), ":")
}

// Value moves past the next value and returns its text.
func (s *Scanner) Value() string {
	s.Peek()
	start := s.At
	for depth := 0; ; {
		switch s.Peek() {
		case 0:
			return s.Text[start:]
		case '"':
			s.At = StringEnd(s.Text, s.At)
		case '[', '{':
			s.At, depth = s.At+1, depth+1
		case ']', '}':
			s.At, depth = s.At+1, depth-1
		default:
			s.At = literalEnd(s.Text, s.At)
		}
		if depth <= 0 {
			return s.Text[start:s.At]
		}
	}
}

// StringEnd returns the offset just past the string whose opening quote is at start.
func StringEnd(text string, start int) int {
	for at := start + 1; ; {
		n := strings.IndexByte(text[at:], '"')
		if n < 0 {
			return len(text)
		}
		quote, slashes := at+n, 0
		for text[quote-1-slashes] == '\\' {
			slashes++
		}
		at = quote + 1
		if slashes%2 == 0 {
			return at
		}
	}
}

// literalEnd returns the offset just past the number, true, false or null that starts at an offset.
func literalEnd(text string, at int) int {
	for at < len(text) && text[at] > ' ' && text[at] != ',' && text[at] != ']' && text[at] != '}' {
		at++
	}
	return at
}

// Items yields the text of each item of an array. It yields nothing for any other value.
func Items(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		s := Scanner{Text: array}
		if kind, _ := s.Token(); kind != '[' {
			return
		}
		for s.More() && yield(s.Value()) {
		}
	}
}

// Members yields the key, still quoted, and the value's text of each member of an object. It yields nothing for
// any other value.
func Members(object string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		s := Scanner{Text: object}
		if kind, _ := s.Token(); kind != '{' {
			return
		}
		for s.More() && yield(s.Value(), s.Value()) {
		}
	}
}

// Unquote returns a copy of a JSON string's contents. Half of a surrogate pair becomes U+FFFD.
func Unquote(quoted string) string {
	if len(quoted) >= 2 && strings.IndexByte(quoted, '\\') < 0 && utf8.ValidString(quoted) {
		return strings.Clone(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // The error only reports that replacement.
	return string(text)
}

// IsString reports whether the JSON text is the string s, however it is escaped. s must have no character that JSON
// must escape.
func IsString(text, s string) bool {
	const longestEscape = len(`\u0000`)
	switch {
	case len(text) < len(s)+2 || len(text) > longestEscape*len(s)+2 || text[0] != '"':
		return false
	case len(text) == len(s)+2:
		return text[1:len(text)-1] == s
	}
	return (text[1] == s[0] || text[1] == '\\') && strings.IndexByte(text, '\\') >= 0 && Unquote(text) == s
}
