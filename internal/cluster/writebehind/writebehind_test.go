package writebehind

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const delay = 5 * time.Second

func increment(n int) int { return n + 1 }

func TestSavesAfterTheDelayAndOnFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored, saves atomic.Int64
		c := New(t.Context(), Config[string, int]{Delay: delay, Save: func(_ context.Context, _ string, n int) error {
			stored.Add(int64(n))
			saves.Add(1)
			return nil
		}})
		check := func(after time.Duration, wantStored, wantSaves int64) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if stored.Load() != wantStored || saves.Load() != wantSaves {
				t.Fatalf("stored %d in %d saves, want %d in %d", stored.Load(), saves.Load(), wantStored, wantSaves)
			}
		}
		c.Update("a", increment)
		check(delay-1, 0, 0)
		c.Update("a", increment)
		check(1, 2, 1)
		c.Update("a", increment)
		c.Flush(t.Context())
		check(0, 3, 2)
		check(2*delay, 3, 2)
	})
}

func TestBoundsSavesAndReportsOneFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun atomic.Int64
		var failures []error
		life, end := context.WithCancel(t.Context())
		c := New(life, Config[int, int]{
			Delay: delay, Timeout: time.Second,
			Save: func(ctx context.Context, _, _ int) error {
				begun.Add(1)
				<-ctx.Done()
				return ctx.Err()
			},
			Failed: func(err error) { failures = append(failures, err) },
		})
		for key := range 100 {
			c.Update(key, increment)
		}
		var flush sync.WaitGroup
		flush.Go(func() { c.Flush(t.Context()) })
		synctest.Wait()
		if begun.Load() != maxSaves {
			t.Errorf("%d saves run at once, want %d", begun.Load(), maxSaves)
		}
		flush.Wait()
		end()
		c.Update(0, increment)
		c.Flush(life)
		if len(failures) != 1 || !errors.Is(failures[0], context.DeadlineExceeded) {
			t.Errorf("reported %v, want only the timeout from before the shutdown", failures)
		}
	})
}

func TestReadSeesEachCountOnce(t *testing.T) {
	var stored atomic.Int64
	c := New(t.Context(), Config[string, int]{Delay: time.Hour, Save: func(_ context.Context, _ string, n int) error {
		stored.Add(int64(n))
		return nil
	}})
	var flushes sync.WaitGroup
	defer flushes.Wait()
	for want := 1; want <= 1000; want++ {
		c.Update("a", increment)
		flushes.Go(func() { c.Flush(t.Context()) })
		var got int
		err := c.Read(func() error {
			got = int(stored.Load())
			runtime.Gosched() // Give the flush its chance.
			return nil
		}, func(unsaved map[string]int) { got += unsaved["a"] })
		if err != nil || got != want {
			t.Fatalf("read %d, %v; want %d", got, err, want)
		}
	}
}

func TestUpdateDoesNotAllocate(t *testing.T) {
	c := New(t.Context(), Config[string, int]{Delay: time.Hour})
	step := 1
	if n := testing.AllocsPerRun(100, func() { c.Update("a", func(n int) int { return n + step }) }); n != 0 {
		t.Errorf("%v allocations for each update", n)
	}
}
