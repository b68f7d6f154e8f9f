package streampath

import "strings"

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
