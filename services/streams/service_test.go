package streams_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestReadSelects(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Add("/a", "a.1", "b", "a.2", "c", "a")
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
			request := &streamsv1.ReadRequest{Namespace: streamstest.Project, Path: "/a"}
			require.NoError(t, apijson.Unmarshal([]byte(fields), request))
			reply, err := f.Read(f.Ctx, request)
			require.NoError(t, err, fields)
			assert.Equal(t, want, streamstest.TypesOf(reply.GetEvents()), fields)
			assert.EqualValues(t, 5, reply.GetHeadOffset(), fields)
		}
	})
}

func TestAPageEndsByBytesAndLooksFarForARareType(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Put("/big", slices.Repeat([]*streamsv1.EventInput{streamstest.Sized(900 << 10)}, 5)...)
		assert.Equal(t, []int64{1, 2}, streamstest.OffsetsOf(f.Events("/big")))

		f.Add("/long", append(slices.Repeat([]string{"common"}, 5000), "rare")...)
		assert.Equal(t, []int64{5001}, streamstest.OffsetsOf(f.Events("/long", "rare")))
	})
}

func TestListPages(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		for _, path := range []string{"/b", "/a/2", "/a", "/a/1", "/a/1"} {
			f.Add(path, "x")
		}
		for fields, want := range map[string][]string{
			`{}`:                            {"/a=1", "/a/1=2", "/a/2=1", "/b=1"},
			`{"prefix": "/a/"}`:             {"/a/1=2", "/a/2=1"},
			`{"after": "/a/1", "limit": 1}`: {"/a/2=1"},
			`{"namespace": "prj_tes"}`:      nil,
		} {
			request := &streamsv1.ListRequest{Namespace: streamstest.Project}
			require.NoError(t, apijson.Unmarshal([]byte(fields), request))
			reply, err := f.List(f.Ctx, request)
			require.NoError(t, err)
			var listed []string
			for _, info := range reply.GetStreams() {
				listed = append(listed, info.GetPath()+"="+strconv.FormatInt(info.GetHeadOffset(), 10))
			}
			assert.Equal(t, want, listed, fields)
		}
	})
}

func TestDeletingATreeLeavesNothing(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		f.Add("/ab", "kept")
		before := f.StoredKeys()
		f.Receive(streamstest.Refuse)
		f.MustSubscribe("/a/b", `{"receiver": {"capability": ["c"]}}`)
		f.Put("/a", streamstest.Keyed("k", "1"))
		f.Add("/a/b", "x")
		f.MustSchedule("/a/c", `{"afterMs": 5000}`)
		require.NoError(t, f.Deleting("/a")())
		streamstest.Pass(time.Minute)
		assert.Equal(t, before, f.StoredKeys())
		assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Put("/a", streamstest.Keyed("k", "2"))))
	})
}
