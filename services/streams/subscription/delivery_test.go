package subscription_test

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
	"github.com/itx/itx/services/streams/streamstest"
)

const toCapability = `"receiver": {"capability": ["c"]}`

func seek(f *streamstest.Fixture, path string, after int64) error {
	_, err := f.Seek(f.Ctx, &streamsv1.SeekRequest{Namespace: streamstest.Project, Path: path, Key: "k", AfterOffset: &after})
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
			streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
				batches := f.Receive(streamstest.Accept)
				f.Add("/a", "a", "b")
				f.MustSubscribe("/a", "{"+fields+","+toCapability+"}")
				f.Add("/a", "c", "d")
				assert.Equal(t, want, batches())
				assert.Zero(t, f.Subscription("/a").GetLag())
			})
		})
	}
}

func TestRetriesBackOffAndThenHalt(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(streamstest.Refuse)
		f.MustSubscribe("/a", "{"+toCapability+"}")
		f.Add("/a", "a")
		f.Add("/a", "b")
		streamstest.Pass(time.Second)
		assert.Equal(t, []string{"a", "a", "a", "a"}, batches())
		assert.Equal(t, "retrying", f.Subscription("/a").GetState())

		streamstest.Pass(5 * time.Minute)
		f.Restart()
		status := f.Subscription("/a")
		assert.Equal(t, "halted", status.GetState())
		assert.Equal(t, "CAPABILITY_ERROR: out of order", status.GetLastError())
		assert.EqualValues(t, 3, status.GetLag())
		assert.Len(t, batches(), 10)
		assert.Equal(t, "subscription-configured a b subscription-halted", streamstest.TypesOf(f.Events("/a")))

		batches = f.Receive(streamstest.Accept)
		_, err := f.Resume(f.Ctx, &streamsv1.ResumeRequest{Namespace: streamstest.Project, Path: "/a", Key: "k"})
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, []string{"a b"}, batches())
		assert.Empty(t, f.Subscription("/a").GetLastError())
	})
}

func TestAHungReceiverDelaysOnlyItsOwnSubscription(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(func(ctx context.Context, batch string) error {
			if batch == "slow" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		f.MustSubscribe("/a", `{"eventTypes": ["slow"], `+toCapability+"}")
		f.MustSubscribe("/a", `{"key": "other", "eventTypes": ["quick"], `+toCapability+"}")
		f.Add("/a", "slow")
		f.Add("/a", "quick")
		assert.Equal(t, []string{"slow", "quick"}, batches())
		streamstest.Pass(31 * time.Second)
		assert.Contains(t, f.Subscription("/a").GetLastError(), "did not answer within 30s")
	})
}

func TestAnOfflineReceiverIsWaitedFor(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Receive(func(context.Context, string) error { return errs.Unavailable.Errorf("gone").Because(errs.Offline) })
		f.MustSubscribe("/a", `{"maxAttempts": 1, `+toCapability+"}")
		f.Add("/a", "a")
		streamstest.Pass(2 * time.Minute)
		assert.Equal(t, "waiting", f.Subscription("/a").GetState())
		batches := f.Receive(streamstest.Accept)
		streamstest.Pass(2 * time.Second)
		assert.Equal(t, []string{"a"}, batches())
	})
}

func TestOnlyThePoisonIsSkipped(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(func(ctx context.Context, batch string) error {
			if strings.Contains(batch, "poison") {
				return streamstest.Refuse(ctx, batch)
			}
			return nil
		})
		f.MustSubscribe("/a", `{"skipPoison": true, "maxAttempts": 2, `+toCapability+"}")
		f.Add("/a", "a", "poison", "b")
		streamstest.Pass(10 * time.Second)
		f.Add("/a", "c", "d")
		assert.Equal(t, []string{"a poison b", "a poison b", "a", "poison", "poison", "b", "c d"}, batches())
		skipped := f.Events("/a", streamstest.Control+"subscription-event-skipped")
		require.Len(t, skipped, 1)
		assert.JSONEq(t, `{"key": "k", "cursor": 3, "reason": "CAPABILITY_ERROR: out of order"}`, skipped[0].GetPayload())
	})
}

