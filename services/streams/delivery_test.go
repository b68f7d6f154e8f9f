package streams_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
)

const toCapability = `"receiver": {"capability": ["c"]}`

func (f *fixture) seek(path string, after int64) error {
	_, err := f.Seek(f.ctx, &streamsv1.SeekRequest{Namespace: project, Path: path, Key: "k", AfterOffset: &after})
	return err
}

func TestDeliveryStartsAndSelects(t *testing.T) {
	for fields, want := range map[string][]string{
		`"start": "now"`:                                 {"c d"},
		`"start": "beginning"`:                           {"a b", "c d"},
		`"afterOffset": 1`:                               {"b", "c d"},
		`"start": "beginning", "batchSize": 1`:           {"a", "b", "c", "d"},
		`"start": "beginning", "eventTypes": ["a", "d"]`: {"a", "d"},
		`"condition": "event.type == 'd'"`:               {"d"},
		`"condition": "payload.missing > 1"`:             {},
	} {
		t.Run(fields, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				batches := f.receive(accept)
				f.add("/a", "a", "b")
				f.subscribe("/a", "{"+fields+","+toCapability+"}")
				f.add("/a", "c", "d")
				assert.Equal(t, want, batches())
				assert.Zero(t, f.subscription("/a").GetLag())
			})
		})
	}
}

func TestRetriesBackOffAndThenHalt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		batches := f.receive(refuse)
		f.subscribe("/a", "{"+toCapability+"}")
		f.add("/a", "a")
		f.add("/a", "b")
		pass(time.Second)
		assert.Equal(t, []string{"a", "a", "a", "a"}, batches())
		assert.Equal(t, "retrying", f.subscription("/a").GetState())

		pass(5 * time.Minute)
		f.Restart()
		status := f.subscription("/a")
		assert.Equal(t, "halted", status.GetState())
		assert.Equal(t, "CAPABILITY_ERROR: out of order", status.GetLastError())
		assert.EqualValues(t, 3, status.GetLag())
		assert.Len(t, batches(), 10)
		assert.Equal(t, "subscription-configured a b subscription-halted", typesOf(f.read("/a")))

		batches = f.receive(accept)
		_, err := f.Resume(f.ctx, &streamsv1.ResumeRequest{Namespace: project, Path: "/a", Key: "k"})
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, []string{"a b"}, batches())
		assert.Empty(t, f.subscription("/a").GetLastError())
	})
}

func TestAHungReceiverDelaysOnlyItsOwnSubscription(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		batches := f.receive(func(ctx context.Context, batch string) error {
			if batch == "slow" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		f.subscribe("/a", `{"eventTypes": ["slow"], `+toCapability+"}")
		f.subscribe("/a", `{"key": "other", "eventTypes": ["quick"], `+toCapability+"}")
		f.add("/a", "slow")
		f.add("/a", "quick")
		assert.Equal(t, []string{"slow", "quick"}, batches())
		pass(31 * time.Second)
		assert.Contains(t, f.subscription("/a").GetLastError(), "did not answer within 30s")
	})
}

func TestAnOfflineReceiverIsWaitedFor(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.receive(func(context.Context, string) error { return errs.Unavailable.Errorf("gone").Because("offline") })
		f.subscribe("/a", `{"maxAttempts": 1, `+toCapability+"}")
		f.add("/a", "a")
		pass(2 * time.Minute)
		assert.Equal(t, "waiting", f.subscription("/a").GetState())
		batches := f.receive(accept)
		pass(2 * time.Second)
		assert.Equal(t, []string{"a"}, batches())
	})
}

func TestOnlyThePoisonIsSkipped(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		batches := f.receive(func(ctx context.Context, batch string) error {
			if strings.Contains(batch, "poison") {
				return refuse(ctx, batch)
			}
			return nil
		})
		f.subscribe("/a", `{"skipPoison": true, "maxAttempts": 2, `+toCapability+"}")
		f.add("/a", "a", "poison", "b")
		pass(10 * time.Second)
		f.add("/a", "c", "d")
		assert.Equal(t, []string{"a poison b", "a poison b", "a", "poison", "poison", "b", "c d"}, batches())
		skipped := f.read("/a", control+"subscription-event-skipped")
		require.Len(t, skipped, 1)
		assert.JSONEq(t, `{"key": "k", "cursor": 3, "reason": "CAPABILITY_ERROR: out of order"}`, skipped[0].GetPayload())
	})
}

func TestALateAcknowledgementCannotUndoASeek(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		answer := make(chan struct{})
		batches := f.receive(func(context.Context, string) error {
			<-answer
			return nil
		})
		f.add("/a", "a", "b")
		f.subscribe("/a", `{"afterOffset": 1, `+toCapability+"}")
		require.NoError(t, f.seek("/a", 0))
		close(answer)
		synctest.Wait()
		assert.Equal(t, []string{"b", "a b"}, batches())
	})
}

