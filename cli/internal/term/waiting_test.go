package term

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

func TestTrafficThatWaitsIsShownUntilItGivesUp(t *testing.T) {
	d := newDesk()
	d.propose(0)
	d.propose(0).WaitEndTime = timestamppb.New(d.clock.Add(42 * time.Second))
	d.expect(t, "Review (2, traffic waits for 1)")
	d.press("3")
	d.expect(t, "waits 42s h2.example.com:443")
	if d.clock = d.clock.Add(42 * time.Second); strings.Contains(d.screen(), "waits") {
		t.Errorf("traffic still waits on\n%s", d.screen())
	}
}
