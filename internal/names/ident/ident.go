// Package ident makes and reads ids. A context's id and a token name their project, so routing needs
// no directory.
package ident

import (
	"crypto/rand"
	"regexp"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
)

// Refs that are not ids.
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

// NewToken returns the id and the text of a token that a project keeps.
func NewToken(project string) (id, token string) {
	key := New("")
	return tokenIDPrefix + key, tokenPrefix + keyOf(project) + key + "_" + strings.ToLower(rand.Text())
}

// ParseToken returns the project that keeps a token and the token's id, if text has a token's form.
func ParseToken(text string) (project, id string, ok bool) {
	keys, ok := strings.CutPrefix(text, tokenPrefix)
	if !ok || len(keys) <= 2*keyLength || !isKey(keys[:2*keyLength]) {
		return "", "", false
	}
	return projectOfKey(keys[:keyLength]), tokenIDPrefix + keys[keyLength:2*keyLength], true
}

// IsChild reports whether id has the form of a context's id, other than a project's or the global one.
func IsChild(id string) bool {
	keys, ok := strings.CutPrefix(id, contextPrefix)
	return ok && len(keys) == 2*keyLength && isKey(keys)
}

// ProjectOf returns the project that an id names, and false for anything else, such as a slug.
func ProjectOf(id string) (string, bool) {
	if IsChild(id) {
		return projectOfKey(id[len(contextPrefix):][:keyLength]), true
	}
	key, ok := strings.CutPrefix(id, projectPrefix)
	return id, id == Global || ok && len(key) == keyLength && isKey(key)
}

// Key returns the letters and digits that stand for a project or a context.
func Key(id string) string { return strings.TrimPrefix(keyOf(id), contextPrefix) }

// OfKey returns the id that has a [Key], if text is one.
func OfKey(text string) (id string, ok bool) {
	if id = contextPrefix + text; len(text) == keyLength {
		id = projectOfKey(text)
	}
	_, ok = ProjectOf(id)
	return id, ok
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
