// Package sql is the store of a cluster: PostgreSQL or CockroachDB.
//
// Every write is one round trip, which carries its own COMMIT. Both databases run the same statements on
// the data; they differ in their sessions' settings and in why a fence holds (see checkFences).
//
// The store needs sessions of its own, so a pooler in front of the database must be in session mode.
// PostgreSQL refuses keys of more than about 2,700 bytes.
package sql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	defaultConns   = 16 // unless the URL has pool_max_conns
	connectTimeout = 5 * time.Second
	pingTimeout    = 2 * time.Second
)

// A Store is a [store.Store] that any number of processes share.
type Store struct {
	pool        *pgxpool.Pool
	log         *slog.Logger
	generations generations
}

// Open connects to the database at url, and brings its schema up to date. Replicas may do so together.
// The URL takes libpq's and pgxpool's parameters. Its password is in no error and no log.
func Open(ctx context.Context, url string, log *slog.Logger) (*Store, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, fmt.Errorf("opening the SQL store: %w", err)
	}
	s := &Store{pool: pool, log: log}
	if err = s.Ping(ctx); err == nil {
		err = migrate(ctx, config.ConnConfig, log)
	}
	if err != nil {
		pool.Close()
		return nil, fmt.Errorf("opening the SQL store: %w", err)
	}
	return s, nil
}

// Ping reports whether the database can be reached.
func (s *Store) Ping(ctx context.Context) error {
	return s.repeatable(ctx, func(conn *pgxpool.Conn) error { return conn.Ping(ctx) })
}

// Close implements [store.Store].
func (s *Store) Close() error {
	s.pool.Close()
	return nil
}

func parseURL(url string) (*pgxpool.Config, error) {
	// The parser's errors quote the URL, and a stray delimiter would turn a part of the password into a
	// host or a database, which later errors name.
	scheme, rest, _ := strings.Cut(url, "://")
	credentials := rest[:max(0, strings.LastIndexByte(rest, '@'))]
	config, err := pgxpool.ParseConfig(url)
	if err != nil || (scheme != "postgres" && scheme != "postgresql") || strings.ContainsAny(credentials, "@/?#") {
		return nil, errors.New("the store's URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
			"percent-encode any @ / ? # or % in its parts, and check its parameters and the files that they name")
	}
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = defaultConns
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if config.ConnConfig.RuntimeParams["application_name"] == "" {
		config.ConnConfig.RuntimeParams["application_name"] = "itx"
	}
	config.MaxConnLifetimeJitter = config.MaxConnLifetime / 4
	config.AfterConnect = configureSession
	config.PingTimeout = pingTimeout
	// A commit that is sent on a dead connection has an unknown outcome, so it pays to find out before.
	config.ShouldPing = func(_ context.Context, p pgxpool.ShouldPingParams) bool {
		return p.IdleDuration > time.Second || !quiet(p.Conn.PgConn().Conn())
	}
	return config, nil
}

// notNull returns b in a form that pgx sends as a value: it sends a nil slice as NULL.
func notNull(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}
