// Package spending keeps what each context has spent on models, and holds requests to the budgets that cover them.
// A request reserves the most that it can cost before it is sent, so requests that are made at once pass no budget.
package spending

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// DefaultWindow is the window of the budget that every confined root has.
	DefaultWindow = 24 * time.Hour
	// LedgerPath is the stream that has each use of a model in a project. Accounts are records beside it.
	LedgerPath = "/itx/ai"
	// maxIdle is how many projects' books stay in memory with nothing using them.
	maxIdle = 1000
)

func keyOf(context string) string { return streampath.Record(LedgerPath, "account/"+context) }

// Books has the accounts of the projects that this replica holds.
type Books struct {
	shards        *shard.Holder
	journal       processor.Journal
	defaultTokens int64
	cache         *resident.Cache[shard.Key, book]
}

// New returns the books of a holder's shards. A confined root with no budget of its own may use defaultTokens in each [DefaultWindow].
func New(shards *shard.Holder, journal processor.Journal, defaultTokens int64) *Books {
	return &Books{shards: shards, journal: journal, defaultTokens: defaultTokens, cache: resident.NewCache[shard.Key, book](maxIdle)}
}

// A book is a project's accounts, for one tenure.
type book struct {
	project       string
	tenure        *shard.Tenure
	journal       processor.Journal
	defaultTokens int64
	// released rings when a request ends or a budget changes.
	released wait.Bell
	// saving orders the writes.
	saving sync.Mutex

	mu       sync.Mutex
	accounts map[string]account
	// unsaved has the contexts whose records are out of date.
	unsaved map[string]bool
	// capped has the tokens that requests in flight have reserved under each [Cap].
	capped map[string]int64
}

func (s *Books) load(ctx context.Context, project string) (*book, error) {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.cache.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*book, error) {
		b := &book{
			project: project, tenure: tenure, journal: s.journal, defaultTokens: s.defaultTokens,
			accounts: map[string]account{}, unsaved: map[string]bool{}, capped: map[string]int64{},
		}
		return b, b.read(ctx)
	})
}

func (b *book) read(ctx context.Context) error {
	for record, err := range (bulk.Reader{Journal: b.journal, Namespace: b.project}).Scan(ctx, keyOf("")) {
		if err != nil {
			return err
		}
		a := account{new(agentsv1.Account)}
		if err := proto.Unmarshal(record.GetValue(), a.Account); err != nil {
			return err
		}
		b.accounts[a.context()] = a
		if lost := costOf(a.GetReserved()); lost.tokens > 0 { // No one knows what these requests cost.
			a.spend(lost, time.Now())
			a.Reserved, b.unsaved[a.context()] = nil, true
		}
	}
	return nil
}

// open returns the account of the last context of a lineage, which may be new. The caller holds the mutex.
func (b *book) open(lineage []string) account {
	id := lineage[len(lineage)-1]
	if b.accounts[id].Account == nil {
		b.accounts[id] = account{&agentsv1.Account{Lineage: lineage}}
	}
	return b.accounts[id]
}

// save returns once all changes so far are synced. Concurrent calls share a commit.
func (b *book) save(ctx context.Context) error {
	b.saving.Lock()
	defer b.saving.Unlock()
	commit := &streamsv1.CommitRequest{Namespace: b.project, Path: LedgerPath, Essential: true}
	b.mu.Lock()
	changed := b.unsaved
	b.unsaved = map[string]bool{}
	for id := range changed {
		if a, ok := b.accounts[id]; ok {
			commit.Records = append(commit.Records, processor.Record(keyOf(id), a.Account))
		} else {
			commit.DeleteRecords = append(commit.DeleteRecords, keyOf(id))
		}
	}
	b.mu.Unlock()
	if len(changed) == 0 {
		return b.tenure.Check()
	}
	_, err := b.journal.Write(ctx, b.tenure, commit)
	if err != nil {
		b.mu.Lock()
		maps.Copy(b.unsaved, changed)
		b.mu.Unlock()
	}
	return err
}

