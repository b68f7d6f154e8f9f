package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/itx/itx/internal/names/naming"
)

// result sets what an operation accepts, and returns the type of what it gives.
func (c *compiler) result(op *operation, d declared) string {
	responses := d.Responses.Map()
	statuses := slices.DeleteFunc(slices.Sorted(maps.Keys(responses)), func(status string) bool { return !strings.HasPrefix(status, "2") })
	for _, status := range statuses {
		response := responses[status]
		if response == nil || response.Value == nil || len(response.Value.Content) == 0 {
			continue
		}
		kind := mediaTypes(response.Value.Content)[0]
		op.Accept = kind + ", */*;q=0.1"
		if strings.Contains(kind, "*") {
			op.Accept = "application/json, */*;q=0.1"
		}
		switch media := response.Value.Content[kind]; {
		case isJSON(kind) || kind == "*/*":
			if media == nil {
				return "any"
			}
			id := c.responses.add(media.Schema)
			return c.responses.Result(id)
		case isText(kind):
			return "string"
		}
		return "Uint8Array"
	}
	if slices.Equal(statuses, []string{"204"}) {
		return "void"
	}
	return "any"
}

// instructions names no operation, so that they stay short.
func (c *compiler) instructions() string {
	title, about := "An HTTP API", ""
	if info := c.doc.Info; info != nil {
		title, about = cmp.Or(strings.Join(strings.Fields(info.Title), " "), title), naming.Clip(info.Description, 500)
	}
	if warned := c.doc.warnings.texts(); len(warned) > 0 {
		about += "\nWarning: " + strings.Join(warned[:min(len(warned), 3)], "\nWarning: ") + "\nThe entry's meta.warnings has all."
	}
	return strings.TrimSpace(fmt.Sprintf("%s: %d operations, which itx.search finds. Each takes { path?, query?, headers?, body? } and returns the decoded body.\n%s",
		naming.Clip(title, 100), len(c.members), about))
}

// markup matches a Markdown link's address and the usual HTML tags, which are of no use to a search or to a model.
var markup = regexp.MustCompile(`\[([^][]*)\]\([^()\s]*\)|</?(?:p|a|b|i|em|strong|code|ul|ol|li|br|note|important)(?:\s[^<>]*)?/?>`)

func withoutMarkup(text string) string {
	if text = naming.Clip(text, 4*maxDescriptionBytes); strings.ContainsAny(text, "<[") {
		text = markup.ReplaceAllString(text, "$1")
	}
	return strings.TrimSpace(text)
}

var (
	firstSentence = regexp.MustCompile(`^.*?(?:\w\w\.\s|\n|$)`)
	// collection matches a path that ends in a plural, such as "/v1/customers".
	collection = regexp.MustCompile(`/[\w-]*[a-rtv-z]s/?$`)
)

// instructions returns an operation's summary or first sentence, which counts most in a search, then its route, and then the rest.
func (d declared) instructions() string {
	title, description := strings.Join(strings.Fields(cmp.Or(d.Summary, d.item.Summary)), " "), withoutMarkup(d.Description)
	if title == "" {
		title = firstSentence.FindString(description)
		title, description = strings.TrimSpace(title), strings.TrimSpace(description[len(title):])
		// People ask for it in these words, which a summary would have had.
		if title != "" && d.method == http.MethodGet && collection.MatchString(d.path) {
			title += " (list all)"
		}
	}
	if d.Deprecated {
		title = strings.TrimSpace(title + " (deprecated)")
	}
	lines := []string{naming.Clip(title, maxDescriptionBytes), naming.Clip(d.method+" "+d.path, maxDescriptionBytes), naming.Clip(description, maxDescriptionBytes)}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}
