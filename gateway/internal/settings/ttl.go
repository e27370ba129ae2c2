package settings

import (
	"fmt"
	"strconv"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// The bounds on the life of an approval that expires.
const (
	ShortestTTL = time.Second
	LongestTTL  = 365 * 24 * time.Hour
)

// never is the value for an approval that lasts.
const never = "never"

var units = map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}

// parseTTL returns zero for [never].
func parseTTL(key, value string) (time.Duration, error) {
	if value == never {
		return 0, nil
	}
	if last := len(value) - 1; last > 0 && units[value[last]] != 0 {
		unit := units[value[last]]
		if n, err := strconv.ParseUint(value[:last], 10, 32); err == nil && n > 0 && time.Duration(n) <= LongestTTL/unit {
			return time.Duration(n) * unit, nil
		}
	}
	return 0, fault.InvalidRequest.New("%s cannot be %.80q; use a whole number and s, m, h or d, from 1s to 365d, such as 30m, or %s", key, value, never)
}

// TTL returns [DefaultTTL] or [MaxTTL] as it applies in a scope, and as it was written. Zero means that approvals last.
func TTL(tx store.Tx, scope store.Scope, key string) (length time.Duration, text string, err error) {
	set, err := Lookup(tx, scope, key)
	if err != nil || set.GetValue() == "" {
		return 0, "", err
	}
	length, err = parseTTL(key, set.GetValue())
	return length, set.GetValue(), err
}

// warnIfCapped points out a default life that no approval will get.
func warnIfCapped(resolved *gatewayv1.Settings) []string {
	usual, longest := resolved.GetValues()[DefaultTTL].GetValue(), resolved.GetValues()[MaxTTL].GetValue()
	// One that is not set comes out as zero.
	length, _ := parseTTL(DefaultTTL, usual)
	if limit, _ := parseTTL(MaxTTL, longest); limit == 0 || length <= limit {
		return nil
	}
	return []string{fmt.Sprintf("%s=%s is longer than %s=%s, so approvals last %[4]s", DefaultTTL, usual, MaxTTL, longest)}
}
