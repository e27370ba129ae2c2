package parse

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"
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
	return quantity(text, 1000, "250m or 1.5")
}

// MemoryBytes parses a Kubernetes quantity of bytes, such as 768Mi or 6G, rounding up.
func MemoryBytes(text string) (int64, error) {
	n, err := quantity(text, 1, "768Mi, 2Gi or 6G")
	if number, milli := strings.CutSuffix(text, "m"); err == nil && milli {
		return 0, fmt.Errorf("%q means thousandths of a byte; write %sMi for mebibytes", text, number)
	}
	return n, err
}

func quantity(text string, perUnit int64, examples string) (int64, error) {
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
