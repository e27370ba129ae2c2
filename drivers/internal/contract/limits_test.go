package contract

import (
	"fmt"
	"strings"
	"testing"

	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

func TestARangeIsGivenInTheFlagsUnits(t *testing.T) {
	for limits, want := range map[*driverv1.Limits]string{
		{MemoryBytes: 512}:     "512 bytes is out of range; give between 8Mi and 1Ei",
		{MemoryBytes: 4 << 20}: "4Mi is out",
		{CpuMillis: 1}:         "1m is out of range; give between 10m",
	} {
		if err := CheckLimits(limits); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
