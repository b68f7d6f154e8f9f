package runs

import (
	"slices"

	"github.com/itx/itx/services/registry/capability"
)

// repeatable has, for each of the handle's verbs and each default, the methods that can be made again. Each changes
// nothing, sets something to what its arguments say, takes effect once under the envelope's call key, or stores its
// result with its effect (see [capability.Conclude]). "" is a call of the name itself.
var repeatable = map[string][]string{
	"describe": {""}, "capability": {""}, "search": {""},
	"extend": {""}, "narrow": {""}, "provideCapability": {""}, "revokeCapability": {"", "revoke", "dispose"}, "gate": {"", "revoke", "dispose"},
	"guards":   {"list"},
	"contexts": {"get", "list", "snapshot", "waitUntilProcessed"},
	"streams": {
		"get", "list", "append", "getEvents", "headOffset", "waitForEvent", "subscriptions", "unsubscribe", "resume", "seek",
		"schedule", "unschedule", "schedules", "trim", "setRetention",
	},
	"agents": {
		"get", "list", "info", "create", "configure", "message", "ask", "append", "sendMessage", "timers", "snapshot", "waitUntilProcessed",
		"getEvents", "headOffset", "waitForEvent",
	},
	"workspace": {"readFile", "writeFile", "edit", "deleteFile", "glob", "gitStatus", "gitAdd", "gitCommit"},
	"repos":     {"get", "list", "readFile", "listFiles", "log", "info", "commitFiles"},
	"approvals": {"get", "list", "withdraw"},
	"budgets":   {"list"},
	Name:        {"start", "get", "wait", "cancel", "list", "trace", "sleep"},
}

// Effects says what making a call again would do at a step.
func Effects(step capability.Step) capability.Effect {
	switch {
	case step.ReadOnly:
		return capability.Repeatable
	case step.Entrypoint == "openapi":
		return capability.Forwards // An operation is one request.
	case !step.Builtin || len(step.Path) == 0:
		return capability.Unsafe
	}
	name, method := step.Path[0], ""
	if len(step.Path) > 1 {
		method = step.Path[len(step.Path)-1]
	}
	switch {
	case name == "invoke":
		return capability.Forwards
	case name == capability.Fetch:
		return capability.Sends
	case name == "streams" && method == "subscribe":
		return capability.Issues
	case name == "agents" && slices.Contains(step.Path, "context") && method != "context":
		return capability.Unsafe // It may be any call.
	case slices.Contains(repeatable[name], method):
		return capability.Repeatable
	}
	return capability.Unsafe
}

// Untraced reports whether a call only looks at what its caller can call, or at its runs.
func Untraced(path []string) bool {
	return len(path) == 1 && (path[0] == "describe" || path[0] == "search") ||
		len(path) == 2 && path[0] == Name && slices.Contains([]string{"get", "wait", "list", "trace"}, path[1])
}
