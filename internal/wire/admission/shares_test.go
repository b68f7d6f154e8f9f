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
)

func TestAFloodOfLargeRequestsIsMostlyLeftUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		shares, code := NewShares(), strings.Repeat("x", 31<<20)
		var read atomic.Int32
		receive := func(share string) error {
			_, err := shares.Receive(ctx, share, new(registryv1.RunRequest), func(request any) error {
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
				done, err := shares.Read(t.Context(), func() string { return "loud" }, reply, func() error {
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
