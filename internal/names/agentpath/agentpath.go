// Package agentpath says which streams are agents', and reads the refs that callers name agents by.
package agentpath

import (
	"regexp"
	"strings"

	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// Collection is the stream of a project's catalog of agents.
	Collection = "/agents"
	// Events starts the type of each event that the platform defines for an agent's stream.
	Events = "events.iterate.com/agent/"
	// Namespace is that of agents as domain objects.
	Namespace = "agent"

	maxBytes = 1024
)

// An agent lies below "agents" in the base of the project or of a context, or below another agent.
var pattern = regexp.MustCompile(`^(/contexts/[^/]+)*/agents/.`)

// Is reports whether an agent may have a clean path.
func Is(path string) bool { return pattern.MatchString(path) }

// Resolve reads a ref: an agent's path, with or without its first slash, or a name. From a base within an
// agent a name lies directly below that base, and from any other below its "agents".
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
