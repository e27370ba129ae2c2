// Package parse turns the values of flags into typed values. Its errors say what
// the right form is, and never quote a value that could be a secret.
package parse

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

var units = map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}

// Age parses a whole number of seconds, minutes, hours or days, such as 5m.
func Age(text string) (time.Duration, error) {
	if last := len(text) - 1; last > 0 && units[text[last]] != 0 {
		return count(text[:last], units[text[last]], text, "a whole number and s, m, h or d, such as 5m")
	}
	return 0, fmt.Errorf("%q needs a unit: write a whole number and s, m, h or d, such as 5m", text)
}

// Seconds parses a whole number of seconds.
func Seconds(text string) (time.Duration, error) {
	return count(text, time.Second, text, "a whole number of seconds")
}

func count(digits string, unit time.Duration, text, form string) (time.Duration, error) {
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, fmt.Errorf("%q is not %s", text, form)
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n > math.MaxInt64/int64(unit) {
		return 0, fmt.Errorf("%q is too long a time", text)
	}
	return time.Duration(n) * unit, nil
}

// Labels parses KEY=VALUE pairs.
func Labels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("%q is not KEY=VALUE", pair)
		}
		if earlier, ok := labels[key]; ok && earlier != value {
			return nil, fmt.Errorf("%q is given two values; keep one", key)
		}
		labels[key] = value
	}
	return labels, nil
}
