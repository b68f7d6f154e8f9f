package client

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/itx/itx/internal/names/naming"
)

// maxMemberDepth bounds the segments of a declared member, each of which may double its spellings.
const maxMemberDepth = 6

// declared answers the members of a target, under the names that they were declared with.
type declared map[string]Handler

func (d declared) Call(ctx context.Context, call Invocation) (any, error) {
	if function := d[strings.Join(call.Path, ".")]; function != nil {
		return function.Call(ctx, Invocation{Args: call.Args})
	}
	return nil, NotFound.Errorf("the provided value is not a function; it has %s", strings.Join(slices.Sorted(maps.Keys(d)), ", "))
}

// declare lists all the functions of a target with every spelling that reaches each, so that a guard on one spelling
// covers the others. It returns nil unless the target has only functions, under names that a member may have.
func declare(target Handler) (declared, []Member) {
	all, ok := target.(members)
	if !ok {
		return nil, nil
	}
	functions := declared{}
	var listed []Member
	var add func(m members, prefixes []string, depth int) bool
	add = func(m members, prefixes []string, depth int) bool {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if name == "" || naming.Reserved(name) || strings.Contains(name, ".") || strings.ContainsFunc(name, unicode.IsControl) {
				return false
			}
			segments := []string{name}
			if lower := strings.ToLower(name[:1]) + name[1:]; name[0] < unicode.MaxASCII && m[lower] == nil && !naming.Reserved(lower) {
				segments = []string{lower, name}
			}
			var spellings []string
			for _, prefix := range prefixes {
				for _, segment := range segments {
					spellings = append(spellings, strings.TrimPrefix(prefix+"."+segment, "."))
				}
			}
			switch member := m[name].(type) {
			case *function:
				functions[spellings[0]], listed = member, append(listed, Member{Name: spellings[0], Spellings: spellings[1:]})
			case members:
				if depth == maxMemberDepth || !add(member, spellings, depth+1) {
					return false
				}
			default:
				return false
			}
		}
		return true
	}
	if !add(all, []string{""}, 1) {
		return nil, nil
	}
	return functions, listed
}
