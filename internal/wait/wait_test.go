package wait_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/wait"
)

var errAway = errors.New("away")

func TestRetryEndsWithSuccessItsContextOrItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		retry := func(ctx context.Context, failures int) (time.Duration, error) {
			began := time.Now()
			err := wait.Retry(ctx, func() (bool, error) {
				if failures == 0 {
					return false, nil
				}
				failures--
				return true, errAway
			})
			return time.Since(began).Truncate(time.Second), err
		}
		bounded, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		took, err := retry(bounded, 1000)
		assert.Equal(t, []any{time.Second, errAway}, []any{took, err})
		took, err = retry(t.Context(), 1000)
		assert.Equal(t, []any{wait.RetryTime, errAway}, []any{took, err})
		took, err = retry(t.Context(), 3)
		assert.Equal(t, []any{time.Duration(0), nil}, []any{took, err})
	})
}

func TestEitherEndsWithTheOthersCause(t *testing.T) {
	other, end := context.WithCancelCause(t.Context())
	ctx, release := wait.Either(t.Context(), other)
	defer release()
	end(errAway)
	assert.Equal(t, errAway, wait.For(ctx, time.Hour))
}
