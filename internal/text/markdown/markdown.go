// Package markdown parses what models write, once, for the console and every channel. Its tree is safe to show: HTML is
// text, an image is a link, and a link leads only to the web or to mail.
package markdown

import (
	"bufio"
	"bytes"
	"html"
	"net/url"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	east "github.com/yuin/goldmark/extension/ast"
	goldhtml "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
)

// The kinds of [Node]. Each but Text is the name of the HTML element that shows it.
const (
	Text      = "text"
	Paragraph = "p"
	Heading   = "h"
	Quote     = "blockquote"
	Bullets   = "ul"
	Numbers   = "ol"
	Item      = "li"
	Block     = "pre"
	Rule      = "hr"
	Table     = "table"
	Row       = "tr"
	Head      = "th"
	Cell      = "td"
	Strong    = "strong"
	Emphasis  = "em"
	Deleted   = "del"
	Code      = "code"
	Link      = "a"
)

const (
	// maxDepth is how deep nodes may nest. A text that nests deeper is shown as it was written.
	maxDepth = 24
	// maxMarks bounds the characters that open something in one text, since the parser's time can grow with their square.
	maxMarks = 20_000
	// maxCells bounds the cells of one text's tables. Short rows are filled up, so a small text could have very many.
	maxCells = 50_000
)

// A Node is a part of a text. Text, Block and Code have text, and the others have children.
type Node struct {
	Kind string `json:"kind"`
	Text string `json:"text,omitempty"`
	// URL is where a link leads.
	URL string `json:"url,omitempty"`
	// Number is a heading's level, or the first number of a list.
	Number int `json:"number,omitzero"`
	// Align is "left", "center" or "right" for a cell whose column asks for it.
	Align    string `json:"align,omitempty"`
	Children []Node `json:"children,omitempty"`
}

// Parse reads GitHub's Markdown. A line break stays one.
func Parse(source string) []Node {
	if affordable(source) {
		c := converter{source: []byte(source)}
		parser := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough, extension.Linkify)).Parser()
		if nodes := c.children(parser.Parse(text.NewReader(c.source)), 0); !c.tooDeep {
			return nodes
		}
	}
	return []Node{{Kind: Paragraph, Children: []Node{{Kind: Text, Text: source}}}}
}

// affordable reports whether a text is within maxMarks and maxCells.
func affordable(source string) bool {
	marks, cells, columns := 0, 0, 0
	for _, mark := range []string{"[", "*", "_", "~", ">", "<"} {
		marks += strings.Count(source, mark)
	}
	for line := range strings.Lines(source) {
		if strings.Trim(line, " \t\r\n") == "" { // It ends a table.
			columns = 0
		}
		columns = max(columns, strings.Count(line, "|"))
		cells += columns
	}
	return marks <= maxMarks && cells <= maxCells
}

type converter struct {
	source  []byte
	tooDeep bool
}

func (c *converter) children(parent ast.Node, depth int) (nodes []Node) {
	c.tooDeep = c.tooDeep || depth > maxDepth
	for child := parent.FirstChild(); child != nil && !c.tooDeep; child = child.NextSibling() {
		nodes = append(nodes, c.convert(child, depth)...)
	}
	return nodes
}

