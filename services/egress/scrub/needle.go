package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// shortestEncoded is the length under which an encoding of a secret would match by chance.
const shortestEncoded = 4

// A Secret is a text to look for, prepared once.
type Secret struct {
	needles [][]byte
	starts  filter
}

// Prepare returns some texts as one [Secret]. Beside each text itself it finds its hex, its UTF-16, and its
// base64 in either alphabet and at any place within a longer encoded text.
func Prepare(texts ...string) *Secret {
	s := new(Secret)
	for _, text := range texts {
		s.addEncodings(text)
	}
	return s
}

func (s *Secret) addEncodings(text string) {
	s.add(text)
	s.add(strings.TrimSpace(text)) // A header loses the space around its value.
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	encoded := []string{hex.EncodeToString([]byte(text)), string(bytes.TrimSuffix(wide, []byte{0}))}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		encoded = append(encoded, encoding.EncodeToString([]byte(text)))
		for before := range 3 {
			// Keep only the characters that do not depend on the bytes around the text.
			shifted := encoding.EncodeToString(append(make([]byte, before), text...))
			encoded = append(encoded, shifted[min((before*8+5)/6, (before+len(text))*8/6):(before+len(text))*8/6])
		}
	}
	for _, needle := range encoded {
		if len(needle) >= shortestEncoded {
			s.add(needle)
		}
	}
}

func (s *Secret) add(text string) {
	needle := []byte(text)
	if len(needle) == 0 || slices.ContainsFunc(s.needles, func(n []byte) bool { return bytes.Equal(n, needle) }) {
		return
	}
	s.needles = append(s.needles, needle)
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
	for _, twice := range [...]bool{false, true} {
		if decoded, n := unescape(room[:0], text, twice); n == partial || n > 0 && f.hasFirst(decoded[0]) {
			return true
		}
	}
	return f.hasFirst(text[0])
}
