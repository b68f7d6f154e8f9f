// Package identity says who a caller is. It keeps tokens, and the sign-in links and console sessions that stand for them.
package identity

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/services/registry/tree"
)

const (
	tokensPath = "/itx/tokens"
	expireWork = "expire-token"
	// idleKeyrings is how many unused keyrings stay in memory.
	idleKeyrings = 5_000
)

// A keyring has the tokens of a project. That of "global" has the tokens of several projects, and the sign-ins.
type keyring struct {
	*processor.Fold[*registryv1.TokensState]
	project   string
	standings *resident.Memo[tokenIn, standing]
}

// Keyrings has the tokens of the projects that one replica holds.
type Keyrings struct {
	tree      *tree.Tree
	loaded    *resident.Cache[shard.Key, keyring]
	adminHash [sha256.Size]byte
	askHolder func(ctx context.Context, token string) (*itxv1.Grant, error)
	conn      grpc.ClientConnInterface
	standings *resident.Memo[tokenIn, standing]
}

// NewKeyrings returns the keyrings of a tree's projects. conn reaches the replicas that hold the others.
func NewKeyrings(contexts *tree.Tree, adminToken string, conn grpc.ClientConnInterface) *Keyrings {
	return &Keyrings{
		tree: contexts, loaded: resident.NewCache[shard.Key, keyring](idleKeyrings), adminHash: sha256.Sum256([]byte(adminToken)),
		askHolder: admission.RemoteAuthenticator(conn), conn: conn, standings: resident.NewMemo[tokenIn, standing](knownStandings, time.Second),
	}
}

func (k *Keyrings) of(ctx context.Context, project string) (*keyring, error) {
	tenure, err := k.tree.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return k.loaded.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*keyring, error) {
		fold, err := processor.Load(ctx, tokenProcessor, k.tree.Journal, tenure, project, tokensPath)
		return &keyring{fold, project, k.standings}, err
	})
}

// find returns the token with an id, or nil.
func (ring *keyring) find(id string) (created *registryv1.TokenCreated, _ error) {
	ring.View(func(state *registryv1.TokensState) { created = state.GetTokens()[id] })
	return created, ring.Tenure().Check()
}

func (ring *keyring) all() (tokens []*registryv1.TokenCreated) {
	ring.View(func(state *registryv1.TokensState) { tokens = slices.Collect(maps.Values(state.GetTokens())) })
	return tokens
}

// attachments returns what is kept beside a token: the hold that keeps its context from expiring, and the work that ends it on time.
func (ring *keyring) attachments(created *registryv1.TokenCreated) (holds []string, expiry []*streamsv1.Due) {
	token := created.GetToken()
	if root := created.GetRoot(); root != nil {
		holds = append(holds, streampath.Hold(root.GetBase(), token.GetId()))
	}
	if token.GetExpiresAt() != nil {
		expiry = append(expiry, ring.Tenure().Due(token.GetExpiresAt().AsTime(), expireWork, ring.project, token.GetId()))
	}
	return holds, expiry
}

// creation returns the commit that adds a token.
func (ring *keyring) creation(ctx context.Context, created *registryv1.TokenCreated) *streamsv1.CommitRequest {
	commit := tree.Commit(ctx, tokenCreated, created)
	holds, expiry := ring.attachments(created)
	for _, hold := range holds {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: hold})
	}
	commit.Due = expiry
	return commit
}

// addRevocation adds the end of a token to a commit.
func (ring *keyring) addRevocation(ctx context.Context, commit *streamsv1.CommitRequest, created *registryv1.TokenCreated, reason string) {
	id := created.GetToken().GetId()
	ended := tree.Commit(ctx, tokenRevoked, &registryv1.TokenRevoked{Id: id, Reason: reason})
	ended.Events[0].IdempotencyKey = revokedKey(id)
	holds, expiry := ring.attachments(created)
	commit.Events, commit.Sources, commit.Essential = append(commit.Events, ended.GetEvents()...), ended.GetSources(), true
	commit.DeleteRecords, commit.Done = append(commit.DeleteRecords, holds...), append(commit.Done, expiry...)
}

func (ring *keyring) revoke(ctx context.Context, id, reason string) (found bool, err error) {
	err = ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		created := state.GetTokens()[id]
		if created == nil {
			return nil, nil
		}
		found = true
		commit := new(streamsv1.CommitRequest)
		ring.addRevocation(ctx, commit, created, reason)
		return commit, nil
	})
	ring.standings.Forget(tokenIn{ring.project, id})
	return found, err
}

// RevokeWithin ends the tokens that are confined to a deleted context or below it.
func (k *Keyrings) RevokeWithin(ctx context.Context, project, id string) error {
	ring, err := k.of(ctx, project)
	if err != nil {
		return err
	}
	for _, created := range ring.all() {
		if slices.Contains(created.GetRoot().GetLineage(), id) {
			if _, err := ring.revoke(ctx, created.GetToken().GetId(), "revoked"); err != nil {
				return err
			}
		}
	}
	return nil
}

// Handle has a runner end tokens as they expire.
func (k *Keyrings) Handle(runner *due.Runner) { runner.Handle(expireWork, 16, k.expire) }

func (k *Keyrings) expire(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	project, err := k.tree.Find(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	if project != nil {
		ring, err := k.of(ctx, project.ID())
		if err != nil {
			return err
		}
		if found, err := ring.revoke(ctx, work.GetSubject(), "expired"); err != nil || found {
			return err // The revocation finishes the work.
		}
	}
	return k.tree.Finish(ctx, tenure, work)
}
