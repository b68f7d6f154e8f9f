// Package streampath parses the paths of streams and the refs that scripts name streams by, and makes the keys of
// the records that go with a path.
package streampath

import (
	"strings"
	"unicode"

	"github.com/itx/itx/internal/wire/errs"
)

// MaxBytes is the longest path.
const MaxBytes = 2048

const punctuation = "-_.~@+=,"

// Clean returns a path with its first slash, or an error that says what is wrong with it.
// It corrects nothing else, so each path has one spelling.
func Clean(path string) (string, error) {
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	if len(path) > MaxBytes {
		return "", errs.BadRequest.Errorf("the path %.40q… has %d bytes; the limit is %d", path, len(path), MaxBytes)
	}
	for segment := range strings.SplitSeq(path[1:], "/") {
		switch segment {
		case "":
			return "", errs.BadRequest.Errorf(`the path %q has an empty segment; write it as "/orders/42", with no double or final slash`, path)
		case ".", "..":
			return "", errs.BadRequest.Errorf("the path %q has the segment %q; write the path in full", path, segment)
		}
		for _, r := range segment {
			if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune(punctuation, r) {
				return "", errs.BadRequest.Errorf("the path %q has the character %q; use letters, digits and %s", path, r, punctuation)
			}
		}
	}
	return path, nil
}

// Resolve reads a ref: "/x" from the root, "x" under base, or "namespace:/x". The namespace is empty
// unless the ref has one.
func Resolve(ref, base string) (namespace, path string, err error) {
	if before, after, ok := strings.Cut(ref, ":/"); ok && before != "" && !strings.Contains(before, "/") {
		namespace, ref = before, "/"+after
	}
	path, err = Clean(Join(base, ref))
	return namespace, path, err
}

// Join returns path if it starts with a slash, and otherwise puts it under base.
func Join(base, path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return strings.TrimSuffix(base, "/") + "/" + path
}

// Under reports whether path is base or lies below it.
func Under(path, base string) bool {
	rest, ok := strings.CutPrefix(path, base)
	return ok && (base == "/" || rest == "" || rest[0] == '/')
}

// IsPlatform reports whether only the platform may write the stream at a path.
func IsPlatform(path string) bool {
	return strings.HasSuffix(path, "/itx") || strings.Contains(path, "/itx/") || Under(path, "/secrets") || path == Approvals
}

// Approvals is the stream of a project's held calls.
const Approvals = "/approvals"

// IsSecret reports whether a text is a well-formed path of a secret: "/secrets/x", or a context's own, as "~/x" or in full.
func IsSecret(text string) bool {
	inFull := strings.HasPrefix(text, "/") && strings.Contains(text, "/itx/secrets/")
	if !inFull && !strings.HasPrefix(text, "/secrets/") && !strings.HasPrefix(text, "~/") {
		return false
	}
	_, err := Clean(text)
	return err == nil
}

// CheckWritable returns an error if only the platform may write the stream at a path.
func CheckWritable(path string) error {
	if IsPlatform(path) {
		return errs.Forbidden.Errorf(`only the platform writes %q: the segment "itx", "/secrets" and "/approvals" are reserved; choose another path`, path)
	}
	return nil
}
