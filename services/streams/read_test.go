package streams_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

func sized(bytes int) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: "big", Payload: strconv.Quote(strings.Repeat("x", bytes-2))}
}

func TestReadSelects(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.add("/a", "a.1", "b", "a.2", "c", "a")
		for fields, want := range map[string]string{
			`{}`:                                      "a.1 b a.2 c a",
			`{"afterOffset": 3}`:                      "c a",
			`{"afterOffset": 9223372036854775807}`:    "",
			`{"beforeOffset": 3}`:                     "a.1 b",
			`{"beforeOffset": 0}`:                     "",
			`{"afterOffset": 1, "limit": 2}`:          "b a.2",
			`{"eventTypes": ["a"]}`:                   "a",
			`{"eventTypes": ["a.*", "c"]}`:            "a.1 a.2 c",
			`{"eventTypes": ["a*"], "limit": 2}`:      "a.1 a.2",
			`{"afterOffset": 4, "beforeOffset": 2}`:   "",
			`{"afterOffset": 1, "beforeOffset": 400}`: "b a.2 c a",
		} {
			request := &streamsv1.ReadRequest{Namespace: project, Path: "/a"}
			require.NoError(t, apijson.Unmarshal([]byte(fields), request))
			reply, err := f.Read(f.ctx, request)
			require.NoError(t, err, fields)
			assert.Equal(t, want, typesOf(reply.GetEvents()), fields)
			assert.EqualValues(t, 5, reply.GetHeadOffset(), fields)
		}
	})
}

func TestAPageEndsByBytesAndLooksFarForARareType(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.put("/big", slices.Repeat([]*streamsv1.EventInput{sized(900 << 10)}, 5)...)
		assert.Equal(t, []int64{1, 2}, offsetsOf(f.read("/big")))

		f.add("/long", append(slices.Repeat([]string{"common"}, 5000), "rare")...)
		assert.Equal(t, []int64{5001}, offsetsOf(f.read("/long", "rare")))
	})
}

func TestListPages(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for _, path := range []string{"/b", "/a/2", "/a", "/a/1", "/a/1"} {
			f.add(path, "x")
		}
		for fields, want := range map[string][]string{
			`{}`:                            {"/a=1", "/a/1=2", "/a/2=1", "/b=1"},
			`{"prefix": "/a/"}`:             {"/a/1=2", "/a/2=1"},
			`{"after": "/a/1", "limit": 1}`: {"/a/2=1"},
			`{"namespace": "prj_tes"}`:      nil,
		} {
			request := &streamsv1.ListRequest{Namespace: project}
			require.NoError(t, apijson.Unmarshal([]byte(fields), request))
			reply, err := f.List(f.ctx, request)
			require.NoError(t, err)
			var listed []string
			for _, info := range reply.GetStreams() {
				listed = append(listed, info.GetPath()+"="+strconv.FormatInt(info.GetHeadOffset(), 10))
			}
			assert.Equal(t, want, listed, fields)
		}
	})
}

type tailStream = grpc.ServerStreamingClient[streamsv1.TailResponse]

// tail returns a tail whose first message has been read.
func (f *fixture) tail(path string, types ...string) tailStream {
	f.t.Helper()
	tail, err := f.Tail(f.ctx, &streamsv1.TailRequest{Namespace: project, Path: path, EventTypes: types})
	require.NoError(f.t, err)
	first, err := tail.Recv()
	require.NoError(f.t, err)
	require.Empty(f.t, first.GetEvents())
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
	inBubble(t, func(t *testing.T, f *fixture) {
		f.add("/a", slices.Repeat([]string{"old"}, 3000)...)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				for range 50 {
					assert.NoError(t, f.appending("/a", inputs("x", "y")...)())
				}
			})
		}
		for _, tail := range []tailStream{f.tail("/a"), f.tail("/a"), f.tail("/a")} {
			expectUpTo(t, tail, 3400)
		}
		writers.Wait()
	})
}

func TestOnlyATailThatFallsBehindReadsTheStore(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		tail := f.tail("/a")
		reads := f.Store.Reads.Load()
		f.add("/a", "x")
		news, err := tail.Recv()
		require.NoError(t, err)
		assert.Equal(t, "x", typesOf(news.GetEvents()))
		assert.Equal(t, reads, f.Store.Reads.Load())

		stalled := f.tail("/b")
		reads = f.Store.Reads.Load()
		for range 40 {
			f.put("/b", sized(200<<10))
		}
		expectUpTo(t, stalled, 40)
		assert.Greater(t, f.Store.Reads.Load(), reads, "8 MiB cannot have waited in memory")
	})
}

func TestATailFollowsItsShard(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		tail := f.tail("/a")
		for range 2 {
			f.add("/a", "x")
			tenure, err := f.Shards.Tenure(project + "/a")
			require.NoError(t, err)
			tenure.Doubt()
		}
		f.add("/a", "x")
		expectUpTo(t, tail, 3)

		require.NoError(t, f.deleting("/a")())
		_, err := tail.Recv()
		requireCode(t, errs.NotFound, err)
	})
}

func TestSignalsKeepTheirPlaceAndAreNotStored(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		signal := func(signalType string) {
			_, err := f.Signal(f.ctx, &streamsv1.SignalRequest{Namespace: project, Path: "/a", Type: signalType})
			require.NoError(t, err)
		}
		signal("a.early")
		tail := f.tail("/a", "a.*")
		f.add("/a", "a.1", "other")
		signal("a.token")
		signal("other")
		f.add("/a", "a.2")
		var seen []string
		for len(seen) < 3 {
			news, err := tail.Recv()
			require.NoError(t, err)
			seen = append(seen, strings.Fields(typesOf(news.GetEvents()))...)
			for _, s := range news.GetSignals() {
				seen = append(seen, s.GetType())
			}
		}
		assert.Equal(t, []string{"a.1", "a.token", "a.2"}, seen)
		assert.Len(t, f.read("/a"), 3)
	})
}

func TestWaitForEvent(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.add("/a", "done")
		wait := func(ctx context.Context, after *int64) (int64, error) {
			reply, err := f.WaitForEvent(ctx, &streamsv1.WaitForEventRequest{Namespace: project, Path: "/a", AfterOffset: after, EventTypes: []string{"done"}, TimeoutMs: 5000})
			return reply.GetEvent().GetOffset(), err
		}
		offset, err := wait(f.ctx, new(int64(0)))
		require.NoError(t, err)
		assert.EqualValues(t, 1, offset)

		began := time.Now()
		_, err = wait(f.ctx, nil)
		requireCode(t, errs.Timeout, err)
		assert.Equal(t, 5*time.Second, time.Since(began))

		time.AfterFunc(time.Second, func() { assert.NoError(t, f.appending("/a", inputs("other", "done")...)()) })
		offset, err = wait(f.ctx, nil)
		require.NoError(t, err)
		assert.EqualValues(t, 3, offset)
		synctest.Wait()
	})
}
