// Package identity says who a caller is. It keeps tokens and people, and the links and console sessions that come
// from them.
//
// All of these are kept as tokens. A person is one that no text opens, so what a person makes, installs and signs in
// to ends by the same rule as what a token does.
package identity

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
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
	journal   processor.Journal
	standings *resident.Memo[tokenIn, standing]
	// expiring is held while a token moves from the state to a record, and by whoever must see both as one.
	expiring sync.Mutex
}

// Keyrings has the tokens of the projects that one replica holds.
type Keyrings struct {
	tree      *tree.Tree
	loaded    *resident.Cache[shard.Key, keyring]
	adminHash [sha256.Size]byte
	askHolder func(ctx context.Context, token string) (*itxv1.Grant, error)
	conn      grpc.ClientConnInterface
	// holders reaches the replica that has a project's keyring, which may be this one.
	holders   registryv1.KeyringServiceClient
	standings *resident.Memo[tokenIn, standing]
}

// NewKeyrings returns the keyrings of a tree's projects. conn reaches the replicas that hold the others.
func NewKeyrings(contexts *tree.Tree, adminToken string, conn grpc.ClientConnInterface) *Keyrings {
	return &Keyrings{
		tree: contexts, loaded: resident.NewCache[shard.Key, keyring](idleKeyrings), adminHash: sha256.Sum256([]byte(adminToken)),
		askHolder: admission.RemoteAuthenticator(conn), conn: conn, holders: registryv1.NewKeyringServiceClient(conn),
		standings: resident.NewMemo[tokenIn, standing](knownStandings, time.Second),
	}
}

// Handle has a runner end tokens as they expire, and finish revocations.
func (k *Keyrings) Handle(runner *due.Runner) {
	runner.Handle(expireWork, 16, k.expire)
	runner.Handle(revocationWork, 4, revocations{k}.finish)
}

func (k *Keyrings) of(ctx context.Context, project string) (*keyring, error) {
	tenure, err := k.tree.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return k.loaded.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*keyring, error) {
		fold, err := processor.Load(ctx, tokenProcessor, k.tree.Journal, tenure, project, tokensPath)
		return &keyring{Fold: fold, project: project, journal: k.tree.Journal, standings: k.standings}, err
	})
}

// ofExisting returns nil for a project that does not exist.
func (k *Keyrings) ofExisting(ctx context.Context, project string) (*keyring, error) {
	if n, err := k.tree.Find(ctx, project); n == nil {
		return nil, err
	}
	return k.of(ctx, project)
}

// enter begins an RPC that only an owner may make, as [tree.Tree.EnterAsOwner] does.
func (k *Keyrings) enter(ctx context.Context, ref, doing string, path ...string) (*tree.Node, *keyring, error) {
	n, err := k.tree.EnterAsOwner(ctx, ref, doing, path...)
	if err != nil {
		return nil, nil, err
	}
	ring, err := k.of(ctx, n.Scope().GetProject())
	return n, ring, err
}

// find returns the token with an id, or nil.
func (ring *keyring) find(id string) (created *registryv1.TokenCreated, _ error) {
	ring.View(func(state *registryv1.TokensState) { created = state.GetTokens()[id] })
	return created, ring.Tenure().Check()
}

// filter returns the tokens that keep accepts, in no order.
func (ring *keyring) filter(keep func(*registryv1.TokenCreated) bool) (tokens []*registryv1.TokenCreated) {
	ring.View(func(state *registryv1.TokensState) {
		for _, created := range state.GetTokens() {
			if keep(created) {
				tokens = append(tokens, created)
			}
		}
	})
	return tokens
}

// idOf returns the id by which this keyring knows a caller. The session of a person has one for each of their projects.
func (ring *keyring) idOf(grant *itxv1.Grant) string {
	for _, basis := range grant.GetBases() {
		if created, _ := ring.find(basis.GetTokenId()); created.GetPerson() != nil { // The commit that follows checks the tenure.
			return basis.GetTokenId()
		}
	}
	return grant.GetTokenId()
}

// commit commits what decide adds to a change, if it adds anything. decide must not block, nor call the keyring.
func (ring *keyring) commit(ctx context.Context, decide func(tokens map[string]*registryv1.TokenCreated, c *change) error) error {
	c := &change{ring: ring, commit: new(streamsv1.CommitRequest)}
	err := ring.Decide(ctx, func(state *registryv1.TokensState) (*streamsv1.CommitRequest, error) {
		if err := decide(state.GetTokens(), c); err != nil || len(c.commit.GetEvents())+len(c.commit.GetRecords()) == 0 {
			return nil, err
		}
		if caller := auth.From(ctx); caller.GetGrant() != nil && len(c.commit.GetEvents()) > 0 {
			c.commit.Sources = []*streamsv1.Source{auth.Source(caller)}
		}
		return c.commit, nil
	})
	for _, id := range c.ended {
		ring.standings.Forget(tokenIn{ring.project, id})
	}
	return err
}
