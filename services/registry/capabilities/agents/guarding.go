package agents

import (
	"context"
	"slices"
	"strings"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// An object is one agent, as its own entries lead to it.
type object struct {
	agents *Agents
	path   string
}

func (o object) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	return o.agents.callAgent(ctx, o.path, call)
}

// SideEffects implements [capability.Effector]. An agent's entries `agent`, `sendMessage` and `stream` overlap, so a call
// of one passes the gates on the same operation of the others.
func (o object) SideEffects(origin *itxv1.Scope, path []string) (effects []capability.SideEffect) {
	if len(path) == 0 || !streampath.Under(origin.GetBase(), o.path) {
		return nil
	}
	add := func(later bool, path ...string) {
		effects = append(effects, capability.SideEffect{Path: slices.Concat([]string{"agent"}, path), Within: 1, Later: later})
		if path[0] == "sendMessage" || path[0] == "stream" {
			effects = append(effects, capability.SideEffect{Path: path, Later: later})
		}
	}
	add(false, path...)
	switch name := strings.Join(path, "."); name {
	case "ask":
		add(false, "message")
	case "append", "stream.append", "stream.schedule":
		add(name == "stream.schedule", "append")
		add(name == "stream.schedule", "stream", "append")
	}
	return effects
}

// SideEffects implements [capability.Effector], for an agent that calls itself by its path.
func (a *Agents) SideEffects(origin *itxv1.Scope, path []string) []capability.SideEffect {
	ref, rest, ok := capability.SplitRef(path, isRef)
	if !ok {
		return nil
	}
	effects := object{a, ref}.SideEffects(origin, rest)
	if slices.Equal(rest, []string{"stream", "schedule"}) {
		effects = append(effects, capability.SideEffect{Path: []string{"agents", "get", ref, "append"}, Within: 3, Later: true})
	}
	return effects
}
