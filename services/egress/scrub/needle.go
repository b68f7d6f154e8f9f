package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// shortestEncoded is the length under which an encoding of a secret would match by chance.
	shortestEncoded = 4
	// longestWord is the length up to which a secret of only letters is taken for a word, such as a user's name.
	longestWord = 8
)

// A Secret is a text to look for, prepared once.
type Secret struct {
	needles [][]byte
	// words are found only whole and as they are, so that "admin" is not found in "isAdmin".
	words  [][]byte
	starts filter
}

// Prepare returns some texts as one [Secret]. Beside each text itself it finds its hex, its UTF-16, its bytes as a
// list of numbers, and its base64 in either alphabet and at any place within a longer encoded text.
func Prepare(texts ...string) *Secret {
	s := new(Secret)
	for _, text := range texts {
		s.addEncodings(text)
	}
	return s
}

func (s *Secret) addEncodings(text string) {
	if len(text) <= longestWord && !strings.ContainsFunc(text, func(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' }) {
		s.add(&s.words, text)
	} else {
		s.add(&s.needles, text)
		s.add(&s.needles, strings.TrimSpace(text)) // A header loses the space around its value.
	}
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	encoded := []string{hex.EncodeToString([]byte(text)), string(bytes.TrimSuffix(wide, []byte{0}))}
	if len(text) > longestWord {
		encoded = append(encoded, strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", []byte(text)), "[]"), " ", ","))
	}
	// A server may encode the request as it got it, with the text escaped for a query or for JSON.
	quoted, _ := jsontext.AppendQuote(nil, strings.ToValidUTF8(text, "")) // It fails only for invalid UTF-8.
	for _, sent := range slices.Compact([]string{url.QueryEscape(text), text, string(quoted[1 : len(quoted)-1])}) {
		encoded = append(encoded, base64Of(sent)...)
	}
	for _, needle := range encoded {
		if len(needle) >= shortestEncoded {
			s.add(&s.needles, needle)
		}
		if len(needle) >= shortestWrapped+unwrappedStart { // A line may end within its first few characters.
			s.add(&s.needles, needle[unwrappedStart-1:])
		}
	}
}

func base64Of(text string) (encoded []string) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		encoded = append(encoded, encoding.EncodeToString([]byte(text)))
		for before := range 3 {
			// Keep only the characters that do not depend on the bytes around the text.
			shifted := encoding.EncodeToString(append(make([]byte, before), text...))
			encoded = append(encoded, shifted[min((before*8+5)/6, (before+len(text))*8/6):(before+len(text))*8/6])
		}
	}
	return encoded
}

func (s *Secret) add(list *[][]byte, text string) {
	needle := []byte(text)
	if len(needle) == 0 || slices.ContainsFunc(*list, func(n []byte) bool { return bytes.Equal(n, needle) }) {
		return
	}
	*list = append(*list, needle)
	if len(needle) > 1 {
		s.starts.add(needle[0], needle[1])
		return
	}
	for second := range 256 {
		s.starts.add(needle[0], byte(second))
	}
}

// A filter knows how the needles start, in either case, so that most positions are skipped without matching.
type filter struct {
	firsts [4]uint64  // a bit for each first byte
	pairs  [32]uint64 // a bit for a hash of each first two bytes
}

func pair(first, second byte) uint { return (uint(first|0x20)*67 + uint(second|0x20)) % 2048 }

func (f *filter) add(first, second byte) {
	f.firsts[(first|0x20)/64] |= 1 << ((first | 0x20) % 64)
	f.pairs[pair(first, second)/64] |= 1 << (pair(first, second) % 64)
}

func (f *filter) merge(other *filter) {
	for i, bits := range other.firsts {
		f.firsts[i] |= bits
	}
	for i, bits := range other.pairs {
		f.pairs[i] |= bits
	}
}

func (f *filter) hasFirst(c byte) bool { return f.firsts[(c|0x20)/64]&(1<<((c|0x20)%64)) != 0 }

func (f *filter) hasPair(first, second byte) bool {
	return f.pairs[pair(first, second)/64]&(1<<(pair(first, second)%64)) != 0
}

// mayStartAt reports whether a needle may start at the first byte of text, read as an escape or as itself.
func (f *filter) mayStartAt(text []byte) bool {
	var room [utf8.UTFMax]byte
	for layers := 1; layers <= maxLayers; layers++ {
		if decoded, n := unescape(room[:0], text, layers); n == partial || n > 0 && f.hasFirst(decoded[0]) {
			return true
		}
	}
	return f.hasFirst(text[0])
}
