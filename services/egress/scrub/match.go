package scrub

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// partial is returned as the length of a match, or of an escape, when the text ends in the middle of it.
const partial = -1

var startsEscape = [256]bool{'%': true, '\\': true, '&': true, '+': true}

// A long needle may be wrapped in lines, but not within its first few characters: many lines end in those by
// chance, and each would wait for the next to arrive.
const (
	shortestWrapped = 12
	unwrappedStart  = 4
)

// match returns the length of the spelling of needle that text starts with, or 0, or partial if the text is not
// final. Each character may be in either case, and be escaped as in a URL, JSON or HTML: encoders differ
// in which ones they escape.
func match(needle, text []byte, final bool) int {
	m := matcher{final: final, tries: 16 * len(needle)}
	if len(needle) >= shortestWrapped {
		m.wrapsWithin = len(needle) - unwrappedStart
	}
	return m.match(needle, text)
}

type matcher struct {
	final bool
	// tries bounds the escapes and spaces that are read. A run of backslashes can be read in very many ways.
	tries int
	// wrapsWithin is how much of the needle's end may have white space in it.
	wrapsWithin int
}

func (m *matcher) match(needle, text []byte) int {
	at := 0
	for len(needle) > 0 {
		if at == len(text) {
			return m.unfinished()
		}
		if startsEscape[text[at]] && m.tries > 0 {
			m.tries--
			if n := m.matchEscaped(needle, text[at:]); n != 0 {
				return addLength(at, n)
			}
		}
		if lower(text[at]) == lower(needle[0]) {
			needle, at = needle[1:], at+1
			continue
		}
		if len(needle) > m.wrapsWithin || m.tries == 0 {
			return 0
		}
		m.tries--
		switch n := space(text[at:]); n {
		case 0:
			return 0
		case partial:
			return m.unfinished()
		default:
			at += n
		}
	}
	return at
}

// unfinished returns what a match is when the text ends in the middle of it.
func (m *matcher) unfinished() int {
	if m.final {
		return 0
	}
	return partial
}

// space returns the length of the white space that text starts with, escaped or not, or 0, or partial. The "="
// that ends a line of a mail counts too.
func space(text []byte) int {
	const spaces = " \t\r\n"
	if text[0] == '=' || strings.IndexByte(spaces, text[0]) >= 0 {
		return 1
	}
	var room [utf8.UTFMax]byte
	for layers := 1; layers <= maxLayers && startsEscape[text[0]]; layers++ {
		if decoded, n := unescape(room[:0], text, layers); n == partial || n > 0 && strings.IndexByte(spaces, decoded[0]) >= 0 {
			return n
		}
	}
	return 0
}

// matchEscaped is match for a text whose first character is read as an escape.
func (m *matcher) matchEscaped(needle, text []byte) int {
	var room [utf8.UTFMax]byte
	for layers := maxLayers; layers > 0; layers-- {
		decoded, n := unescape(room[:0], text, layers)
		switch {
		case n == partial && !m.final:
			return partial
		case n <= 0 || len(decoded) > len(needle) || lower(decoded[0]) != lower(needle[0]) || !bytes.HasPrefix(needle[1:], decoded[1:]):
		default:
			if rest := m.match(needle[len(decoded):], text[n:]); rest != 0 || len(decoded) == len(needle) {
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

// wordAt returns the length of word if text starts with it as a whole word, or 0, or partial.
func wordAt(word, text []byte, final bool) int {
	switch {
	case len(text) <= len(word) && !final && bytes.HasPrefix(word, text):
		return partial
	case !bytes.HasPrefix(text, word) || len(text) > len(word) && inWord(text[len(word)]):
		return 0
	}
	return len(word)
}

func inWord(c byte) bool {
	return 'a' <= lower(c) && lower(c) <= 'z' || '0' <= c && c <= '9' || c == '_'
}

// lookBehind is the length of the longest escape that ends in a letter or a digit.
const lookBehind = len(`\u0000`)

// endsInWord reports whether what follows a text would go on with a word. The end of an escape is not a word.
func endsInWord(text []byte) bool {
	for n := 2; n <= min(len(text), lookBehind); n++ {
		if tail := text[len(text)-n:]; startsEscape[tail[0]] {
			if _, length := unescapeOnce(nil, tail); length == n {
				return false
			}
		}
	}
	return len(text) > 0 && inWord(text[len(text)-1])
}
