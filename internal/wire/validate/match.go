package validate

import (
	"cmp"

	"github.com/itx/itx/internal/wire/errs"
)

// None is the revision of what does not exist.
const None = "none"

// Changed is the reason of a failed [IfMatch]. The error's details have the `revision` that stands.
const Changed errs.Reason = "changed"

// IfMatch returns a CONFLICT if a write expects a revision, and another stands. current is "" if the thing does not
// exist, and what is a phrase such as "the secret /secrets/shop". Call it under the lock that the write holds.
func IfMatch(expected, current, what string) error {
	current = cmp.Or(current, None)
	problem := "has been changed since it was read"
	switch {
	case expected == "" || expected == current:
		return nil
	case expected == None:
		problem = "exists already"
	case current == None:
		problem = "has been removed since it was read"
	}
	return errs.Conflict.Errorf("%s %s; nothing was written", what, problem).Because(Changed).With("revision", current)
}