func TestALateAcknowledgementCannotUndoASeek(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		answer := make(chan struct{})
		batches := f.Receive(func(context.Context, string) error {
			<-answer
			return nil
		})
		f.Add("/a", "a", "b")
		f.MustSubscribe("/a", `{"afterOffset": 1, `+toCapability+"}")
		require.NoError(t, seek(f, "/a", 0))
		close(answer)
		synctest.Wait()
		assert.Equal(t, []string{"b", "a b"}, batches())
	})
}

func TestDeliveryResumesByItselfAfterARestart(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Receive(streamstest.Accept)
		f.MustSubscribe("/a", "{"+toCapability+"}")
		f.Add("/a", "a")
		streamstest.Pass(time.Minute)
		var up atomic.Bool
		batches := f.Receive(func(ctx context.Context, batch string) error {
			if !up.Load() {
				return streamstest.Refuse(ctx, batch)
			}
			return nil
		})
		f.Add("/a", "b")
		up.Store(true)
		f.Restart()
		streamstest.Pass(time.Minute)
		assert.Equal(t, []string{"b", "b"}, batches())
	})
}

func TestIdleSubscriptionsCostNothing(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Restart()
		synctest.Wait()
		emptyStart := f.Store.Reads.Load() / 2
		f.Receive(streamstest.Accept)
		for i := range 50 {
			f.MustSubscribe(fmt.Sprint("/s", i), `{"eventTypes": ["wanted"], `+toCapability+"}")
			f.Add(fmt.Sprint("/s", i), "wanted")
		}
		streamstest.Pass(10 * time.Second)
		reads, commits := f.Store.Reads.Load(), f.Store.Commits.Load()
		streamstest.Pass(10 * time.Minute)
		assert.Equal(t, commits, f.Store.Commits.Load())
		f.Add("/s1", "unwanted")
		streamstest.Pass(10 * time.Second)
		assert.Equal(t, reads, f.Store.Reads.Load())

		f.Restart()
		streamstest.Pass(time.Minute)
		assert.Equal(t, emptyStart, f.Store.Reads.Load()-reads, "taking the shards opens no stream")
	})
}

func TestACostlyConditionHaltsAtItsEvent(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(streamstest.Accept)
		long := `"` + strings.Repeat("x", 100_000) + `"`
		f.Put("/a", &streamsv1.EventInput{Type: "cheap", Payload: `"x"`}, &streamsv1.EventInput{Type: "costly", Payload: long})
		f.MustSubscribe("/a", `{"start": "beginning", "condition": "payload.contains(payload)", `+toCapability+"}")
		assert.Equal(t, []string{"cheap"}, batches())
		assert.Contains(t, f.Subscription("/a").GetLastError(), "at offset 2")
	})
}

func TestAReceiverThatFeedsItsSubscriptionIsStopped(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(func(ctx context.Context, _ string) error {
			_, err := f.Append(ctx, &streamsv1.AppendRequest{Namespace: streamstest.Project, Path: "/a", Events: streamstest.Inputs("echo")})
			return err
		})
		f.MustSubscribe("/a", "{"+toCapability+"}")
		f.Add("/a", "echo")
		assert.Len(t, batches(), 16)
		assert.Contains(t, f.Events("/a", streamstest.Control+"subscription-halted")[0].GetPayload(), "feeds itself")
	})
}

func TestACopyTakesEffectOnce(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.MustSubscribe("/a", `{"receiver": {"stream": "/b"}}`)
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
		f.Add("/a", "x", "y")
		require.NotZero(t, f.Subscription("/a").GetLag())
		streamstest.Pass(time.Second)
		require.Zero(t, f.Subscription("/a").GetLag())
		copies := f.Events("/b")
		assert.Equal(t, "x y", streamstest.TypesOf(copies))
		assert.EqualValues(t, 3, copies[1].GetSource().GetCopiedFrom().GetOffset())
	})
}

