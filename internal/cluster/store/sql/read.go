package sql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const getKeys = `SELECT key, ` + recordValue + ` FROM itx_records AS record WHERE key = ANY ($1::BYTEA[])`

// A page has at most $3 rows, and ends with the row that brings it to $4 bytes.
const (
	pageStart = `
SELECT key, ` + recordValue + ` FROM (
    SELECT key, value, generation, bytes, sum(bytes) OVER (ORDER BY key `
	pageMiddle = ` ROWS UNBOUNDED PRECEDING) AS total
    FROM (SELECT key, value, generation, ` + recordBytes + ` AS bytes FROM itx_records AS record WHERE key >= $1 AND key < $2 ORDER BY key `
	pageEnd = ` LIMIT $3) AS candidates
) AS record WHERE total - bytes < $4::BIGINT ORDER BY key `

	forwardPage = pageStart + "ASC" + pageMiddle + "ASC" + pageEnd + "ASC"
	reversePage = pageStart + "DESC" + pageMiddle + "DESC" + pageEnd + "DESC"
)

// Pages start small and grow, so that what a scan fetches in vain is bounded by what its visitor took.
const (
	firstPageRows = 128
	maxPageRows   = 4096
	pageBytes     = 512 << 10
)

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	if len(keys) == 0 {
		return values, nil
	}
	found, err := queryMap[[]byte](ctx, s, getKeys, keys)
	if err != nil {
		return nil, readError(ctx, "reading keys", err)
	}
	for i, key := range keys {
		if value, ok := found[string(key)]; ok {
			values[i] = notNull(value)
		}
	}
	return values, nil
}

// queryMap runs a statement that is safe to repeat, and whose rows are each a distinct key and a value.
func queryMap[V any](ctx context.Context, s *Store, query string, args ...any) (found map[string]V, err error) {
	err = s.repeatable(ctx, func(conn *pgxpool.Conn) error {
		found = map[string]V{}
		rows, _ := conn.Query(ctx, query, args...) // ForEachRow returns the error.
		var key []byte
		var value V
		_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
			found[string(key)] = value
			return nil
		})
		return err
	})
	return found, err
}

// On CockroachDB, a read at the present time fails if it meets a write whose time it cannot tell from its own, and a
// long read meets one. A read of the past does not. Clocks differ by up to 500 ms, so after pastWait that past has
// every write that was acknowledged before the wait.
const (
	beginInThePast = "BEGIN AS OF SYSTEM TIME '-500ms'"
	pastWait       = time.Second
)

// Scan implements [store.Store]. It fails if visit takes more than five minutes over one page.
func (s *Store) Scan(ctx context.Context, r store.Range, visit func(key, value []byte) bool) error {
	if bytes.Compare(r.Start, r.End) >= 0 {
		return nil
	}
	sc := scan{rest: r, visit: visit, pageRows: firstPageRows}
	// Another attempt would read as of another moment.
	err := s.retry(ctx, func() bool { return sc.visited == 0 }, func(conn *pgxpool.Conn) error {
		var pipeline pgx.Batch
		if r.Limit != 1 { // One key is always one page.
			begin := "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
			if r.Long && onCockroach(conn.Conn()) {
				if err := wait.For(ctx, pastWait); err != nil {
					return err
				}
				begin = beginInThePast
			}
			pipeline.Queue(begin)
			pipeline.Queue("SET LOCAL lock_timeout = 0") // CockroachDB applies it to reads, and a scan cannot start again.
			// A visitor may be slow, and this transaction locks no row.
			pipeline.Queue("SET LOCAL idle_in_transaction_session_timeout = '5min'")
			pipeline.Queue("SET LOCAL statement_timeout = '5min'")
		}
		for !sc.done {
			sc.queuePage(&pipeline)
			if err := conn.SendBatch(ctx, &pipeline).Close(); err != nil {
				return err
			}
			pipeline = pgx.Batch{}
		}
		return nil
	})
	if err != nil {
		return readError(ctx, "scanning keys", err)
	}
	return nil
}

