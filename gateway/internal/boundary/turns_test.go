package boundary

import (
	"context"
	"testing"

	"github.com/openshell/openshell/gateway/internal/fault"
)

func TestAWorkspaceHasOneBoundaryCheckAtATime(t *testing.T) {
	var b Turns
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	done, err := b.Take(impatient, "red")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := b.Take(impatient, "red"); !fault.ServiceFailed.Is(err) {
		t.Errorf("a second check got %v", err)
	}
	if _, err := b.Take(impatient, "blue"); err != nil {
		t.Errorf("another workspace had to wait: %v", err)
	}
	go done()
	if _, err := b.Take(t.Context(), "red"); err != nil {
		t.Errorf("the turn was not passed on: %v", err)
	}
}
