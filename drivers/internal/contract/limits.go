package contract

import (
	"fmt"

	"github.com/openshell/openshell/internal/quantity"

	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// CheckLimits refuses limits that no machine could enforce. The least of each is what
// the kernel takes or the runtime needs; the most, what the kernel takes.
func CheckLimits(limits *driverv1.Limits) error {
	for _, l := range []struct {
		flag               string
		value, least, most int64
		show               func(int64) string
	}{
		{"--cpu", limits.GetCpuMillis(), quantity.LeastCPUMillis, 1 << 30, func(n int64) string { return fmt.Sprint(n, "m") }},
		{"--memory", limits.GetMemoryBytes(), quantity.LeastMemoryBytes, 1 << 60, showBytes},
		{"--pids-limit", limits.GetProcesses(), 16, MostProcesses, func(n int64) string { return fmt.Sprint(n) }},
	} {
		if l.value != 0 && (l.value < l.least || l.value > l.most) {
			return fmt.Errorf("%s: %s is out of range; give between %s and %s", l.flag, l.show(l.value), l.show(l.least), l.show(l.most))
		}
	}
	return nil
}

const (
	// DefaultProcesses stops a fork bomb and leaves room for a parallel build.
	DefaultProcesses = 2048
	// MostProcesses is all that the kernel takes.
	MostProcesses = 1 << 22
	// RuntimeMemory goes on top of a workload's limit. It is several times what an idle runtime needs.
	RuntimeMemory = 16 << 20
	// CPUPeriod is the kernel's default, in microseconds.
	CPUPeriod = 100_000
)

// showBytes writes a value as the flag takes it.
func showBytes(n int64) string {
	unit := " bytes"
	for _, next := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if n%1024 == 0 {
			n, unit = n/1024, next
		}
	}
	return fmt.Sprint(n, unit)
}
