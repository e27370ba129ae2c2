// Package telemetry sends traces where the standard OTEL_* variables say. Unless they name
// a place, it sends nothing and costs next to nothing.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/version"
)

// LastWait bounds how long an absent collector can delay the end of a program.
const LastWait = time.Second

// The exporters that [Exporter] names.
const (
	None       = "none"
	HTTP       = "http/protobuf"
	GRPC       = "grpc"
	Prometheus = "prometheus"
)

var (
	// calls says that gRPC calls are traced or measured.
	calls    atomic.Bool
	provider atomic.Pointer[sdktrace.TracerProvider]
)

// Exporter returns what the variables choose for a signal, TRACES or METRICS.
func Exporter(signal string) (string, error) {
	variable := "OTEL_" + signal + "_EXPORTER"
	hasEndpoint := os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") != ""
	switch chosen := strings.ToLower(os.Getenv(variable)); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), chosen == None, chosen == "" && !hasEndpoint:
		return None, nil
	case chosen == Prometheus && signal == "METRICS":
		return Prometheus, nil
	case chosen != "" && chosen != "otlp":
		return None, fmt.Errorf("%s=%.40q is not supported; use otlp or none, or prometheus for metrics", variable, chosen)
	}
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), HTTP)
	if protocol != HTTP && protocol != GRPC {
		return None, fmt.Errorf("the OTLP protocol %.40q is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to %s or %s", protocol, HTTP, GRPC)
	}
	return protocol, nil
}

// Describe returns what marks a program's data, and has its gRPC calls observed from now on.
func Describe(service string, logger *slog.Logger) *resource.Resource {
	calls.Store(true)
	otel.SetErrorHandler(quietly(logger))
	// A malformed variable leaves the rest.
	described, _ := resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version.Current)), resource.WithFromEnv())
	return described
}

// quietly logs one error an hour, so that an absent collector cannot fill a disk.
func quietly(logger *slog.Logger) otel.ErrorHandlerFunc {
	var lastHour atomic.Int64
	return func(err error) {
		if hour := time.Now().Unix() / 3600; lastHour.Swap(hour) != hour {
			logger.Warn("telemetry was not sent", "error", err)
		}
	}
}

// Start begins to trace, if the variables ask for it. A fault in them is logged: they may be meant for other programs.
func Start(service string, logger *slog.Logger) {
	kind, err := Exporter("TRACES")
	var exporter sdktrace.SpanExporter
	switch kind {
	case HTTP:
		exporter, err = otlptracehttp.New(context.Background())
	case GRPC:
		exporter, err = otlptracegrpc.New(context.Background())
	}
	if err != nil {
		logger.Warn("tracing is off", "error", err)
	} else if kind != None {
		provider.Store(sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(Describe(service, logger))))
		otel.SetTracerProvider(provider.Load())
		otel.SetTextMapPropagator(propagation.TraceContext{})
	}
}

// Flush sends the spans that have ended.
func Flush() {
	if p := provider.Load(); p != nil {
		ctx, cancel := context.WithTimeout(context.Background(), LastWait)
		defer cancel()
		_ = p.ForceFlush(ctx) // the error handler has heard of it
	}
}

// ForChild returns the variables that make another of our programs trace too, under its own name.
func ForChild() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return !strings.HasPrefix(entry, "OTEL_") || strings.HasPrefix(entry, "OTEL_SERVICE_NAME=")
	})
}

// ServerOption traces and measures a server's calls.
func ServerOption() grpc.ServerOption {
	if !calls.Load() {
		return grpc.EmptyServerOption{}
	}
	return grpc.StatsHandler(otelgrpc.NewServerHandler())
}

// DialOption carries a trace across a client's calls.
func DialOption() grpc.DialOption {
	if !calls.Load() {
		return grpc.EmptyDialOption{}
	}
	return grpc.WithStatsHandler(otelgrpc.NewClientHandler())
}
