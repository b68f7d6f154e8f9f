package openapi

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
)

// pathOf fills in an operation's path.
func (op *operation) pathOf(given *schema.Datum) (string, error) {
	var path strings.Builder
	done := 0
	for _, at := range template.FindAllStringSubmatchIndex(op.Path, -1) {
		name := op.Path[at[2]:at[3]]
		p, d := op.pathParameter(name), given.Get(name)
		if d.Absent() {
			return "", wrongPath(name, "is required")
		}
		text := p.inline(d, p.escaper(reservedInPath))
		if p.Reserved && strings.HasSuffix(op.Path[:at[0]], "/") {
			text = strings.TrimPrefix(text, "/") // Azure's resource ids start with one.
		}
		if text == "" || strings.Contains("/"+text+"/", "//") {
			return "", wrongPath(name, "may not be empty, or have an empty segment")
		}
		path.WriteString(literal(op.Path[done:at[0]]) + text)
		done = at[1]
		// What follows it in its segment counts too.
		if rest, _, _ := strings.Cut(op.Path[done:], "/"); hasDotSegment(path.String() + rest) {
			return "", wrongPath(name, `may not have a segment "." or ".."`)
		}
	}
	return path.String() + literal(op.Path[done:]), nil
}

func (op *operation) pathParameter(name string) parameter {
	return op.Parameters[inPath][slices.IndexFunc(op.Parameters[inPath], func(p parameter) bool { return p.Name == name })]
}

func wrongPath(name, problem string) error {
	return errs.BadRequest.Errorf("path.%s %s", name, problem).With("parameter", "path."+name)
}

// literal returns a part of a template that is no variable, as a URL has it.
func literal(text string) string { return escape(text, reservedInPath+";%") }

// hasDotSegment reports whether a server could take a segment of a path for "." or "..", however it decodes it.
func hasDotSegment(path string) bool {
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

// readings returns the ways in which a server may read a path. Some route without regard to case, and some take an
// escaped slash for one.
func readings(path string) []string {
	decode := func(text string) string {
		if decoded, err := url.PathUnescape(text); err == nil {
			text = decoded
		}
		return strings.ToLower(text)
	}
	return slices.Compact([]string{decode(strings.ReplaceAll(path, "%2F", "%252F")), decode(path)})
}

// variablesIn returns the values of an operation's variables in a path, if its template matches that.
func (op *operation) variablesIn(path string) (values []string, matches bool) {
	whole := op.BasePath + op.Path
	// Most operations differ in their first or last characters, which is quick to see.
	if start, _, _ := strings.Cut(whole, "{"); !strings.Contains(start, "%") && !strings.HasPrefix(path, strings.ToLower(start)) {
		return nil, false
	}
	texts := template.Split(whole, -1)
	for i, text := range texts {
		if texts[i] = readings(text)[0]; !strings.Contains(path, texts[i]) {
			return nil, false
		}
	}
	pattern := "(?s)^" + regexp.QuoteMeta(texts[0])
	for i, variable := range template.FindAllStringSubmatch(op.Path, len(texts)-1) {
		pattern += map[bool]string{true: "(.+)", false: "([^/]+)"}[op.pathParameter(variable[1]).Reserved] + regexp.QuoteMeta(texts[i+1])
	}
	expression, err := regexp.Compile(pattern + "$")
	if err != nil { // The template is not UTF-8, or is far too long.
		return nil, false
	}
	found := expression.FindStringSubmatch(path)
	return found[min(1, len(found)):], found != nil
}

func (op *operation) spansSegments() bool {
	return slices.ContainsFunc(op.Parameters[inPath], func(p parameter) bool { return p.Reserved })
}

// compareRoutes is positive if a server would prefer op's template to another that matches the same path, and zero if they are alike.
func (op *operation) compareRoutes(other *operation) int {
	mine, theirs := template.ReplaceAllString(op.BasePath+op.Path, ""), template.ReplaceAllString(other.BasePath+other.Path, "")
	if other.spansSegments() && len(mine) > len(theirs) { // Its variable has swallowed some of op's own text.
		return 1
	}
	// As in routers, the first segment in which they differ decides.
	return slices.CompareFunc(strings.Split(mine, "/"), strings.Split(theirs, "/"), func(a, b string) int { return len(a) - len(b) })
}

// names reports whether the values of an operation's variables are resource names of its own kind. Operations such as
// Google's "/v1/{topic}" and "/v1/{subscription}" differ in nothing else.
func (op *operation) names(values []string) bool {
	for i, variable := range template.FindAllStringSubmatch(op.Path, len(values)) {
		p, segments := op.pathParameter(variable[1]), strings.Split(values[i], "/")
		if !p.Reserved || len(segments) < 2 {
			continue
		}
		if p.Pattern != "" {
			matches, _ := regexp.MatchString("(?i)"+p.Pattern, values[i]) // One that Go cannot read matches nothing.
			return matches
		}
		return strings.HasPrefix(segments[len(segments)-2], strings.TrimSuffix(strings.ToLower(p.Name), "y"))
	}
	return false
}

// checkRoute returns an error if a server would take a request that was made for op to be for another operation. The
// call would then have skipped any gate on that one.
func (a *api) checkRoute(op *operation, path string, said statements) error {
	if err := op.checkSelectors(said); err != nil {
		return err
	}
	if len(op.Parameters[inPath]) == 0 && !op.HasTwin {
		return nil
	}
	for _, reading := range readings(path) {
		own, _ := op.variablesIn(reading)
		for name, other := range a.Operations {
			if other == op || other.Method != op.Method || other.Origin != op.Origin || !other.selectedBy(said) {
				continue
			}
			values, matches := other.variablesIn(reading)
			if !matches {
				continue
			}
			if order := other.compareRoutes(op); order > 0 || order == 0 && (other.selectsBeyond(op) || other.names(values) && !op.names(own)) {
				return errs.BadRequest.Errorf("with these parameters, the request would be that of the operation %q; call that one", name)
			}
		}
	}
	return nil
}
