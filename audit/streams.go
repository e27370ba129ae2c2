package audit

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	"github.com/openshell/openshell/internal/ocsf"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// unseen drops the events that the stream has already delivered, and adds a finding for each gap.
func (s *Service) unseen(tx *sqlstore.Tx, delivery *auditv1.Delivery) (fresh []*auditv1.Event, err error) {
	stream := delivery.GetOrigin().GetStream()
	if stream == "" {
		return delivery.GetEvents(), nil
	}
	var last uint64
	var ended bool
	var seal []byte
	if err := unlessAbsent(tx.Row(`SELECT last_sequence, ended, seal FROM streams WHERE stream = $1`, stream).Scan(&last, &ended, &seal)); err != nil {
		return nil, err
	}
	if (last > 0 || ended) && !hmac.Equal(seal, s.sealStream(stream, last, ended)) {
		fresh, last, ended = append(fresh, gapFinding("openshell.audit.stream_altered", "The count of this sender's events was altered, so some may be stored twice", nil)), 0, false
		if events := delivery.GetEvents(); len(events) > 0 {
			last = events[0].GetSequence() - 1
		}
	}
	for _, event := range delivery.GetEvents() {
		next := event.GetSequence()
		if next > last+1 {
			fresh = append(fresh, gapFinding(ocsf.EventsDropped, fmt.Sprintf("%d events were dropped before they could be stored", next-last-1),
				map[string]uint64{"count": next - last - 1, "first_sequence": last + 1, "last_sequence": next - 1}))
		}
		if next > last {
			fresh, last, ended = append(fresh, event), next, ended || event.GetEndsStream()
		}
	}
	if delivery.GetSenderGone() && !ended && (last > 0 || !delivery.GetSenderUnconfirmed()) {
		fresh, ended = append(fresh, gapFinding(ocsf.UncleanEnd, "The supervisor ended abruptly, so its last events may be missing",
			map[string]uint64{"first_sequence": last + 1})), true
	}
	if len(fresh) == 0 {
		return nil, nil
	}
	return fresh, tx.Exec(`INSERT INTO streams (stream, last_sequence, ended, append_time, seal) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (stream)
		DO UPDATE SET last_sequence = excluded.last_sequence, ended = excluded.ended, append_time = excluded.append_time, seal = excluded.seal`,
		stream, int64(last), ended, time.Now().UnixNano(), s.sealStream(stream, last, ended))
}

func (s *Service) sealStream(stream string, last uint64, ended bool) []byte {
	mac := hmac.New(sha256.New, s.key.Seed())
	fmt.Fprintf(mac, "openshell audit stream 1 %x %d %t", stream, last, ended)
	return mac.Sum(nil)
}

func gapFinding(kind, title string, numbers map[string]uint64) *auditv1.Event {
	finding := &auditv1.Finding{Type: kind, Evidence: map[string]string{}}
	for key, n := range numbers {
		finding.Evidence[key] = strconv.FormatUint(n, 10)
	}
	return &auditv1.Event{Severity: auditv1.Severity_SEVERITY_HIGH, Message: title, Detail: &auditv1.Event_Finding{Finding: finding}}
}
