package usage

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/itx/itx/internal/wire/errs"
)

// maxNames bounds the names in the metrics, since users choose them.
const maxNames = 500

// metrics has a histogram for each capability and outcome.
type metrics struct {
	seconds *prometheus.HistogramVec
	series  sync.Map // seriesKey to prometheus.Observer
	names   atomic.Int64
}

type seriesKey struct {
	name string
	code errs.Code
}

func newMetrics() *metrics {
	return &metrics{seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "itx_capability_call_seconds", Help: "The calls that reached a capability, by the first segment of its path and by outcome.",
		Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 10, 60},
	}, []string{"capability", "code"})}
}

func (m *metrics) observe(key seriesKey, isDefault bool, took time.Duration) {
	series, ok := m.series.Load(key)
	if !ok {
		if !isDefault && (len(key.name) > maxNameBytes || m.names.Add(1) > maxNames) {
			key.name = "other"
		}
		series = m.seconds.WithLabelValues(key.name, string(cmp.Or(key.code, "OK")))
		m.series.Store(key, series)
	}
	series.(prometheus.Observer).Observe(took.Seconds())
}
