package repl

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/internal/text/textfile"
)

// Piped returns a Terminal that reads lines from a pipe or a file.
func Piped(streams *stdio.Streams) Terminal {
	return pipedLines{streams, bufio.NewReader(textfile.NewReader(streams.In))}
}

type pipedLines struct {
	io    *stdio.Streams
	lines *bufio.Reader
}

func (p pipedLines) ReadLine(bool) (string, error) {
	line, err := p.lines.ReadString('\n')
	if line != "" {
		err = nil
	}
	return strings.TrimRight(line, "\r\n"), err
}

func (p pipedLines) Print(level, text string) {
	if level == "error" || level == "warn" {
		p.io.Note("%s", stdio.Printable(text))
	} else {
		_ = p.io.Print(text) // A closed pipe ends the process.
	}
}

// An Editor is a [Terminal] with history and completion. It has the terminal in raw mode only while
// it reads, so that Ctrl-C stops an entry that is running.
type Editor struct {
	*term.Terminal
	fd     int
	cooked *term.State
}

// NewEditor returns an Editor that completes the capabilities of here, and keeps its history in dir.
func NewEditor(ctx context.Context, streams *stdio.Streams, dir datadir.Dir, here client.Handle) (e *Editor, err error) {
	e = &Editor{fd: int(streams.In.Fd())} //nolint:gosec // A descriptor is small.
	if e.cooked, err = term.GetState(e.fd); err != nil {
		return nil, err
	}
	e.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{streams.In, streams.Out}, "")
	e.History = loadHistory(dir)
	e.AutoCompleteCallback = func(line string, at int, key rune) (string, int, bool) {
		if key != '\t' {
			return "", 0, false
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		description, _ := here.Describe(ctx) // If that fails, only the built-in names are completed.
		more := e.complete(Complete(line[:at], description.GetCapabilities()))
		return line[:at] + more + line[at:], at + len(more), true
	}
	return e, nil
}

// complete returns the rest of the names' common prefix. If all of that is typed, it lists the names.
func (e *Editor) complete(names []string, typed string) string {
	if len(names) == 0 {
		return ""
	}
	common := names[0]
	for !strings.HasPrefix(names[len(names)-1], common) {
		common = common[:len(common)-1]
	}
	if common == typed && len(names) > 1 {
		e.Print("log", strings.Join(names, "  "))
	}
	return stdio.Printable(strings.ToValidUTF8(common[len(typed):], ""))
}

// Restore takes the terminal out of raw mode.
func (e *Editor) Restore() { _ = term.Restore(e.fd, e.cooked) } // A terminal that is gone needs nothing.

// ReadLine implements [Terminal].
func (e *Editor) ReadLine(continued bool) (string, error) {
	if _, err := term.MakeRaw(e.fd); err != nil {
		return "", err
	}
	defer e.Restore()
	if width, height, err := term.GetSize(e.fd); err == nil && width > 0 {
		_ = e.SetSize(width, height) // It fails only to draw, as ReadLine then does.
	}
	e.SetPrompt("itx> ")
	if continued {
		e.SetPrompt(" ... ")
	}
	return e.Terminal.ReadLine()
}

// Print implements [Terminal].
func (e *Editor) Print(_, text string) { _, _ = fmt.Fprintln(e.Terminal, stdio.Printable(text)) }

const (
	historyFile  = "repl-history"
	historyLines = 1000
)

// takesKeys matches a token, and the calls whose arguments may have a key.
var takesKeys = regexp.MustCompile(`\b(secrets\W+(set|connect)|channels\W+connect|admin\W+(apply|createContext)|clientSecret)\b|\bitx_\w{20}`)

// A history is the REPL's lines, oldest first. It is a convenience, so a file that cannot be read or written
// is no error.
type history struct {
	dir   datadir.Dir
	lines []string
	// private is set once a line sets a secret, since that line or a later one may have its material.
	private bool
}

func loadHistory(dir datadir.Dir) *history {
	text, _ := os.ReadFile(dir.Path(historyFile))
	return &history{dir: dir, lines: strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })}
}

func (h *history) Len() int           { return len(h.lines) }
func (h *history) At(back int) string { return h.lines[len(h.lines)-1-back] }

func (h *history) Add(line string) {
	if strings.TrimSpace(line) == "" || h.Len() > 0 && line == h.At(0) {
		return
	}
	h.lines = append(h.lines[max(0, h.Len()+1-historyLines):], line)
	h.private = h.private || takesKeys.MatchString(line)
	if !h.private && os.MkdirAll(string(h.dir), 0o700) == nil {
		_ = os.WriteFile(h.dir.Path(historyFile), []byte(strings.Join(h.lines, "\n")+"\n"), 0o600)
	}
}
