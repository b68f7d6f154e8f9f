// Package redis is the routing table of a cluster.
//
// Each replica keeps its sessions in memory and mirrors them in one Redis hash, so a heartbeat costs the
// same for any number of sessions. table.lua describes the keys.
//
// A replica that cannot reach Redis while the others can looks dead to them: its new sessions are missing
// at once, and the rest when its record expires.
package redis

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/itx/itx/internal/wait"
)

const (
	prefix = "{itx:routing}:"

	heartbeat = 250 * time.Millisecond
	// ttl is how long a replica's sessions outlive its last heartbeat.
	ttl = 5 * time.Second
	// silence is how long the table may go without any heartbeat before it counts as lost. It is below
	// firstTimeout, so after a stall long enough to miss a write, a lookup does not trust a miss.
	silence = 900 * time.Millisecond
	// grace is the time that the replicas get to write their sessions again. After an outage, go-redis
	// may take a second to dial.
	grace = 2500 * time.Millisecond
	// outage is how long a Lookup goes on while Redis fails, and maxRebuild how long it waits for a miss that it can trust.
	outage     = 2 * grace
	maxRebuild = 8 * grace
	lookupPoll = 50 * time.Millisecond
)

//go:embed table.lua
var source string

var (
	errClosed   = errors.New("the routing table is closed")
	errUnsteady = fmt.Errorf("the table in Redis was being rebuilt for %v: Redis keeps restarting, or the replicas are too overloaded to renew it", maxRebuild)
)

// A Table is a routing.Table that replicas share through Redis.
type Table struct {
	client  *redis.Client
	script  *redis.Script
	id      string
	address string
	log     *slog.Logger

	mu       sync.Mutex
	sessions map[string]struct{} // nil once the table is closed
	next     *changes

	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
	// version is that of the last write that was tried. Only mirror uses it once the table is open.
	version int64
	// failing says that the last write failed.
	failing atomic.Bool
}

// Open joins the table at url as the replica that others reach at address.
// The URL's password is in no error and no log.
func Open(ctx context.Context, url, address string, log *slog.Logger) (*Table, error) {
	options, err := redis.ParseURL(url)
	// The parser's errors quote the URL, and a stray delimiter would turn a part of the password into the host.
	_, rest, _ := strings.Cut(url, "://")
	if credentials := rest[:max(0, strings.LastIndexByte(rest, '@'))]; err != nil || strings.ContainsAny(credentials, "/?#") {
		return nil, errors.New("the Redis URL is not valid: write redis://USER:PASSWORD@HOST:PORT/DB, or rediss:// for TLS, " +
			"and percent-encode any @ / ? # or % in its parts")
	}
	t := &Table{
		script: redis.NewScript(source), id: rand.Text(), address: address, log: log,
		sessions: map[string]struct{}{}, next: newChanges(),
		wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	// The table retries by itself, and a refused dial must not hold up Add.
	options.MaxRetries, options.DialerRetries, options.DialTimeout = -1, 1, firstTimeout
	options.ReadTimeout, options.WriteTimeout = lastTimeout, lastTimeout
	options.ContextTimeoutEnabled = true
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.OnConnect = t.onConnect
	t.client = redis.NewClient(options)

	if err := t.write(ctx, nil); err != nil {
		return nil, errors.Join(fmt.Errorf("joining the routing table in Redis: %w", err), t.client.Close())
	}
	ctx, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	go t.mirror(ctx)
	return t, nil
}

// Add implements routing.Table. If Redis is up, the others see the session once Add has returned.
// If it is down, Add succeeds all the same, and the session is written when Redis is back.
func (t *Table) Add(ctx context.Context, session string) error { return t.change(ctx, session, true) }

// Remove implements routing.Table. Like Add, it does not fail while Redis is down.
func (t *Table) Remove(ctx context.Context, session string) error {
	return t.change(ctx, session, false)
}

// Lookup implements routing.Table. It rides out an outage of a few seconds, and then fails.
func (t *Table) Lookup(ctx context.Context, session string) (string, bool, error) {
	t.mu.Lock()
	_, here := t.sessions[session]
	t.mu.Unlock()
	if here {
		return t.address, true, nil
	}
	for began, heard := time.Now(), time.Now(); ; {
		var reply any
		err := retryTimeouts(ctx, func(ctx context.Context) (err error) {
			reply, err = t.call(ctx, t.client, "lookup", session, silence.Milliseconds()).Result()
			return err
		})
		if address, ok := reply.(string); ok {
			return address, true, nil
		}
		switch age, _ := reply.(int64); {
		case errors.Is(err, redis.ErrClosed):
			return "", false, errClosed
		case err != nil && time.Since(heard) > outage:
			return "", false, err
		case err != nil:
		case age >= grace.Milliseconds():
			return "", false, nil
		case time.Since(began) > maxRebuild:
			return "", false, errUnsteady
		default:
			heard = time.Now()
		}
		if err := wait.For(ctx, lookupPoll); err != nil {
			return "", false, err
		}
	}
}

// Ping implements routing.Table.
func (t *Table) Ping(ctx context.Context) error {
	return retryTimeouts(ctx, func(ctx context.Context) error { return t.client.Ping(ctx).Err() })
}

// Close implements routing.Table. If Redis is down, the sessions are left to expire.
func (t *Table) Close() error {
	t.mu.Lock()
	closed := t.sessions == nil
	t.sessions = nil
	t.mu.Unlock()
	if closed {
		return nil
	}
	t.stop()
	<-t.stopped
	ctx, cancel := context.WithTimeout(context.Background(), lastTimeout)
	defer cancel()
	if err := t.call(ctx, t.client, "leave", t.id).Err(); err != nil {
		t.log.Warn("could not remove this replica's sessions from Redis; they will expire", "error", err)
	}
	return t.client.Close()
}

// change applies a change in memory, where it holds whatever becomes of ctx, and waits for Redis.
func (t *Table) change(ctx context.Context, session string, present bool) error {
	t.mu.Lock()
	if t.sessions == nil {
		t.mu.Unlock()
		return errClosed
	}
	if present {
		t.sessions[session] = struct{}{}
	} else {
		delete(t.sessions, session)
	}
	pending := t.next
	pending.list = append(pending.list, encodeChange(session, present))
	t.mu.Unlock()

	select {
	case t.wake <- struct{}{}:
	default:
	}
	// A write that is only slow is waited for. Once one has failed, callers do not wait out each attempt.
	var givenUp <-chan time.Time
	if t.failing.Load() {
		givenUp = time.After(firstTimeout)
	}
	select {
	case <-pending.sent:
	case <-givenUp:
	case <-t.stopped:
	case <-ctx.Done():
	}
	return nil
}

// onConnect makes a restart or a failover count as a loss, even if the new server has a copy of the table.
func (t *Table) onConnect(ctx context.Context, conn *redis.Conn) error {
	// If INFO is forbidden, every connection is taken to reach a new server.
	server := conn.InfoMap(ctx, "server").Item("Server", "run_id")
	if server == "" {
		server = rand.Text()
	}
	return t.call(ctx, conn, "connect", server, silence.Milliseconds()).Err()
}

// call runs an operation of table.lua.
func (t *Table) call(ctx context.Context, on redis.Scripter, args ...any) *redis.Cmd {
	return t.script.Run(ctx, on, []string{prefix}, args...)
}
