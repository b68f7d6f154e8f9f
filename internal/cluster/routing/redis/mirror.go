package redis

import (
	"context"
	"errors"
	"time"
)

// changes are the additions and removals that share one write.
type changes struct {
	list []any
	sent chan struct{} // closed when the write has succeeded or failed
}

func newChanges() *changes { return &changes{sent: make(chan struct{})} }

func encodeChange(session string, present bool) string {
	if present {
		return "+" + session
	}
	return "-" + session
}

// mirror is the one writer of the replica's record. Each write has a new version and names the one before
// it, so a write that was lost, a late one, or a record that was flushed or rolled back is always noticed.
func (t *Table) mirror(ctx context.Context) {
	defer close(t.stopped)
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-ticker.C:
		}
		t.mu.Lock()
		pending := t.next
		t.next = newChanges()
		t.mu.Unlock()

		err := t.write(ctx, pending.list)
		failing := err != nil
		wasFailing := t.failing.Swap(failing)
		if failing != wasFailing && ctx.Err() == nil {
			if failing {
				t.log.WarnContext(ctx, "cannot write to Redis; sessions are kept in memory until it is back", "error", err)
			} else {
				t.log.InfoContext(ctx, "Redis is back")
			}
		}
		close(pending.sent)
	}
}

// write sends changes, and then every session if Redis does not have the version that they follow.
func (t *Table) write(ctx context.Context, list []any) error {
	return retryTimeouts(ctx, func(ctx context.Context) error { return t.try(ctx, list) })
}

func (t *Table) try(ctx context.Context, list []any) error {
	if applied, err := t.send(ctx, t.version, list); applied || err != nil {
		return err
	}
	t.mu.Lock()
	// This may include changes that the next write carries again, which does no harm.
	all := make([]any, 0, len(t.sessions))
	for session := range t.sessions {
		all = append(all, encodeChange(session, true))
	}
	t.mu.Unlock()
	applied, err := t.send(ctx, "all", all)
	if err == nil && !applied {
		return errors.New("this replica's record has a version that it never wrote")
	}
	return err
}

func (t *Table) send(ctx context.Context, base any, list []any) (applied bool, err error) {
	t.version++
	args := append([]any{"write", t.id, t.address, base, t.version, ttl.Milliseconds(), silence.Milliseconds()}, list...)
	return t.call(ctx, t.client, args...).Bool()
}
