package agents

import (
	"context"
	"sync"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// signalEvery is the least time between broadcasts. What arrives meanwhile goes as one signal.
	signalEvery = 15 * time.Millisecond
	// signalTimeout bounds how long signals, which may be lost, hold up a reply.
	signalTimeout = 5 * time.Second
)

// A signaller passes a reply to the stream's tails as it arrives, and never holds up the reading of it.
type signaller struct {
	more, closed, ended chan struct{}

	mu      sync.Mutex
	pending []delta
}

type delta struct {
	Type          string `json:"-"`
	RequestOffset int64  `json:"requestOffset"`
	Text          string `json:"text"`
}

func (a *agent) signal(ctx context.Context, requestOffset int64) *signaller {
	s := &signaller{more: make(chan struct{}, 1), closed: make(chan struct{}), ended: make(chan struct{})}
	flush := func() {
		s.mu.Lock()
		pending := s.pending
		s.pending = nil
		s.mu.Unlock()
		request := &streamsv1.BroadcastRequest{Namespace: a.project, Path: a.path}
		for _, d := range pending {
			d.RequestOffset = requestOffset
			request.Signals = append(request.Signals, &streamsv1.Signal{Type: d.Type, Payload: string(value.Of(d))})
		}
		if len(pending) > 0 {
			ctx, cancel := context.WithTimeout(ctx, signalTimeout)
			defer cancel()
			_, _ = a.journal.Broadcast(ctx, request) // The journal will have the whole reply.
		}
	}
	go func() {
		defer close(s.ended)
		defer flush()
		for {
			select {
			case <-s.more:
				flush()
			case <-s.closed:
				return
			}
			select {
			case <-time.After(signalEvery):
			case <-s.closed:
				return
			}
		}
	}()
	return s
}

func (s *signaller) add(code bool, text string) {
	kind := textDelta
	if code {
		kind = codeDelta
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.pending) - 1; last >= 0 && s.pending[last].Type == kind {
		s.pending[last].Text += text
	} else {
		s.pending = append(s.pending, delta{Type: kind, Text: text})
	}
	select {
	case s.more <- struct{}{}:
	default:
	}
}

// close returns once all that was added has been sent, so that no signal follows the reply's event.
func (s *signaller) close() {
	close(s.closed)
	<-s.ended
}
