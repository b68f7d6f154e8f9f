package tails_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/streamstest"
)

type tailStream = grpc.ServerStreamingClient[streamsv1.TailResponse]

// openTail returns a tail whose first message has been read.
func openTail(f *streamstest.Fixture, path string, types ...string) tailStream {
	f.T.Helper()
	tail, err := f.Tail(f.Ctx, &streamsv1.TailRequest{Namespace: streamstest.Project, Path: path, EventTypes: types})
	require.NoError(f.T, err)
	first, err := tail.Recv()
	require.NoError(f.T, err)
	require.Empty(f.T, first.GetEvents())
	return tail
}

// expectUpTo reads a tail, which must give each offset up to the last once and in order.
func expectUpTo(t *testing.T, tail tailStream, last int64) {
	t.Helper()
	for next := int64(1); next <= last; {
		news, err := tail.Recv()
		require.NoError(t, err)
		for _, event := range news.GetEvents() {
			require.Equal(t, next, event.GetOffset())
			next++
		}
	}
}

func TestATailMissesAndRepeatsNothingAtItsSeam(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Add("/a", slices.Repeat([]string{"old"}, 3000)...)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				for range 50 {
					assert.NoError(t, f.Appending("/a", streamstest.Inputs("x", "y")...)())
				}
			})
		}
		for _, tail := range []tailStream{openTail(f, "/a"), openTail(f, "/a"), openTail(f, "/a")} {
			expectUpTo(t, tail, 3400)
		}
		writers.Wait()
	})
}

func TestOnlyATailThatFallsBehindReadsTheStore(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		tail := openTail(f, "/a")
		reads := f.Store.Reads.Load()
		f.Add("/a", "x")
		news, err := tail.Recv()
		require.NoError(t, err)
		assert.Equal(t, "x", streamstest.TypesOf(news.GetEvents()))
		assert.Equal(t, reads, f.Store.Reads.Load())

		stalled := openTail(f, "/b")
		reads = f.Store.Reads.Load()
		for range 40 {
			f.Put("/b", streamstest.Sized(200<<10))
		}
		expectUpTo(t, stalled, 40)
		assert.Greater(t, f.Store.Reads.Load(), reads, "8 MiB cannot have waited in memory")
	})
}

func TestATailFollowsItsShard(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		tail := openTail(f, "/a")
		for range 2 {
			f.Add("/a", "x")
			tenure, err := f.Shards.Tenure(streamstest.Project + "/a")
			require.NoError(t, err)
			tenure.Invalidate()
		}
		f.Add("/a", "x")
		expectUpTo(t, tail, 3)

		require.NoError(t, f.Deleting("/a")())
		_, err := tail.Recv()
		streamstest.RequireCode(t, errs.NotFound, err)
	})
}

func TestSignalsKeepTheirPlaceAndAreNotStored(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		signal := func(signalType string) {
			_, err := f.Signal(f.Ctx, &streamsv1.SignalRequest{Namespace: streamstest.Project, Path: "/a", Type: signalType})
			require.NoError(t, err)
		}
		signal("a.early")
		tail := openTail(f, "/a", "a.*")
		f.Add("/a", "a.1", "other")
		signal("a.token")
		signal("other")
		f.Add("/a", "a.2")
		var seen []string
		for len(seen) < 3 {
			news, err := tail.Recv()
			require.NoError(t, err)
			seen = append(seen, strings.Fields(streamstest.TypesOf(news.GetEvents()))...)
			for _, s := range news.GetSignals() {
				seen = append(seen, s.GetType())
			}
		}
		assert.Equal(t, []string{"a.1", "a.token", "a.2"}, seen)
		assert.Len(t, f.Events("/a"), 3)
	})
}

func TestWaitForEvent(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Add("/a", "done")
		wait := func(ctx context.Context, after *int64) (int64, error) {
			reply, err := f.WaitForEvent(ctx, &streamsv1.WaitForEventRequest{Namespace: streamstest.Project, Path: "/a", AfterOffset: after, EventTypes: []string{"done"}, TimeoutMs: 5000})
			return reply.GetEvent().GetOffset(), err
		}
		offset, err := wait(f.Ctx, new(int64(0)))
		require.NoError(t, err)
		assert.EqualValues(t, 1, offset)

		began := time.Now()
		_, err = wait(f.Ctx, nil)
		streamstest.RequireCode(t, errs.Timeout, err)
		assert.Equal(t, 5*time.Second, time.Since(began))

		time.AfterFunc(time.Second, func() { assert.NoError(t, f.Appending("/a", streamstest.Inputs("other", "done")...)()) })
		offset, err = wait(f.Ctx, nil)
		require.NoError(t, err)
		assert.EqualValues(t, 3, offset)
		synctest.Wait()
	})
}
