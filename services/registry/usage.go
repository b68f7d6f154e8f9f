package registry

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	usagePath        = "/itx/usage"
	capabilityCalled = hostEvents + "capability-called"
	// maxMetered bounds the names in the metrics. Users choose them.
	maxMetered = 500
)

// A meter counts the calls of each capability.
type meter struct {
	seconds *prometheus.HistogramVec
	series  sync.Map // meterKey to prometheus.Observer
	count   atomic.Int64
	ledger  ledger
}

type meterKey struct {
	name string
	code errs.Code
}

func newMeter(registerer prometheus.Registerer) (*meter, error) {
	m := &meter{seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "itx_capability_call_seconds", Help: "The calls that reached a capability, by the first segment of its path and by outcome.",
		Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 10, 60},
	}, []string{"capability", "code"})}
	return m, registerer.Register(m.seconds)
}

func (m *meter) add(key meterKey, builtIn bool, took time.Duration) {
	series, ok := m.series.Load(key)
	if !ok {
		if !builtIn && (len(key.name) > 64 || m.count.Add(1) > maxMetered) {
			key.name = "other"
		}
		series = m.seconds.WithLabelValues(key.name, string(cmp.Or(key.code, "OK")))
		m.series.Store(key, series)
	}
	series.(prometheus.Observer).Observe(took.Seconds())
}

// observe is the one hook that sees each call that reached a capability.
func (s *Service) observe(ctx context.Context, c *call, m match, took time.Duration, err error) {
	key := meterKey{name: c.path[0]}
	if m.length == 0 {
		key.name = parentVerb
	}
	if err != nil {
		key.code = errs.From(err).Code
	}
	s.meter.add(key, m.builtIn != nil, took)
	s.count(c.origin.project, key.name, took, err != nil)
	if !c.origin.settings().GetUsageEvents() {
		return
	}
	called := &registryv1.CapabilityCalled{Name: cmp.Or(dotted(c.path[:m.length]), parentVerb), Code: string(key.code), DurationUs: took.Microseconds()}
	called.Method = dotted(c.path[m.length:])
	commit := commitOf(ctx, capabilityCalled, called)
	commit.Namespace, commit.Path = c.origin.scope.GetProject(), usagePath
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTime)
	defer cancel()
	if _, err := s.journal.Commit(ctx, commit); err != nil {
		s.log.Warn("could not journal a usage event", "project", commit.GetNamespace(), "error", err)
	}
}
