package naming

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxComparisons bounds the pairs of characters that one suggestion compares, to some tens of milliseconds.
const maxComparisons = 20_000_000

// Nearest returns the name that a caller most likely meant, or "" if none is close. It tries each miss in turn, and
// skips one that would cost too much. The result does not depend on the order of the names.
func Nearest(names []string, misses ...string) (nearest string) {
	budget := maxComparisons
	for _, miss := range misses {
		miss = strings.ToLower(fmt.Sprintf("%.100s", miss))
		least, cost := len(miss)/3+2, 0
		var candidates []string
		for _, name := range names {
			if max(len(name)-len(miss), len(miss)-len(name)) < least {
				candidates, cost = append(candidates, name), cost+len(name)*len(miss)
			}
		}
		if cost > budget {
			continue
		}
		budget -= cost
		for _, name := range candidates {
			if distance := levenshtein.ComputeDistance(miss, strings.ToLower(name)); distance < least || distance == least && name < nearest {
				nearest, least = name, distance
			}
		}
		if nearest != "" {
			break
		}
	}
	return nearest
}
