package placeholder

import (
	"regexp"
	"strings"
)

// mark stands between a function's name and its parenthesis in text that is not a placeholder. It needs no
// escaping anywhere in a URL or a header.
const mark = "~text~"

var (
	quotable = regexp.MustCompile(`(` + GetSecret + `|` + SignWebhook + `)((?:` + mark + `)*(?:\(|%28))`)
	marked   = regexp.MustCompile(`(` + GetSecret + `|` + SignWebhook + `)` + mark + `((?:` + mark + `)*(?:\(|%28))`)
)

// Quote escapes a part of a URL, or a header's value, so that nothing in it is read as a placeholder.
// Egress undoes that as the request leaves, so that the server gets the text as it was.
func Quote(text string) string {
	if !strings.Contains(text, GetSecret) && !strings.Contains(text, SignWebhook) {
		return text
	}
	return quotable.ReplaceAllString(text, "${1}"+mark+"${2}")
}

// Unquote undoes [Quote].
func Unquote(text string) string {
	if !strings.Contains(text, mark) {
		return text
	}
	return marked.ReplaceAllString(text, "${1}${2}")
}
