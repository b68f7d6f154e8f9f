// Package agentpath says which streams are agents', and reads the refs that callers name agents by.
package agentpath

import (
	"regexp"
	"strings"
	"time"

	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// Collection is the stream of a project's catalog of agents.
	Collection = "/agents"
	// Events starts the type of each event that the platform defines for an agent's stream.
	Events = "events.iterate.com/agent/"
	// Namespace is the namespace of the durable objects that stand for agents.
	Namespace = "agent"

	// AskTimeout is how long `ask` waits for an answer by default.
	AskTimeout = 10 * time.Minute

	maxBytes = 1024
)

// An agent lies below "agents" in the base of the project or of a context, or below another agent.
var pattern = regexp.MustCompile(`^(?:/contexts/([^/]+))*/agents/.`)

// Tenant returns the id of the context in whose base an agent lies, or "" if that is the project's.
func Tenant(path string) string {
	if found := pattern.FindStringSubmatch(path); found != nil {
		return found[1]
	}
	return ""
}

// Is reports whether a clean path is one that an agent may have.
func Is(path string) bool { return pattern.MatchString(path) }

// Resolve returns the path that a ref means. A ref is a path, with or without its first slash, or a name. The name
// "b" is "/agents/b" from the base "/", and "/agents/a/b" from the base of the agent "/agents/a".
func Resolve(ref, base string) (string, error) {
	switch {
	case ref == "":
		return "", errs.BadRequest.Errorf(`name an agent by its path, such as "/agents/support", or by a name, such as "support"`)
	case strings.HasPrefix(ref, "/"), Is("/" + ref):
	case Is(base):
		ref = streampath.Join(base, ref)
	default:
		ref = streampath.Join(base, "agents/"+ref)
	}
	path, err := streampath.Clean(ref)
	switch {
	case err != nil:
		return "", err
	case !Is(path):
		return "", errs.BadRequest.Errorf(`%q is not an agent's path; write "/agents/NAME", or only the name`, path)
	case streampath.IsPlatform(path) || strings.HasSuffix(path, "/contexts"):
		return "", errs.BadRequest.Errorf(`the path %q has a reserved segment, "itx" or a final "contexts"; choose another`, path)
	case len(path) > maxBytes:
		return "", errs.BadRequest.Errorf("the path %.40q… has %d bytes; the limit for an agent is %d", path, len(path), maxBytes)
	}
	return path, nil
}
