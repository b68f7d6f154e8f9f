package stored

import (
	"context"
)

// CheckSource is [Runtime.Check] without opening an object's storage, so it changes nothing.
func (r *Runtime) CheckSource(ctx context.Context, code *Code) error {
	commit, err := r.commitOf(ctx, code)
	if err == nil {
		_, err = r.build(ctx, code, commit)
	}
	return err
}
