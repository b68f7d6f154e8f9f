package fair

import (
	"cmp"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
)

// A Share says whose turn something counts against: a project, and within it a confined root.
type Share struct {
	Project string
	// Root is empty for the project's members and what they installed.
	Root string
}

// ShareOf returns the share of a grant that acts in a project. Confined code gains none by making contexts or agents.
func ShareOf(project string, grant *itxv1.Grant) Share {
	if auth.IsConfined(grant) {
		return Share{project, cmp.Or(grant.GetRoot().GetShare(), grant.GetRoot().GetContext())}
	}
	return Share{Project: project}
}

// holdings are the units that one project has.
type holdings struct {
	all, confined int
	roots         map[string]int
}

// confinedParts is how many parts of a project's units its confined roots may have, for each one that stays free
// for its members.
const confinedParts = 7

// admits reports whether a confined root may have more, when its project may still take room.
func (h *holdings) admits(root string, units, room int) bool {
	return units <= room && h.roots[root] < room && h.confined+units <= max(confinedParts*(room-units), units)
}

func (h *holdings) add(root string, units int) {
	h.all += units
	if root == "" {
		return
	}
	if h.roots == nil {
		h.roots = map[string]int{}
	}
	h.confined += units
	h.roots[root] += units
	if h.roots[root] == 0 {
		delete(h.roots, root)
	}
}
