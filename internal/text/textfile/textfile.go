// Package textfile reads text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r as UTF-8 with no byte order mark. Without a mark, bytes pass as they are.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Decode is [NewReader] for text that is in memory.
func Decode(text []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), text) // What is malformed is passed on or replaced.
	return decoded
}

// Read returns the text of a file.
func Read(path string) (string, error) {
	text, err := os.ReadFile(path) //nolint:gosec // The user names it.
	return string(Decode(text)), err
}
