package relay

import (
	"cmp"
	"context"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// clearAfter is how long an agent must be idle before its channel stops showing it at work.
	clearAfter = time.Second
	// refreshEvery is within the two minutes that Slack keeps a status.
	refreshEvery = 90 * time.Second
	showTimeout  = 10 * time.Second
)

// A presenter shows in a channel what one agent is doing. No event says what it has shown, so one that takes over
// from another shows the current status again.
type presenter struct {
	connections Connections
	marked      int64 // the offset of the last message that has been marked
	status      string
	shownAt     time.Time
	warned      bool
}

// Presenter returns the [agent.Step] that shows one agent at work in its channel.
func (r *Relay) Presenter() agent.Step { return (&presenter{connections: r.Connections}).step }

// statusOf returns what to show of an agent, or "" if it is idle.
func statusOf(state *agentsv1.AgentState) string {
	runtime := state.GetRuntimeChange().GetRuntime()
	status := "is thinking…"
	switch {
	case !journal.Working(state):
		return ""
	case runtime.GetRunningScripts() > 0:
		status = "is running a script…"
	case runtime.GetLlmRequests().GetRequested() > 0:
		status = "is waiting for the model…"
	}
	return cmp.Or(state.GetSummary().GetActivity(), status)
}

func (p *presenter) step(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	marks, status := state.GetMarks(), statusOf(state)
	if len(marks) == 0 {
		a.Until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool { return len(state.GetMarks()) > 0 })
		return nil
	}
	route := state.GetRoute()
	connection, err := p.connections.Find(ctx, a.Project, route.GetKind(), route.GetConnection())
	if err != nil {
		return err
	}
	var kind channels.Presenter
	if connection != nil {
		kind, _ = connection.Kind.(channels.Presenter)
	}
	// A failure is only cosmetic, so it is logged once and not tried again.
	try := func(about *agentsv1.Route, call func(context.Context) error) {
		if kind == nil || about == nil {
			return
		}
		bounded, cancel := context.WithTimeout(ctx, showTimeout)
		defer cancel()
		if err := call(bounded); err != nil && ctx.Err() == nil && !p.warned {
			p.warned = true
			a.Warn("a channel could not show an agent at work", "error", err)
		}
	}
	show := func(status string) {
		p.status, p.shownAt = status, time.Now()
		try(route, func(ctx context.Context) error { return kind.Status(ctx, connection.Link, route, status) })
	}
	mark := func(m *agentsv1.AgentState_Mark, marked bool) {
		try(m.GetRoute(), func(ctx context.Context) error { return kind.Mark(ctx, connection.Link, m.GetRoute(), marked) })
	}

	if status != "" && (status != p.status || time.Since(p.shownAt) >= refreshEvery) {
		show(status)
	}
	for _, m := range marks {
		if m.GetOffset() > max(p.marked, a.LoadedAt) {
			p.marked = m.GetOffset()
			mark(m, true)
		}
	}
	changed := func(now *agentsv1.AgentState) bool {
		return statusOf(now) != status || len(now.GetMarks()) != len(marks)
	}
	if status != "" {
		a.Until(ctx, p.shownAt.Add(refreshEvery), changed)
		return nil
	}
	if a.Until(ctx, time.Now().Add(clearAfter), changed) || ctx.Err() != nil {
		return ctx.Err()
	}
	show("")
	for _, m := range marks {
		mark(m, false)
	}
	return a.Record(ctx, processor.Event(journal.ChannelCleared, &agentsv1.ChannelCleared{ThroughOffset: marks[len(marks)-1].GetOffset()}))
}
