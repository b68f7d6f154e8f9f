package shard

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
)

// A Peer is another replica of the service.
type Peer struct {
	Address string
	// Alive ends when the store no longer lists the replica, so that no call waits on one that is frozen.
	Alive    context.Context
	markLost context.CancelCauseFunc
}

// ErrPeerLost is the cause of the end of [Peer.Alive]. What became of a call to that replica is unknown.
var ErrPeerLost error = errs.Unavailable.Errorf("the replica that had the call stopped answering; the call may have taken effect")

// peers is what one round of renewal read from the store. It does not change once it is published.
type peers struct {
	asOf     time.Time
	replicas []store.Replica
	byID     map[string]*Peer
	share    [Count]string  // the replica that should hold each shard
	holders  map[int]string // the replica that does
}

func (p *peers) next(replicas []store.Replica, asOf time.Time) *peers {
	if slices.Equal(replicas, p.replicas) {
		next := *p
		next.asOf = asOf
		return &next
	}
	next := &peers{asOf: asOf, replicas: replicas, byID: map[string]*Peer{}, share: divide(replicas), holders: p.holders}
	for _, replica := range replicas {
		peer := p.byID[replica.ID]
		if peer == nil {
			peer = &Peer{Address: replica.Address}
			peer.Alive, peer.markLost = context.WithCancelCause(context.Background())
		}
		next.byID[replica.ID] = peer
	}
	for id, peer := range p.byID {
		if next.byID[id] == nil {
			peer.markLost(ErrPeerLost)
		}
	}
	return next
}

// divide shares the shards out by rendezvous hashing, so that a replica that joins or leaves moves only
// its own. Replicas that are draining get none, unless all are.
func divide(replicas []store.Replica) (share [Count]string) {
	if staying := slices.DeleteFunc(slices.Clone(replicas), func(r store.Replica) bool { return r.Draining }); len(staying) > 0 {
		replicas = staying
	}
	for shard := range share {
		var best uint64
		for _, replica := range replicas {
			if score := xxhash.Sum64String(replica.ID + "/" + strconv.Itoa(shard)); score >= best {
				best, share[shard] = score, replica.ID
			}
		}
	}
	return share
}

// IsAlive reports whether the store listed a replica of the service in the last round.
func (h *Holder) IsAlive(id string) bool { return h.peers.Load().byID[id] != nil }

// Locate returns the replica to forward a key to: the holder of its shard, or else the one that is about
// to be. It returns nil if that is this replica or is not known.
func (h *Holder) Locate(key string) *Peer {
	known, shard := h.peers.Load(), Of(key)
	id, held := known.holders[shard]
	if !held {
		id = known.share[shard]
	}
	if id == h.self.ID {
		return nil
	}
	return known.byID[id]
}
