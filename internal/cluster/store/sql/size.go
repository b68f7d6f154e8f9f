package sql

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/itx/itx/internal/cluster/store"
)

// sizePage returns the last key of a page, and the page's rows and bytes. It reads no value.
const sizePage = `
SELECT key, count(*) OVER (), (sum(bytes) OVER ())::BIGINT
FROM (SELECT key, octet_length(key) + octet_length(value) AS bytes FROM itx_records WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3) AS page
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
