package sql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/itx/itx/internal/cluster/store"
)

const (
	deleteRange = `DELETE FROM itx_records WHERE key >= $1 AND key < $2`
	deleteKeys  = `DELETE FROM itx_records WHERE key = ANY ($1::BYTEA[])`
	insertKeys  = `INSERT INTO itx_records (key, value) SELECT unnest($1::BYTEA[]), unnest($2::BYTEA[])`
	putKeys     = insertKeys + ` ON CONFLICT (key) DO UPDATE SET value = excluded.value`
)

// checkFences fails its transaction unless the shards have exactly the given epochs. It must fail, and
// not just answer, because the COMMIT after it has been sent already.
//
// On PostgreSQL, at READ COMMITTED, the row locks make the check hold. A claim updates these rows, so either the
// claim waits until this transaction is visible, or this statement waits for the claim and reads its epoch.
//
// On CockroachDB, at SERIALIZABLE, the read makes it hold, whatever the locks. The transaction can
// commit only at a timestamp below the claim's, and its writes are in place before this read, so a read
// that follows the claim waits for them.
//
// It is the last statement, so that no fence is locked while the data is still on its way.
const checkFences = `
SELECT 1 / CASE WHEN array_agg(epoch ORDER BY shard) = $2::BIGINT[] THEN 1 ELSE 0 END AS zero_means_a_stale_fence
FROM (SELECT shard, epoch FROM itx_fences WHERE shard = ANY ($1::BYTEA[]) FOR SHARE) AS fences`

const readFences = `SELECT shard, epoch FROM itx_fences WHERE shard = ANY ($1::BYTEA[])`

// maxStatementBytes keeps a statement of many values below CockroachDB's limit of 16 MiB for a message.
const maxStatementBytes = 4 << 20

type statement struct {
	sql  string
	args []any
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, batch *store.Batch) error {
	statements := transaction(batch)
	outcomeUnknown := false
	err := s.retry(ctx, func() bool { return !outcomeUnknown }, func(conn *pgxpool.Conn) error {
		var pipeline pgx.Batch
		for _, st := range statements {
			// Preparing here, once for a connection, keeps its failures apart from the commit's.
			if _, err := conn.Conn().Prepare(ctx, st.sql, st.sql); err != nil {
				return err
			}
			pipeline.Queue(st.sql, st.args...)
		}
		err := conn.SendBatch(ctx, &pipeline).Close()
		outcomeUnknown = err != nil && !rolledBack(err)
		return err
	})
	switch {
	case err == nil:
		return nil
	case outcomeUnknown:
		return fmt.Errorf("the outcome of a commit is unknown: %w", err)
	case sqlState(err) == divisionByZero:
		return s.staleError(ctx, batch.Fences, errors.Join(store.ErrNotCommitted, errors.New("a fence was ahead of its lease")))
	case sqlState(err) == diskFull:
		return store.ErrFull
	case sqlState(err) == uniqueViolation: // A stale writer meets its successor's keys before its fence is checked.
		return s.staleError(ctx, batch.Fences, store.ErrExists)
	default:
		return fmt.Errorf("%w: %w", store.ErrNotCommitted, err)
	}
}

func transaction(batch *store.Batch) []statement {
	statements := append(make([]statement, 0, 6), statement{sql: "BEGIN"})
	ranges, points := flatten(batch.Writes)
	for _, r := range ranges {
		statements = append(statements, statement{deleteRange, []any{notNull(r.Key), r.End}})
	}
	type columns struct{ keys, values [][]byte }
	var deleted, put, inserted columns
	size := 0
	for i, w := range points {
		into := &put
		if w.Value == nil {
			into = &deleted
		} else if w.Novelty != store.Unknown {
			into = &inserted
		}
		into.keys, into.values = append(into.keys, w.Key), append(into.values, w.Value)
		size += len(w.Key) + len(w.Value)
		if size < maxStatementBytes && i < len(points)-1 {
			continue
		}
		if len(deleted.keys) > 0 {
			statements = append(statements, statement{deleteKeys, []any{deleted.keys}})
		}
		if len(put.keys) > 0 {
			statements = append(statements, statement{putKeys, []any{put.keys, put.values}})
		}
		if len(inserted.keys) > 0 {
			statements = append(statements, statement{insertKeys, []any{inserted.keys, inserted.values}})
		}
		deleted, put, inserted, size = columns{}, columns{}, columns{}, 0
	}
	if len(batch.Fences) > 0 {
		shards, epochs := fenceColumns(batch.Fences)
		statements = append(statements, statement{checkFences, []any{shards, epochs}})
	}
	return append(statements, statement{sql: "COMMIT"})
}

// flatten returns range deletes, and writes of distinct keys that follow them, with the effect of writes.
// The keys are sorted, which keeps the index's pages warm and makes deadlocks rare.
func flatten(writes []store.Write) (ranges, points []store.Write) {
	order := make([]int, 0, len(writes))
	var rangeAt []int
	for i, w := range writes {
		if w.End == nil {
			order = append(order, i)
		} else if bytes.Compare(w.Key, w.End) < 0 {
			ranges, rangeAt = append(ranges, w), append(rangeAt, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		if c := bytes.Compare(writes[a].Key, writes[b].Key); c != 0 {
			return c
		}
		return b - a
	})
	order = slices.CompactFunc(order, func(a, b int) bool { return bytes.Equal(writes[a].Key, writes[b].Key) })

	position := func(key []byte) int {
		n, _ := slices.BinarySearchFunc(order, key, func(i int, key []byte) int { return bytes.Compare(writes[i].Key, key) })
		return n
	}
	erased := make([]bool, len(order))
	for _, at := range rangeAt {
		for n, end := position(writes[at].Key), position(writes[at].End); n < end; n++ {
			erased[n] = erased[n] || order[n] < at
		}
	}
	points = make([]store.Write, 0, len(order))
	for n, i := range order {
		if !erased[n] {
			points = append(points, writes[i])
		}
	}
	return ranges, points
}

// staleError names the stale fences of a batch that was refused, or returns otherwise if it has none.
// Reading the fences later is sound, since epochs only rise.
func (s *Store) staleError(ctx context.Context, fences []store.Fence, otherwise error) error {
	shards, _ := fenceColumns(fences)
	current, err := queryMap[int64](ctx, s, readFences, shards)
	if err != nil {
		return fmt.Errorf("%w: a batch was refused, and reading its fences failed: %w", store.ErrNotCommitted, err)
	}
	stale := slices.DeleteFunc(slices.Clone(fences), func(f store.Fence) bool { return isAmong(f, current) })
	if len(stale) == 0 {
		return otherwise
	}
	return &store.StaleError{Fences: stale}
}
