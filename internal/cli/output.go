package cli

import (
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
)

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) //nolint:gosec // A descriptor is small.
}

// keepTokens lets JSON be laid out with nothing changed but its white space.
var keepTokens = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true)}

// printLine prints JSON on one line.
func (a *app) printLine(text []byte) error {
	if v := jsontext.Value(text); strings.ContainsAny(string(text), "\r\n") && v.Compact(keepTokens...) == nil {
		text = v
	}
	return a.print(string(text))
}

// printJSON prints JSON, indented if a person is reading.
func (a *app) printJSON(text []byte) error {
	if v := jsontext.Value(text); a.terminal && v.Indent(append(keepTokens, jsontext.WithIndent("  "))...) == nil {
		return a.print(string(v))
	}
	return a.printLine(text)
}

func (a *app) print(text string) error {
	if a.terminal {
		text = printable(text)
	}
	_, err := io.WriteString(a.stdout, text+"\n")
	return err
}

// printValue prints a result as plain JSON where it can be, and undefined as null.
func (a *app) printValue(v value.Value) error {
	if v.IsUndefined() {
		v = value.Null
	}
	if plain, err := v.Plain(); err == nil {
		v = plain
	}
	return a.printJSON([]byte(v))
}

// printDone prints a reply with --json, and otherwise a sentence.
func (a *app) printDone(reply proto.Message, format string, args ...any) error {
	switch {
	case !a.json:
		return a.print(printable(fmt.Sprintf(format, args...)))
	case reply == nil:
		return a.print("{}")
	}
	return a.printJSON(apijson.Marshal(reply))
}

// printList prints a JSON array with --json, and otherwise a table under a header whose cells end in tabs.
func printList[T proto.Message](a *app, items []T, header string, row func(T) []any) error {
	if a.json {
		texts := make([]value.Value, len(items))
		for i, item := range items {
			texts[i] = value.Value(apijson.Marshal(item))
		}
		return a.printJSON([]byte(value.Array(texts...)))
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, header) // Flush reports a failed write.
	for _, item := range items {
		var cells []string
		for _, content := range row(item) {
			cells = append(cells, cell(content))
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// printAll is printList for an iterator.
func printAll[T proto.Message](a *app, items iter.Seq2[T, error], header string, row func(T) []any) error {
	all, err := client.Collect(items)
	if err != nil {
		return err
	}
	return printList(a, all, header, row)
}

// cell returns a value on one line.
func cell(content any) (text string) {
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
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(printable(text))
}

// firstWords returns the start of a text's first line, for a table.
func firstWords(text string) string {
	line, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if short := fmt.Sprintf("%.100s", line); short != line || rest != "" {
		return short + "…"
	}
	return line
}
