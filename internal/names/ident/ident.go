// Package ident makes and reads ids. A context's id and a token name their project, so routing needs
// no directory.
package ident

import (
	"crypto/rand"
	"regexp"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
)

// Refs with fixed names.
const (
	// Global is the id of the global context, and the name of its namespace.
	Global = "global"
	// Self stands for a grant's own context: a confined grant's root, a member's first project, and
	// for an admin the default project.
	Self = "self"
	// DefaultSlug is the slug of the project that the first start makes.
	DefaultSlug = "default"
)

const (
	keyLength     = 16 // 80 bits
	globalKey     = "0000000000000000"
	projectPrefix = "prj_"
	contextPrefix = "ctx_"
	tokenPrefix   = "itx_"
	tokenIDPrefix = "tok_"
)

// New returns a random id with a prefix, such as "run_".
func New(prefix string) string { return prefix + strings.ToLower(rand.Text()[:keyLength]) }

// NewProject returns a project's id.
func NewProject() string { return New(projectPrefix) }

// NewContext returns the id of a context in a project.
func NewContext(project string) string { return New(contextPrefix + keyOf(project)) }

// NewToken returns the id and the text of a token of a project.
func NewToken(project string) (id, token string) {
	key := New("")
	return tokenIDPrefix + key, tokenPrefix + keyOf(project) + key + "_" + strings.ToLower(rand.Text())
}

// ParseToken returns a token's project and its id, if text has a token's form.
func ParseToken(text string) (project, id string, ok bool) {
	keys, ok := strings.CutPrefix(text, tokenPrefix)
	if !ok || len(keys) <= 2*keyLength || !isKey(keys[:2*keyLength]) {
		return "", "", false
	}
	return projectOfKey(keys[:keyLength]), tokenIDPrefix + keys[keyLength:2*keyLength], true
}

// Key returns the id of a project or a context as letters and digits only, as a host name needs it.
func Key(id string) string { return strings.TrimPrefix(keyOf(id), contextPrefix) }

// OfKey is the inverse of [Key]. It reports whether text is a key.
func OfKey(text string) (id string, ok bool) {
	id = contextPrefix + text
	if len(text) == keyLength {
		id = projectOfKey(text)
	}
	return id, Parse(id).IsID()
}

func keyOf(project string) string {
	if project == Global {
		return globalKey
	}
	return strings.TrimPrefix(project, projectPrefix)
}

func projectOfKey(key string) string {
	if key == globalKey {
		return Global
	}
	return projectPrefix + key
}

func isKey(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

var slugPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)

// CheckSlug returns an error unless a project may have the slug.
func CheckSlug(slug string) error {
	if slug == Global || slug == Self {
		return errs.BadRequest.Errorf("the slug %q is reserved; choose another", slug)
	}
	if !slugPattern.MatchString(slug) {
		return errs.BadRequest.Errorf("the slug %.80q must be 1 to 63 lower-case letters, digits and hyphens, and not start with a hyphen", slug)
	}
	return nil
}
