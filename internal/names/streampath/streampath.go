// Package streampath parses the paths of streams, and the refs that scripts name streams by.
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
	return strings.HasSuffix(path, "/itx") || strings.Contains(path, "/itx/") || Under(path, "/secrets") || path == "/approvals"
}

// CheckWritable returns an error if only the platform may write the stream at a path.
func CheckWritable(path string) error {
	if IsPlatform(path) {
		return errs.Forbidden.Errorf(`only the platform writes %q: the segment "itx", "/secrets" and "/approvals" are reserved; choose another path`, path)
	}
	return nil
}

// Restored is the key, in the namespace "global", of the record that says when the store was last restored from a
// backup, as a google.protobuf.Timestamp.
const Restored = "restored"

// Record returns the key of a record that belongs to the stream at a path, and is deleted with it.
func Record(path, name string) string { return path + "#" + name }

// Hold returns the key of a record whose presence keeps the contexts that own a path from expiring.
func Hold(path, holder string) string { return Holds(path) + "#" + holder }

// HeldPath returns the path in a key that [Hold] made.
func HeldPath(key string) string {
	path, _, _ := strings.Cut(strings.TrimPrefix(key, "hold"), "/#")
	return path
}

// Holds returns the prefix of the keys of all holds on a path and below it.
func Holds(path string) string { return "hold" + path + "/" }

// ListingPrefix starts the keys of the records that index what a context has, given the context's base. It also starts
// those of the context's descendants. The records are deleted with the context.
func ListingPrefix(base string) string { return "listed" + Join(base, "") }

// SecretEntry returns the key of the record that lists the secret at a path. It is deleted with the context
// that owns the path.
func SecretEntry(path string) string { return "secret:" + path }
