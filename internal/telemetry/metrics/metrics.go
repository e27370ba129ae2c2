// Package metrics starts all of a service's telemetry. It is apart from package telemetry, so that a supervisor links only traces.
package metrics

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/openshell/openshell/internal/telemetry"
)

const scrapeTimeout = 30 * time.Second

// Start begins traces and metrics, as far as the OTEL_* variables ask for them. Calling stop sends what is left.
func Start(service string, logger *slog.Logger) (stop func()) {
	telemetry.Start(service, logger)
	reader, err := newReader()
	if err != nil {
		logger.Warn("metrics are off", "error", err)
	}
	if err != nil || reader == nil {
		return telemetry.Flush
	}
	provider := metric.NewMeterProvider(metric.WithReader(reader), metric.WithResource(telemetry.Describe(service, logger)))
	otel.SetMeterProvider(provider)
	return func() {
		telemetry.Flush()
		ctx, cancel := context.WithTimeout(context.Background(), telemetry.LastWait)
		defer cancel()
		_ = provider.Shutdown(ctx) // nobody is left to tell
	}
}

func newReader() (metric.Reader, error) {
	kind, err := telemetry.Exporter("METRICS")
	var exporter metric.Exporter
	switch kind {
	case telemetry.Prometheus:
		return servePrometheus()
	case telemetry.HTTP:
		exporter, err = otlpmetrichttp.New(context.Background())
	case telemetry.GRPC:
		exporter, err = otlpmetricgrpc.New(context.Background())
	}
	if err != nil || kind == telemetry.None {
		return nil, err
	}
	return metric.NewPeriodicReader(exporter), nil
}

func servePrometheus() (metric.Reader, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(
		cmp.Or(os.Getenv("OTEL_EXPORTER_PROMETHEUS_HOST"), "localhost"), cmp.Or(os.Getenv("OTEL_EXPORTER_PROMETHEUS_PORT"), "9464")))
	if err != nil {
		return nil, fmt.Errorf("%w; give each service its own OTEL_EXPORTER_PROMETHEUS_PORT", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.Handler())
	server := &http.Server{Handler: routes, ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout}
	go server.Serve(listener) //nolint:errcheck // it lasts as long as the process
	return prometheus.New()
}
