package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
)

const (
	loadedPath = "/load"
	copyPath   = "/copy"
	loadType   = "load"
)

// A streamLoad writes, reads, tails and subscribes to one stream of a project.
type streamLoad struct {
	*load
	name    string
	project *Project
	handle  client.Handle
	stream  *client.Stream
	// base is the offset of the last event from before the load. The records count from there.
	base   int64
	serial atomic.Int64
	head   atomic.Int64 // as last read

	records sync.Mutex
	history streamHistory
	seen    map[string][]seenEvent
}

// useStream adds three writers, a reader, three tails, and a failing receiver of each kind.
func (l *load) useStream(name string, p *Project, handle client.Handle) {
	s := &streamLoad{load: l, name: name, project: p, handle: handle, stream: handle.Stream(loadedPath), seen: map[string][]seenEvent{}}
	s.subscribe()
	s.follow("SDK tail", s.tailBySDK(s.stream, "SDK tail"))
	s.follow("gRPC tail", s.tailByGRPC)
	s.follow("copy delivery", s.tailBySDK(handle.Stream(copyPath), "copy delivery"))
	s.follow("pull delivery", s.consume)
	l.work(name+" SDK append", s.appendBySDK)
	l.work(name+" REST append", func(ctx context.Context, random *rand.Rand) error { return s.appendByREST(ctx, random, 0) })
	l.work(name+" read and append", func(ctx context.Context, random *rand.Rand) error {
		if err := s.read(ctx, random); err != nil {
			return err
		}
		return s.appendByREST(ctx, random, s.head.Load()+1)
	})
	l.checks = append(l.checks, s.check)
}

func (s *streamLoad) subscribe() {
	t, ctx := s.t, bounded(s.t)
	_, err := s.handle.Provide(ctx, "receiver", s.flaky("capability delivery"))
	require.NoError(t, err)
	take := s.flaky("webhook delivery")
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch delivered
		if json.NewDecoder(r.Body).Decode(&batch) != nil || take(batch) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(hook.Close)
	for key, receiver := range map[string]*client.Receiver{
		"capability": {Capability: []string{"receiver"}}, "webhook": {Webhook: hook.URL}, "copy": {Stream: copyPath}, "pull": {Pull: true},
	} {
		_, err := s.stream.Subscribe(ctx, client.Subscription{Key: key, Receiver: receiver, Types: []string{loadType}})
		require.NoError(t, err)
		s.base++
	}
	s.head.Store(s.base)
}

// flaky returns a receiver that fails one time in ten, and never twice in a row.
func (s *streamLoad) flaky(follower string) func(delivered) error {
	s.track(s.name + " " + follower)
	var mu sync.Mutex
	random, failed := seededRandom(s.name+follower), false
	return func(batch delivered) error {
		mu.Lock()
		defer mu.Unlock()
		failed = !failed && random.IntN(10) == 0
		if failed {
			return errors.New("not now")
		}
		s.saw(follower, batch.Events...)
		return nil
	}
}

func (s *streamLoad) saw(follower string, events ...client.Event) {
	s.records.Lock()
	defer s.records.Unlock()
	for _, e := range events {
		if from := e.Source.GetCopiedFrom(); from != nil {
			e.Offset, e.CreatedAt = from.GetOffset(), from.GetCreatedAt().AsTime()
		}
		s.seen[follower] = append(s.seen[follower], seenEvent{e.Offset - s.base, string(e.Payload)})
		s.succeeded(s.name+" "+follower, e.CreatedAt)
	}
}

// follow runs a follower, which must not end before the load does.
func (s *streamLoad) follow(follower string, run func(context.Context) error) {
	s.track(s.name + " " + follower)
	s.followers.Go(func() {
		if err := run(s.following); s.following.Err() == nil {
			s.t.Errorf("%s %s ended: %v", s.name, follower, err)
		}
	})
}

func (s *streamLoad) tailBySDK(stream *client.Stream, follower string) func(context.Context) error {
	return func(ctx context.Context) error {
		for event, err := range stream.Tail(ctx, client.TailOptions{Types: []string{loadType}}) {
			if err != nil {
				return err
			}
			s.saw(follower, event)
		}
		return nil
	}
}

// tailByGRPC drops its tail now and then, and each time drops the next one too as soon as it has begun.
func (s *streamLoad) tailByGRPC(ctx context.Context) error {
	random, cursor := seededRandom(s.name+" drops"), s.base
	follow := func(messages int) error {
		ctx, drop := context.WithCancel(ctx)
		defer drop()
		tail, err := s.project.Streams().Tail(ctx, &streamsv1.TailRequest{Namespace: s.project.ID, Path: loadedPath, AfterOffset: cursor})
		for ; err == nil && messages > 0; messages-- {
			var news *streamsv1.TailResponse
			news, err = tail.Recv()
			for _, e := range news.GetEvents() {
				cursor = e.GetOffset()
				s.saw("gRPC tail", client.Event{Offset: cursor, CreatedAt: e.GetCreatedAt().AsTime(), Payload: client.JSON(e.GetPayload())})
			}
		}
		return err
	}
	for ctx.Err() == nil {
		if err := errors.Join(follow(1+random.IntN(200)), follow(random.IntN(3))); err != nil {
			s.failed(s.name+" gRPC tail", err)
			_ = wait.For(ctx, 50*time.Millisecond)
		}
	}
	return nil
}

