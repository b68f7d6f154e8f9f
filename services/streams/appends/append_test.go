package appends_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/appends"
	"github.com/itx/itx/services/streams/streamstest"
)

// withOwner gives the streams under /owned an owner of the types that start with "owner/". It lists what that takes.
func withOwner(f *streamstest.Fixture) (taken chan string) {
	taken = make(chan string, 8)
	f.Owners = []appends.Owner{{
		Owns: func(path string) bool { return strings.HasPrefix(path, "/owned/") }, TypePrefix: "owner/", Capability: "owner",
		Append: func(_ context.Context, request *streamsv1.AppendRequest) ([]*streamsv1.Event, error) {
			taken <- fmt.Sprint(request.GetPath(), " ", len(request.GetEvents()))
			return []*streamsv1.Event{{Offset: 99}}, nil
		},
	}}
	f.Restart()
	return taken
}

func TestAnOwnerTakesOnlyAppendsOfItsTypesToItsStreams(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		taken := withOwner(f)
		assert.Equal(t, []int64{99}, streamstest.OffsetsOf(f.Add("owned/a", "mine", "owner/x")))
		assert.Equal(t, "/owned/a 2", <-taken)
		assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Add("/owned/a", "mine")))
		assert.Equal(t, []int64{1}, streamstest.OffsetsOf(f.Add("/other", "owner/x")))
		assert.Empty(t, taken)
	})
}

func TestEachCallOfASessionSucceedsOrFailsAlone(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		withOwner(f)
		frame := &streamsv1.SessionRequest{}
		for id, call := range [][2]string{{"/a", "x"}, {"/a", processor.TypePrefix + "x"}, {"/itx/a", "x"}, {"/a", ""}, {"/owned/a", "owner/x"}, {"/a", "y"}} {
			request := &streamsv1.AppendRequest{Namespace: streamstest.Project, Path: call[0], Events: streamstest.Inputs(call[1])}
			frame.Calls = append(frame.Calls, &streamsv1.SessionCall{Id: uint64(id), Append: request})
		}
		session, err := f.Session(f.Ctx)
		require.NoError(t, err)
		require.NoError(t, errors.Join(session.Send(frame), session.CloseSend()))
		outcomes := make([]string, len(frame.GetCalls()))
		for {
			response, err := session.Recv()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			for _, reply := range response.GetReplies() {
				outcomes[reply.GetId()] = fmt.Sprint(streamstest.OffsetsOf(reply.GetEvents()))
				if reply.GetError() != "" {
					outcomes[reply.GetId()] = string(errs.Parse(reply.GetError()).Code)
				}
			}
		}
		assert.Equal(t, []string{"[1]", "FORBIDDEN", "FORBIDDEN", "BAD_REQUEST", "[99]", "[2]"}, outcomes)
		assert.EqualValues(t, 1, f.Store.Commits.Load(), "the calls of a frame share a sync")
	})
}
