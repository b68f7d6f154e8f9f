package markdown

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A Style is how a span looks. A Block has no other style.
type Style struct{ Strong, Emphasis, Deleted, Code, Block, Link bool }

// A Span is a piece of text in one style. The text of a link is its target.
type Span struct {
	Style
	Text string
}

// Spans lays a text out for a chat, which has styles and no structure. Headings are strong, lists and quotes have
// signs before their lines, and a table is a block with aligned columns.
func Spans(nodes []Node) []Span {
	var l layout
	l.blocks(nodes, "\n\n", "")
	l.flush()
	return l.spans
}

type layout struct {
	spans []Span
	style Style
	text  strings.Builder // of the span that is being written
}

func (l *layout) flush() {
	if l.text.Len() > 0 {
		l.spans = append(l.spans, Span{l.style, l.text.String()})
		l.text.Reset()
	}
}

func (l *layout) write(style Style, text string) {
	if style != l.style || style.Link {
		l.flush()
	}
	l.style = style
	l.text.WriteString(text)
}

// blocks writes nodes with a gap between them. Each line but the first starts with indent.
func (l *layout) blocks(nodes []Node, gap, indent string) {
	for i, node := range nodes {
		if i > 0 {
			l.write(Style{}, gap+indent)
		}
		switch node.Kind {
		case Quote:
			l.write(Style{}, "│ ")
			l.blocks(node.Children, "\n", indent+"│ ")
		case Bullets, Numbers:
			l.list(node, indent)
		case Block:
			l.write(Style{Block: true}, node.Text)
		case Table:
			l.write(Style{Block: true}, aligned(node))
		case Rule:
			l.write(Style{}, "―――")
		default:
			l.inline(node.Children, Style{Strong: node.Kind == Heading}, indent)
		}
	}
}

func (l *layout) list(list Node, indent string) {
	for i, item := range list.Children {
		sign := "• "
		if list.Kind == Numbers {
			sign = fmt.Sprintf("%d. ", list.Number+i)
		}
		if i > 0 {
			sign = "\n" + indent + sign
		}
		l.write(Style{}, sign)
		l.blocks(item.Children, "\n", indent+"    ")
	}
}

func (l *layout) inline(nodes []Node, outer Style, indent string) {
	for _, node := range nodes {
		style := outer
		style.Strong, style.Emphasis = style.Strong || node.Kind == Strong, style.Emphasis || node.Kind == Emphasis
		style.Deleted, style.Code = style.Deleted || node.Kind == Deleted, node.Kind == Code
		switch {
		case node.Kind == Link && node.HidesTarget():
			l.inline(node.Children, style, indent)
			l.write(Style{}, " (")
			l.write(Style{Link: true}, node.URL)
			l.write(Style{}, ")")
		case node.Kind == Link:
			l.write(Style{Link: true}, node.URL)
		case node.Text != "":
			l.write(style, strings.ReplaceAll(node.Text, "\n", "\n"+indent))
		default:
			l.inline(node.Children, style, indent)
		}
	}
}

// maxColumn is the width past which a column's other cells are padded no further.
const maxColumn = 40

func aligned(table Node) string {
	var rows [][]string
	widths := map[int]int{}
	for _, row := range table.Children {
		var cells []string
		for i, cell := range row.Children {
			cells = append(cells, Unstyled(Spans([]Node{cell})))
			widths[i] = min(max(widths[i], utf8.RuneCountInString(cells[i])), maxColumn)
		}
		rows = append(rows, cells)
	}
	lines := make([]string, len(rows))
	for r, cells := range rows {
		for i, cell := range cells {
			cells[i] = fmt.Sprintf("%-*s", widths[i], cell)
		}
		lines[r] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	return strings.Join(lines, "\n")
}

// Unstyled returns the text of some spans.
func Unstyled(spans []Span) string {
	var text strings.Builder
	for _, span := range spans {
		text.WriteString(span.Text)
	}
	return text.String()
}

// Literal returns Markdown that shows a text as it is, in a block.
func Literal(text string) string {
	longest, run := 2, 0
	for _, r := range text {
		run++
		if r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + text + "\n" + fence
}
