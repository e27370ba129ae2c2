package audit

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/openshell/openshell/internal/ocsf"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// GetTrailStatus says how long the trail is, and how far each sink has got.
func (s *Service) GetTrailStatus(ctx context.Context, _ *auditv1.GetTrailStatusRequest) (*auditv1.TrailStatus, error) {
	current := &auditv1.TrailStatus{PublicKey: fmt.Sprintf("%x", s.key.Public()), Store: s.store, SettingsFile: s.settingsFile}
	current.StoreError, _ = s.storeError.Load().(string)
	for _, e := range s.exporters {
		current.Sinks = append(current.Sinks, e.report())
	}
	return current, storeFailure(ctx, s.db.Read(ctx, func(tx *sqlstore.Tx) error {
		return tx.Row(`SELECT (SELECT COALESCE(MAX(last_position), 0) FROM batches), (SELECT COALESCE(SUM(size), 0) FROM logs)`).Scan(&current.LastPosition, &current.Bytes)
	}))
}

type meters struct {
	events, gaps, rejections metric.Int64Counter
	observing                metric.Registration
}

// newMeters ignores errors: they are about names, and leave an instrument that does nothing.
func (s *Service) newMeters() (m meters) {
	meter := otel.Meter("openshell")
	m.events, _ = meter.Int64Counter("openshell.audit.events", metric.WithDescription("Events stored"))
	m.gaps, _ = meter.Int64Counter("openshell.audit.gaps", metric.WithDescription("Findings that events are missing"))
	m.rejections, _ = meter.Int64Counter("openshell.audit.sink.rejections", metric.WithDescription("Deliveries that a sink refused for good"))
	size, _ := meter.Int64ObservableGauge("openshell.audit.size", metric.WithUnit("By"), metric.WithDescription("What retention counts"))
	lag, _ := meter.Int64ObservableGauge("openshell.audit.sink.lag", metric.WithDescription("Records that a sink has yet to get"))
	m.observing, _ = meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		current, err := s.GetTrailStatus(ctx, nil)
		if err != nil {
			return err
		}
		o.ObserveInt64(size, current.GetBytes())
		for _, sink := range current.GetSinks() {
			o.ObserveInt64(lag, current.GetLastPosition()-sink.GetPosition(), metric.WithAttributes(attribute.String("sink", sink.GetName())))
		}
		return nil
	}, size, lag)
	return m
}

var verdictNames = map[auditv1.Verdict]string{
	auditv1.Verdict_VERDICT_ALLOWED: "allowed", auditv1.Verdict_VERDICT_DENIED: "denied", auditv1.Verdict_VERDICT_AUDITED: "audited",
}

func (m meters) count(events []*auditv1.Event) {
	counts, gaps := map[[2]string]int64{}, int64(0)
	for _, event := range events {
		if counts[[2]string{ocsf.Classes[ocsf.ClassOf(event)].Short, verdictNames[ocsf.VerdictOf(event)]}]++; strings.HasPrefix(event.GetFinding().GetType(), "openshell.audit.") {
			gaps++
		}
	}
	m.gaps.Add(context.Background(), gaps)
	for labels, n := range counts {
		m.events.Add(context.Background(), n, metric.WithAttributes(attribute.String("class", labels[0]), attribute.String("verdict", labels[1])))
	}
}

func (m meters) reject(ctx context.Context, sink string) {
	m.rejections.Add(ctx, 1, metric.WithAttributes(attribute.String("sink", sink)))
}

func (m meters) stop() {
	if m.observing != nil {
		_ = m.observing.Unregister()
	}
}
