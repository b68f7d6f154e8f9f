// Package tree keeps the projects and their contexts: it folds each context's journal, loads and makes contexts,
// resolves refs, and deletes what has expired.
//
// All of a project's contexts are on one shard. A method that needs one returns shard.ErrMoved, having done
// nothing, on any other replica.
package tree

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tally"
)

// How many unused contexts stay in memory, and how many slugs are remembered.
const (
	idleContexts = 20_000
	knownSlugs   = 5_000
)

// A Tree has the contexts of the projects that one replica holds.
type Tree struct {
	Journal processor.Journal
	Shards  *shard.Holder

	ctx   context.Context
	rules *dispatch.Rules
	book  *tally.Book
	nodes *resident.Cache[shard.Key, Node]
	slugs *resident.Memo[string, string]
	names Locks // by parent and name, held while a child is given the name
}

// New returns a tree whose background writes end with ctx.
func New(ctx context.Context, journal processor.Journal, shards *shard.Holder, rules *dispatch.Rules) *Tree {
	return &Tree{
		Journal: journal, Shards: shards, ctx: ctx, rules: rules, book: tally.NewBook(records{journal}, time.Now),
		nodes: resident.NewCache[shard.Key, Node](idleContexts), slugs: resident.NewMemo[string, string](knownSlugs, time.Second),
	}
}

// Memory returns what keeps the histories of the tree's gates.
func (t *Tree) Memory() dispatch.Memory { return t.book }

// Find returns the context with an id, or nil if there is none. It checks no grant.
func (t *Tree) Find(ctx context.Context, id string) (*Node, error) {
	project := ident.Parse(id).Project()
	if project == "" {
		return nil, nil
	}
	tenure, err := t.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	n, err := t.load(ctx, tenure, project, id)
	if errors.Is(err, errNeverCreated) || err == nil && n.Deleted() {
		return nil, nil
	}
	return n, err
}

// Get is Find for a context that must exist.
func (t *Tree) Get(ctx context.Context, id string) (*Node, error) {
	n, err := t.Find(ctx, id)
	if err == nil && n == nil {
		return nil, NotFound(id)
	}
	return n, err
}

var errNeverCreated = errors.New("the context has no journal")

func (t *Tree) load(ctx context.Context, tenure *shard.Tenure, project, id string) (*Node, error) {
	return t.nodes.Get(ctx, shard.Key{Name: id, Epoch: tenure.Epoch}, func() (*Node, error) {
		fold, err := processor.Load(ctx, Processor, t.Journal, tenure, project, JournalOf(id))
		if err != nil {
			return nil, err
		}
		fold.OnResize(func(bytes int) { t.nodes.Weigh(shard.Key{Name: id, Epoch: tenure.Epoch}, bytes) })
		n := &Node{Fold: fold}
		fold.View(func(state *registryv1.ContextState) { n.created, n.info = state.GetCreated(), state.GetInfo() })
		if id == ident.Global { // It needs no event to exist.
			n.created = &registryv1.ContextCreated{Id: id, Name: id, Base: "/"}
			n.info = infoOf(n.created, nil)
		}
		if n.created == nil {
			return nil, cmp.Or(tenure.Check(), errNeverCreated)
		}
		if n.created.GetParent() == "" {
			n.scope = &itxv1.Scope{Project: project, Context: id, Base: "/", Lineage: []string{id}, Slug: n.created.GetName()}
			n.project = n
			return n, nil
		}
		if n.parent, err = t.load(ctx, tenure, project, n.created.GetParent()); err != nil {
			return nil, err
		}
		above := n.parent.scope
		n.scope = &itxv1.Scope{
			Project: project, Context: id, Base: n.created.GetBase(), Lineage: append(slices.Clip(above.GetLineage()), id), Slug: above.GetSlug(),
			Share: id, ShareBase: n.created.GetBase(), Name: n.created.GetName(), AgentSource: cmp.Or(n.created.GetAgentSource(), above.GetAgentSource()),
		}
		n.scope.AncestorNames = above.GetAncestorNames()
		if above.GetName() != "" && !n.parent.created.GetHosted() {
			n.scope.AncestorNames = append(slices.Clip(above.GetAncestorNames()), above.GetName())
		}
		if auth.IsConfined(n.created.GetCreator()) {
			n.scope.Share, n.scope.ShareBase = cmp.Or(above.GetShare(), id), cmp.Or(above.GetShareBase(), n.created.GetBase())
		}
		n.project, n.expires = n.parent.project, n.parent.expires || n.created.GetIdleTtlMs() > 0
		return n, nil
	})
}

// Finish marks due work as done, and commits the work that is to follow it.
func (t *Tree) Finish(ctx context.Context, tenure *shard.Tenure, done *streamsv1.Due, next ...*streamsv1.Due) error {
	return t.write(ctx, tenure, done.GetNamespace(), &streamsv1.CommitRequest{Done: []*streamsv1.Due{done}, Due: next})
}

// write commits records and due work that belong to no one context of a project.
func (t *Tree) write(ctx context.Context, tenure *shard.Tenure, project string, commit *streamsv1.CommitRequest) error {
	commit.Namespace, commit.Path = project, JournalOf(project)
	_, err := t.Journal.Write(ctx, tenure, commit)
	return err
}

// Commit returns a commit of one event. Its source is the caller in ctx, or with none, the platform.
func Commit(ctx context.Context, eventType string, payload proto.Message) *streamsv1.CommitRequest {
	commit := &streamsv1.CommitRequest{Events: []*streamsv1.EventInput{processor.Event(eventType, payload)}}
	if caller := auth.From(ctx); caller.GetGrant() != nil {
		commit.Sources = []*streamsv1.Source{auth.Source(caller)}
	}
	return commit
}

// EssentialCommit is Commit for an event that removes, restricts or settles something. A full project can still write it.
func EssentialCommit(ctx context.Context, eventType string, payload proto.Message) *streamsv1.CommitRequest {
	commit := Commit(ctx, eventType, payload)
	commit.Essential = true
	return commit
}

// Locks is a fixed number of mutexes that keys share. Hold one at a time. The zero value is ready.
type Locks [64]sync.Mutex

// Lock locks a key's mutex, and returns the function that unlocks it.
func (l *Locks) Lock(key string) (unlock func()) {
	mu := &l[shard.Of(key)%len(l)]
	mu.Lock()
	return mu.Unlock
}
