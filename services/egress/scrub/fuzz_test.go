package scrub_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/services/egress/scrub"
)

// inASCIIJSON escapes as Python's json.dumps does.
func inASCIIJSON(text string) string {
	var b strings.Builder
	for _, unit := range utf16.Encode([]rune(inJSON(text))) {
		if unit < utf8.RuneSelf {
			b.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

var encoders = map[string]func(string) string{
	"as it is": func(text string) string { return text }, "query": url.QueryEscape, "path": url.PathEscape, "HTML": html.EscapeString,
	"JSON": inJSON, "ASCII JSON": inASCIIJSON, "base64": inBase64,
	"hex":             func(text string) string { return hex.EncodeToString([]byte(text)) },
	"JSON in JSON":    func(text string) string { return inJSON(inASCIIJSON(text)) },
	"query in query":  func(text string) string { return url.QueryEscape(url.QueryEscape(text)) },
	"base64 in query": func(text string) string { return url.QueryEscape(inBase64(text)) },
}

func FuzzAnEchoInAnyEncodingIsMasked(f *testing.F) {
	f.Add("user:", secret, "\n", uint8(9))
	f.Add(`\`, `\\%25&amp;+`, "%", uint8(3))
	f.Add("", "correct horse battery", "", uint8(0))
	f.Fuzz(func(t *testing.T, before, secret, after string, border uint8) {
		if len(secret) < 8 || !utf8.ValidString(before) || !utf8.ValidString(secret) || !utf8.ValidString(after) {
			return
		}
		set := setOf(secret)
		for name, encode := range encoders {
			text := encode(before + secret + after)
			clean := read(t, set, text, min(int(border), len(text)))
			require.Contains(t, clean, scrub.Mask, name)
			for part := range strings.SplitSeq(clean, scrub.Mask) {
				require.NotContains(t, part, encode(secret), name)
			}
		}
	})
}
