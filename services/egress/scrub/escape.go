package scrub

import (
	"bytes"
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxLayers is how many times over a character may be escaped, as by HTML within JSON within JSON.
const maxLayers = 3

// unescape appends the bytes that the escape at the start of text stands for, and returns its length, or 0, or
// partial. With more than one layer it reads only an escape whose own characters were escaped again.
func unescape(to, text []byte, layers int) ([]byte, int) {
	if layers == 1 {
		return unescapeOnce(to, text)
	}
	var room [longestEscape + utf8.UTFMax]byte
	var ends [len(room)]int // where in text each byte of inner ends
	inner, peeled := room[:0], false
	for at := 0; len(inner) < longestEscape; {
		if at == len(text) {
			return nil, partial
		}
		next, n := inner, 0
		if startsEscape[text[at]] && text[at] != '+' {
			next, n = unescapeOnce(inner, text[at:])
		}
		if n == partial {
			return nil, partial
		}
		if peeled = peeled || n > 0; n == 0 {
			next, n = append(inner, text[at]), 1
		}
		at += n
		for i := len(inner); i < len(next); i++ {
			ends[i] = at
		}
		if inner = next; !startsEscape[inner[0]] {
			break
		}
		if decoded, n := unescape(to, inner, layers-1); n > 0 && peeled {
			return decoded, ends[n-1] //nolint:gosec // n is within inner, which ends covers.
		} else if n != partial {
			break
		}
	}
	return nil, 0
}

// longestEscape bounds an escape with one layer taken off.
const longestEscape = 40

func unescapeOnce(to, text []byte) ([]byte, int) {
	switch text[0] {
	case '%':
		c, n := hexNumber(text, 1, 2)
		return append(to, byte(c)), n //nolint:gosec // Two hex digits.
	case '\\':
		return unescapeBackslash(to, text)
	case '+':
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

var shortEscapes = [256]byte{'"': '"', '\'': '\'', '/': '/', '\\': '\\', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func unescapeBackslash(to, text []byte) ([]byte, int) {
	const at = 1
	switch {
	case at == len(text):
		return nil, partial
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
