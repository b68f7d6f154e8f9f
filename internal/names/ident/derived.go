package ident

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// DerivedContext returns the id of a context in a project that is the same for the same seed.
func DerivedContext(project, seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return contextPrefix + keyOf(project) + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:keyLength])
}
