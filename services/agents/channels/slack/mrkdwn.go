package slack

import (
	"regexp"
	"strings"

	"github.com/itx/itx/internal/text/markdown"
	"github.com/itx/itx/services/agents/channels"
)

// maxPart is within the 4,000 characters that Slack advises.
const maxPart = 3900

// Render implements [channels.Kind].
func (Kind) Render(text string) []string { return channels.Render(text, maxPart, mrkdwn) }

// Slack has no escape for the signs of its styles. One starts a style only before a word, and an invisible word joiner
// before the sign prevents that.
var opening = regexp.MustCompile("(^|[^\\pL\\pN])([*_~`]+[^\\s*_~`])")

// mrkdwn writes a span in Slack's format, whose styles end with a line and cannot start or end with a space.
func mrkdwn(span markdown.Span) string {
	text := channels.Escape(span.Text)
	switch {
	case span.Link:
		return "<" + strings.ReplaceAll(text, "|", "%7C") + ">"
	case span.Block:
		return "```\n" + strings.ReplaceAll(text, "``", "`\u2060`\u2060") + "\n```"
	case span.Code && !strings.Contains(text, "`"):
		text = "`" + text + "`"
	default:
		text = opening.ReplaceAllString(text, "$1\u2060$2")
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		words := strings.TrimSpace(line)
		styled := words
		for sign, on := range []bool{span.Deleted, span.Emphasis, span.Strong} {
			if on && words != "" {
				styled = "~_*"[sign:sign+1] + styled + "~_*"[sign:sign+1]
			}
		}
		lines[i] = strings.Replace(line, words, styled, 1)
	}
	return strings.Join(lines, "\n")
}
