package capnweb

import (
	"context"
	"fmt"

	"github.com/itx/itx/internal/wire/errs"
)

// maxOutboxBytes is how far behind the peer may be in reading before the session ends. Calls to it are
// refused at half of that.
const maxOutboxBytes = 2 * maxHeldBytes

// An outbox has the messages that are yet to be sent.
type outbox struct {
	messages [][]byte
	bytes    int
	ready    chan struct{} // has a value once a message has been added
}

// post queues a message. The caller holds s.mu, since the order of messages is what numbers them.
func (s *Session) post(message []byte) {
	s.outbox.bytes += len(message)
	if s.outbox.bytes > maxOutboxBytes {
		s.end(errs.LimitExceeded.Errorf("%s is more than %d MiB behind in reading", s.config.Peer, maxOutboxBytes>>20))
		return
	}
	s.outbox.messages = append(s.outbox.messages, message)
	select {
	case s.outbox.ready <- struct{}{}:
	default:
	}
}

func (s *Session) postRelease(id int64) { s.post(fmt.Appendf(nil, `["release",%d,1]`, id)) }

// Take returns the messages that are yet to be sent, in order. None has a line break.
func (s *Session) Take() [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	messages := s.outbox.messages
	s.outbox.messages, s.outbox.bytes = nil, 0
	return messages
}

// Next is Take, except that it waits for a message, or for the end of ctx or the session.
func (s *Session) Next(ctx context.Context) ([][]byte, error) {
	for {
		select {
		case <-s.outbox.ready:
			if messages := s.Take(); len(messages) > 0 {
				return messages, nil
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		}
	}
}

// Abort returns the message that tells a peer why its session ends.
func Abort(cause error) []byte {
	return append(appendError([]byte(`["abort",`), cause), ']')
}
