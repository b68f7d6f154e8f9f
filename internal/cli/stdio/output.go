package stdio

import (
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
)

// keepTokens lets JSON be laid out with nothing changed but its white space.
var keepTokens = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true)}

// PrintLine prints JSON on one line.
func (s *Streams) PrintLine(text []byte) error {
	if v := jsontext.Value(text); strings.ContainsAny(string(text), "\r\n") && v.Compact(keepTokens...) == nil {
		text = v
	}
	return s.Print(string(text))
}

// PrintJSON prints JSON, indented if a person is reading.
func (s *Streams) PrintJSON(text []byte) error {
	if v := jsontext.Value(text); s.Terminal && v.Indent(append(keepTokens, jsontext.WithIndent("  "))...) == nil {
		return s.Print(string(v))
	}
	return s.PrintLine(text)
}

// Print prints a line.
func (s *Streams) Print(text string) error { return s.Write(text + "\n") }

// Write prints text. At a terminal, its control characters are escaped.
func (s *Streams) Write(text string) error {
	if s.Terminal {
		text = Printable(text)
	}
	_, err := io.WriteString(s.Out, text)
	return err
}

// PrintValue prints a result as plain JSON where it can be, and undefined as null.
func (s *Streams) PrintValue(v value.Value) error {
	if v.IsUndefined() {
		v = value.Null
	}
	if plain, err := v.Plain(); err == nil {
		v = plain
	}
	return s.PrintJSON([]byte(v))
}

// PrintEither prints a result with --json, and otherwise its text.
func (s *Streams) PrintEither(result any, text string) error {
	if s.JSON {
		return s.PrintValue(value.Of(result))
	}
	return s.Print(text)
}

// PrintDone prints a reply with --json, and otherwise a sentence.
func (s *Streams) PrintDone(reply proto.Message, format string, args ...any) error {
	switch {
	case !s.JSON:
		return s.Print(Printable(fmt.Sprintf(format, args...)))
	case reply == nil:
		return s.Print("{}")
	}
	return s.PrintJSON(apijson.Marshal(reply))
}

// PrintList prints a JSON array with --json, and otherwise a table under a header whose cells end in tabs.
func PrintList[T proto.Message](s *Streams, items []T, header string, row func(T) []any) error {
	if s.JSON {
		texts := make([]value.Value, len(items))
		for i, item := range items {
			texts[i] = value.Value(apijson.Marshal(item))
		}
		return s.PrintJSON([]byte(value.Array(texts...)))
	}
	table := tabwriter.NewWriter(s.Out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, header) // Flush reports a failed write.
	for _, item := range items {
		_, _ = fmt.Fprintln(table, Row(row(item)...))
	}
	return table.Flush()
}

// PrintAll is PrintList for an iterator.
func PrintAll[T proto.Message](s *Streams, items iter.Seq2[T, error], header string, row func(T) []any) error {
	all, err := client.Collect(items)
	if err != nil {
		return err
	}
	return PrintList(s, all, header, row)
}

// Row returns values on one line, with tabs between them.
func Row(contents ...any) string {
	cells := make([]string, len(contents))
	for i, content := range contents {
		cells[i] = Cell(content)
	}
	return strings.Join(cells, "\t")
}

// Cell returns a value on one line.
func Cell(content any) (text string) {
	switch content := content.(type) {
	case *timestamppb.Timestamp:
		if content != nil {
			text = content.AsTime().Format(time.RFC3339)
		}
	case []string:
		text = strings.Join(content, ",")
	default:
		text = fmt.Sprint(content)
	}
	if text == "" {
		return "-"
	}
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(Printable(text))
}

// FirstWords returns the start of a text's first line, for a table.
func FirstWords(text string) string {
	line, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if short := fmt.Sprintf("%.100s", line); short != line || rest != "" {
		return short + "…"
	}
	return line
}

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
