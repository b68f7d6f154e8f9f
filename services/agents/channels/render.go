package channels

import (
	"strings"
	"unicode/utf16"

	"github.com/itx/itx/internal/text/markdown"
)

// Render lays Markdown out in parts that show at most limit UTF-16 units each, and writes each span with write.
// No style spans two parts.
func Render(text string, limit int, write func(markdown.Span) string) (parts []string) {
	spans := markdown.Spans(markdown.Parse(text))
	for _, shown := range split(markdown.Unstyled(spans), limit) {
		var part strings.Builder
		for left := len(shown); left > 0; {
			span := spans[0]
			if len(span.Text) > left {
				span.Text, spans[0].Text = span.Text[:left], span.Text[left:]
				span.Link, spans[0].Link = false, false
			} else {
				spans = spans[1:]
			}
			left -= len(span.Text)
			part.WriteString(write(span))
		}
		if strings.TrimSpace(shown) != "" {
			parts = append(parts, part.String())
		}
	}
	return parts
}

// Escape leaves nothing that Slack or Telegram would read as markup, a mention or a link.
func Escape(text string) string { return escaper.Replace(text) }

var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// split cuts text into parts of at most limit UTF-16 units, after a line or a word where one ends late in the part.
func split(text string, limit int) (parts []string) {
	for text != "" {
		end, units := len(text), 0
		for i, r := range text {
			units += utf16.RuneLen(r)
			if units > limit {
				end = i
				break
			}
		}
		if end < len(text) {
			for _, gap := range []byte{'\n', ' '} {
				if i := strings.LastIndexByte(text[:end], gap); i > end/2 {
					end = i + 1
					break
				}
			}
		}
		parts, text = append(parts, text[:end]), text[end:]
	}
	return parts
}
