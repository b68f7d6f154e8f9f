package resident_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/resident"
)

type thing struct{ name string }

func get(t *testing.T, c *resident.Cache[string, thing], key string) *thing {
	t.Helper()
	got, err := c.Get(t.Context(), key, func() (*thing, error) { return &thing{key}, nil })
	require.NoError(t, err)
	return got
}

func TestAnInstanceLastsWhileItIsRecentOrInUse(t *testing.T) {
	c := resident.NewCache[string, thing](1)
	used := get(t, c, "used")
	get(t, c, "idle")
	get(t, c, "recent")
	runtime.GC()
	assert.Nil(t, c.Peek("idle"))
	assert.NotNil(t, c.Peek("recent"))
	assert.Same(t, used, get(t, c, "used"))
}

func TestOneLoadRunsAtATimeAndAFailureIsNotRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := resident.NewCache[string, thing](1), time.Now()
		var loads, failures atomic.Int32
		load := func() (*thing, error) {
			time.Sleep(time.Second)
			if loads.Add(1) == 1 {
				return new(thing), errors.New("the store is away")
			}
			return &thing{"loaded"}, nil
		}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				if got, err := c.Get(t.Context(), "k", load); err != nil {
					failures.Add(1)
				} else {
					assert.Equal(t, "loaded", got.name)
				}
			})
		}
		synctest.Wait()
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := c.Get(impatient, "k", load)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		callers.Wait()
		assert.Equal(t, []any{int32(2), int32(1), 2 * time.Second}, []any{loads.Load(), failures.Load(), time.Since(began)})
	})
}

func TestALoadThatPanicsBlocksNoOther(t *testing.T) {
	c := resident.NewCache[string, thing](1)
	assert.Panics(t, func() { _, _ = c.Get(t.Context(), "k", func() (*thing, error) { panic("bug") }) })
	assert.Equal(t, "k", get(t, c, "k").name)
}

func TestAMemo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, asked := resident.NewMemo[string, int](10, 3*time.Second), 0
		answer := func() int {
			n, err := m.Get("k", func() (int, error) {
				time.Sleep(time.Second)
				asked++
				return asked, nil
			})
			require.NoError(t, err)
			return n
		}
		_, err := m.Get("k", func() (int, error) { return -1, errors.New("away") })
		require.Error(t, err)
		assert.Equal(t, []int{1, 1}, []int{answer(), answer()})
		time.Sleep(2 * time.Second)
		assert.Equal(t, 2, answer(), "an answer ages from when it was asked for")

		m.Forget("k")
		time.AfterFunc(time.Second/2, func() { m.Forget("k") })
		assert.Equal(t, []int{3, 4, 4}, []int{answer(), answer(), answer()}, "an answer that was on its way is forgotten too")
	})
}