func (s *streamLoad) consume(ctx context.Context) error {
	take := s.flaky("pull delivery")
	for {
		var refusal error
		err := s.stream.Consume(ctx, "pull", func(ctx context.Context, events []client.Event) error {
			refusal = errors.Join(take(delivered{events}), wait.For(ctx, 4*s.pace))
			return refusal
		})
		if refusal == nil || ctx.Err() != nil {
			return err
		}
	}
}

// record sends a new batch. send returns the offset of its first event, or whether it was refused.
func (s *streamLoad) record(random *rand.Rand, send func(payloads []string) (offset int64, refused bool, err error)) error {
	var a appendRecord
	for range 1 + random.IntN(3) {
		a.payloads = append(a.payloads, fmt.Sprintf(`{"n":%d}`, s.serial.Add(1)))
	}
	a.began = s.now()
	offset, refused, err := send(a.payloads)
	a.ended, a.refused = s.now(), refused
	if refused {
		err = nil
	} else if err == nil {
		a.offset = offset - s.base
	}
	s.records.Lock()
	defer s.records.Unlock()
	s.history.appends = append(s.history.appends, a)
	return err
}

func (s *streamLoad) appendBySDK(ctx context.Context, random *rand.Rand) error {
	return s.record(random, func(payloads []string) (int64, bool, error) {
		var inputs []client.EventInput
		for _, payload := range payloads {
			inputs = append(inputs, client.EventInput{Type: loadType, Payload: client.JSON(payload)})
		}
		events, err := s.stream.Append(ctx, inputs...)
		if err != nil {
			return 0, false, err
		}
		return events[0].Offset, false, nil
	})
}

// appendByREST sends no idempotency keys, and expects an offset unless that is zero.
func (s *streamLoad) appendByREST(ctx context.Context, random *rand.Rand, expected int64) error {
	return s.record(random, func(payloads []string) (int64, bool, error) {
		var inputs []Object
		for _, payload := range payloads {
			inputs = append(inputs, Object{"type": loadType, "payload": json.RawMessage(payload)})
		}
		if expected != 0 {
			inputs[0]["offset"] = expected
		}
		reply, err := s.sendToAnyGateway(ctx, s.project.Caller, random, http.MethodPost, s.project.streamURL(loadedPath)+":append", Object{"events": inputs})
		offset := reply.Get("events.0.offset").Int()
		if err == nil && expected != 0 {
			assert.Equal(s.t, expected, offset)
		}
		return offset, expected != 0 && reply.Status == http.StatusConflict, err
	})
}

func (s *streamLoad) read(ctx context.Context, random *rand.Rand) error {
	after, began := s.head.Load(), s.now()
	reply, err := s.sendToAnyGateway(ctx, s.project.Caller, random, http.MethodGet, fmt.Sprint(s.project.streamURL(loadedPath), "?afterOffset=", after), nil)
	if err != nil {
		return err
	}
	s.head.Store(reply.Get("headOffset").Int())
	r := readRecord{span: span{began, s.now()}, after: after - s.base, head: s.head.Load() - s.base}
	for _, payload := range reply.Get("events.#.payload").Array() {
		r.payloads = append(r.payloads, payload.Raw)
	}
	s.records.Lock()
	defer s.records.Unlock()
	s.history.reads = append(s.history.reads, r)
	return nil
}

func (s *streamLoad) check() {
	t := s.t
	events, err := client.Collect(s.stream.Events(bounded(t), client.Selector{After: s.base}))
	require.NoError(t, err)
	var final []string
	for i, e := range events {
		require.Equal(t, s.base+int64(i+1), e.Offset)
		require.Equal(t, loadType, e.Type, "%s", e.Payload)
		final = append(final, string(e.Payload))
	}
	require.NoError(t, s.history.check(final), s.name)
	eventually(t, func(c *assert.CollectT) {
		s.records.Lock()
		defer s.records.Unlock()
		for follower, mayRepeat := range map[string]bool{
			"SDK tail": false, "gRPC tail": false, "copy delivery": false, "capability delivery": true, "webhook delivery": true, "pull delivery": true,
		} {
			assert.NoError(c, checkFollowed(final, s.seen[follower], mayRepeat), "%s %s", s.name, follower)
		}
	})
	t.Logf("%s: %d appends, %d reads and %d events are in order", s.name, len(s.history.appends), len(s.history.reads), len(final))
}
