package audit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/audit/internal/sink"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// filesSink is the one that the setting ocsf_json_enabled feeds.
	filesSink = "files"
	// A delivery has at most this many events, or about a megabyte, and fewer if the sink asks.
	maxExportEvents = 512
	// exportGather lets a batch build up.
	exportGather             = 100 * time.Millisecond
	firstRetry, slowestRetry = 250 * time.Millisecond, 30 * time.Second
	deliveryTimeout          = 2 * time.Minute
	maxErrorBytes            = 512
)

// An exporter feeds one sink, at that sink's own pace.
type exporter struct {
	sink.Sink
	batchEvents int

	mu     sync.Mutex
	status *auditv1.SinkStatus
}

func newExporters(configs []sink.Config, folder string) (exporters []*exporter, err error) {
	writers := map[string]string{}
	for _, config := range append([]sink.Config{{Name: filesSink, Type: sink.File, Folder: folder}}, configs...) {
		opened, err := sink.Open(config)
		if folder := filepath.Clean(config.Folder); err == nil && config.Type == sink.File {
			if other := writers[folder]; other != "" {
				err = fmt.Errorf("sink %s writes to that folder too; give each its own", other)
			}
			writers[folder] = config.Name
		}
		if err != nil {
			return nil, fmt.Errorf("sink %s: %w", config.Name, err)
		}
		exporters = append(exporters, &exporter{Sink: opened, batchEvents: maxExportEvents, status: &auditv1.SinkStatus{Name: config.Name, Type: config.Type}})
	}
	return exporters, nil
}

// resume starts a new sink at the beginning of the trail.
func (e *exporter) resume(tx *sqlstore.Tx, end int64) error {
	err := tx.Row(`SELECT last_position FROM sinks WHERE name = $1`, e.status.GetName()).Scan(&e.status.Position)
	e.status.Position = min(e.status.GetPosition(), end)
	return unlessAbsent(err)
}

func (e *exporter) report() *auditv1.SinkStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	return proto.CloneOf(e.status)
}

func (e *exporter) reach(position int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status.Position = max(e.status.GetPosition(), position)
}

// export runs until ctx ends or, once the service is closing, until the sink has caught up or fails.
func (s *Service) export(ctx context.Context, e *exporter) {
	defer e.Close()
	changed, stop := s.db.Listen(appended)
	defer stop()
	r := &reader{search: newSearch("", "", nil), db: s.db, position: e.report().GetPosition()}
	if e.report().GetName() == filesSink {
		// It wants next to nothing, so what was trimmed is hardly ever its loss.
		r.conditions, r.quiet = [][]term{{toFiles}}, true
	}
	for last := false; ; {
		var events []*auditv1.Event
		var atEnd bool
		delivered := s.persist(ctx, e, func() (err error) {
			if events, atEnd, err = r.page(ctx); errors.Is(err, errDamaged) {
				events, err = []*auditv1.Event{notice(time.Now(), err.Error())}, nil
			}
			return err
		})
		for delivered && len(events) > 0 {
			delivered = s.persist(ctx, e, func() error {
				n, err := s.deliver(ctx, e, events)
				events = events[n:]
				return err
			})
		}
		if !delivered {
			return
		}
		if e.reach(r.position); !atEnd {
			continue
		} else if last {
			return
		}
		select {
		case <-changed:
			last = !s.pause(exportGather)
		case <-s.closing:
			last = true
		}
	}
}

// deliver sends the first events, and returns how many it is done with.
func (s *Service) deliver(ctx context.Context, e *exporter, events []*auditv1.Event) (int, error) {
	events = events[:min(len(events), e.batchEvents)]
	sending, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	switch err := e.Send(sending, events); {
	case errors.Is(err, sink.ErrTooLarge) && len(events) > 1:
		e.batchEvents = len(events) / 2
		return 0, nil
	case errors.Is(err, sink.ErrRejected), errors.Is(err, sink.ErrTooLarge):
		// Sending these again would only hold up all that follow.
		s.noteRejection(ctx, e, events, err)
		e.batchEvents = maxExportEvents
	case err != nil:
		return 0, err
	}
	e.reach(events[len(events)-1].GetRecord().GetPosition())
	// If this fails, the next start sends some events again.
	_ = s.write(context.WithoutCancel(ctx), func(tx *sqlstore.Tx) error {
		at := e.report()
		return tx.Exec(`INSERT INTO sinks (name, last_position) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET last_position = excluded.last_position`, at.GetName(), at.GetPosition())
	})
	return len(events), nil
}

// noteRejection does not add to the trail, where the same sink might reject it in turn for ever.
func (s *Service) noteRejection(ctx context.Context, e *exporter, events []*auditv1.Event, cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.status.Rejection = safetext.Clip(fmt.Sprintf("records %d to %d: %v", events[0].GetRecord().GetPosition(), events[len(events)-1].GetRecord().GetPosition(), cause), maxErrorBytes)
	s.logger.Error("a sink has refused events for good", "sink", e.status.GetName(), "cause", e.status.GetRejection())
	s.meters.reject(ctx, e.status.GetName())
}

// persist repeats an attempt until it succeeds, and reports false if the service closed first.
func (s *Service) persist(ctx context.Context, e *exporter, attempt func() error) bool {
	for delay := firstRetry; ; delay = min(2*delay, slowestRetry) {
		err := attempt()
		if ctx.Err() != nil {
			return false
		}
		if s.noteHealth(e, err); err == nil {
			return true
		}
		if !s.pause(max(delay/2+rand.N(delay/2), min(sink.RetryAfter(err), deliveryTimeout))) {
			return false
		}
	}
}

func (s *Service) noteHealth(e *exporter, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.status.Error, e.status.FailingSince = "", nil
		return
	}
	if e.status.Error = safetext.Clip(err.Error(), maxErrorBytes); e.status.GetFailingSince() == nil {
		e.status.FailingSince = timestamppb.Now()
		s.logger.Warn("a sink is failing, and will catch up", "sink", e.status.GetName(), "error", e.status.GetError())
	}
}

// pause reports false if the service is closing.
func (s *Service) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.closing:
		return false
	}
}
