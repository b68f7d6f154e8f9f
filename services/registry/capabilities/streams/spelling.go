package streams

import (
	"slices"
	"strings"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// anyOther stands, in a canonical path, for the namespace of another project.
const anyOther = "*:"

// split reads the remainder of a call as a stream's ref and what is asked of that stream. Both
// ["/x", "append"] and ["get", "/x", "append"] are that.
func split(path []string) (ref string, rest []string, ok bool) {
	switch {
	case len(path) > 1 && path[0] == "get":
		return path[1], path[2:], true
	case len(path) > 0 && (strings.HasPrefix(path[0], "/") || strings.Contains(path[0], ":/")):
		return path[0], path[1:], true
	}
	return "", nil, false
}

// refOf reads the argument of `get`.
func refOf(arg value.Value) (ref string, err error) {
	if !arg.IsObject() {
		if arg.Decode(&ref) != nil || ref == "" {
			return "", errs.BadRequest.Errorf(`streams.get takes a ref: "/x", "namespace:/x", or "x" under the context's base`)
		}
		return ref, nil
	}
	var parts struct {
		Namespace string `json:"namespace"`
		Path      string `json:"path"`
	}
	if err := arg.Decode(&parts); err != nil || parts.Namespace == "" {
		return parts.Path, err
	}
	return parts.Namespace + ":" + streampath.Join("/", parts.Path), nil
}

// resolve returns the path of a stream, and its namespace unless that is the origin's own.
func resolve(origin *itxv1.Scope, ref string) (namespace, path string, err error) {
	namespace, path, err = streampath.Resolve(ref, origin.GetBase())
	switch {
	case err != nil:
	case namespace == origin.GetProject() || namespace == origin.GetSlug():
		namespace = ""
	case namespace == ident.Self || ident.IsChild(namespace):
		// The call would pass that context's guards, and not its origin's.
		err = errs.BadRequest.Errorf(`the namespace of %q must be "global", or a project's id or slug`, ref)
	}
	return namespace, path, err
}

// Canonical implements [capability.Canonicalizer]. What is asked of a stream is ["get", PATH, …].
func (*streams) Canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	ref, rest, ok := split(path)
	if navigates = len(path) == 1 && path[0] == "get" && len(args) > 0; navigates {
		var err error
		ref, err = refOf(args[0])
		ok = err == nil
	}
	if !ok {
		return path, false
	}
	namespace, stream, err := resolve(origin, ref)
	if err != nil {
		return slices.Concat([]string{"get", ref}, rest), false
	}
	if namespace != "" {
		stream = anyOther + stream
	}
	return slices.Concat([]string{"get", stream}, rest), navigates
}
