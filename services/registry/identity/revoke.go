package identity

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	revocationWork = "settle-revocation"
	// settleAgain is when a revocation is settled a second time. By then no call under the token is in flight.
	settleAgain = 5 * time.Second
	// revocationBatch is how many tokens end in one commit.
	revocationBatch = 200
)

// revocations takes tokens back. One event decides that, and from then on [Keyrings.CheckToken] stops all that came
// through the token. Settling then ends the tokens that it made, and tidies away what has stopped.
type revocations struct{ *Keyrings }

// revokeOptions are those of a request that revokes a token or removes a person.
type revokeOptions interface {
	GetInstalled() bool
	GetKeepTokens() bool
}

// revoke ends a token or a person, and returns what ended with it.
func (k revocations) revoke(ctx context.Context, ring *keyring, id string, options revokeOptions) (*registryv1.Made, error) {
	r := &registryv1.Revocation{Id: id, Installed: options.GetInstalled()}
	if options.GetKeepTokens() {
		r.Heir = new(ring.idOf(auth.From(ctx).GetGrant()))
	}
	// The token may be the caller's own, whose calls are about to be cancelled.
	ctx = context.WithoutCancel(ctx)
	created, err := k.decide(ctx, ring, r)
	if err != nil || created.GetToken().GetKind() == auth.Chat {
		return new(registryv1.Made), err
	}
	if !r.GetInstalled() && created.GetRoot() == nil {
		r.Within = "" // It seldom finds anything in the whole project, and can wait for the second time.
	}
	ended, err := k.settleEverywhere(ctx, ring, r)
	if err != nil {
		return nil, errs.Unavailable.Errorf("the token is revoked, and what came from it will end shortly: %s", errs.From(err).Message)
	}
	return ended, nil
}

// decide commits a revocation, and completes r. It returns nil if the token had been revoked, without what it installed.
func (k revocations) decide(ctx context.Context, ring *keyring, r *registryv1.Revocation) (*registryv1.TokenCreated, error) {
	ring.expiring.Lock()
	defer ring.expiring.Unlock()
	created, err := ring.findAny(ctx, r.GetId())
	if err != nil {
		return nil, err
	}
	if created == nil {
		if !r.GetInstalled() || len(r.GetId()) > maxIDBytes {
			return nil, errNoToken
		}
		if was, err := k.standingIn(ctx, ring.project, r.GetId()); err != nil || was != revoked {
			return nil, cmp.Or(err, errNoToken)
		}
	}
	token := created.GetToken()
	r.Maker, r.Within = token.GetMaker(), reach(ring, created)
	if ring.project == ident.Global && created.GetRoot() == nil {
		r.Projects = token.GetProjects()
	}
	return created, ring.commit(ctx, func(_ map[string]*registryv1.TokenCreated, c *change) error {
		if created != nil {
			c.revoke(created)
		}
		if r.GetInstalled() {
			c.uninstall(r.GetId())
		}
		if token.GetKind() != auth.Chat {
			c.commit.Due = append(c.commit.Due, ring.Tenure().Due(time.Now().Add(settleAgain), revocationWork, ring.project, string(apijson.Marshal(r))))
		}
		return nil
	})
}

// reach returns the context below which a token can have installed something, or "".
func reach(ring *keyring, created *registryv1.TokenCreated) string {
	if kind := created.GetToken().GetKind(); kind == auth.Approver || kind == auth.Chat {
		return ""
	}
	return cmp.Or(created.GetRoot().GetContext(), ring.project)
}

// finish is the due work of a revocation.
func (k revocations) finish(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	r := new(registryv1.Revocation)
	if err := apijson.Unmarshal([]byte(work.GetSubject()), r); err != nil {
		return err
	}
	ring, err := k.ofExisting(ctx, work.GetNamespace())
	if ring != nil && err == nil {
		_, err = k.settleEverywhere(ctx, ring, r)
	}
	if err != nil {
		return err
	}
	return k.tree.Finish(ctx, tenure, work)
}

// settleEverywhere settles a revocation in its own keyring, and for a token of "global", in each of its projects.
func (k revocations) settleEverywhere(ctx context.Context, ring *keyring, r *registryv1.Revocation) (*registryv1.Made, error) {
	ended, err := k.settle(ctx, ring, r)
	for _, project := range r.GetProjects() {
		there := proto.CloneOf(r)
		if there.GetWithin() != "" {
			there.Within = project
		}
		reply, failed := k.holders.SettleRevocation(ctx, &registryv1.SettleRevocationRequest{Project: project, Revocation: there})
		sum(ended, reply.GetEnded())
		err = cmp.Or(err, failed)
	}
	return ended, err
}

// SettleRevocation implements [registryv1.KeyringServiceServer].
func (k revocations) SettleRevocation(ctx context.Context, request *registryv1.SettleRevocationRequest) (*registryv1.SettleRevocationResponse, error) {
	reply := new(registryv1.SettleRevocationResponse)
	ring, err := k.ofExisting(ctx, request.GetProject())
	if ring != nil && err == nil {
		k.standings.Forget(tokenIn{ring.project, request.GetRevocation().GetId()})
		reply.Ended, err = k.settle(ctx, ring, request.GetRevocation())
	}
	return reply, err
}

func (k revocations) settle(ctx context.Context, ring *keyring, r *registryv1.Revocation) (*registryv1.Made, error) {
	ended, ids, err := ring.endDescendants(ctx, r)
	if err != nil {
		return ended, err
	}
	if len(ids) > 0 {
		r = &registryv1.Revocation{Id: r.GetId(), Within: ring.project, Installed: r.GetInstalled()}
	}
	return ended, k.tidy(ctx, ring.project, r, ids)
}

// endDescendants ends, or hands to an heir, the tokens that came from a revoked one. It returns the ids of those whose
// installations ended. Each batch is chosen under the keyring's lock, so a token that is made meanwhile is not missed.
func (ring *keyring) endDescendants(ctx context.Context, r *registryv1.Revocation) (ended *registryv1.Made, ids []string, err error) {
	ended = new(registryv1.Made)
	ring.expiring.Lock()
	defer ring.expiring.Unlock()
	var old map[string]*registryv1.TokenCreated
	if r.GetWithin() == "" || r.GetWithin() == ring.project { // A confined token makes no others.
		old, err = ring.allExpired(ctx)
	}
	for more := true; more && err == nil; {
		err = ring.commit(ctx, func(tokens map[string]*registryv1.TokenCreated, c *change) error {
			left := fates(r, tokens, old)
			more = len(left) > revocationBatch
			for _, f := range left[:min(len(left), revocationBatch)] {
				id := f.GetToken().GetId()
				if f.heir != nil {
					c.handOver(f.TokenCreated, *f.heir, old)
					continue
				}
				count(ended, f.TokenCreated)
				c.revoke(f.TokenCreated)
				if r.GetInstalled() {
					c.uninstall(id)
				}
				if kind := f.GetToken().GetKind(); kind == auth.Confined || kind == auth.Member && r.GetInstalled() {
					ids = append(ids, id)
				}
				delete(old, id)
			}
			return nil
		})
	}
	return ended, ids, err
}

// handOver gives a token another maker. old has the expired tokens, and is kept up to date.
func (c *change) handOver(before *registryv1.TokenCreated, heir string, old map[string]*registryv1.TokenCreated) {
	created, id := proto.CloneOf(before), before.GetToken().GetId()
	created.Token.Maker, c.commit.Essential = heir, true
	if old[id] == nil {
		c.put(before, created)
		return
	}
	old[id] = created
	c.commit.Records = append(c.commit.Records, processor.Record(expiredKey(id), created))
}
