package spending_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/spending"
	"github.com/itx/itx/services/streams/streamstest"
)

func scope(lineage ...string) *itxv1.Scope {
	return &itxv1.Scope{Project: agenttest.Project, Context: lineage[len(lineage)-1], Lineage: lineage}
}

func confined(root string, lineage ...string) spending.Payer {
	return spending.Payer{Contexts: []*itxv1.Scope{scope(lineage...)}, Roots: []string{root}}
}

var small = spending.Quote{Bytes: 3000, Tokens: 1000, Window: 128_000}

func open(t *testing.T, node *streamstest.Node, defaultTokens int64) (*spending.Books, func()) {
	replica := agenttest.Start(t, node)
	return spending.New(replica.Shards, replica.Journal, defaultTokens), replica.Stop
}

func TestRequestsAtOnceNeverPassABudget(t *testing.T) {
	price := &spending.Price{Input: 1000, Output: 1000, CacheRead: 1000, CacheWrite: 1000}
	for name, limits := range map[string]*agentsv1.Budget{"default": nil, "tokens": {Tokens: new(int64(20_000)), WindowMs: 1 << 30}, "usd": {Usd: new(20.0), WindowMs: 1 << 30}} {
		for _, maxTokens := range []int32{0, 100} {
			synctest.Test(t, func(t *testing.T) {
				books, _ := open(t, streamstest.Start(t), 20_000)
				_, _, err := books.Set(t.Context(), scope("p", "a"), limits)
				require.NoError(t, err)
				var all sync.WaitGroup
				for i := range 100 {
					all.Go(func() {
						quote := small
						quote.MaxTokens, quote.Price = maxTokens, price
						hold, err := books.Reserve(t.Context(), confined("a", "p", "a", fmt.Sprint("child", i)), quote)
						if err != nil {
							assert.Equal(t, spending.Reason, errs.ReasonOf(err))
							return
						}
						time.Sleep(time.Second)
						usage := &agentsv1.Usage{InputTokens: 1000, OutputTokens: int64(min(hold.MaxTokens, 3000))}
						usage.Usd = price.Of(usage)
						assert.NoError(t, hold.Settle(t.Context(), usage))
					})
				}
				all.Wait()
				total, err := books.Total(t.Context(), scope("p"))
				require.NoError(t, err)
				assert.LessOrEqual(t, total.GetTokens(), int64(20_000), name)
				assert.Greater(t, total.GetTokens(), int64(17_000), "%s: a request that only had to wait was refused", name)
				assert.InDelta(t, float64(total.GetTokens())/1000, total.GetUsd(), 1e-6)
			})
		}
	}
}

func TestALargeBudgetNeitherBoundsNorQueuesRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		books, _ := open(t, streamstest.Start(t), 10_000_000)
		for i := range 200 {
			hold, err := books.Reserve(t.Context(), confined("a", "p", "a"), small)
			require.NoError(t, err)
			require.True(t, i > 30 || hold.MaxTokens == 0)
		}
	})
}

func TestWhatWasReservedAtACrashCountsUntilItLeavesTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := streamstest.Start(t)
		books, stop := open(t, node, 5000)
		_, err := books.Reserve(t.Context(), confined("a", "p", "a"), small)
		require.NoError(t, err)
		stop()

		books, _ = open(t, node, 5000)
		_, err = books.Reserve(t.Context(), confined("a", "p", "a"), small)
		require.ErrorContains(t, err, "5000 tokens")
		_, err = books.Reserve(t.Context(), confined("b", "p", "b"), small)
		require.NoError(t, err, "another root has a budget of its own")
		_, _, err = books.Set(t.Context(), scope("p", "a"), &agentsv1.Budget{Tokens: new(int64(5000)), WindowMs: 1000})
		require.NoError(t, err)
		time.Sleep(time.Second)
		_, err = books.Reserve(t.Context(), confined("a", "p", "a"), small)
		require.NoError(t, err)
	})
}

func TestABudgetOnlyInDollarsRefusesAModelWithNoPrice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		books, _ := open(t, streamstest.Start(t), 5000)
		_, _, err := books.Set(t.Context(), scope("p"), &agentsv1.Budget{Usd: new(1.0), WindowMs: 1000})
		require.NoError(t, err)
		_, err = books.Reserve(t.Context(), spending.Payer{Contexts: []*itxv1.Scope{scope("p")}}, small)
		assert.ErrorContains(t, err, "--ai-price")
	})
}

func TestCachedTokensHaveTheirOwnPrices(t *testing.T) {
	price := &spending.Price{Input: 3, Output: 15, CacheRead: 0.3, CacheWrite: 3.75}
	assert.InDelta(t, 3+15+0.6+3.75, price.Of(&agentsv1.Usage{InputTokens: 4e6, CachedTokens: 2e6, CacheWriteTokens: 1e6, OutputTokens: 1e6}), 1e-9)
}
