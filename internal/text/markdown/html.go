package markdown

import (
	"fmt"
	"html"
	"strings"
)

// HTML returns a text as a fragment of HTML that loads nothing, and whose links show their targets.
func HTML(nodes []Node) string {
	var out strings.Builder
	writeHTML(&out, ShowTargets(nodes))
	return out.String()
}

func writeHTML(out *strings.Builder, nodes []Node) {
	for _, node := range nodes {
		tag, attributes, text := node.Kind, "", html.EscapeString(node.Text)
		switch node.Kind {
		case Text:
			out.WriteString(strings.ReplaceAll(text, "\n", "<br>\n"))
			continue
		case Rule:
			out.WriteString("<hr>")
			continue
		case Link:
			fmt.Fprintf(out, `<a href="%[1]s">%[1]s</a>`, html.EscapeString(node.URL))
			continue
		case Heading:
			tag = fmt.Sprint(tag, node.Number)
		case Numbers:
			attributes = fmt.Sprintf(` start="%d"`, node.Number)
		case Table:
			attributes = ` border="1" cellpadding="4" style="border-collapse:collapse"`
		case Item:
			if len(node.Children) == 1 && node.Children[0].Kind == Paragraph {
				node.Children = node.Children[0].Children
			}
		}
		fmt.Fprintf(out, "<%s%s>%s", tag, attributes, text)
		writeHTML(out, node.Children)
		fmt.Fprintf(out, "</%s>", tag)
	}
}
