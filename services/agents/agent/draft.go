package agent

import (
	"context"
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

// Observe calls look with the offset of the agent's last event: at once, after each commit, and with drafts also
// when the draft grows. It returns when look is done or fails, ctx or the tenure ends, or the agent is deleted.
func (a *Agent) Observe(ctx context.Context, drafts bool, look func(offset int64) (done bool, _ error)) error {
	ctx, release := a.during(ctx)
	defer release()
	for {
		var grown <-chan struct{}
		if drafts {
			grown = a.Draft.grown.Next()
		}
		committed := a.changed.Next()
		if done, err := look(a.offset()); done || err != nil {
			return err
		}
		select {
		case <-committed:
		case <-grown:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
