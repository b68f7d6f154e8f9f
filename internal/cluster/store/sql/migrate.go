package sql

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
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

	if _, err := db.ExecContext(ctx, seedVersions); err != nil && sqlState(err) != undefinedTable {
		return fmt.Errorf("reading the schema's version: %w", err)
	}
	current, ours, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("reading the schema's version: %w", err)
	}
	if current > ours {
		return fmt.Errorf("the database has schema version %d and this itx knows versions up to %d; use the newer itx that migrated it", current, ours)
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
