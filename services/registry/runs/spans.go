package runs

import (
	"cmp"
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	oteltrace "go.opentelemetry.io/otel/trace"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
)

// A span has ids, paths and the codes of errors, and never a value.

func startRunSpan(ctx context.Context, tracer oteltrace.Tracer, record *registryv1.RunRecord) (context.Context, oteltrace.Span) {
	return tracer.Start(ctx, "itx.run", oteltrace.WithAttributes(
		attribute.String("itx.run.id", record.GetId()), attribute.Int("itx.run.epoch", int(record.GetEpoch())),
		attribute.String("itx.project", ledger.ProjectOf(record)), attribute.String("itx.context", ledger.ContextOf(record)),
	))
}

// endRunSpan ends the span of one VM. end is nil if the run goes on in another.
func endRunSpan(span oteltrace.Span, end *registryv1.ScriptRunSettled) {
	span.SetAttributes(attribute.String("itx.run.state", cmp.Or(end.GetState(), ledger.Waiting)))
	var err error
	if end.GetError() != "" {
		err = errs.Parse(end.GetError())
	}
	endSpan(span, err)
}

func startCallSpan(ctx context.Context, tracer oteltrace.Tracer, made sandbox.Call) (context.Context, oteltrace.Span) {
	return tracer.Start(ctx, "itx.call", oteltrace.WithAttributes(
		attribute.String("itx.call.path", naming.Clip(strings.Join(made.Path, "."), 256)), attribute.Int("itx.call.number", made.Number),
	))
}

func endSpan(span oteltrace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, string(errs.From(err).Code))
	}
	span.End()
}
