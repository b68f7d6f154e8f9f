package sql

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/backup"
)

// These tests impose CockroachDB's documented rules on PostgreSQL.

// asCockroach returns a database that says that it is CockroachDB.
func asCockroach(t *testing.T) string {
	database := server.Database(t)
	admin := connect(t, database)
	exec(t, admin, fmt.Sprintf(`CREATE FUNCTION public.version() RETURNS TEXT LANGUAGE sql AS $$ SELECT 'CockroachDB CCL v26.2.0' $$;
		ALTER DATABASE %s SET search_path = public, pg_catalog`, admin.Config().Database))
	return database
}

// replaced returns a request with a statement in place of a longer one, so that its message keeps its length.
func replaced(request []byte, statement, by string) []byte {
	return bytes.ReplaceAll(request, []byte(statement), fmt.Appendf(nil, "%-*s", len(statement), by))
}

func TestNoRowGathersManyVersions(t *testing.T) {
	t.Parallel()
	database := server.Database(t)
	s, admin := open(t, database), connect(t, database)
	exec(t, admin, `
		CREATE TABLE versions (row_id TEXT, bytes INT);
		CREATE FUNCTION keep_version() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF TG_TABLE_NAME = 'itx_records' THEN INSERT INTO versions VALUES (NEW.key::TEXT, 64 + length(NEW.value));
			ELSE INSERT INTO versions VALUES (concat(NEW.key, NEW.generation, NEW.part), 64 + length(NEW.piece)); END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER versions AFTER INSERT OR UPDATE ON itx_records FOR EACH ROW EXECUTE FUNCTION keep_version();
		CREATE TRIGGER versions AFTER INSERT OR UPDATE ON itx_pieces FOR EACH ROW EXECUTE FUNCTION keep_version()`)
	count := func(query string) (n int) {
		require.NoError(t, admin.QueryRow(t.Context(), query).Scan(&n))
		return n
	}
	const pageBytes = 64 << 10
	for i := range 100 {
		page := strings.Repeat(string(rune('a'+i%26)), pageBytes)
		require.NoError(t, write(t.Context(), s, nil, "page", page))
		require.Equal(t, page, read(t, s, "page"))
	}
	assert.Less(t, count("SELECT max(total) FROM (SELECT sum(bytes) AS total FROM versions GROUP BY row_id) AS totals"), generationBytes+2*pageBytes)
	assert.Equal(t, 1, count("SELECT count(*) FROM itx_pieces"), "earlier generations are removed")
	size, err := s.Size(t.Context(), []byte("page"))
	require.NoError(t, err)
	assert.EqualValues(t, len("page")+pageBytes, size)

	for name, remove := range map[string]store.Write{
		"another replica's write": {Key: []byte("page"), Value: []byte("x")},
		"a deletion":              {Key: []byte("page")},
		"a range's deletion":      {Key: []byte("p"), End: []byte("q")},
	} {
		require.NoError(t, write(t.Context(), s, nil, "page", ""))
		require.Equal(t, 1, count("SELECT count(*) FROM itx_pieces"))
		require.Empty(t, read(t, s, "page"))
		require.NoError(t, open(t, database).Commit(t.Context(), &store.Batch{Writes: []store.Write{remove}}))
		assert.Zero(t, count("SELECT count(*) FROM itx_pieces"), name)
		assert.Equal(t, string(remove.Value), read(t, s, "page"), name)
	}
}

func TestNoMessageIsOverTheLimit(t *testing.T) {
	t.Parallel()
	s, snapshot := open(t, server.Database(t)), make([]byte, 30<<20)
	for i := range snapshot {
		snapshot[i] = byte(i >> 16)
	}
	var batch store.Batch
	batch.Put([]byte("a"), snapshot)
	batch.Insert([]byte("b"), snapshot[:17<<20], store.Required)
	for _, st := range s.transaction(&batch) {
		size := 0
		for _, arg := range st.args {
			values, _ := arg.([][]byte)
			size += len(bytes.Join(values, nil))
		}
		assert.Less(t, size, 8<<20, st.sql)
	}
	require.NoError(t, s.Commit(t.Context(), &batch))
	var lengths []int
	require.NoError(t, s.Scan(t.Context(), store.Range{End: []byte("c")}, func(_, value []byte) bool {
		lengths = append(lengths, len(value))
		return assert.True(t, bytes.HasPrefix(snapshot, value))
	}))
	assert.Equal(t, []int{30 << 20, 17 << 20}, lengths)
	require.ErrorIs(t, s.Commit(t.Context(), &store.Batch{Writes: batch.Writes[1:]}), store.ErrExists)
}