func TestTroubleInTheStoreIsNotTheCopysFault(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.MustSubscribe("/a", `{"maxAttempts": 1, "skipPoison": true, "receiver": {"stream": "/b"}}`)
		f.Store.AroundNextCommit(func(commit func() error) error {
			f.Store.AroundNextCommit(func(func() error) error { return store.ErrNotCommitted })
			return commit()
		})
		f.Add("/a", "x")
		streamstest.Pass(time.Second)
		assert.Equal(t, "x", streamstest.TypesOf(f.Events("/b")))
	})
}

func TestCyclesOfCopiesAreCut(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		ring := []string{"/a", "/b", "/c"}
		for i, path := range ring {
			f.MustSubscribe(path, `{"eventTypes": ["x"], "receiver": {"stream": "`+ring[(i+1)%3]+`"}}`)
		}
		f.Add("/a", "x")
		for _, path := range ring {
			assert.Len(t, f.Events(path, "x"), 1, path)
			assert.Equal(t, "active", f.Subscription(path).GetState())
		}
		assert.Equal(t, []string{"/a"}, f.Events("/c", "x")[0].GetSource().GetCopiedFrom().GetVia())
	})
}

func TestAChangeBehindADeletionRevivesNoSubscription(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.MustSubscribe("/a", `{"receiver": {"pull": true}}`)
		outcomes := f.Together(f.Deleting("/a"), func() error { return seek(f, "/a", 0) })
		require.NoError(t, outcomes[0])
		streamstest.RequireCode(t, errs.NotFound, outcomes[1])
		assert.Empty(t, f.Events("/a"))
	})
}

func TestAPulledBatchComesAgainUntilItIsAcknowledged(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		pull := func() (types, receipt string) {
			reply, err := f.Pull(f.Ctx, &streamsv1.PullRequest{Namespace: streamstest.Project, Path: "/a", Key: "k", WaitMs: 5000})
			require.NoError(t, err)
			return streamstest.TypesOf(reply.GetEvents()), reply.GetReceipt()
		}
		ack := func(receipt string) error {
			_, err := f.Ack(f.Ctx, &streamsv1.AckRequest{Namespace: streamstest.Project, Path: "/a", Key: "k", Receipt: receipt})
			return err
		}
		f.MustSubscribe("/a", `{"receiver": {"pull": true}}`)
		time.AfterFunc(time.Second, func() { assert.NoError(t, f.Appending("/a", streamstest.Inputs("a", "b")...)()) })
		first, _ := pull()
		again, receipt := pull()
		require.NoError(t, ack(receipt))
		last, _ := pull()
		assert.Equal(t, []string{"a b", "a b", ""}, []string{first, again, last})

		require.NoError(t, seek(f, "/a", 0))
		streamstest.RequireCode(t, errs.Conflict, ack(receipt))
		streamstest.RequireCode(t, errs.BadRequest, ack("nonsense"))
	})
}

func TestThePlatformsSubscriptionReplacesACallersAndStays(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		batches := f.Receive(streamstest.Accept)
		f.MustSubscribe("/a", `{"receiver": {"pull": true}}`)
		own := &streamsv1.Subscription{Key: "k", Cursor: -1, Receiver: &streamsv1.Receiver{Capability: []string{"c"}}}
		for _, eventType := range []string{"a", "b"} {
			_, err := f.Journal.Commit(f.Ctx, &streamsv1.CommitRequest{Namespace: streamstest.Project, Path: "/a", Events: streamstest.Inputs(eventType), Subscription: own})
			require.NoError(t, err)
			synctest.Wait()
		}
		assert.Equal(t, []string{"a", "b"}, batches())
		assert.NotContains(t, strings.Join(f.StoredKeys(), " "), "hold/")
		_, err := f.Unsubscribe(f.Ctx, &streamsv1.UnsubscribeRequest{Namespace: streamstest.Project, Path: "/a", Key: "k"})
		streamstest.RequireCode(t, errs.Forbidden, err)
	})
}
