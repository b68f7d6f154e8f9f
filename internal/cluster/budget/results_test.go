package budget

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/errs"
)

func TestResultsAreNotMadeFasterThanTheyAreTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, loud := NewResults(128<<20), fair.Share{Project: "p", Root: "loud"}
		var held []func()
		for {
			release, err := results.KeepResult(t.Context(), loud, 15<<20)
			if err != nil {
				assert.Equal(t, ResultDropped, errs.ReasonOf(err))
				break
			}
			held = append(held, release)
			require.Less(t, len(held), 4)
		}
		_, err := results.Expect(t.Context(), loud, 1<<20)
		assert.Equal(t, fair.Overloaded, errs.ReasonOf(err))
		_, err = results.KeepResult(t.Context(), loud, Small)
		require.NoError(t, err, "a small result is not counted")
		_, err = results.Expect(t.Context(), fair.Share{Project: "p", Root: "quiet"}, 1<<20)
		require.NoError(t, err)

		for _, release := range held {
			release()
		}
		_, err = results.Expect(t.Context(), loud, 15<<20)
		require.NoError(t, err)
	})
}
