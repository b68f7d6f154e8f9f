package identity

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/tree"
)

func expired(token *registryv1.Token) bool {
	return token.GetExpiresAt() != nil && !token.GetExpiresAt().AsTime().After(time.Now())
}

// after returns the time at which a token with a life from now expires. Due work has only milliseconds.
func after(life time.Duration) *timestamppb.Timestamp {
	return timestamppb.New(time.Now().Add(life).Truncate(time.Millisecond))
}

// earlier returns the earlier of two expiries, of which nil is never.
func earlier(a, b *timestamppb.Timestamp) *timestamppb.Timestamp {
	if a == nil || b != nil && b.AsTime().Before(a.AsTime()) {
		return b
	}
	return a
}

// expiredKey is the key of the record of an expired token that may have left something behind. It can still be
// revoked, and takes no memory.
func expiredKey(id string) string { return streampath.Record(tokensPath, "expired/"+id) }

// findAny returns a token whether or not it has expired, or nil.
func (ring *keyring) findAny(ctx context.Context, id string) (*registryv1.TokenCreated, error) {
	created, err := ring.find(id)
	if created != nil || err != nil || len(id) > maxIDBytes {
		return created, err
	}
	created = new(registryv1.TokenCreated)
	if found, err := ring.journal.ReadRecord(ctx, ring.project, expiredKey(id), created); !found {
		return nil, err
	}
	return created, nil
}

// maxIDBytes is more than any token's id has.
const maxIDBytes = 64

// expiredAfter returns a page of the expired tokens, by id.
func (ring *keyring) expiredAfter(ctx context.Context, id string, limit int32) ([]*registryv1.TokenCreated, error) {
	return tree.ReadRecords[registryv1.TokenCreated](ctx, ring.journal, &streamsv1.ReadRecordsRequest{
		Namespace: ring.project, Prefix: expiredKey(""), After: expiredKey(id), Limit: limit,
	})
}

func (ring *keyring) allExpired(ctx context.Context) (map[string]*registryv1.TokenCreated, error) {
	found, err := tree.AllRecords[registryv1.TokenCreated](ctx, ring.journal, ring.project, expiredKey(""))
	all := map[string]*registryv1.TokenCreated{}
	for _, created := range found {
		all[created.GetToken().GetId()] = created
	}
	return all, err
}

func (k *Keyrings) expire(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	ring, err := k.ofExisting(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	finished := false
	if ring != nil {
		ring.expiring.Lock()
		defer ring.expiring.Unlock()
		err = ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
			created := tokens[work.GetSubject()]
			if finished = expired(created.GetToken()); finished {
				c.drop(created, "expired", "")
				if kind := created.GetToken().GetKind(); kind == auth.Member || kind == auth.Confined {
					c.commit.Records = append(c.commit.Records, processor.Record(expiredKey(work.GetSubject()), created))
				}
			}
			return nil
		})
	}
	if err != nil || finished {
		return err
	}
	return k.tree.Finish(ctx, tenure, work)
}
