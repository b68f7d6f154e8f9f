package sql

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/storetest"
	"github.com/itx/itx/internal/testing/testenv"
)

// server is shared by the tests that do not stop it. Each makes a database or a schema of its own.
var server *testenv.Postgres

func TestMain(m *testing.M) {
	// The tests mostly wait for timeouts and leases, so more may run at once than there are processors.
	_ = flag.Set("test.parallel", "16") // The flag exists, and a value on the command line still wins.
	var err error
	if server, err = testenv.StartPostgres(context.Background()); err == nil {
		m.Run()
		err = server.Stop()
	}
	if err != nil {
		panic(err)
	}
}

func testLog(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func open(t testing.TB, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), url, testLog(t))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// connect opens a session that is not a store's.
func connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func exec(t testing.TB, conn *pgx.Conn, statements string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), statements)
	require.NoError(t, err)
}

func editURL(t testing.TB, raw string, edit func(*url.URL)) string {
	t.Helper()
	u, err := url.Parse(raw)
	require.NoError(t, err)
	edit(u)
	return u.String()
}

func write(ctx context.Context, s *Store, fences []store.Fence, key, value string) error {
	batch := store.Batch{Fences: fences}
	batch.Put([]byte(key), []byte(value))
	return s.Commit(ctx, &batch)
}

func read(t *testing.T, s *Store, key string) string {
	t.Helper()
	values, err := s.Get(t.Context(), [][]byte{[]byte(key)})
	require.NoError(t, err)
	return string(values[0])
}

// claim takes one shard and leaves it free for the next claim.
func claim(t *testing.T, s *Store, replica string) []store.Fence {
	t.Helper()
	fences, err := s.Claim(t.Context(), replica, []store.Shard{{Service: "streams"}}, 0)
	require.NoError(t, err)
	require.Len(t, fences, 1)
	return fences
}

func TestContractOnPostgreSQL(t *testing.T) {
	t.Parallel()
	// Each test gets a schema, since a database is hundreds of files to make and to remove.
	database := server.Database(t)
	storetest.Run(t, func(t *testing.T) store.Store {
		name := "itx_test_" + strings.ToLower(rand.Text())
		exec(t, connect(t, database), "CREATE SCHEMA "+name)
		return open(t, editURL(t, database, func(u *url.URL) {
			query := u.Query()
			query.Set("search_path", name)
			query.Set("application_name", name) // A store evicts frozen sessions of its own name only.
			u.RawQuery = query.Encode()
		}))
	})
}

func TestContractOnCockroachDB(t *testing.T) {
	cockroach := os.Getenv("ITX_TEST_COCKROACH_URL")
	if cockroach == "" {
		t.Skip("set ITX_TEST_COCKROACH_URL to the URL of a user that may create databases")
	}
	storetest.Run(t, func(t *testing.T) store.Store {
		admin := connect(t, cockroach)
		name := "itx_test_" + strings.ToLower(rand.Text())
		exec(t, admin, "CREATE DATABASE "+name)
		t.Cleanup(func() {
			_, err := admin.Exec(context.Background(), "DROP DATABASE "+name)
			assert.NoError(t, err)
		})
		return open(t, editURL(t, cockroach, func(u *url.URL) { u.Path = "/" + name }))
	})
}

func TestSessions(t *testing.T) {
	t.Parallel()

	t.Run("override unsafe defaults", func(t *testing.T) {
		database := server.Database(t)
		admin := connect(t, database)
		exec(t, admin, fmt.Sprintf(`ALTER DATABASE %[1]s SET synchronous_commit = off;
			ALTER DATABASE %[1]s SET default_transaction_isolation = serializable`, admin.Config().Database))
		var synchronous, isolation string
		require.NoError(t, open(t, database).pool.QueryRow(t.Context(),
			"SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')").Scan(&synchronous, &isolation))
		assert.Equal(t, "on", synchronous)
		assert.Equal(t, "read committed", isolation)
	})

	t.Run("plan index lookups for empty tables", func(t *testing.T) {
		conn, err := open(t, server.Database(t)).pool.Acquire(t.Context())
		require.NoError(t, err)
		defer conn.Release()
		exec(t, conn.Conn(), "VACUUM ANALYZE")
		for query, args := range map[string]string{
			getKeys: `'{}'`, deleteKeys: `'{}'`, deleteRange: `'', ''`, forwardPage: `'', '', 1, 1`, reversePage: `'', '', 1, 1`,
			deletePieces: `'{}'`, deleteRangePieces: `'', ''`, firstPastCut: `'', '', 1, 1`, checkFences: `'{}', '{}'`, renewLeases: `'{}', '{}', '1s'`,
		} {
			exec(t, conn.Conn(), "PREPARE planned AS "+query)
			rows, _ := conn.Query(t.Context(), "EXPLAIN EXECUTE planned ("+args+")", pgx.QueryExecModeSimpleProtocol)
			lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
			require.NoError(t, err)
			plan := strings.Join(lines, "\n")
			assert.Regexp(t, `Index Cond: .*\$1`, plan)
			if query != checkFences {
				assert.NotContains(t, plan, "Sort")
			}
			exec(t, conn.Conn(), "DEALLOCATE planned")
		}
	})

	t.Run("keep the password out of errors and logs", func(t *testing.T) {
		for _, address := range []string{
			editURL(t, server.Database(t), func(u *url.URL) { u.User = url.UserPassword("itx", "hunter2") }),
			"postgres://itx:hunter2@" + server.Addr() + "/db?sslmode=nonsense",
			"postgres://" + server.Addr() + "/db?password=hunter2&connect_timeout=soon",
			"postgres://itx:hunter2%zz@" + server.Addr() + "/db",
			"postgres://itx:x@hunter2@" + server.Addr() + "/db",
			"postgres://itx:1/hunter2@" + server.Addr() + "/db",
			"itx:hunter2@" + server.Addr(),
		} {
			var log bytes.Buffer
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			_, err := Open(ctx, address, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
			cancel()
			require.Error(t, err)
			require.NotErrorIs(t, err, context.DeadlineExceeded, "it is not worth retrying")
			assert.NotContains(t, fmt.Sprintf("%+v %s", err, &log), "hunter2")
		}
	})
}
