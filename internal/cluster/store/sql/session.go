package sql

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
)

// idleLimit ends the transaction of a client that has frozen, and so frees its locks.
const idleLimit = `SET idle_in_transaction_session_timeout = '5s';`

// A wait for a lock that times out is retried, after evictFrozen.
const sessionSettings = idleLimit + `
SET statement_timeout = '30s';
SET lock_timeout = '500ms';`

const cockroachSettings = `
SET default_transaction_isolation = 'serializable';`

// noWriteBuffer has CockroachDB place a transaction's writes as they come, which checkFences relies on. Releases that
// never buffer them lack the setting.
const noWriteBuffer = `SET kv_transaction_buffered_writes_enabled = off`

// Every statement is meant to walk a primary key. The planner's settings make that the plan whatever
// the statistics say, so a plan that was made for an empty table is still right for a large one.
// lz4, where the server has it, compresses large values many times faster than the default.
const postgresSettings = `
SET default_transaction_isolation = 'read committed';
SET synchronous_commit = on;
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals);`

// PostgreSQL runs no timer between the messages of one round trip, so a client that freezes while it
// sends one keeps its locks. These are sessions like ours that have written, and wait for their client.
const evictStatement = `
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = session_user
  AND application_name = current_setting('application_name')
  AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
  AND xact_start < now() - INTERVAL '1 second'`

// isCockroach is the key, in a connection's custom data, of whether its server is CockroachDB.
const isCockroach = "cockroach"

func configureSession(ctx context.Context, conn *pgx.Conn) error {
	registerByteaArrays(conn.TypeMap())
	var version string
	if err := conn.QueryRow(ctx, "SELECT version()").Scan(&version); err != nil {
		return err
	}
	cockroach := strings.Contains(version, "CockroachDB")
	conn.PgConn().CustomData()[isCockroach] = cockroach
	settings := postgresSettings
	if cockroach {
		settings = cockroachSettings
	}
	_, err := conn.Exec(ctx, sessionSettings+settings)
	if err == nil && cockroach {
		if _, err = conn.Exec(ctx, noWriteBuffer); sqlState(err) == undefinedObject {
			return nil
		}
	}
	return err
}

func onCockroach(conn *pgx.Conn) bool { return conn.PgConn().CustomData()[isCockroach] == true }

// evictFrozen ends the sessions of replicas that froze in the middle of a write. CockroachDB is left
// to idleLimit: there a commit holds no lock that a claim needs.
func (s *Store) evictFrozen(ctx context.Context, conn *pgx.Conn) {
	if onCockroach(conn) {
		return
	}
	tag, err := conn.Exec(ctx, evictStatement)
	if err != nil {
		s.log.WarnContext(ctx, "could not look for frozen database sessions", "error", err)
	} else if tag.RowsAffected() > 0 {
		s.log.WarnContext(ctx, "ended database sessions that froze while they held locks", "sessions", tag.RowsAffected())
	}
}
