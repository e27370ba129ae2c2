package supervisor

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func TestNoClockLengthensAGrant(t *testing.T) {
	approved := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	config := &sessionv1.Config{Grants: []*sessionv1.Grant{
		{Host: "lasting"}, {CreateTime: timestamppb.New(approved), ExpireTime: timestamppb.New(approved.Add(time.Hour))},
	}}
	// Time passes (+), the calendar alone steps (~), the configuration is sent, and the grant is found live or over.
	for name, script := range map[string]string{
		"on time":                     "sent +59m live +1m over",
		"sent late":                   "+1h sent over",
		"sent again":                  "sent +40m sent +19m live +1m over",
		"a step forward":              "sent ~1h over",
		"a step back":                 "sent +30m ~-24h sent +29m live +1m over",
		"a step back after its end":   "sent ~1h over ~-1h over sent over",
		"a calendar that always lags": "~-24h sent +59m live +1m over",
	} {
		calendar, boot := approved, time.Minute
		clock := grantClock{read: func() (time.Time, time.Duration) { return calendar, boot }}
		for i, step := range strings.Fields(script) {
			length, _ := time.ParseDuration(step[1:])
			switch step[0] {
			case '+':
				calendar, boot = calendar.Add(length), boot+length
			case '~':
				calendar = calendar.Add(length)
			case 's':
				clock.track(config)
			default:
				if over, next := clock.check(config); (len(over) == 1) != (step == "over") || (next == 0) != (step == "over") {
					t.Errorf("%s, step %d: %d are over and the next has %v, want it %s", name, i, len(over), next, step)
				}
			}
		}
	}
}
