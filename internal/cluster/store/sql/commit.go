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
	putKeys     = insertKeys + ` ON CONFLICT (key) DO UPDATE SET value = excluded.value, generation = NULL`
)

// checkFences fails its transaction unless the shards have exactly the given epochs. It must fail, and
// not just answer, because the COMMIT after it has been sent already.
//
// On PostgreSQL, at READ COMMITTED, the row locks make the check hold. A claim updates these rows, so either the
// claim waits until this transaction is visible, or this statement waits for the claim and reads its epoch.
//
// On CockroachDB, at SERIALIZABLE, the read makes it hold, whatever the locks. The transaction can
// commit only at a timestamp below the claim's, and its writes are in place before this read, so a read
// that follows the claim waits for them. That needs writes not to be buffered until the commit; see noWriteBuffer.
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
	statements := s.transaction(batch)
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

func (s *Store) transaction(batch *store.Batch) []statement {
	statements := append(make([]statement, 0, 6), statement{sql: "BEGIN"})
	ranges, points := flatten(batch.Writes)
	for _, r := range ranges {
		bounds := []any{notNull(r.Key), r.End}
		statements = append(statements, statement{deleteRangePieces, bounds}, statement{deleteRange, bounds})
	}
	for first, size, i := 0, 0, 0; i < len(points); i++ {
		size += len(points[i].Key) + min(len(points[i].Value), pieceBytes)
		if size >= maxStatementBytes || i == len(points)-1 {
			statements, first, size = s.appendWrites(statements, points[first:i+1]), i+1, 0
		}
	}
	if len(batch.Fences) > 0 {
		shards, epochs := fenceColumns(batch.Fences)
		statements = append(statements, statement{checkFences, []any{shards, epochs}})
	}
	return append(statements, statement{sql: "COMMIT"})
}

// appendWrites appends the statements that make writes of distinct keys.
func (s *Store) appendWrites(statements []statement, writes []store.Write) []statement {
	type columns struct{ keys, values [][]byte }
	var deleted, put, inserted, pieced columns
	var replaced [][]byte
	var generations []int64
	add := func(into *columns, key, value []byte) {
		into.keys, into.values = append(into.keys, key), append(into.values, value)
	}
	for _, w := range writes {
		if w.Novelty == store.Unknown {
			replaced = append(replaced, w.Key)
		}
		if w.Value == nil {
			add(&deleted, w.Key, nil)
			continue
		}
		switch generation := s.generations.next(w); {
		case generation != 0:
			add(&pieced, w.Key, w.Value)
			generations = append(generations, generation)
			if w.Novelty != store.Unknown {
				add(&inserted, w.Key, nil)
			}
		case w.Novelty != store.Unknown:
			add(&inserted, w.Key, w.Value)
		default:
			add(&put, w.Key, w.Value)
		}
	}
	if len(replaced) > 0 {
		statements = append(statements, statement{deletePieces, []any{replaced}})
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
	if len(pieced.keys) > 0 {
		statements = append(statements, pieceStatements(pieced.keys, pieced.values, generations)...)
	}
	return statements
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
