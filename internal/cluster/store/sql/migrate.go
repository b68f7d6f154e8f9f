package sql

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/itx/itx/internal/wait"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	versionTable = "itx_migrations"
	lockTable    = "itx_migration_lock"

	// The lock is a lease in a table, since CockroachDB has no advisory locks. A replica that dies while
	// it migrates holds up the others until the lease ends.
	lockLease     = 5 * time.Second
	lockHeartbeat = time.Second
	lockPoll      = 200 * time.Millisecond
	lockWait      = 10 * time.Minute

	// migrateFor is how long a migration that fails is tried again.
	migrateFor = 20 * time.Second
)

// goose makes its table and then its first row, and refuses a table with no row. On CockroachDB those
// are two transactions, between which a replica can die.
const seedVersions = `
INSERT INTO ` + versionTable + ` (version_id, is_applied)
SELECT 0, true WHERE NOT EXISTS (SELECT 1 FROM ` + versionTable + `)`

// migrate has connections of its own, because a migration may take longer than the store's timeouts.
func migrate(ctx context.Context, config *pgx.ConnConfig, log *slog.Logger) error {
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, idleLimit)
		return err
	}))
	defer db.Close() //nolint:errcheck // Its work is committed by then.

	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	locker, err := lock.NewPostgresTableLocker(
		lock.WithTableName(lockTable),
		lock.WithTableLeaseDuration(lockLease),
		lock.WithTableHeartbeatInterval(lockHeartbeat),
		lock.WithTableLockTimeout(lockPoll, uint64(lockWait/lockPoll)),
		lock.WithTableUnlockTimeout(lockPoll, uint64(lockLease/lockPoll)),
		lock.WithTableLogger(log),
	)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName(versionTable), goose.WithLocker(locker), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}

	// Replicas that start together get in each other's way before any has the lock, and one that was just stopped
	// stays listed until its lease ends. Both pass.
	deadline := time.Now().Add(migrateFor)
	for delays := wait.Backoff(100*time.Millisecond, time.Second); ; {
		err := tryMigrating(ctx, db, provider, log)
		_, newer := errors.AsType[newerSchemaError](err)
		if err == nil || newer || sqlState(err) == insufficientPrivilege || time.Now().After(deadline) {
			return err
		}
		log.InfoContext(ctx, "waiting to migrate the database's schema", "error", err)
		if wait.For(ctx, delays.NextBackOff()) != nil {
			return err
		}
	}
}

type newerSchemaError struct{ error }

// Replicas of schema 1 would misread what later ones write.
var errOldReplicas = errors.New("replicas of an earlier itx are using the database, and cannot share it with this one; stop them all, and then start this one")

func tryMigrating(ctx context.Context, db *sql.DB, provider *goose.Provider, log *slog.Logger) error {
	if _, err := db.ExecContext(ctx, seedVersions); err != nil && sqlState(err) != undefinedTable {
		return fmt.Errorf("reading the schema's version: %w", err)
	}
	current, ours, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("reading the schema's version: %w", err)
	}
	if current > ours {
		return newerSchemaError{fmt.Errorf("the database has schema version %d and this itx knows versions up to %d; use the newer itx that migrated it", current, ours)}
	}
	if current == 1 {
		var alive bool
		if err := db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM itx_replicas WHERE expires > now())").Scan(&alive); err != nil || alive {
			return cmp.Or(err, errOldReplicas)
		}
	}
	applied, err := provider.Up(ctx)
	if err != nil {
		return fmt.Errorf("migrating the schema: %w", err)
	}
	for _, result := range applied {
		log.InfoContext(ctx, "migrated the database's schema", "version", result.Source.Version, "took", result.Duration)
	}
	return nil
}
