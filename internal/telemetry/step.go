package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/openshell/openshell/internal/safetext"
)

const (
	carrierKey   = "traceparent"
	maxAttribute = 256
)

// Step begins a span under a stored W3C trace context, or a new trace if that is empty. It returns the span's own
// context, to be stored in turn: days may pass between a denial and its approval. Pairs are keys and values.
func Step(ctx context.Context, parent, name string, pairs ...string) (_ context.Context, own string, end func()) {
	p := provider.Load()
	if p == nil {
		return ctx, "", func() {}
	}
	var attributes []attribute.KeyValue
	for ; len(pairs) > 1; pairs = pairs[2:] {
		attributes = append(attributes, attribute.String(pairs[0], safetext.Line(safetext.Clip(pairs[1], maxAttribute))))
	}
	ctx = propagation.TraceContext{}.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), propagation.MapCarrier{carrierKey: parent})
	ctx, span := p.Tracer("openshell").Start(ctx, name, trace.WithAttributes(attributes...))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return ctx, carrier[carrierKey], func() { span.End() }
}

// Mark is a [Step] that takes no time.
func Mark(parent, name string, pairs ...string) (own string) {
	_, own, end := Step(context.Background(), parent, name, pairs...)
	end()
	return own
}