// readError lets callers tell a database that is unavailable, which is worth a retry, from a fault.
func readError(ctx context.Context, doing string, err error) error {
	if _, transient := errors.AsType[transientError](err); transient && ctx.Err() == nil {
		return fmt.Errorf("%s: %w: %w", doing, errs.Unavailable.Errorf("the database cannot be read; try again"), err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// A scan is the progress of one call of Scan.
type scan struct {
	rest     store.Range // its Limit counts from the start of the scan
	visit    func(key, value []byte) bool
	pageRows int
	visited  int
	done     bool
}

func (sc *scan) queuePage(pipeline *pgx.Batch) {
	query := forwardPage
	if sc.rest.Reverse {
		query = reversePage
	}
	if sc.rest.Limit > 0 {
		sc.pageRows = min(sc.pageRows, sc.rest.Limit-sc.visited)
	}
	pipeline.Queue(query, notNull(sc.rest.Start), sc.rest.End, sc.pageRows, pageBytes).Query(sc.readPage)
}

func (sc *scan) readPage(rows pgx.Rows) error {
	var last []byte
	count, size := 0, 0
	for rows.Next() {
		row := rows.RawValues() // BYTEA comes in the binary format, which is the bytes themselves.
		last = append(last[:0], row[0]...)
		count, size, sc.visited = count+1, size+len(row[1]), sc.visited+1
		if !sc.visit(row[0], notNull(row[1])) || sc.visited == sc.rest.Limit {
			sc.done = true
			return nil
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	sc.done = count < sc.pageRows && size < pageBytes
	if sc.done {
		return nil
	}
	if sc.rest.Reverse {
		sc.rest.End = notNull(last)
	} else {
		sc.rest.Start = append(last, 0)
	}
	// The server reads every candidate, so ask for little more than is likely to fit.
	sc.pageRows = min(4*count, maxPageRows, count*pageBytes/max(size, 1)+1)
	return nil
}

// sizePage returns the last key of a page, and the page's rows and bytes. It reads no value.
const sizePage = `
SELECT key, count(*) OVER (), (sum(bytes) OVER ())::BIGINT
FROM (SELECT key, octet_length(key) + ` + recordBytes + ` AS bytes FROM itx_records AS record WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3) AS page
ORDER BY key DESC LIMIT 1`

// Size implements [store.Store].
func (s *Store) Size(ctx context.Context, prefix []byte) (size int64, _ error) {
	for rest := store.Prefix(prefix); ; {
		var last []byte
		var rows, bytes int64
		err := s.repeatable(ctx, func(conn *pgxpool.Conn) error {
			return conn.QueryRow(ctx, sizePage, rest.Start, rest.End, maxPageRows).Scan(&last, &rows, &bytes)
		})
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return 0, readError(ctx, "measuring keys", err)
		}
		size += bytes
		if rows < maxPageRows {
			return size, nil
		}
		rest.Start = append(last, 0)
	}
}

// One batch deletes a range of at most cutRows rows, and of about cutBytes.
const (
	cutRows  = 1000
	cutBytes = 16 << 20
)

// firstPastCut returns the first key of a range that has $3 rows or $4 bytes before it.
const firstPastCut = `
SELECT key FROM (
    SELECT key, row_number() OVER (ORDER BY key) AS place, sum(bytes) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) - bytes AS before
    FROM (SELECT key, ` + recordBytes + ` AS bytes FROM itx_records AS record WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3::BIGINT + 1) AS candidates
) AS page WHERE place > $3::BIGINT OR before >= $4::BIGINT ORDER BY key LIMIT 1`

// Cut implements [store.Store].
func (s *Store) Cut(ctx context.Context, r store.Range) (end []byte, _ error) {
	err := s.repeatable(ctx, func(conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, firstPastCut, notNull(r.Start), r.End, cutRows, cutBytes).Scan(&end)
	})
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return r.End, nil
	case err != nil:
		return nil, readError(ctx, "counting keys", err)
	}
	return end, nil
}