func (c *converter) convert(from ast.Node, depth int) []Node {
	var node Node
	switch n := from.(type) {
	case *ast.Text:
		return []Node{{Kind: Text, Text: c.textOf(n)}}
	case *ast.String:
		return []Node{{Kind: Text, Text: string(n.Value)}}
	case *ast.RawHTML:
		return []Node{{Kind: Text, Text: string(n.Segments.Value(c.source))}}
	case *ast.HTMLBlock:
		raw := n.Lines().Value(c.source)
		if n.HasClosure() {
			raw = append(raw, n.ClosureLine.Value(c.source)...)
		}
		return []Node{{Kind: Paragraph, Children: []Node{{Kind: Text, Text: strings.TrimRight(string(raw), "\r\n")}}}}
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		return []Node{{Kind: Block, Text: strings.TrimRight(string(n.Lines().Value(c.source)), "\r\n")}}
	case *ast.CodeSpan:
		return []Node{{Kind: Code, Text: strings.ReplaceAll(Plain(c.children(n, depth+1)), "\n", " ")}}
	case *ast.AutoLink:
		return link(string(n.URL(c.source)), []Node{{Kind: Text, Text: string(n.Label(c.source))}})
	case *ast.Link:
		return link(unescape(n.Destination), c.children(n, depth+1))
	case *ast.Image:
		return link(unescape(n.Destination), c.children(n, depth+1))
	case *ast.Heading:
		node = Node{Kind: Heading, Number: n.Level}
	case *ast.List:
		node.Kind = Bullets
		if n.IsOrdered() {
			node = Node{Kind: Numbers, Number: n.Start}
		}
	case *ast.Emphasis:
		node.Kind = []string{Emphasis, Strong}[min(n.Level, 2)-1]
	case *east.TableCell:
		node.Kind = Cell
		if n.Parent().Kind() == east.KindTableHeader {
			node.Kind = Head
		}
		if n.Alignment != east.AlignNone {
			node.Align = n.Alignment.String()
		}
	default:
		node.Kind = containers[from.Kind()]
	}
	node.Children = c.children(from, depth+1)
	if node.Kind == "" || node.Kind == Paragraph && len(node.Children) == 0 {
		return node.Children
	}
	return []Node{node}
}

var containers = map[ast.NodeKind]string{
	ast.KindParagraph: Paragraph, ast.KindTextBlock: Paragraph, ast.KindBlockquote: Quote, ast.KindListItem: Item, ast.KindThematicBreak: Rule,
	east.KindTable: Table, east.KindTableHeader: Row, east.KindTableRow: Row, east.KindStrikethrough: Deleted,
}

func (c *converter) textOf(n *ast.Text) string {
	written := string(n.Value(c.source))
	if !n.IsRaw() {
		written = unescape(n.Value(c.source))
	}
	if n.SoftLineBreak() || n.HardLineBreak() {
		written += "\n"
	}
	return written
}

// unescape resolves backslashes and entities. goldmark does both in one pass only on its way to HTML.
func unescape(raw []byte) string {
	if !bytes.ContainsAny(raw, `\&`) {
		return string(raw)
	}
	var escaped strings.Builder
	w := bufio.NewWriterSize(&escaped, len(raw))
	goldhtml.DefaultWriter.Write(w, raw)
	_ = w.Flush() // A builder takes everything.
	return html.UnescapeString(escaped.String())
}

// link returns a link, or its text and its target as text if that is not a safe one.
func link(target string, label []Node) []Node {
	if len(label) == 0 {
		label = []Node{{Kind: Text, Text: target}}
	}
	if u, err := url.Parse(target); err == nil && slices.Contains([]string{"http", "https", "mailto"}, u.Scheme) {
		return []Node{{Kind: Link, URL: u.String(), Children: label}}
	}
	if target != "" && Plain(label) != target {
		label = append(label, Node{Kind: Text, Text: " (" + target + ")"})
	}
	return label
}

// Plain returns the text in some nodes, with nothing between them.
func Plain(nodes []Node) string {
	var text strings.Builder
	for _, node := range nodes {
		text.WriteString(node.Text)
		text.WriteString(Plain(node.Children))
	}
	return text.String()
}

// ShowTargets returns nodes in which each link has no children, and is to be shown as its URL. Any other text that
// a link had comes before it.
func ShowTargets(nodes []Node) (shown []Node) {
	for _, node := range nodes {
		switch target := (Node{Kind: Link, URL: node.URL}); {
		case node.Kind != Link:
			node.Children = ShowTargets(node.Children)
			shown = append(shown, node)
		case node.HidesTarget():
			shown = append(append(shown, ShowTargets(node.Children)...), Node{Kind: Text, Text: " ("}, target, Node{Kind: Text, Text: ")"})
		default:
			shown = append(shown, target)
		}
	}
	return shown
}

// HidesTarget reports whether a link's text is not its target, which must then be shown too.
func (n Node) HidesTarget() bool {
	label := Plain(n.Children)
	return !slices.Contains([]string{label, "http://" + label, "mailto:" + label}, n.URL)
}
