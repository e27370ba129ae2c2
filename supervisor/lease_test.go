package supervisor

import (
	"errors"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func TestALeaseThatLacksAKeyIsAskedForLessAndLessOften(t *testing.T) {
	var l leasing
	expect := func(life time.Duration, failure string, seconds ...int) {
		t.Helper()
		for _, want := range seconds {
			if got := l.waitAfter(&sessionv1.CredentialLease{Duration: durationpb.New(life), Error: failure}, nil); got != time.Duration(want)*time.Second {
				t.Fatalf("got %v, want %ds", got, want)
			}
		}
	}
	expect(5*time.Minute, "locked", 1, 2, 4, 8, 16, 30, 30)
	if got := l.waitAfter(nil, errors.New("away")); got != leaseRetry {
		t.Errorf("with no lease at all, it waits %v", got)
	}
	expect(5*time.Minute, "", 100)
	expect(9*time.Second, "locked", 1, 2, 3, 3)
}
