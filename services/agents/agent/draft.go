package agent

import (
	"strings"
	"sync"

	"github.com/itx/itx/internal/wait"
)

// A Draft is the text of the model's latest reply, as it arrives. It is only in memory, for readers that come in
// mid reply. The zero value is empty.
type Draft struct {
	grown wait.Bell

	mu      sync.Mutex
	request int64
	text    strings.Builder
}

// Reset empties the draft, and makes it that of the request at an offset, or for zero of none.
func (d *Draft) Reset(request int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.request = request
	d.text.Reset()
}

// Add appends text.
func (d *Draft) Add(text string) {
	d.mu.Lock()
	d.text.WriteString(strings.ToValidUTF8(text, "\uFFFD"))
	d.mu.Unlock()
	d.grown.Ring()
}

// Of returns what the model has said in reply to the request at an offset, or "" if the draft is another's.
func (d *Draft) Of(request int64) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.request != request {
		return ""
	}
	return d.text.String()
}