func TestDeliveryResumesByItselfAfterARestart(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.receive(accept)
		f.subscribe("/a", "{"+toCapability+"}")
		f.add("/a", "a")
		pass(time.Minute)
		var up atomic.Bool
		batches := f.receive(func(ctx context.Context, batch string) error {
			if !up.Load() {
				return refuse(ctx, batch)
			}
			return nil
		})
		f.add("/a", "b")
		up.Store(true)
		f.Restart()
		pass(time.Minute)
		assert.Equal(t, []string{"b", "b"}, batches())
	})
}

func TestIdleSubscriptionsCostNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.Restart()
		synctest.Wait()
		emptyStart := f.Store.Reads.Load() / 2
		f.receive(accept)
		for i := range 50 {
			f.subscribe(fmt.Sprint("/s", i), `{"eventTypes": ["wanted"], `+toCapability+"}")
			f.add(fmt.Sprint("/s", i), "wanted")
		}
		pass(10 * time.Second)
		reads, commits := f.Store.Reads.Load(), f.Store.Commits.Load()
		pass(10 * time.Minute)
		assert.Equal(t, commits, f.Store.Commits.Load())
		f.add("/s1", "unwanted")
		pass(10 * time.Second)
		assert.Equal(t, reads, f.Store.Reads.Load())

		f.Restart()
		pass(time.Minute)
		assert.Equal(t, emptyStart, f.Store.Reads.Load()-reads, "taking the shards opens no stream")
	})
}

func TestACostlyConditionHaltsAtItsEvent(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		batches := f.receive(accept)
		long := `"` + strings.Repeat("x", 100_000) + `"`
		f.put("/a", &streamsv1.EventInput{Type: "cheap", Payload: `"x"`}, &streamsv1.EventInput{Type: "costly", Payload: long})
		f.subscribe("/a", `{"start": "beginning", "condition": "payload.contains(payload)", `+toCapability+"}")
		assert.Equal(t, []string{"cheap"}, batches())
		assert.Contains(t, f.subscription("/a").GetLastError(), "at offset 2")
	})
}

func TestAReceiverThatFeedsItsSubscriptionIsStopped(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		batches := f.receive(func(ctx context.Context, _ string) error {
			_, err := f.Append(ctx, &streamsv1.AppendRequest{Namespace: project, Path: "/a", Events: inputs("echo")})
			return err
		})
		f.subscribe("/a", "{"+toCapability+"}")
		f.add("/a", "echo")
		assert.Len(t, batches(), 16)
		assert.Contains(t, f.read("/a", control+"subscription-halted")[0].GetPayload(), "feeds itself")
	})
}

func TestACopyTakesEffectOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.subscribe("/a", `{"receiver": {"stream": "/b"}}`)
		// The append and the copy are stored, and the move of the cursor is not.
		var countdown func(n int)
		countdown = func(n int) {
			f.Store.AroundNextCommit(func(commit func() error) error {
				if n == 0 {
					return store.ErrNotCommitted
				}
				countdown(n - 1)
				return commit()
			})
		}
		countdown(2)
		f.add("/a", "x", "y")
		require.NotZero(t, f.subscription("/a").GetLag())
		pass(time.Second)
		require.Zero(t, f.subscription("/a").GetLag())
		copies := f.read("/b")
		assert.Equal(t, "x y", typesOf(copies))
		assert.EqualValues(t, 3, copies[1].GetSource().GetCopiedFrom().GetOffset())
	})
}

func TestTroubleInTheStoreIsNotTheCopysFault(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.subscribe("/a", `{"maxAttempts": 1, "skipPoison": true, "receiver": {"stream": "/b"}}`)
		f.Store.AroundNextCommit(func(commit func() error) error {
			f.Store.AroundNextCommit(func(func() error) error { return store.ErrNotCommitted })
			return commit()
		})
		f.add("/a", "x")
		pass(time.Second)
		assert.Equal(t, "x", typesOf(f.read("/b")))
	})
}

func TestCyclesOfCopiesAreCut(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		ring := []string{"/a", "/b", "/c"}
		for i, path := range ring {
			f.subscribe(path, `{"eventTypes": ["x"], "receiver": {"stream": "`+ring[(i+1)%3]+`"}}`)
		}
		f.add("/a", "x")
		for _, path := range ring {
			assert.Len(t, f.read(path, "x"), 1, path)
			assert.Equal(t, "active", f.subscription(path).GetState())
		}
		assert.Equal(t, []string{"/a"}, f.read("/c", "x")[0].GetSource().GetCopiedFrom().GetVia())
	})
}
