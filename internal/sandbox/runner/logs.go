package runner

import (
	"strings"

	"github.com/itx/itx/internal/sandbox/frame"
)

// reportEvery is how many cut lines go by between reports, for a turn that never ends.
const reportEvery = 1000

// A logBudget passes on a run's log lines until they reach a limit, and counts the rest.
type logBudget struct {
	lines, bytes       int // left
	post               func(frame.Frame)
	cutLines, cutBytes uint64
	unreported         bool
}

func (b *logBudget) log(level, message string) {
	message = wellFormed(message)
	if b.lines > 0 && b.bytes > 0 {
		kept := strings.ToValidUTF8(message[:min(len(message), b.bytes)], "")
		b.lines, b.bytes = b.lines-1, b.bytes-len(message)
		b.post(frame.Frame{Kind: frame.Log, Fields: []string{level, kept}})
		message = message[len(kept):]
		if message == "" {
			return
		}
	}
	b.cutLines++
	b.cutBytes += uint64(len(message))
	b.unreported = true
	if b.cutLines%reportEvery == 1 {
		b.report()
	}
}

func (b *logBudget) report() {
	if b.unreported {
		b.unreported = false
		b.post(frame.Frame{Kind: frame.LogsCut, ID: b.cutLines, Ref: b.cutBytes})
	}
}
