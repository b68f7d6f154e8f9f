package processor_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
)

func TestANewVersionFoldsOnFromTheCheckpoint(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		require.NoError(f, f.decide(fold, large(commitOf("a", "b", "c"))))
		erased, err := fold.Erase(f.Context(), &streamsv1.EraseRequest{EventTypes: []string{"a", "c"}})
		require.NoError(f, err)
		assert.EqualValues(f, 2, erased)
		f.requireFold(f.load(1), "abc", 0, 0)

		require.NoError(f, f.decide(f.load(1), large(commitOf("d"))))
		f.requireFold(f.load(1), "abcd", 0, 0)
		f.requireFold(f.load(2), "abcD", 1, 0)
	})
}

func TestAFoldPassesOverEventsThatWereErasedAroundIt(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		f.commitAround(commitOf("x", "a", "x", "x"))
		_, err := f.node.Journal.Erase(f.Context(), &streamsv1.EraseRequest{Namespace: "p", Path: "/s", EventTypes: []string{"x"}})
		require.NoError(f, err)
		loaded := f.load(1)
		assert.EqualValues(f, 4, loaded.View(func(list) {}))
		require.NoError(f, f.decide(fold, commitOf("b")))
		assert.Equal(f, "ab", stateOf(fold))
	})
}

func TestNoStateIsSavedForAStreamThatWasDeleted(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		require.NoError(f, f.decide(fold, commitOf("a")))
		_, err := f.node.Journal.DeleteStream(f.Context(), &streamsv1.DeleteStreamRequest{Namespace: "p", Path: "/s"})
		require.NoError(f, err)
		_, err = fold.Erase(f.Context())
		assert.True(f, errs.Is(err, errs.Conflict), err)
	})
}

func TestAStateAtItsLimitTakesOnlyEssentialDecisions(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		require.NoError(f, f.decide(fold, commitOf(strings.Repeat("x", processor.MaxStateBytes))))
		refused := commitOf("a")
		assert.True(f, errs.Is(f.decide(fold, refused), errs.LimitExceeded))
		refused.Essential = true
		require.NoError(f, f.decide(fold, refused))
	})
}
