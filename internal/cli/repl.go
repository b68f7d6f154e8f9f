package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/repl"
	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/internal/text/textfile"
)

func (a *app) replCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "repl",
		Short: "Evaluate TypeScript against a context, line by line",
		Long: `Evaluate TypeScript against a context, line by line, with the handle as itx and the last result as _.
Declarations are kept, await works anywhere, and what you provide is live until you leave.
Tab completes capabilities. Ctrl-D or .exit leaves.`,
		Args: cobra.NoArgs,
		RunE: a.lasting(func(ctx context.Context, s session, _ []string) error {
			here, err := s.here.Describe(ctx)
			if err != nil {
				return err
			}
			if !a.terminal || !isTerminal(a.stdin) {
				failures, err := repl.Run(ctx, s.Conn(), here.GetContext(), pipedLines{a, bufio.NewReader(textfile.NewReader(a.stdin))})
				if err == nil && failures > 0 {
					err = client.CapabilityError.Errorf("%d of the entries failed", failures)
				}
				return err
			}
			editor, err := a.newEditor(ctx, s.here)
			if err != nil {
				return err
			}
			defer editor.restore()
			a.note("itx %s at %s. Try `await itx.describe()`; Tab completes and Ctrl-D leaves.", version(), here.GetContext())
			_, err = repl.Run(ctx, s.Conn(), here.GetContext(), editor)
			return err
		}),
	}
}

// pipedLines is a [repl.Terminal] with no person at it.
type pipedLines struct {
	app   *app
	lines *bufio.Reader
}

func (p pipedLines) ReadLine(context.Context, bool) (string, error) {
	line, err := p.lines.ReadString('\n')
	if line != "" {
		err = nil
	}
	return strings.TrimRight(line, "\r\n"), err
}

func (p pipedLines) Print(level, text string) {
	if level == "error" || level == "warn" {
		p.app.note("%s", printable(text))
	} else {
		_ = p.app.print(text) // A closed pipe ends the process.
	}
}

// An editor is a [repl.Terminal] with history and completion. It has the terminal in raw mode only while
// it reads, so that Ctrl-C stops an entry that is running.
type editor struct {
	*term.Terminal
	fd     int
	cooked *term.State
}

func (a *app) newEditor(ctx context.Context, here client.Handle) (e *editor, err error) {
	e = &editor{fd: int(a.stdin.Fd())} //nolint:gosec // A descriptor is small.
	if e.cooked, err = term.GetState(e.fd); err != nil {
		return nil, err
	}
	e.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{a.stdin, a.stdout}, "")
	e.History = loadHistory(datadir.Dir(a.data))
	e.AutoCompleteCallback = func(line string, at int, key rune) (string, int, bool) {
		if key != '\t' {
			return "", 0, false
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		description, _ := here.Describe(ctx) // Without it, the kernel's names are left.
		more := e.complete(repl.Complete(line[:at], description.GetCapabilities()))
		return line[:at] + more + line[at:], at + len(more), true
	}
	return e, nil
}

// complete returns what all the names have after what was typed, and lists them if that is nothing.
func (e *editor) complete(names []string, typed string) string {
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
	return printable(strings.ToValidUTF8(common[len(typed):], ""))
}

func (e *editor) restore() { _ = term.Restore(e.fd, e.cooked) } // A terminal that is gone needs nothing.

func (e *editor) ReadLine(_ context.Context, continued bool) (string, error) {
	if _, err := term.MakeRaw(e.fd); err != nil {
		return "", err
	}
	defer e.restore()
	if width, height, err := term.GetSize(e.fd); err == nil && width > 0 {
		_ = e.SetSize(width, height) // It fails only to draw, as ReadLine then does.
	}
	if e.SetPrompt("itx> "); continued {
		e.SetPrompt(" ... ")
	}
	return e.Terminal.ReadLine()
}

func (e *editor) Print(_, text string) { _, _ = fmt.Fprintln(e.Terminal, printable(text)) }
