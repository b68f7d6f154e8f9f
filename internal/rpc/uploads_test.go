package rpc

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

func TestAFloodOfLargeRequestsIsMostlyLeftUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		uploads, code := NewUploads(), strings.Repeat("x", 31<<20)
		var read atomic.Int32
		receive := func(share string) error {
			_, err := uploads.receive(ctx, share, new(registryv1.RunRequest), func(request any) error {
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
