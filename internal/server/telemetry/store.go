package telemetry

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/itx/itx/internal/cluster/store"
)

// Store returns s, with its reads and commits counted.
func (t *Telemetry) Store(s store.Store) store.Store {
	add := promauto.With(t.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return add.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &counted{
		Store:    s,
		reads:    counter("itx_store_reads_total", "Lookups and scans of the store."),
		commits:  counter("itx_store_commits_total", "Commits to the store. Concurrent appends share one."),
		failures: counter("itx_store_commit_failures_total", "Commits that were refused or whose outcome was unknown."),
		seconds: add.NewHistogram(prometheus.HistogramOpts{
			Name: "itx_store_commit_duration_seconds", Help: "How long commits took, with their sync.", Buckets: durationBuckets(),
		}),
	}
}

type counted struct {
	store.Store
	reads, commits, failures prometheus.Counter
	seconds                  prometheus.Histogram
}

func (c *counted) Commit(ctx context.Context, batch *store.Batch) error {
	began := time.Now()
	err := c.Store.Commit(ctx, batch)
	c.seconds.Observe(time.Since(began).Seconds())
	c.commits.Inc()
	if err != nil && !errors.Is(err, store.ErrExists) {
		c.failures.Inc()
	}
	return err
}

func (c *counted) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	c.reads.Inc()
	return c.Store.Get(ctx, keys)
}

func (c *counted) Scan(ctx context.Context, r store.Range, visit func(key, value []byte) bool) error {
	c.reads.Inc()
	return c.Store.Scan(ctx, r, visit)
}
