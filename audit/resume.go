package audit

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// ownOrigin is that of the events which the service itself makes.
func ownOrigin() *auditv1.Origin {
	hostname, _ := os.Hostname() // an event can do without
	return &auditv1.Origin{Workspace: "-", Source: auditv1.Source_SOURCE_GATEWAY, Hostname: hostname}
}

// resume takes up where the last process ended, and records what has changed since. If nothing has, it writes nothing, so a full disk can be read.
func (s *Service) resume(ctx context.Context) error {
	var news []*auditv1.Event
	var end int64
	described := s.describe()
	err := s.db.Read(ctx, func(tx *sqlstore.Tx) error {
		last, err := head(tx)
		if end = last.Last; !last.IsTrimmed() && last.Log != checkpointLog {
			nudge(s.unsealed)
		}
		for _, e := range s.exporters {
			err = cmp.Or(err, e.resume(tx, end))
		}
		var exported int64
		before := defaults.describe()
		err = cmp.Or(err, tx.Row(`SELECT COALESCE(MAX(last_position), 0) FROM sinks`).Scan(&exported), unlessAbsent(tx.Row(`SELECT description FROM settings`).Scan(&before)))
		if exported > end {
			news = append(news, gapFinding("openshell.audit.trail_cut", "Records that a sink has had are gone: the trail was cut",
				map[string]uint64{"first_record": uint64(end + 1), "last_record": uint64(exported)}))
		}
		if end > 0 && !last.IsSigned(s.key) {
			news = append(news, gapFinding("openshell.audit.key_changed", "The last record is not signed by the present key: the key was replaced, or the record changed",
				map[string]uint64{"last_record": uint64(end)}))
		}
		if before != described {
			news = append(news, &auditv1.Event{
				Severity: auditv1.Severity_SEVERITY_INFO, Message: "the audit settings changed",
				Detail: &auditv1.Event_Config{Config: &auditv1.Config{State: "AUDIT_SETTINGS", Changes: []string{"before: " + before, "now: " + described}}},
			})
		}
		return err
	})
	if err != nil || len(news) == 0 {
		return err
	}
	err = s.writeSynced(ctx, func(tx *sqlstore.Tx) error {
		// The setting is the gateway's, so go by whether the files have had events.
		origin := ownOrigin()
		return cmp.Or(tx.Row(`SELECT COUNT(*) > 0 FROM sinks WHERE name = $1`, filesSink).Scan(&origin.ToFiles),
			tx.Exec(`UPDATE sinks SET last_position = $1 WHERE last_position > $1`, end), tx.Exec(`DELETE FROM settings`),
			tx.Exec(`INSERT INTO settings (description) VALUES ($1)`, described), s.appendByLog(tx, origin, news))
	})
	if err != nil {
		return fmt.Errorf("cannot record %q: %w; if audit.yaml was changed, undo that to start without a write", news[0].GetMessage(), err)
	}
	return nil
}
