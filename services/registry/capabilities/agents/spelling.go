package agents

import (
	"slices"
	"strings"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// split reads the remainder of a call as an agent's ref and what is asked of that agent. Both
// ["/agents/x", "ask"] and ["get", "x", "ask"] are that.
func split(path []string) (ref string, rest []string, ok bool) {
	switch {
	case len(path) > 1 && path[0] == "get":
		return path[1], path[2:], true
	case len(path) > 0 && strings.HasPrefix(path[0], "/"):
		return path[0], path[1:], true
	}
	return "", nil, false
}

// refOf reads the argument of `get`. What is not a string is no ref.
func refOf(args []value.Value) (ref string) {
	if capability.Arg(args, 0).Decode(&ref) != nil {
		return ""
	}
	return ref
}

// Canonical implements [capability.Canonicalizer]. What is asked of an agent is ["get", PATH, …], and `ask` is
// a `message`.
func (*Agents) Canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	ref, rest, ok := split(path)
	if navigates = len(path) == 1 && path[0] == "get" && len(args) > 0; navigates {
		ref, ok = refOf(args), true
	}
	if !ok {
		return path, false
	}
	switch {
	case slices.Equal(rest, []string{"ask"}):
		rest = []string{"message"}
	case slices.Equal(rest, []string{"stream", "append"}):
		rest = rest[1:]
	}
	agent, err := agentpath.Resolve(ref, origin.GetBase())
	if err != nil {
		return slices.Concat([]string{"get", ref}, rest), false
	}
	return slices.Concat([]string{"get", agent}, rest), navigates
}
