package quantity

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestQuantities(t *testing.T) {
	for _, c := range []struct {
		parse func(string) (int64, error)
		good  map[string]int64
		bad   map[string]string
	}{
		{CPUMillis, map[string]int64{"250m": 250, "1.5": 1500, ".5": 500, "2.": 2000, "0.0001": 1, "010": 10000, "1e-1": 100},
			map[string]string{"": "such as 250m", "0": "allows nothing", "-1": "not a quantity", "1 m": "not a quantity", "1\n": "not a quantity", "0x10": "not a quantity", "9E": "too large"}},
		{MemoryBytes, map[string]int64{"768Mi": 805306368, "6G": 6000000000, "1.5Ki": 1536, "1E": 1000000000000000000, "1E3": 1000},
			map[string]string{"512m": "write 512Mi", "2GB": "such as 768Mi", "2g": "such as", "8Ei": "too large", "1e999": "not a quantity", "Mi": "not a quantity"}},
		{CPUQuota, map[string]int64{"10m": 10}, map[string]string{"9m": "no sandbox fits"}},
		{MemoryQuota, map[string]int64{"8Mi": 8388608}, map[string]string{"32": "such as 32Gi", "8M": "less than 8Mi"}},
	} {
		for text, want := range c.good {
			if got, err := c.parse(text); got != want || err != nil {
				t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
			}
		}
		for text, want := range c.bad {
			if _, err := c.parse(text); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%q: got %v, want an error with %q", text, err, want)
			}
		}
	}
}

func TestQuantitiesAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(1, 1<<40).Draw(t, "n")
		exact := func(got int64, err error) {
			if got != n || err != nil {
				t.Fatalf("got %d, %v", got, err)
			}
		}
		exact(CPUMillis(fmt.Sprintf("%dm", n)))
		exact(CPUMillis(fmt.Sprintf("%d.%03d", n/1000, n%1000)))
		exact(MemoryBytes(fmt.Sprintf("%.10fKi", float64(n)/1024)))
		exact(MemoryBytes(fmt.Sprintf("%d.%06dM", n/1e6, n%1e6)))
	})
}

func FuzzQuantities(f *testing.F) {
	for _, seed := range []string{"1.5", "768Mi", "5m", "1e-9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		millis, cpuErr := CPUMillis(text)
		bytes, memoryErr := MemoryBytes(text)
		if cpuErr == nil && millis <= 0 || memoryErr == nil && bytes <= 0 {
			t.Errorf("%d and %d: an accepted limit must be a limit", millis, bytes)
		}
		if cpuErr == nil && memoryErr == nil && (millis-1)/1000+1 != bytes {
			t.Errorf("%d thousandths do not round up to %d", millis, bytes)
		}
	})
}
