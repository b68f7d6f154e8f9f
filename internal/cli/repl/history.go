package repl

import (
	"os"
	"strings"

	"github.com/itx/itx/internal/server/datadir"
)

const (
	historyFile  = "repl-history"
	historyLines = 1000
)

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
	h.private = h.private || strings.Contains(line, "secrets.set")
	if !h.private && os.MkdirAll(string(h.dir), 0o700) == nil {
		_ = os.WriteFile(h.dir.Path(historyFile), []byte(strings.Join(h.lines, "\n")+"\n"), 0o600)
	}
}
