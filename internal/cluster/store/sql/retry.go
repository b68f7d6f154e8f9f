package sql

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/cockroach-go/v2/crdb"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"
)

// SQLSTATE codes.
const (
	divisionByZero        = "22012"
	diskFull              = "53100"
	uniqueViolation       = "23505"
	serializationFailure  = "40001"
	unknownCompletion     = "40003"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	undefinedObject       = "42704"
	undefinedTable        = "42P01"
	lockNotAvailable      = "55P03"
)

const (
	retryFor   = 5 * time.Second // how long a call rides out conflicts, or a database that is away
	firstDelay = 2 * time.Millisecond
	maxDelay   = 200 * time.Millisecond
)

// repeatable runs work that does no harm if it takes effect twice.
func (s *Store) repeatable(ctx context.Context, work func(*pgxpool.Conn) error) error {
	return s.retry(ctx, func() bool { return true }, work)
}

// retry runs work on a connection, and again after a transient failure, if mayRepeat agrees.
// work runs whole transactions: crdb.ExecuteTx is of no use, since it loses PostgreSQL's errors of COMMIT.
func (s *Store) retry(ctx context.Context, mayRepeat func() bool, work func(*pgxpool.Conn) error) error {
	policy := crdb.ExternalBackoffPolicy(func() crdb.ExternalBackoff {
		return &backoff{delay: firstDelay, deadline: time.Now().Add(retryFor)}
	})
	var last error
	err := crdb.ExecuteCtx(crdb.WithRetryPolicy(ctx, policy), func(context.Context, ...any) error {
		var transient bool
		transient, last = s.attempt(ctx, work)
		if !transient {
			return nil
		}
		last = transientError{last}
		if mayRepeat() {
			return again{}
		}
		return nil
	})
	switch {
	case err == nil:
		return last
	case ctx.Err() != nil:
		return errors.Join(ctx.Err(), last)
	default:
		return fmt.Errorf("gave up after %v: %w", retryFor, last)
	}
}

// attempt runs work once, and ends any transaction that it leaves open. It reports whether a failure is transient.
func (s *Store) attempt(ctx context.Context, work func(*pgxpool.Conn) error) (transient bool, err error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		// A wrong password or database is permanent. A server that is starting or full is not.
		state := sqlState(err)
		return (state == "" || inClass(state, "08", "53", "57")) && !errors.Is(err, puddle.ErrClosedPool), err
	}
	defer conn.Release()
	if err = work(conn); err != nil && conn.Conn().IsClosed() {
		return true, err
	}
	if conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK") // If it fails, the pool drops the connection.
	}
	state := sqlState(err)
	if state == lockNotAvailable {
		s.evictFrozen(ctx, conn.Conn())
	}
	return conflict(state) || state == unknownCompletion, err
}

// A transientError is a failure that may not happen again.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// again asks crdb.ExecuteCtx for another attempt, which it makes for one SQLSTATE only.
type again struct{}

func (again) Error() string    { return "try again" }
func (again) SQLState() string { return serializationFailure }

type backoff struct {
	delay    time.Duration
	deadline time.Time
}

func (b *backoff) Next() (delay time.Duration, stop bool) {
	delay = b.delay/2 + rand.N(b.delay/2) //nolint:gosec // Jitter.
	b.delay = min(2*b.delay, maxDelay)
	return delay, time.Now().After(b.deadline)
}

// rolledBack reports whether err proves that its transaction did not commit. A lost connection, a
// cancellation, a shutdown or an internal error can also strike after the commit.
func rolledBack(err error) bool {
	var refusal *pgconn.PgError
	if !errors.As(err, &refusal) || refusal.SeverityUnlocalized == "FATAL" || refusal.SeverityUnlocalized == "PANIC" {
		return false
	}
	// The classes are of bad data, a broken constraint, a read-only server, a missing table or right, and a limit.
	return conflict(refusal.Code) || refusal.Code == diskFull || inClass(refusal.Code, "22", "23", "25", "42", "54")
}

// conflict reports whether a transaction was rolled back because of another.
func conflict(state string) bool {
	return state == serializationFailure || state == deadlockDetected || state == lockNotAvailable
}

func inClass(state string, classes ...string) bool {
	return slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(state, class) })
}

// sqlState returns the server's code for an error, or "" if the error is not the server's.
func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