func TestALargeRangeIsDeletedInParts(t *testing.T) {
	t.Parallel()
	database := server.Database(t)
	s, admin := open(t, database), connect(t, database)
	exec(t, admin, `
		INSERT INTO itx_records (key, value) SELECT ('k' || n)::BYTEA, '' FROM generate_series(1, 3500) AS n;
		INSERT INTO itx_records (key, value) VALUES ('l', 'stays');
		CREATE FUNCTION refuse_many() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT count(*) FROM gone) > 1000 THEN RAISE check_violation; END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER few AFTER DELETE ON itx_records REFERENCING OLD TABLE AS gone FOR EACH STATEMENT EXECUTE FUNCTION refuse_many()`)
	remove := func(r store.Range) error {
		return s.Commit(t.Context(), &store.Batch{Writes: []store.Write{{Key: r.Start, End: r.End}}})
	}
	keys := store.Prefix([]byte("k"))
	require.Error(t, remove(keys))
	require.NoError(t, store.Shrink(t.Context(), s, keys, remove))
	require.NoError(t, remove(keys))
	size, err := s.Size(t.Context(), []byte("k"))
	require.NoError(t, err)
	assert.Zero(t, size)
	assert.Equal(t, "stays", read(t, s, "l"))
}

func TestOnCockroachDBWritesAreUnbufferedAndABackupReadsThePast(t *testing.T) {
	t.Parallel()
	link := newProxy(t, asCockroach(t))
	var unbuffered, past atomic.Bool
	link.rewrite.Store(new(func(request []byte) []byte {
		unbuffered.CompareAndSwap(false, bytes.Contains(request, []byte(noWriteBuffer)))
		past.CompareAndSwap(false, bytes.Contains(request, []byte("AS OF SYSTEM TIME")))
		return replaced(request, beginInThePast, "BEGIN READ ONLY")
	}))
	s := open(t, link.url) // PostgreSQL lacks the setting, as an earlier CockroachDB does.
	require.NoError(t, write(t.Context(), s, claim(t, s, "a"), "k", "v"))
	assert.True(t, unbuffered.Load())
	require.NoError(t, s.Scan(t.Context(), store.Prefix([]byte("k")), func(_, _ []byte) bool { return true }))
	assert.False(t, past.Load(), "other scans read the present")
	require.NoError(t, backup.Write(t.Context(), io.Discard, s))
	assert.True(t, past.Load())
}

// CockroachDB commits a CREATE TABLE at once, so one replica can see a table that another has yet to fill.
func TestAReplicaStartsWhileAnotherHasMadeATableAndNotFilledIt(t *testing.T) {
	t.Parallel()
	database := asCockroach(t)
	link, admin := newProxy(t, database), connect(t, database)
	var other sync.Once
	link.rewrite.Store(new(func(request []byte) []byte {
		if bytes.Contains(request, []byte("pg_tables")) { // It is about to look for the table of versions.
			other.Do(func() {
				_, err := admin.Exec(t.Context(), "CREATE TABLE itx_migrations (id SERIAL PRIMARY KEY, version_id BIGINT, is_applied BOOLEAN, tstamp TIMESTAMP DEFAULT now())")
				assert.NoError(t, err)
			})
		}
		return request
	}))
	require.NoError(t, write(t.Context(), open(t, link.url), nil, "k", "v"))
}

func TestTheSchemaIsNotChangedUnderReplicasOfTheLastRelease(t *testing.T) {
	t.Parallel()
	database := server.Database(t)
	require.NoError(t, write(t.Context(), open(t, database), nil, "k", "v"))
	admin := connect(t, database)
	exec(t, admin, `DELETE FROM itx_migrations WHERE version_id > 1; DROP TABLE itx_pieces; ALTER TABLE itx_records DROP COLUMN generation;
		INSERT INTO itx_replicas VALUES ('streams', 'old', '', false, now() + INTERVAL '1 hour')`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Open(ctx, database, slog.New(slog.NewTextHandler(onWrite(cancel), nil))) // It logs before it waits.
	require.ErrorIs(t, err, errOldReplicas)
	exec(t, admin, "UPDATE itx_replicas SET expires = now()")
	assert.Equal(t, "v", read(t, open(t, database), "k"))
}

type onWrite func()

func (f onWrite) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}
