package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnObjectStoresAChangeOfMoreThanOneCommit(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.provideAddress(t, "counter", counterAddress(t)).OK(t)
		query := func(sql string) Reply { return p.Invoke(t, []string{"counter", "query"}, sql).OK(t) }
		query(`CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT);
			WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 200000) INSERT INTO t SELECT i, printf('%0100d', i * 7919 % 1000003) FROM n`)
		query("CREATE INDEX by_name ON t (name)")
		p.provideAddress(t, "counter", counterAddress(t)).OK(t) // It reads its pages again.
		assert.EqualValues(t, 200000, query("SELECT count(*) AS n FROM t INDEXED BY by_name WHERE name > ''").Get("result.rows.0.n").Int())
	})
}
