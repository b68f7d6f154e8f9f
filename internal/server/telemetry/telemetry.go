// Package telemetry is a process's logs, metrics and traces. They hold names, codes, counts and times,
// and never a payload, a secret or the text of an error that a caller sees.
package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/itx/itx/internal/wire/errs"
)

// Telemetry measures one process.
type Telemetry struct {
	// Metrics is where the parts of the process register their own.
	Metrics *prometheus.Registry

	calls    *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	inFlight *prometheus.GaugeVec
	methods  sync.Map // a method's name to its *methodMetrics

	traces *sdktrace.TracerProvider // nil unless traces are exported
	tracer trace.Tracer
}

// methodMetrics are the series of one method, looked up once and not at each call.
type methodMetrics struct {
	succeeded prometheus.Counter
	seconds   prometheus.Observer
	inFlight  prometheus.Gauge
}

func durationBuckets() []float64 { return prometheus.ExponentialBuckets(0.0001, 4, 10) }

// New returns the telemetry of a process that runs some services. It exports traces if the standard
// OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is set.
func New(ctx context.Context, name, version string, log *slog.Logger) (*Telemetry, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGauge(prometheus.GaugeOpts{
		Name: "itx_build_info", Help: "The version of itx.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	t := &Telemetry{
		Metrics: registry,
		calls: add.NewCounterVec(prometheus.CounterOpts{
			Name: "itx_rpc_calls_total", Help: "Calls that this process has served, from any door.",
		}, []string{"method", "code"}),
		seconds: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "itx_rpc_duration_seconds", Help: "How long calls took.", Buckets: durationBuckets(),
		}, []string{"method"}),
		inFlight: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "itx_rpc_in_flight", Help: "Calls under way, tails and sessions included.",
		}, []string{"method"}),
	}
	return t, t.exportTraces(ctx, name, version, log)
}

// Handler serves the metrics.
func (t *Telemetry) Handler() http.Handler {
	return promhttp.HandlerFor(t.Metrics, promhttp.HandlerOpts{})
}

// Observe is an rpc.Observer.
func (t *Telemetry) Observe(ctx context.Context, method string) (context.Context, func(error)) {
	m, began := t.metricsOf(method), time.Now()
	m.inFlight.Inc()
	var span trace.Span
	if t.tracer != nil {
		ctx, span = t.startSpan(ctx, method)
	}
	return ctx, func(err error) {
		m.inFlight.Dec()
		m.seconds.Observe(time.Since(began).Seconds())
		if err == nil {
			m.succeeded.Inc()
		} else {
			t.calls.WithLabelValues(method, string(errs.From(err).Code)).Inc()
		}
		if span != nil {
			endSpan(span, err)
		}
	}
}

func (t *Telemetry) metricsOf(method string) *methodMetrics {
	known, ok := t.methods.Load(method)
	if !ok {
		known, _ = t.methods.LoadOrStore(method, &methodMetrics{
			succeeded: t.calls.WithLabelValues(method, "OK"),
			seconds:   t.seconds.WithLabelValues(method),
			inFlight:  t.inFlight.WithLabelValues(method),
		})
	}
	return known.(*methodMetrics)
}

// WatchShards reports how many of a service's shards the process holds.
func (t *Telemetry) WatchShards(service string, held func() int) {
	promauto.With(t.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "itx_shards_held", Help: "Shards that this replica holds, of 256.", ConstLabels: prometheus.Labels{"service": service},
	}, func() float64 { return float64(held()) })
}

// NewLog returns a logger. The level is "debug", "info", "warn" or "error", and the format is "text" or "json".
func NewLog(w io.Writer, level, format string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("the log level must be debug, info, warn or error, not %q", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("the log format must be text or json, not %q", format)
}
