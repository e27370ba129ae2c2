package drafts

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func denial(host string, port int) proposal.Denial {
	return proposal.Denial{Cause: policy.CauseNoRule, Binary: "/bin/x", Host: host, Port: uint16(port)}
}

// ship returns what a gateway that fails at first gets of the denials.
func ship(t *testing.T, failures int, denials ...proposal.Denial) (got []*sessionv1.Draft) {
	synctest.Test(t, func(t *testing.T) {
		tray := NewTray()
		tray.SetPolicy(policy.Default())
		for _, d := range denials {
			tray.Add(d)
		}
		go tray.Ship(t.Context(), func(_ context.Context, drafts []*sessionv1.Draft) error {
			if failures--; failures >= 0 {
				return errors.New("away")
			}
			got = append(got, drafts...)
			return nil
		})
		if err := tray.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
	return got
}

func TestRepeatsFoldAndOutlastTheGateway(t *testing.T) {
	got := ship(t, 3, denial("a.example.com", 443), denial("b.example.com", 443), denial("a.example.com", 443))
	if len(got) != 2 || got[0].GetHits() != 2 || got[1].GetHits() != 1 {
		t.Fatal(got)
	}
}

func TestFloodAtOneHostLeavesRoomAndAllIsBounded(t *testing.T) {
	var flood []proposal.Denial
	for n := range 1000 {
		flood = append(flood, denial("scan.example.com", 20000+n))
	}
	for n := range 1000 {
		flood = append(flood, denial(fmt.Sprintf("h%d.example.com", n), 443))
	}
	got := ship(t, 0, flood...)
	if len(got) != maxDenials || !strings.Contains(got[maxDenialsPerHost].GetRule(), "h0.example.com") {
		t.Fatal(len(got), got[maxDenialsPerHost])
	}
}
