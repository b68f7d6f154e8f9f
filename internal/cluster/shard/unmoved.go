package shard

import "github.com/itx/itx/internal/wire/errs"

// Unmoved returns err so that its call is not routed again, as one that has had an effect must not be.
func Unmoved(err error) error {
	if errs.ReasonOf(err) == Moved {
		return errs.Unavailable.Errorf("%s", errs.From(err).Message)
	}
	return err
}
