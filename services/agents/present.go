package agents

import (
	"cmp"
	"context"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/channels"
)

const (
	// handoff is how long an agent must be idle before its channel stops showing it at work.
	handoff = time.Second
	// repaintEvery is within the two minutes that Slack keeps a status.
	repaintEvery = 90 * time.Second
	paintTimeout = 10 * time.Second
)

// A presenter shows an agent's runtime in its channel. It reads the state, and no event says what it painted: one
// that takes over from another paints the status as it now is.
type presenter struct {
	*agent
	marked    int64 // the offset of the last message that has been marked
	status    string
	paintedAt time.Time
	reported  bool
}

// statusOf returns what to show of an agent, or "" if it is idle.
func statusOf(state *agentsv1.AgentState) string {
	runtime := state.GetRuntimeChange().GetRuntime()
	fact := "is thinking…"
	switch {
	case !working(state):
		return ""
	case runtime.GetRunningScripts() > 0:
		fact = "is running a script…"
	case runtime.GetLlmRequests().GetRequested() > 0:
		fact = "is waiting for the model…"
	}
	return cmp.Or(state.GetSummary().GetActivity(), fact)
}

// present takes a step towards showing the state.
func (p *presenter) present(ctx context.Context, state *agentsv1.AgentState) error {
	marks, status := state.GetMarks(), statusOf(state)
	if len(marks) == 0 {
		p.until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool { return len(state.GetMarks()) > 0 })
		return nil
	}
	route := state.GetRoute()
	connection, err := p.connection(ctx, p.project, route.GetKind(), route.GetConnection())
	if err != nil {
		return err
	}
	// What fails is only cosmetic, so it is reported once and not tried again.
	paint := func(call func(context.Context, channels.Presenter, channels.Link) error) {
		kind, ok := p.config.Channels[route.GetKind()].(channels.Presenter)
		if !ok || connection == nil {
			return
		}
		brief, cancel := context.WithTimeout(ctx, paintTimeout)
		defer cancel()
		if err := call(brief, kind, p.link(p.project, connection.GetChannel())); err != nil && ctx.Err() == nil && !p.reported {
			p.reported = true
			p.config.Log.Warn("a channel could not show an agent at work", "project", p.project, "agent", p.path, "error", err)
		}
	}
	show := func(status string) {
		p.status, p.paintedAt = status, time.Now()
		paint(func(ctx context.Context, kind channels.Presenter, link channels.Link) error {
			return kind.Status(ctx, link, route, status)
		})
	}
	mark := func(m *agentsv1.AgentState_Mark, marked bool) {
		if m.GetRoute() != nil {
			paint(func(ctx context.Context, kind channels.Presenter, link channels.Link) error {
				return kind.Mark(ctx, link, m.GetRoute(), marked)
			})
		}
	}

	if status != "" && (status != p.status || time.Since(p.paintedAt) >= repaintEvery) {
		show(status)
	}
	for _, m := range marks {
		if m.GetOffset() > max(p.marked, p.loadedAt) {
			p.marked = m.GetOffset()
			mark(m, true)
		}
	}
	changed := func(now *agentsv1.AgentState) bool {
		return statusOf(now) != status || len(now.GetMarks()) != len(marks)
	}
	if status != "" {
		p.until(ctx, p.paintedAt.Add(repaintEvery), changed)
		return nil
	}
	if p.until(ctx, time.Now().Add(handoff), changed) || ctx.Err() != nil {
		return ctx.Err()
	}
	show("")
	for _, m := range marks {
		mark(m, false)
	}
	return p.record(ctx, event(channelCleared, &agentsv1.ChannelCleared{ThroughOffset: marks[len(marks)-1].GetOffset()}))
}
