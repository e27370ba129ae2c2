package gateway

import (
	"strings"
	"testing"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func TestSupervisorKilledBeforeItIsReadyLeavesAFindingOnlyIfItRan(t *testing.T) {
	for name, c := range map[string]struct{ interrupted, ran bool }{
		"ran": {ran: true}, "never ran": {}, "ran, and the gateway died too": {true, true}, "never ran, and the gateway died too": {interrupted: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.driver.follow(script{away: true, hangStart: c.interrupted})
			s := w.driver.supervisor(w.create("lab", nil, "").GetUid())
			if c.ran {
				s.note(&auditv1.Event{Message: "first words"})
				conn := s.dialGateway(s.request.GetSupervisor().GetGatewayAddress())
				defer conn.Close()
				if !s.flush(sessionv1.NewSessionServiceClient(conn)) {
					t.Fatal("the event was not stored")
				}
			}
			if c.interrupted {
				w.down()
			}
			w.driver.do(func() { w.driver.end(s.uid(), "killed") })
			if c.interrupted {
				w.driver.follow(script{away: true})
				w.up()
				w.driver.await(func() bool { return w.driver.starts == 2 })
			} else {
				w.reaches("lab", inError)
			}
			w.remove("lab")
			w.driver.do(func() { w.driver.end(s.uid(), "killed") })
			w.vanishes("lab")
			labels, _ := w.events("lab", s.uid())
			w.want(strings.Contains(strings.Join(labels, " "), "ended abruptly"), c.ran)
		})
	}
}
