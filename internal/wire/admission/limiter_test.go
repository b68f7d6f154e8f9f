package admission

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

func TestAFloodFromConfinedCodeLimitsOnlyItsOwnShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter(2)
		call := func(project, kind string) error {
			return limiter.Run(t.Context(), &itxv1.Grant{Kind: kind, Projects: []string{project}}, false, func() error { return nil })
		}
		require.NoError(t, call("loud", auth.Confined))
		require.NoError(t, call("loud", auth.Confined))
		assert.True(t, errs.Is(call("loud", auth.Confined), errs.LimitExceeded))
		assert.NoError(t, call("loud", auth.Member))
		assert.NoError(t, call("quiet", auth.Confined))
		time.Sleep(time.Second)
		assert.NoError(t, call("loud", auth.Confined))
	})
}
