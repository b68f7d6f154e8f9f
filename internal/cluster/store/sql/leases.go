package sql

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/itx/itx/internal/cluster/store"
)

// Claims, renewals and commits all lock shards in the order of their names, so they do not deadlock.
const (
	claimShards = `
WITH claimed AS (
    INSERT INTO itx_leases AS lease (shard, epoch, holder, expires)
    SELECT shard, 1, $2::TEXT, now() + $3::INTERVAL FROM unnest($1::BYTEA[]) AS wanted (shard)
    ON CONFLICT (shard) DO UPDATE SET epoch = lease.epoch + 1, holder = excluded.holder, expires = excluded.expires
    WHERE lease.holder = excluded.holder OR lease.expires <= now()
    RETURNING shard, epoch
)
INSERT INTO itx_fences (shard, epoch) SELECT shard, epoch FROM claimed
ON CONFLICT (shard) DO UPDATE SET epoch = excluded.epoch
RETURNING shard, epoch`

	renewLeases = `
UPDATE itx_leases SET expires = now() + $3::INTERVAL
WHERE shard = ANY ($1::BYTEA[]) AND epoch = ($2::BIGINT[])[array_position($1::BYTEA[], shard)]
RETURNING shard, epoch`

	readHolders = `SELECT shard, holder FROM itx_leases WHERE shard >= $1 AND shard < $2 AND expires > now()`

	announceReplica = `
INSERT INTO itx_replicas (service, id, address, draining, expires) VALUES ($1, $2, $3, $4, now() + $5::INTERVAL)
ON CONFLICT (service, id) DO UPDATE SET address = excluded.address, draining = excluded.draining, expires = excluded.expires`

	readReplicas = `SELECT id, address, draining, expires > now() FROM itx_replicas WHERE service = $1`

	forgetReplicas = `DELETE FROM itx_replicas WHERE service = $1 AND expires <= now()`
)

// Claim implements [store.Leases].
func (s *Store) Claim(ctx context.Context, replica string, shards []store.Shard, ttl time.Duration) ([]store.Fence, error) {
	wanted := make([]store.Fence, len(shards))
	for i, shard := range shards {
		wanted[i].Shard = shard
	}
	names, _ := fenceColumns(wanted)
	claimed, err := s.queryFences(ctx, claimShards, names, replica, ttl)
	if err != nil {
		return nil, fmt.Errorf("claiming shards: %w", err)
	}
	epochs := make(map[store.Shard]int64, len(claimed))
	for fence := range claimed {
		epochs[fence.Shard] = fence.Epoch
	}
	var fences []store.Fence
	for _, shard := range shards {
		if epoch, ok := epochs[shard]; ok {
			fences = append(fences, store.Fence{Shard: shard, Epoch: epoch})
		}
	}
	return fences, nil
}

// Renew implements [store.Leases].
func (s *Store) Renew(ctx context.Context, fences []store.Fence, ttl time.Duration) ([]store.Fence, error) {
	shards, epochs := fenceColumns(fences)
	renewed, err := s.queryFences(ctx, renewLeases, shards, epochs, ttl)
	if err != nil {
		return nil, fmt.Errorf("renewing leases: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(fences), func(f store.Fence) bool { return !renewed[f] }), nil
}

// Holders implements [store.Leases].
func (s *Store) Holders(ctx context.Context, service string) (map[int]string, error) {
	names := store.Prefix([]byte(service + "/"))
	var holders map[int]string
	err := s.repeatable(ctx, func(conn *pgxpool.Conn) error {
		holders = map[int]string{}
		rows, _ := conn.Query(ctx, readHolders, names.Start, names.End) // ForEachRow returns the error.
		var name []byte
		var holder string
		_, err := pgx.ForEachRow(rows, []any{&name, &holder}, func() error {
			shard, err := parseShard(name)
			if shard.Service == service {
				holders[shard.Index] = holder
			}
			return err
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading leases: %w", err)
	}
	return holders, nil
}

// Announce implements [store.Leases].
func (s *Store) Announce(ctx context.Context, service string, self store.Replica, ttl time.Duration) error {
	err := s.repeatable(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, announceReplica, service, self.ID, self.Address, self.Draining, ttl)
		return err
	})
	if err != nil {
		return fmt.Errorf("announcing a replica: %w", err)
	}
	return nil
}

// Replicas implements [store.Leases]. It forgets those that it finds expired.
func (s *Store) Replicas(ctx context.Context, service string) (alive []store.Replica, _ error) {
	err := s.repeatable(ctx, func(conn *pgxpool.Conn) error {
		alive = nil
		rows, _ := conn.Query(ctx, readReplicas, service) // ForEachRow returns the error.
		var replica store.Replica
		var current bool
		read, err := pgx.ForEachRow(rows, []any{&replica.ID, &replica.Address, &replica.Draining, &current}, func() error {
			if current {
				alive = append(alive, replica)
			}
			return nil
		})
		if err == nil && read.RowsAffected() > int64(len(alive)) {
			_, err = conn.Exec(ctx, forgetReplicas, service)
		}
		return err
	})
	if err != nil {
		return nil, readError(ctx, "reading the replicas", err)
	}
	// The database's order would depend on its collation.
	slices.SortFunc(alive, func(a, b store.Replica) int { return cmp.Compare(a.ID, b.ID) })
	return alive, nil
}

// queryFences runs a statement that is safe to repeat and whose rows are shards and epochs.
func (s *Store) queryFences(ctx context.Context, query string, args ...any) (fences map[store.Fence]bool, err error) {
	err = s.repeatable(ctx, func(conn *pgxpool.Conn) error {
		fences = map[store.Fence]bool{}
		rows, _ := conn.Query(ctx, query, args...) // ForEachRow returns the error.
		var name []byte
		var epoch int64
		_, err := pgx.ForEachRow(rows, []any{&name, &epoch}, func() error {
			shard, err := parseShard(name)
			fences[store.Fence{Shard: shard, Epoch: epoch}] = true
			return err
		})
		return err
	})
	return fences, err
}

// fenceColumns returns the distinct fences as two arrays, by shard name and then newest first.
func fenceColumns(fences []store.Fence) (shards [][]byte, epochs []int64) {
	type row struct {
		shard []byte
		epoch int64
	}
	rows := make([]row, len(fences))
	names := make([]byte, 0, 16*len(fences))
	for i, fence := range fences {
		start := len(names)
		names = strconv.AppendInt(append(append(names, fence.Service...), '/'), int64(fence.Index), 10)
		rows[i] = row{names[start:], fence.Epoch}
	}
	compare := func(a, b row) int { return cmp.Or(bytes.Compare(a.shard, b.shard), cmp.Compare(b.epoch, a.epoch)) }
	slices.SortFunc(rows, compare)
	rows = slices.CompactFunc(rows, func(a, b row) bool { return compare(a, b) == 0 })
	shards, epochs = make([][]byte, len(rows)), make([]int64, len(rows))
	for i, r := range rows {
		shards[i], epochs[i] = r.shard, r.epoch
	}
	return shards, epochs
}

func parseShard(name []byte) (store.Shard, error) {
	text := string(name)
	slash := strings.LastIndexByte(text, '/')
	index, err := strconv.Atoi(text[slash+1:])
	if slash < 0 || err != nil {
		return store.Shard{}, fmt.Errorf("%q is not the name of a shard", text)
	}
	return store.Shard{Service: text[:slash], Index: index}, nil
}
