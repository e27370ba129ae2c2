package sink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/openshell/openshell/internal/ocsf"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	collectorPath            = "/services/collector"
	firstAckPoll, slowestAck = 50 * time.Millisecond, 5 * time.Second
)

// splunk speaks to an HTTP Event Collector. If the token has indexer acknowledgement, it waits for that.
type splunk struct {
	*web
	channel string
}

func openSplunk(c Config) (Sink, error) {
	if c.TokenFile == "" {
		return nil, errors.New("token_file is required")
	}
	w, err := newWeb(c, collectorPath+"/event")
	return splunk{w, uuid.NewString()}, err
}

func (s splunk) Send(ctx context.Context, events []*auditv1.Event) error {
	token, err := s.token()
	if err != nil {
		return err
	}
	var body []byte
	for _, event := range events {
		line, err := json.Marshal(struct {
			Time       float64         `json:"time"`
			Host       string          `json:"host,omitempty"`
			Source     string          `json:"source"`
			SourceType string          `json:"sourcetype"`
			Index      string          `json:"index,omitempty"`
			Event      json.RawMessage `json:"event"`
		}{float64(event.GetTime().AsTime().UnixMilli()) / 1000, event.GetOrigin().GetHostname(), "openshell", "openshell:ocsf", s.Index, ocsf.Marshal(event)})
		if err != nil {
			return err
		}
		body = append(append(body, line...), '\n')
	}
	header := http.Header{"Authorization": {"Splunk " + token}, "Content-Type": {"application/json"}, "X-Splunk-Request-Channel": {s.channel}}
	answer, err := s.post(ctx, s.address, header, body)
	if err != nil {
		return err
	}
	var receipt struct{ Code, AckID *int64 }
	if json.Unmarshal(answer, &receipt) != nil || receipt.Code == nil {
		return errors.New("the answer is not that of an HTTP Event Collector; check the url")
	} else if receipt.AckID == nil {
		return nil
	}
	return s.awaitIndexing(ctx, header, *receipt.AckID)
}

func (s splunk) awaitIndexing(ctx context.Context, header http.Header, id int64) error {
	to := *s.address
	prefix, _, _ := strings.Cut(to.Path, collectorPath)
	to.Path = prefix + collectorPath + "/ack"
	for delay := firstAckPoll; ; delay = min(2*delay, slowestAck) {
		select {
		case <-ctx.Done():
			return errors.New("the events were taken, but Splunk has not said that they are indexed")
		case <-time.After(delay):
		}
		answer, err := s.post(ctx, &to, header, fmt.Appendf(nil, `{"acks":[%d]}`, id))
		var state struct{ Acks map[string]bool }
		if err != nil || json.Unmarshal(answer, &state) == nil && state.Acks[strconv.FormatInt(id, 10)] {
			return err
		}
	}
}
