package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/internal/sandbox/frame"
)

// A logBuffer holds a run's log. The child cuts it to the limits and says how much it cut; the buffer
// applies the same limits, in case the child is compromised.
type logBuffer struct {
	lines              []Log
	bytes              int
	cutLines, cutBytes uint64
}

func (b *logBuffer) add(log Log, limits *Limits) {
	if len(b.lines) >= limits.LogLines || b.bytes+len(log.Message) > limits.LogBytes {
		return
	}
	b.bytes += len(log.Message)
	b.lines = append(b.lines, log)
}

func logOf(f frame.Frame) Log {
	log := Log{f.Fields[0], strings.ToValidUTF8(f.Fields[1], "\uFFFD")}
	if !slices.Contains([]string{"debug", "info", "warn", "error"}, log.Level) {
		log.Level = "log"
	}
	return log
}

func (b *logBuffer) close() []Log {
	if b.cutLines == 0 {
		return b.lines
	}
	lines := "lines"
	if b.cutLines == 1 {
		lines = "line"
	}
	return append(b.lines, Log{"warn", fmt.Sprintf("the log reached its limit: %s was cut from %d %s",
		humanize.IBytes(b.cutBytes), b.cutLines, lines)})
}
