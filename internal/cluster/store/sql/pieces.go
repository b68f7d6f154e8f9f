package sql

import (
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/itx/itx/internal/cluster/store"
)

// CockroachDB keeps the old versions of a row for hours, cannot split them, and blocks writes to the row once they take
// 1 GiB. It also refuses a message of over 16 MiB. So a value that is large, or that is overwritten a lot, is kept in
// itx_pieces, and its row in itx_records has only a generation. That changes now and then, and the pieces move to new rows.
const (
	// generationBytes is about how much is written to a row before the value moves on.
	generationBytes = 1 << 20
	pieceBytes      = 2 << 20
	// countedKeys is how many keys' writes are counted. One that is forgotten is not written often.
	countedKeys = 1 << 16
)

// These expressions give the value of the row "record" of itx_records, and its length.
const (
	piecesOfRecord = ` FROM itx_pieces WHERE itx_pieces.key = record.key AND itx_pieces.generation = record.generation) END`
	recordValue    = `CASE WHEN record.generation IS NULL THEN record.value ELSE (SELECT string_agg(piece, ''::BYTEA ORDER BY part)` + piecesOfRecord
	recordBytes    = `CASE WHEN record.generation IS NULL THEN octet_length(record.value)::BIGINT ELSE (SELECT sum(octet_length(piece))::BIGINT` + piecesOfRecord
)

const (
	deleteRangePieces = `DELETE FROM itx_pieces WHERE key >= $1 AND key < $2`
	// The generation lets CockroachDB pass by the deleted rows of earlier ones.
	deletePieces = `
DELETE FROM itx_pieces WHERE key = ANY ($1::BYTEA[])
AND (key, generation) IN (SELECT key, generation FROM itx_records WHERE key = ANY ($1::BYTEA[]) AND generation IS NOT NULL)`
	putGenerations = `
INSERT INTO itx_records (key, value, generation) SELECT unnest($1::BYTEA[]), ''::BYTEA, unnest($2::BIGINT[])
ON CONFLICT (key) DO UPDATE SET value = excluded.value, generation = excluded.generation
WHERE itx_records.generation IS DISTINCT FROM excluded.generation`
	putPieces = `
INSERT INTO itx_pieces (key, generation, part, piece) SELECT unnest($1::BYTEA[]), unnest($2::BIGINT[]), unnest($3::BIGINT[]), unnest($4::BYTEA[])
ON CONFLICT (key, generation, part) DO UPDATE SET piece = excluded.piece`
)

// generations counts what one process writes to each key. The zero value is ready.
type generations struct {
	mu      sync.Mutex
	written *simplelru.LRU[uint64, generation]
}

type generation struct {
	id    int64 // zero for the key's own row
	bytes int
}

// next returns the generation in which a write is to keep its value, or zero for the key's own row.
func (g *generations) next(w store.Write) int64 {
	large := len(w.Value) > pieceBytes
	if w.Novelty != store.Unknown && !large {
		return 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.written == nil {
		g.written, _ = simplelru.NewLRU[uint64, generation](countedKeys, nil) // The size is positive.
	}
	key := xxhash.Sum64(w.Key)
	current, _ := g.written.Get(key)
	if large || current.bytes >= generationBytes {
		current = generation{id: max(time.Now().UnixNano(), current.id+1)}
	}
	current.bytes += len(w.Key) + len(w.Value)
	g.written.Add(key, current)
	return current.id
}

// pieceStatements returns the statements that set keys to values in generations.
func pieceStatements(keys, values [][]byte, ids []int64) []statement {
	statements := []statement{{putGenerations, []any{keys, ids}}}
	var rowKeys, pieces [][]byte
	var rowIDs, parts []int64
	size := 0
	for i, value := range values {
		for part := 0; part == 0 || part*pieceBytes < len(value); part++ {
			if size >= maxStatementBytes {
				statements = append(statements, statement{putPieces, []any{rowKeys, rowIDs, parts, pieces}})
				rowKeys, rowIDs, parts, pieces, size = nil, nil, nil, nil, 0
			}
			piece := value[part*pieceBytes : min(len(value), (part+1)*pieceBytes)]
			rowKeys, rowIDs, parts, pieces = append(rowKeys, keys[i]), append(rowIDs, ids[i]), append(parts, int64(part)), append(pieces, piece)
			size += len(keys[i]) + len(piece)
		}
	}
	return append(statements, statement{putPieces, []any{rowKeys, rowIDs, parts, pieces}})
}
