package sql

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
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
	claimed, err := queryMap[int64](ctx, s, claimShards, names, replica, ttl)
	if err != nil {
		return nil, fmt.Errorf("claiming shards: %w", err)
	}
	var fences []store.Fence
	for _, shard := range shards {
		if epoch, ok := claimed[nameOf(shard)]; ok {
			fences = append(fences, store.Fence{Shard: shard, Epoch: epoch})
		}
	}
	return fences, nil
}

// Renew implements [store.Leases].
func (s *Store) Renew(ctx context.Context, fences []store.Fence, ttl time.Duration) ([]store.Fence, error) {
	shards, epochs := fenceColumns(fences)
	renewed, err := queryMap[int64](ctx, s, renewLeases, shards, epochs, ttl)
	if err != nil {
		return nil, fmt.Errorf("renewing leases: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(fences), func(f store.Fence) bool { return !isAmong(f, renewed) }), nil
}

// Holders implements [store.Leases].
func (s *Store) Holders(ctx context.Context, service string) (map[int]string, error) {
	names := store.Prefix([]byte(service + "/"))
	byName, err := queryMap[string](ctx, s, readHolders, names.Start, names.End)
	if err != nil {
		return nil, fmt.Errorf("reading leases: %w", err)
	}
	holders := map[int]string{}
	for name, holder := range byName {
		// What is not an index is a shard of a service whose name starts with this one's and a slash.
		if index, err := strconv.Atoi(name[len(names.Start):]); err == nil {
			holders[index] = holder
		}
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

// nameOf returns a shard's key in the tables.
func nameOf(shard store.Shard) string { return string(appendName(nil, shard)) }

func appendName(b []byte, shard store.Shard) []byte {
	return strconv.AppendInt(append(append(b, shard.Service...), '/'), int64(shard.Index), 10)
}

// isAmong reports whether epochs, which are by shard name, has a fence's own.
func isAmong(fence store.Fence, epochs map[string]int64) bool {
	epoch, ok := epochs[nameOf(fence.Shard)]
	return ok && epoch == fence.Epoch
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
		names = appendName(names, fence.Shard)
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
