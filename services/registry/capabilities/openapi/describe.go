package openapi

import (
	"cmp"
	"fmt"
	"maps"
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
	return strings.TrimSpace(fmt.Sprintf("%s: %d operations, which search() finds. Each takes { path?, query?, headers?, body? } and returns the decoded body.\n%s",
		naming.Clip(title, 100), len(c.members), about))
}
