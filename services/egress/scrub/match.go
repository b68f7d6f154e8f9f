package scrub

import (
	"bytes"
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// partial is returned as the length of a match, or of an escape, when the text ends in the middle of it.
const partial = -1

var startsEscape = [256]bool{'%': true, '\\': true, '&': true, '+': true}

// match returns the length of the spelling of needle that text starts with, or 0, or partial if the text is not
// final. Each character may be in either case, and be escaped as in a URL, JSON or HTML: encoders differ
// in which ones they escape.
func match(needle, text []byte, final bool) int {
	m := matcher{final: final, tries: 16 * len(needle)}
	return m.match(needle, text)
}

type matcher struct {
	final bool
	// tries bounds the escapes that are read. A run of backslashes can be read in very many ways.
	tries int
}

func (m *matcher) match(needle, text []byte) int {
	for i := range needle {
		if i == len(text) {
			if m.final {
				return 0
			}
			return partial
		}
		if startsEscape[text[i]] && m.tries > 0 {
			m.tries--
			if n := m.matchEscaped(needle[i:], text[i:]); n != 0 {
				return addLength(i, n)
			}
		}
		if lower(text[i]) != lower(needle[i]) {
			return 0
		}
	}
	return len(needle)
}

// matchEscaped is match for a text whose first character is read as an escape.
func (m *matcher) matchEscaped(needle, text []byte) int {
	var room [utf8.UTFMax]byte
	for _, twice := range [...]bool{true, false} {
		decoded, n := unescape(room[:0], text, twice)
		switch {
		case n == partial && !m.final:
			return partial
		case n <= 0 || len(decoded) > len(needle) || lower(decoded[0]) != lower(needle[0]) || !bytes.HasPrefix(needle[1:], decoded[1:]):
		case len(decoded) == len(needle):
			return n
		default:
			if rest := m.match(needle[len(decoded):], text[n:]); rest != 0 {
				return addLength(n, rest)
			}
		}
	}
	return 0
}

func addLength(start, length int) int {
	if length == partial {
		return partial
	}
	return start + length
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c | 0x20
	}
	return c
}

// unescape appends the bytes that the escape at the start of text stands for, and returns its length, or 0,
// or partial. With twice it reads only an escape that was escaped again, as in JSON within JSON.
func unescape(to, text []byte, twice bool) ([]byte, int) {
	switch {
	case text[0] == '%':
		return unescapePercent(to, text, twice)
	case text[0] == '\\':
		return unescapeBackslash(to, text, twice)
	case twice:
		return nil, 0
	case text[0] == '+':
		return append(to, ' '), 1
	}
	return unescapeEntity(to, text)
}

// hexNumber reads a number of hex digits from text[at:], and returns where they end, or 0, or partial.
func hexNumber(text []byte, at, digits int) (rune, int) {
	var n rune
	for i := at; i < at+digits; i++ {
		if i == len(text) {
			return 0, partial
		}
		digit := strings.IndexByte("0123456789abcdef", lower(text[i]))
		if digit < 0 {
			return 0, 0
		}
		n = n<<4 | rune(digit) //nolint:gosec // Below 16.
	}
	return n, at + digits
}

func unescapePercent(to, text []byte, twice bool) ([]byte, int) {
	c, n := hexNumber(text, 1, 2)
	if twice && n > 0 {
		if c == '+' { // A form's space.
			return append(to, ' '), n
		}
		if c != '%' {
			return nil, 0
		}
		c, n = hexNumber(text, n, 2)
	}
	return append(to, byte(c)), n //nolint:gosec // Two hex digits.
}

var shortEscapes = [256]byte{'"': '"', '\'': '\'', '/': '/', '\\': '\\', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func unescapeBackslash(to, text []byte, twice bool) ([]byte, int) {
	at := 1
	if twice {
		for at < min(len(text), 3) && text[at] == '\\' {
			at++
		}
	}
	switch {
	case at == len(text):
		return nil, partial
	case twice && at == 1:
		return nil, 0
	case shortEscapes[text[at]] != 0:
		return append(to, shortEscapes[text[at]]), at + 1
	case text[at] == 'x':
		c, n := hexNumber(text, at+1, 2)
		return append(to, byte(c)), n //nolint:gosec // Two hex digits.
	case text[at] != 'u':
		return nil, 0
	}
	r, n := hexNumber(text, at+1, 4)
	if n > 0 && utf16.IsSurrogate(r) {
		opening := text[:at+1]
		if !bytes.HasPrefix(opening, text[n:min(n+len(opening), len(text))]) {
			return nil, 0
		}
		var low rune
		low, n = hexNumber(text, min(n+len(opening), len(text)), 4)
		r = utf16.DecodeRune(r, low)
	}
	return utf8.AppendRune(to, r), n
}

const longestEntity = len("&#x0010ffff;")

func unescapeEntity(to, text []byte) ([]byte, int) {
	for i := 1; i < longestEntity; i++ {
		if i == len(text) {
			return nil, partial
		}
		switch c := lower(text[i]); {
		case c == ';':
			if decoded := html.UnescapeString(string(text[:i+1])); utf8.RuneCountInString(decoded) == 1 {
				return append(to, decoded...), i + 1
			}
			return nil, 0
		case c != '#' && (c < 'a' || c > 'z') && (c < '0' || c > '9'):
			return nil, 0
		}
	}
	return nil, 0
}
