// Package quantity reads amounts of processor time and memory, written as in Kubernetes.
package quantity

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// No driver takes a sandbox with lower limits than these.
const (
	LeastCPUMillis   = 10
	LeastMemoryBytes = 8 << 20
)

// The digit counts keep the arithmetic small whatever is typed.
var quantityForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:([eE][+-]?\d{1,2})|(m|[kMGTPE]|[KMGTPE]i))?$`)
})

var scales = map[string]int64{
	"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60,
}

// CPUMillis parses a Kubernetes quantity of cores, such as 250m or 1.5, rounding up.
func CPUMillis(text string) (int64, error) {
	return parse(text, 1000, "250m or 1.5")
}

// MemoryBytes parses a Kubernetes quantity of bytes, such as 768Mi or 6G, rounding up.
func MemoryBytes(text string) (int64, error) {
	n, err := parse(text, 1, "768Mi, 2Gi or 6G")
	if number, milli := strings.CutSuffix(text, "m"); err == nil && milli {
		return 0, fmt.Errorf("%q means thousandths of a byte; write %sMi for mebibytes", text, number)
	}
	return n, err
}

// CPUQuota is [CPUMillis] for an amount in which a sandbox must fit.
func CPUQuota(text string) (int64, error) {
	millis, err := CPUMillis(text)
	if err == nil && millis < LeastCPUMillis {
		return 0, fmt.Errorf("no sandbox fits in less than %dm; for whole cores, write a number such as 16", LeastCPUMillis)
	}
	return millis, err
}

// MemoryQuota is [MemoryBytes] for an amount in which a sandbox must fit.
func MemoryQuota(text string) (int64, error) {
	bytes, err := MemoryBytes(text)
	if err != nil || bytes >= LeastMemoryBytes {
		return bytes, err
	}
	meant := "64"
	if bytes <= 4096 && text == strconv.FormatInt(bytes, 10) {
		meant = text
	}
	return 0, fmt.Errorf("that is %d bytes, and no sandbox fits in less than %dMi; write an amount such as %sGi", bytes, LeastMemoryBytes>>20, meant)
}

func parse(text string, perUnit int64, examples string) (int64, error) {
	parts := quantityForm().FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%q is not a quantity such as %s", text, examples)
	}
	value, _ := new(big.Rat).SetString(parts[1] + parts[2])
	scale := big.NewRat(1, 1000)
	if parts[3] != "m" {
		scale.SetInt64(scales[parts[3]])
	}
	value.Mul(value, scale).Mul(value, big.NewRat(perUnit, 1))
	whole, rest := new(big.Int).QuoRem(value.Num(), value.Denom(), new(big.Int))
	whole.Add(whole, big.NewInt(int64(rest.Sign())))
	switch {
	case whole.Sign() == 0:
		return 0, fmt.Errorf("%q allows nothing; leave the flag out for no limit", text)
	case !whole.IsInt64():
		return 0, fmt.Errorf("%q is too large", text)
	}
	return whole.Int64(), nil
}