// with calls use with a project's book, which does not change meanwhile, and then saves what use marked as unsaved.
func (s *Books) with(ctx context.Context, project string, use func(*book)) error {
	b, err := s.load(ctx, project)
	if err != nil {
		return err
	}
	b.mu.Lock()
	use(b)
	b.mu.Unlock()
	return b.save(ctx)
}

// Set gives a context a budget, or for nil removes the one that it has. It returns the budget that then applies, and
// the agents that the old one had paused.
func (s *Books) Set(ctx context.Context, at *itxv1.Scope, limits *agentsv1.Budget) (applies *agentsv1.Budget, paused []string, _ error) {
	return s.Replace(ctx, at, limits, nil)
}

// Replace is [Books.Set], but a CONFLICT unless the context has the expected limits, or expected is nil.
func (s *Books) Replace(ctx context.Context, at *itxv1.Scope, limits, expected *agentsv1.Budget) (applies *agentsv1.Budget, paused []string, conflict error) {
	err := s.with(ctx, at.GetProject(), func(b *book) {
		a := b.open(at.GetLineage())
		if expected != nil && !sameLimits(a.GetBudget(), expected) && !sameLimits(a.GetBudget(), limits) {
			conflict = errs.Conflict.Errorf("someone has set or removed the context's budget meanwhile, so nothing was saved; read it again")
			return
		}
		paused, a.Paused, a.Budget, b.unsaved[a.context()] = a.GetPaused(), nil, limits, true
		applies = a.budget(b.defaultTokens, time.Now())
		b.released.Ring()
	})
	return applies, paused, cmp.Or(err, conflict)
}

func sameLimits(a, b *agentsv1.Budget) bool {
	return a.GetTokens() == b.GetTokens() && a.GetUsd() == b.GetUsd() && a.GetWindowMs() == b.GetWindowMs()
}

// NotePaused records that a context's budget has paused an agent, for [Books.Set] to return.
func (s *Books) NotePaused(ctx context.Context, project, context, agent string) error {
	const most = 1000 // Any others go on at their next message, or when the window has passed.
	return s.with(ctx, project, func(b *book) {
		if a, ok := b.accounts[context]; ok && !slices.Contains(a.GetPaused(), agent) {
			a.Paused, b.unsaved[context] = append(a.GetPaused()[max(len(a.GetPaused())-most, 0):], agent), true
		}
	})
}

// List returns the budgets at and below a context, in no order.
func (s *Books) List(ctx context.Context, at *itxv1.Scope) (budgets []*agentsv1.Budget, _ error) {
	err := s.with(ctx, at.GetProject(), func(b *book) {
		for _, a := range b.accounts {
			if !slices.Contains(a.GetLineage(), at.GetContext()) {
				continue
			}
			if applies := a.budget(b.defaultTokens, time.Now()); applies != nil {
				budgets = append(budgets, applies)
			}
		}
	})
	return budgets, err
}

// Total returns what a context and its descendants have ever spent.
func (s *Books) Total(ctx context.Context, at *itxv1.Scope) (total *agentsv1.Cost, _ error) {
	err := s.with(ctx, at.GetProject(), func(b *book) { total = costOf(b.accounts[at.GetContext()].GetTotal()).proto() })
	return total, err
}

// Forget removes the accounts of deleted contexts, and unless keepHistory is set, their entries in the ledger. What
// they spent still counts for the contexts above.
func (s *Books) Forget(ctx context.Context, project string, contexts []string, keepHistory bool) error {
	err := s.with(ctx, project, func(b *book) {
		for _, id := range contexts {
			if _, ok := b.accounts[id]; ok {
				delete(b.accounts, id)
				b.unsaved[id] = true
			}
		}
	})
	if err != nil || keepHistory || len(contexts) == 0 {
		return err
	}
	_, err = s.journal.Erase(ctx, &streamsv1.EraseRequest{Namespace: project, Path: LedgerPath, Field: "context", Values: contexts})
	return err
}

// EraseLedger erases the entries of a project's ledger from before a time. The accounts keep their totals.
func (s *Books) EraseLedger(ctx context.Context, project string, before *timestamppb.Timestamp) error {
	_, err := s.journal.Erase(ctx, &streamsv1.EraseRequest{Namespace: project, Path: LedgerPath, BeforeTime: before, DeliveredOnly: true})
	return err
}
