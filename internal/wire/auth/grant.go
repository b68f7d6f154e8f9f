// Package auth says what a grant allows, and carries a call's envelope in its context.
package auth

import (
	"slices"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

// The kinds of grant.
const (
	Admin    = "admin"
	Member   = "member"
	Confined = "confined"
	// Approver can only see and decide a project's approvals. The registry admits it to nothing else.
	Approver = "approver"
	// Chat reaches one agent's conversation. Its token is good only at the chat door.
	Chat = "chat"
)

// ConfinedTo returns the grant that is rooted at a context.
func ConfinedTo(root *itxv1.Scope) *itxv1.Grant {
	return &itxv1.Grant{Kind: Confined, Projects: []string{root.GetProject()}, Root: root}
}

// IsConfined reports whether a grant is rooted at a context.
func IsConfined(g *itxv1.Grant) bool { return g.GetKind() == Confined }

// InProject reports whether a grant reaches any part of a project.
func InProject(g *itxv1.Grant, project string) bool {
	return g.GetKind() == Admin || slices.Contains(g.GetProjects(), project)
}

// ReachesContext reports whether a grant may resolve a context.
func ReachesContext(g *itxv1.Grant, s *itxv1.Scope) bool {
	return InProject(g, s.GetProject()) && (!IsConfined(g) || slices.Contains(s.GetLineage(), g.GetRoot().GetContext()))
}

// DataRoot returns the path that holds all the data that a grant can reach in one of its projects.
func DataRoot(g *itxv1.Grant) string {
	if IsConfined(g) {
		return g.GetRoot().GetBase()
	}
	return "/"
}

// ReachesPath reports whether a grant can reach the data at a path in one of its projects.
// A confined grant cannot reach the platform's own streams, which may hold what a grant with more access provided.
func ReachesPath(g *itxv1.Grant, path string) bool {
	return !IsConfined(g) || (streampath.Under(path, DataRoot(g)) || path != "" && path == g.GetSharedPath()) && !streampath.IsPlatform(path)
}

// AtLeastAsWide reports whether a has at least the access of b. Both must reach some common context. Then, of two
// confined grants, one's root is an ancestor of the other's, and comparing their depths is enough.
func AtLeastAsWide(a, b *itxv1.Grant) bool { return narrowness(a) <= narrowness(b) }

func narrowness(g *itxv1.Grant) int {
	switch g.GetKind() {
	case Admin:
		return -1
	case Member:
		return 0
	}
	return len(g.GetRoot().GetLineage())
}

// Installed returns the grant of something that g installs in a project: at most a member of that project, without
// the owner verbs. It names the same person and agent, and has g's bases, with g's token among them.
func Installed(g *itxv1.Grant, project string) *itxv1.Grant {
	installed := &itxv1.Grant{Kind: Member, Projects: []string{project}, Bases: basesOf(g), Person: g.GetPerson(), Agent: g.GetAgent()}
	if IsConfined(g) {
		installed.Kind, installed.Projects, installed.Root, installed.SharedPath = Confined, g.GetProjects(), g.GetRoot(), g.GetSharedPath()
	}
	return installed
}

// Overrules reports whether g may remove or replace what installer installed. Admins and members may
// change all of a project; confined code, only what was installed with no more access than it has.
func Overrules(g, installer *itxv1.Grant) bool { return !IsConfined(g) || AtLeastAsWide(g, installer) }

// RequireOwner returns an error unless g may do what only a project's owners may. The verb names the action in the
// message, as in "writing a secret".
func RequireOwner(g *itxv1.Grant, verb string) error {
	if g.GetOwner() {
		return nil
	}
	return errs.Forbidden.Errorf("%s needs an admin or a member in person, or a script that one is running and waiting for", verb)
}

// RequireAdmin returns an error unless g is that of the admin's own token, and not of code that the admin installed.
// The verb is as for [RequireOwner].
func RequireAdmin(g *itxv1.Grant, verb string) error {
	if g.GetKind() == Admin && g.GetOwner() {
		return nil
	}
	return errs.Forbidden.Errorf("%s needs the admin's token", verb)
}
