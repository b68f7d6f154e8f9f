package stdio

import (
	"fmt"
	"strings"
	"unicode"
)

// Printable escapes the control characters that a terminal would act on, since scripts and callers write much of
// the text that an operator reads. Tabs and line breaks stay. JSON stays JSON, with the same value.
func Printable(text string) string {
	hidden := func(r rune) bool {
		return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
	}
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var shown strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if hidden(r) {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}
