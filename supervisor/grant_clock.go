package supervisor

import (
	"time"

	"golang.org/x/sys/unix"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// A grantClock says which grants are over. One is over as soon as the calendar says so, or as
// much time has passed as it had left when it was first seen. It then stays over, so that no
// step of the calendar lengthens or revives it.
type grantClock struct {
	// read, which tests replace, returns the calendar's time and the time since boot, suspensions included.
	read func() (time.Time, time.Duration)
	// deadlines holds, for each time of expiry in nanoseconds, that moment counted from boot. Zero means over.
	deadlines map[int64]time.Duration
}

func (c *grantClock) now() (time.Time, time.Duration) {
	if c.read != nil {
		return c.read()
	}
	var boot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot) // every kernel with Landlock has it
	return time.Now(), time.Duration(boot.Nano())
}

// track starts to count for the grants of these configurations, and forgets all others.
func (c *grantClock) track(configs ...*sessionv1.Config) {
	calendar, boot := c.now()
	deadlines := map[int64]time.Duration{}
	for _, config := range configs {
		for _, g := range config.GetGrants() {
			if g.GetExpireTime() == nil {
				continue
			}
			end := g.GetExpireTime().AsTime()
			deadline, known := c.deadlines[end.UnixNano()]
			if !known {
				// A calendar that lags the gateway's must not give it more than its whole life.
				deadline = boot + min(end.Sub(calendar), end.Sub(g.GetCreateTime().AsTime()))
			}
			deadlines[end.UnixNano()] = max(deadline, 0)
		}
	}
	c.deadlines = deadlines
}

// check returns those of a tracked configuration's grants that are over, and how long the next has left, or zero if none is to end.
func (c *grantClock) check(config *sessionv1.Config) (over []*sessionv1.Grant, next time.Duration) {
	calendar, boot := c.now()
	for _, g := range config.GetGrants() {
		if g.GetExpireTime() == nil {
			continue
		}
		end := g.GetExpireTime().AsTime()
		if left := min(end.Sub(calendar), c.deadlines[end.UnixNano()]-boot); left <= 0 {
			c.deadlines[end.UnixNano()], over = 0, append(over, g)
		} else if next == 0 || left < next {
			next = left
		}
	}
	return over, next
}
