package registry

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
)

// The limits of a capability's path.
const (
	maxSegments  = 64
	maxPathBytes = 8192
)

// keyOf returns the key of a path's entry. That of each prefix of the path is a prefix of it.
func keyOf(path []string) string { return strings.Join(path, "\n") + "\n" }

func dotted(path []string) string { return fmt.Sprintf("%.200s", strings.Join(path, ".")) }

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func anyHasPrefix(paths [][]string, prefix []string) bool {
	return slices.ContainsFunc(paths, func(path []string) bool { return hasPrefix(path, prefix) })
}

// checkPath returns an error unless a path can be called.
func checkPath(path []string) error {
	size := 0
	for _, segment := range path {
		size += len(segment)
		if segment == "" {
			return errs.BadRequest.Errorf("the path %q has an empty segment", dotted(path))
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

// An at names a path in either of two ways.
type at interface {
	GetName() string
	GetPath() []string
}

// pathOf returns the path that a request names, if an entry or a guard can be there.
func (s *Service) pathOf(request at) ([]string, error) {
	path := request.GetPath()
	if (request.GetName() == "") == (len(path) == 0) {
		return nil, errs.BadRequest.Errorf(`give either a name, such as "slack.chat", or a path, such as ["slack", "chat"]`)
	}
	if len(path) == 0 {
		path = strings.Split(request.GetName(), ".")
	}
	return path, s.checkEntryPath(path)
}

func (s *Service) checkEntryPath(path []string) error {
	if len(path) == 0 {
		return errs.BadRequest.Errorf("the path is empty")
	}
	if err := checkPath(path); err != nil {
		return err
	}
	if s.isKernel(path[0]) {
		return errs.BadRequest.Errorf("the name %q is reserved: it is the kernel's, and can be neither provided nor guarded", path[0])
	}
	for _, segment := range path {
		if naming.Reserved(segment) {
			return errReserved(segment)
		}
		if strings.ContainsFunc(segment, unicode.IsControl) {
			return errs.BadRequest.Errorf("the path %q has a control character", dotted(path))
		}
	}
	return nil
}
