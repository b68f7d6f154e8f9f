package database

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox/frame"
)

var rows = flag.Int("rows", 50_000, "how many rows the test of a large index has")

// A fixture is a database whose pages are in a map.
type fixture struct {
	*DB
	t      *testing.T
	pages  map[int]string
	memory int
}

func open(t *testing.T) *fixture {
	f := &fixture{t: t, pages: map[int]string{}, memory: 1 << 30}
	f.DB = New(Config{
		Name: t.Name(), MaxBytes: 16 << 20, Interrupt: t.Context(), Reserve: func(bytes int) bool { return bytes <= f.memory },
		Read: func(first, count int) (string, error) {
			var read strings.Builder
			for i := range count {
				read.WriteString(f.pages[first+i] + strings.Repeat("\x00", pageSize-len(f.pages[first+i])))
			}
			return read.String(), nil
		},
	})
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) must(query string) [][]any {
	result, err := f.Exec(false, query, nil)
	require.NoError(f.t, err, query)
	return result.Rows
}

// commit stores the changes, and closes the connection, so that what is read next is what was stored.
func (f *fixture) commit() {
	store := func(part string) error {
		return frame.Frame{ID: uint64(f.Pages()), Fields: []string{part}}.SplitPages(f.pages)
	}
	last, err := f.Commit(store)
	require.NoError(f.t, err)
	require.NoError(f.t, store(last))
	f.Close()
}

func (f *fixture) fill(count int) {
	f.must("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
	f.must(fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i+1 FROM n LIMIT %d) INSERT INTO t SELECT i, printf('%%0100d', i * 7919 %% 1000003) FROM n", count))
	f.commit()
}

func TestALargeTableCanBeIndexed(t *testing.T) {
	f := open(t)
	f.fill(*rows)
	f.must("CREATE INDEX by_name ON t (name)")
	f.commit()
	assert.Equal(t, [][]any{{1.0}}, f.must("SELECT id FROM t INDEXED BY by_name WHERE name = printf('%0100d', 7919)"))
	assert.Equal(t, [][]any{{"ok"}}, f.must("PRAGMA quick_check"))
}

func TestAStatementWithNoRoomFailsAlone(t *testing.T) {
	f := open(t)
	f.fill(50_000)
	f.memory = 0
	fails := func(query string) {
		_, err := f.Exec(false, query, nil)
		require.ErrorIs(t, err, errNoRoom, query)
		require.NotErrorAs(t, err, new(BrokenError), query)
	}
	f.must("CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('before')")
	fails("CREATE INDEX by_name ON t (name)")
	_, err := f.Exec(true, savepoint, nil)
	require.NoError(t, err)
	fails("UPDATE t SET name = name || 'x'")
	for _, query := range []string{"ROLLBACK TO s", release} {
		_, err = f.Exec(true, query, nil)
		require.NoError(t, err)
	}
	f.must("INSERT INTO notes VALUES ('after')")
	fails("SELECT count(*) FROM (SELECT name FROM t GROUP BY name)")
	f.commit()

	assert.Equal(t, [][]any{{"before"}, {"after"}}, f.must("SELECT * FROM notes"))
	assert.Equal(t, [][]any{{100.0, 0.0}}, f.must("SELECT max(length(name)), (SELECT count(*) FROM sqlite_master WHERE type = 'index') FROM t"))
	assert.Equal(t, [][]any{{"ok"}}, f.must("PRAGMA quick_check"))
}

func TestWritesThatAFailureCostsAreNotLostSilently(t *testing.T) {
	f := open(t)
	f.must("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	_, err := f.Exec(true, savepoint, nil)
	require.NoError(t, err)
	f.must("INSERT INTO t VALUES (1)")
	_, err = f.Exec(false, "INSERT OR ROLLBACK INTO t VALUES (1)", nil)
	require.ErrorAs(t, err, new(BrokenError))
}
