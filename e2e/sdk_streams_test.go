package e2e

import (
	"context"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/client"
)

func TestTheGoSDKIteratesPastAPage(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const count = 1100
		ctx, project := bounded(t), p.goSDK(t)
		var appends errgroup.Group
		for i := range count {
			for _, path := range []string{"/all", fmt.Sprintf("/each/%04d", i)} {
				appends.Go(func() error {
					_, err := project.Stream(path).Append(ctx, client.EventInput{Type: []string{"even", "odd"}[i%2], Payload: i})
					return err
				})
			}
		}
		require.NoError(t, appends.Wait())

		streams, err := client.Collect(project.Streams(ctx, "/each/"))
		require.NoError(t, err)
		require.Len(t, streams, count)
		assert.Equal(t, "/each/1099", streams[count-1].GetPath())
		seen := map[client.JSON]bool{}
		for event, err := range project.Stream("/all").Events(ctx, client.Selector{}) {
			require.NoError(t, err)
			seen[event.Payload] = true
			require.EqualValues(t, len(seen), event.Offset)
		}
		assert.Len(t, seen, count)
		for selector, want := range map[*client.Selector]int{
			{Types: []string{"od*"}}: count / 2, {Types: []string{"none"}}: 0, {After: count - 1}: 1, {After: count}: 0,
		} {
			events, err := client.Collect(project.Stream("/all").Events(ctx, *selector))
			require.NoError(t, err)
			assert.Len(t, events, want, "%+v", *selector)
		}
		events, err := client.Collect(project.Stream("/missing").Events(ctx, client.Selector{}))
		require.NoError(t, err)
		assert.Empty(t, events)
	})
}

func TestAGoTailEndsWithItsContextOrItsClient(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		ctx, sdk := bounded(t), p.goClient(t)
		child, err := sdk.Self().Extend(ctx, client.Child{})
		require.NoError(t, err)
		stream := child.Stream("inbox")
		appended, err := stream.Append(ctx, client.EventInput{Type: "first", Payload: order{"tea", 300}})
		require.NoError(t, err)
		assert.Equal(t, "/contexts/"+child.Ref()+"/inbox", appended[0].Path)
		_, err = stream.Append(ctx, client.EventInput{Type: "late", Offset: 1})
		requireCode(t, err, client.Conflict)

		var signals []client.JSON
		next, stop := iter.Pull2(stream.Tail(ctx, client.TailOptions{OnSignal: func(s client.Signal) { signals = append(signals, s.Payload) }}))
		defer stop()
		event, err, _ := next()
		require.NoError(t, err)
		assert.Equal(t, appended[0].CreatedAt, event.CreatedAt)
		assert.Equal(t, client.JSON(`{"item":"tea","cents":300}`), event.Payload)
		require.NoError(t, stream.Signal(ctx, "typing", true))
		_, err = stream.Schedule(ctx, client.Schedule{Key: "soon", Event: client.EventInput{Type: "due"}, After: 100 * time.Millisecond})
		require.NoError(t, err)
		until := func(kind string) {
			for event.Type != kind {
				event, err, _ = next()
				require.NoError(t, err)
			}
		}
		until("due")
		// A signal comes after the events of its own message, so only a later message shows that it has come.
		_, err = stream.Append(ctx, client.EventInput{Type: "last"})
		require.NoError(t, err)
		until("last")
		assert.Equal(t, []client.JSON{"true"}, signals)

		short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err = stream.WaitFor(short, client.Selector{Types: []string{"never"}})
		requireCode(t, err, client.Timeout)
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		require.NoError(t, sdk.Close())
		for err = nil; err == nil; {
			_, err, _ = next()
		}
		assert.ErrorIs(t, err, client.ErrClosed)
		_, err = stream.Append(ctx, client.EventInput{Type: "t"})
		assert.ErrorIs(t, err, client.ErrClosed)
		_, err = child.Describe(ctx)
		assert.ErrorIs(t, err, client.ErrClosed)
		_, err = child.Invoke(ctx, "describe")
		assert.ErrorIs(t, err, client.ErrClosed)
	})
}
