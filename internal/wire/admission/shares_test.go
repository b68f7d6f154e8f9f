package admission

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/fair"
)

func TestAFloodOfLargeRequestsIsMostlyLeftUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		shares, code := NewShares(), strings.Repeat("x", 31<<20)
		var read atomic.Int32
		receive := func(share string) error {
			_, err := shares.Receive(ctx, fair.Share{Project: share}, new(registryv1.RunRequest), func(request any) error {
				read.Add(1)
				request.(*registryv1.RunRequest).Code = code
				return nil
			})
			return err
		}
		for range 200 {
			go func() { _ = receive("loud") }()
		}
		synctest.Wait()
		assert.EqualValues(t, 3+16, read.Load(), "those that have room, and those that wait for it")
		require.NoError(t, receive("quiet"))
	})
}

func TestALargeReplyWaitsForRoomAndHoldsItUntilItIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shares, codec := NewShares(), Codec()
		shares.replies.PerKey = 4
		queued := make(chan mem.BufferSlice, 10)
		for range cap(queued) {
			go func() {
				reply := new(registryv1.RunResponse)
				done, err := shares.Call(t.Context(), func() fair.Share { return fair.Share{Project: "loud"} }, true, reply, func() error {
					reply.Result = strings.Repeat("x", 1<<20-100)
					return nil
				})
				assert.NoError(t, err)
				data, err := codec.Marshal(ReservedReply{reply, done})
				assert.NoError(t, err)
				queued <- data
			}()
		}
		synctest.Wait()
		assert.Len(t, queued, 4)
		for range cap(queued) {
			data := <-queued
			assert.Greater(t, data.Len(), 1<<20-100)
			data.Free()
		}
	})
}

func TestRootsShareADoorThatFollowsTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shares := newShares(512 << 20)
		reserve := func(root string, size int64) error {
			_, err := shares.Reserve(t.Context(), fair.Share{Project: "p", Root: root}, size)
			return err
		}
		require.NoError(t, reserve("loud", 32<<20), "the largest request can go")
		require.ErrorContains(t, reserve("loud", 1<<20), "the context has its share")
		require.NoError(t, reserve("quiet", 1<<20))
	})
}
