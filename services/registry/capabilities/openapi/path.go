package openapi

import (
	"net/url"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
)

// pathOf returns the path of a call. It is one of the operation's own, whatever the arguments.
func (a *api) pathOf(op *operation, given *schema.Datum) (string, error) {
	var path strings.Builder
	done := 0
	for _, at := range template.FindAllStringSubmatchIndex(op.Path, -1) {
		name := op.Path[at[2]:at[3]]
		p := op.Parameters[inPath][slices.IndexFunc(op.Parameters[inPath], func(p parameter) bool { return p.Name == name })]
		d := given.Get(name)
		if d.Absent() {
			return "", wrongPath(name, "is required")
		}
		text := p.inline(d, p.escaper(reservedInPath))
		if text == "" || strings.Contains("/"+text+"/", "//") {
			return "", wrongPath(name, "may not be empty, or have an empty segment")
		}
		path.WriteString(literal(op.Path[done:at[0]]) + text)
		done = at[1]
		// What follows it in its segment counts too.
		if rest, _, _ := strings.Cut(op.Path[done:], "/"); climbs(path.String() + rest) {
			return "", wrongPath(name, `may not have a segment "." or ".."`)
		}
	}
	filled := path.String() + literal(op.Path[done:])
	if done == 0 {
		return filled, nil
	}
	// Some servers route without regard to case, and some take an escaped slash for one.
	lower := strings.ToLower(filled)
	segments, decoded := strings.Split(lower, "/"), strings.Split(strings.ReplaceAll(lower, "%2f", "/"), "/")
	for name, other := range a.Operations {
		sameServer := other.Origin == op.Origin && other.BasePath == op.BasePath && other.Query == op.Query
		if other.Method == op.Method && sameServer && (other.claims(segments, op) || len(decoded) > len(segments) && other.claims(decoded, op)) {
			return "", errs.BadRequest.Errorf("with these path parameters, the request would be that of the operation %q; call that one", name)
		}
	}
	return filled, nil
}

func wrongPath(name, problem string) error {
	return errs.BadRequest.Errorf("path.%s %s", name, problem).With("parameter", "path."+name)
}

// literal returns a part of a template that is no variable, as a URL has it.
func literal(text string) string { return escape(text, reservedInPath+";%") }

// climbs reports whether a server could take a segment of a path for "." or "..", however it decodes it.
func climbs(path string) bool {
	for range 3 {
		if decoded, err := url.PathUnescape(path); err == nil {
			path = decoded
		}
		for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
			if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
				return true
			}
		}
	}
	return false
}

// claims reports whether a server would give a path that was made for another operation to this one, which says
// more of it. A gate on this one would not have seen the call.
func (op *operation) claims(segments []string, other *operation) bool {
	if op == other || strings.Count(op.Path, "/")+1 != len(segments) {
		return false
	}
	i := 0
	for segment := range strings.SplitSeq(strings.ToLower(op.Path), "/") {
		prefix, _, varies := strings.Cut(segment, "{")
		suffix := segment[strings.LastIndexByte(segment, '}')+1:]
		actual := segments[i]
		if decoded, err := url.PathUnescape(actual); err == nil {
			actual = decoded
		}
		if i++; !varies && actual != segment ||
			varies && (len(actual) <= len(prefix)+len(suffix) || !strings.HasPrefix(actual, prefix) || !strings.HasSuffix(actual, suffix)) {
			return false
		}
	}
	// As in routers, the first segment in which they differ decides.
	mine, theirs := strings.Split(template.ReplaceAllString(op.Path, ""), "/"), strings.Split(template.ReplaceAllString(other.Path, ""), "/")
	return slices.CompareFunc(mine, theirs, func(a, b string) int { return len(a) - len(b) }) > 0
}
