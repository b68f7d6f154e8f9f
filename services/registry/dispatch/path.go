package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
)

// The limits of a capability's path.
const (
	maxSegments  = 64
	maxPathBytes = 8192
)

// Parent is the path segment that leads to a context's parent.
const Parent = "parent"

// Verbs are the names that every handle has, apart from [Parent]. No entry or guard can take one.
var Verbs = []string{"capability", "describe", "extend", "gate", "invoke", "narrow", "projects", "provideCapability", "revokeCapability"}

// IsKernel reports whether a name is [Parent] or one of the [Verbs].
func IsKernel(name string) bool { return name == Parent || slices.Contains(Verbs, name) }

// Key returns the key under which a context keeps the entry at a path: each segment, followed by a newline.
func Key(path []string) string { return strings.Join(path, "\n") + "\n" }

// Prefixes returns the entries whose paths are prefixes of the path that has a [Key], longest first.
func Prefixes(entries map[string]*registryv1.Provision, key string) (found []*registryv1.Provision) {
	for ; key != "" && len(entries) > 0; key = key[:strings.LastIndexByte(key[:len(key)-1], '\n')+1] {
		if entry := entries[key]; entry != nil {
			found = append(found, entry)
		}
	}
	return found
}

// Dotted returns a path as messages show it, cut to 200 characters.
func Dotted(path []string) string { return fmt.Sprintf("%.200s", strings.Join(path, ".")) }

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func anyHasPrefix(paths [][]string, prefix []string) bool {
	return slices.ContainsFunc(paths, func(path []string) bool { return hasPrefix(path, prefix) })
}

func anyEqual(paths [][]string, path []string) bool {
	return slices.ContainsFunc(paths, func(other []string) bool { return slices.Equal(other, path) })
}

// CheckPath returns an error unless a path can be called.
func CheckPath(path []string) error {
	size := 0
	for _, segment := range path {
		size += len(segment)
		if segment == "" {
			return errs.BadRequest.Errorf("the path %q has an empty segment", Dotted(path))
		}
		if naming.Unreachable(segment) {
			return errReserved(segment)
		}
	}
	if len(path) > maxSegments || size > maxPathBytes {
		return errs.LimitExceeded.Errorf("the path has %d segments and %d bytes; the limits are %d and %d", len(path), size, maxSegments, maxPathBytes)
	}
	return nil
}

func errReserved(segment string) error {
	return errs.BadRequest.Errorf("the name %q is reserved, because JavaScript gives it a meaning; choose another", segment)
}

// A PathRequest names a path, either as a dotted name or as a list of segments.
type PathRequest interface {
	GetName() string
	GetPath() []string
}

// PathOf returns the path that a request names, or the error of [CheckEntryPath].
func PathOf(request PathRequest) ([]string, error) {
	path := request.GetPath()
	if (request.GetName() == "") == (len(path) == 0) {
		return nil, errs.BadRequest.Errorf(`give either a name, such as "slack.chat", or a path, such as ["slack", "chat"]`)
	}
	if len(path) == 0 {
		path = strings.Split(request.GetName(), ".")
	}
	return path, CheckEntryPath(path)
}

// CheckEntryPath returns an error unless an entry or a guard can be at a path.
func CheckEntryPath(path []string) error {
	if len(path) == 0 {
		return errs.BadRequest.Errorf("the path is empty")
	}
	if err := CheckPath(path); err != nil {
		return err
	}
	if IsKernel(path[0]) {
		return errs.BadRequest.Errorf("the name %q is reserved: it is the kernel's, and can be neither provided nor guarded", path[0])
	}
	for _, segment := range path {
		if naming.Reserved(segment) {
			return errReserved(segment)
		}
		if strings.ContainsFunc(segment, unicode.IsControl) {
			return errs.BadRequest.Errorf("the path %q has a control character", Dotted(path))
		}
	}
	return nil
}
