package naming

import (
	"slices"
	"strings"
)

// HasType reports whether an event's type matches any pattern: an exact type, or a prefix and "*". No patterns match all.
func HasType(patterns []string, eventType string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return pattern == eventType || wild && strings.HasPrefix(eventType, prefix)
	})
}
