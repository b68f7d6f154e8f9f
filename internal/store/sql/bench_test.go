package sql

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/store"
	"github.com/itx/itx/internal/testenv"
)

// BenchmarkAppend compares the store under group commit with one INSERT for each event. An op is an event.
func BenchmarkAppend(b *testing.B) {
	server := testenv.NewPostgres(b)
	b.Run("insert-each/c64", func(b *testing.B) { benchmarkInserts(b, server.Database(b)) })
	for _, shape := range [][2]int{{1, 64}, {2, 32}, {4, 16}, {2, 64}, {4, 64}} {
		committers, size := shape[0], shape[1]
		b.Run(fmt.Sprintf("groups-of-%d/c%d", size, committers), func(b *testing.B) {
			benchmarkGroups(b, server.Database(b), committers, size)
		})
	}
}

// drive shares b.N events among workers, which take size of them at a time.
func drive(b *testing.B, workers, size int, work func(worker int, sequence int64) error) {
	var next atomic.Int64
	var group errgroup.Group
	b.ResetTimer()
	for worker := range workers {
		group.Go(func() error {
			for n := next.Add(1); (n-1)*int64(size) < int64(b.N); n = next.Add(1) {
				if err := work(worker, n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(b, group.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

func benchmarkInserts(b *testing.B, database string) {
	exec(b, connect(b, database), "CREATE TABLE events (stream BIGINT, seq BIGINT, payload BYTEA NOT NULL, PRIMARY KEY (stream, seq))")
	payload := randomBytes(256)
	var inserts []func(int64) error
	for stream := range 64 {
		conn := connect(b, database)
		inserts = append(inserts, func(sequence int64) error {
			_, err := conn.Exec(b.Context(), "INSERT INTO events VALUES ($1, $2, $3)", stream, sequence, payload)
			return err
		})
	}
	drive(b, len(inserts), 1, func(worker int, sequence int64) error { return inserts[worker](sequence) })
}

// benchmarkGroups looks up each event's idempotency key, and then writes the event and the key under a fence.
func benchmarkGroups(b *testing.B, database string, committers, size int) {
	const streams = 64
	s := open(b, database)
	shards := make([]store.Shard, 256)
	for i := range shards {
		shards[i] = store.Shard{Service: "streams", Index: i}
	}
	fences, err := s.Claim(b.Context(), "replica", shards, time.Hour)
	require.NoError(b, err)
	ids, event := randomBytes(16*streams), randomBytes(350)

	drive(b, committers, size, func(worker int, sequence int64) error {
		var batch store.Batch
		lookups := make([][]byte, size)
		offset := binary.BigEndian.AppendUint64(nil, uint64(sequence))
		random := randomBytes(28 * size)
		for i := range size {
			stream := (worker*size + i) % streams
			id := ids[16*stream:][:16]
			lookups[i] = append(append(append(make([]byte, 0, 45), 'i'), id...), random[28*i:][:28]...)
			batch.Put(append(append(append(make([]byte, 0, 25), 'e'), id...), offset...), event)
			batch.Put(lookups[i], offset)
			batch.Fences = append(batch.Fences, fences[4*stream])
		}
		if _, err := s.Get(b.Context(), lookups); err != nil {
			return err
		}
		return s.Commit(b.Context(), &batch)
	})
}
