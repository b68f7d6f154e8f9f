package capnweb

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/value"
)

// A scanner steps through JSON that is known to be well-formed. To check a text in one pass and then scan it
// takes half the time of reading its tokens with a [jsontext.Decoder].
type scanner struct {
	text string
	at   int
}

// peek moves past white space and separators, and returns the kind of the next token, or 0 at the end.
func (s *scanner) peek() jsontext.Kind {
	for ; s.at < len(s.text); s.at++ {
		switch c := s.text[s.at]; {
		case c <= ' ' || c == ',' || c == ':':
		case c == '-' || '0' <= c && c <= '9':
			return '0'
		default:
			return jsontext.Kind(c)
		}
	}
	return 0
}

// more reports whether the array or the object has another item.
func (s *scanner) more() bool {
	kind := s.peek()
	return kind != 0 && kind != ']' && kind != '}'
}

// value returns the text of the next value.
func (s *scanner) value() string {
	s.peek()
	start := s.at
	for depth := 0; ; {
		switch s.peek() {
		case 0:
			return s.text[start:]
		case '"':
			s.at = endOfString(s.text, s.at)
		case '[', '{':
			s.at, depth = s.at+1, depth+1
		case ']', '}':
			s.at, depth = s.at+1, depth-1
		default:
			s.at = endOfLiteral(s.text, s.at)
		}
		if depth <= 0 {
			return s.text[start:s.at]
		}
	}
}

// endOfString returns the offset after the string that starts at an offset.
func endOfString(text string, start int) int {
	for at := start + 1; ; {
		n := strings.IndexByte(text[at:], '"')
		if n < 0 {
			return len(text)
		}
		quote, slashes := at+n, 0
		for text[quote-1-slashes] == '\\' {
			slashes++
		}
		if at = quote + 1; slashes%2 == 0 {
			return at
		}
	}
}

func endOfLiteral(text string, at int) int {
	for at < len(text) && text[at] > ' ' && text[at] != ',' && text[at] != ']' && text[at] != '}' {
		at++
	}
	return at
}

// split is [value.Value.Items] for an array of n items that the decoder made. It copies nothing, and need not
// read the last item, which is usually the large one.
func split(array value.Value, n int) []value.Value {
	items, s := make([]value.Value, n), scanner{text: string(array), at: 1}
	for i := range n - 1 {
		items[i] = value.Value(s.value())
	}
	if s.peek(); n > 0 {
		items[n-1] = array[s.at : len(array)-1]
	}
	return items
}
