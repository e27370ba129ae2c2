package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	collector "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	resource "go.opentelemetry.io/proto/otlp/resource/v1"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/ocsf"
	"github.com/openshell/openshell/internal/version"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// otlp speaks OTLP/HTTP with protobuf. A log record's body is the OCSF object, as text.
type otlp struct{ *web }

func openOTLP(c Config) (Sink, error) {
	if c.TokenHeader != "" && (c.TokenFile == "" || !httpguts.ValidHeaderFieldName(c.TokenHeader)) {
		return nil, errors.New("token_header must be the name of a header, and needs token_file")
	}
	w, err := newWeb(c, "/v1/logs")
	return otlp{w}, err
}

var otlpSeverities = map[auditv1.Severity]logs.SeverityNumber{
	auditv1.Severity_SEVERITY_INFO: logs.SeverityNumber_SEVERITY_NUMBER_INFO, auditv1.Severity_SEVERITY_LOW: logs.SeverityNumber_SEVERITY_NUMBER_INFO3,
	auditv1.Severity_SEVERITY_MEDIUM: logs.SeverityNumber_SEVERITY_NUMBER_WARN, auditv1.Severity_SEVERITY_HIGH: logs.SeverityNumber_SEVERITY_NUMBER_ERROR,
	auditv1.Severity_SEVERITY_CRITICAL: logs.SeverityNumber_SEVERITY_NUMBER_ERROR3, auditv1.Severity_SEVERITY_FATAL: logs.SeverityNumber_SEVERITY_NUMBER_FATAL,
}

func text(value string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}}
}

func (o otlp) Send(ctx context.Context, events []*auditv1.Event) error {
	scope := &logs.ScopeLogs{Scope: &common.InstrumentationScope{Name: "openshell.audit", Version: version.Current}}
	for _, event := range events {
		scope.LogRecords = append(scope.LogRecords, &logs.LogRecord{
			TimeUnixNano: uint64(max(event.GetTime().AsTime().UnixNano(), 0)), ObservedTimeUnixNano: uint64(event.GetRecord().GetStoreTime().AsTime().UnixNano()),
			SeverityNumber: otlpSeverities[event.GetSeverity()], EventName: "openshell." + ocsf.Classes[ocsf.ClassOf(event)].Short,
			Body: text(string(ocsf.Marshal(event))), Attributes: []*common.KeyValue{{Key: "log.record.uid", Value: text(event.GetRecord().GetUid())}},
		})
	}
	body, err := proto.Marshal(&collector.ExportLogsServiceRequest{ResourceLogs: []*logs.ResourceLogs{{
		Resource: &resource.Resource{Attributes: []*common.KeyValue{{Key: "service.name", Value: text("openshell")}}}, ScopeLogs: []*logs.ScopeLogs{scope},
	}}})
	token, tokenErr := o.token()
	if err := errors.Join(err, tokenErr); err != nil {
		return err
	}
	header := http.Header{"Content-Type": {"application/x-protobuf"}}
	if o.TokenHeader != "" {
		header.Set(o.TokenHeader, token)
	} else if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	answer, err := o.post(ctx, o.address, header, body)
	if err != nil {
		return err
	}
	var response collector.ExportLogsServiceResponse
	if proto.Unmarshal(answer, &response) != nil && string(bytes.TrimSpace(answer)) != "{}" {
		return errors.New("the answer is not OTLP; check the url")
	}
	if n := response.GetPartialSuccess().GetRejectedLogRecords(); n > 0 {
		return fmt.Errorf("%w, %d of %d; its own log says why", ErrRejected, n, len(events))
	}
	return nil
}
