// Package hostid decides who a workload is on the host. An ordinary user can only
// be themselves. Root's workloads get an id that owns nothing, and see their mounts
// through an id map.
package hostid

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Identity is a user and group of the host.
type Identity struct {
	UID, GID int
	// Borrowed means that we are root, and this is not our own id.
	Borrowed bool
}

const (
	// preferred lies above the ranges that shadow-utils and systemd hand out, and
	// below 2^31, where programs begin to read ids as negative.
	preferred = 2_000_000_000
	// firstOrdinary is where the ids that packages create for services end.
	firstOrdinary = 1000
	nobody        = 65534
	// noID is -1 to the 16-bit calls.
	noID = 65535
)

// UsableInside reports whether a workload can have these same ids in its sandbox. Files of every
// other owner show there as nobody's, and must not pass for its own.
func (id Identity) UsableInside() bool {
	usable := func(n int) bool { return n != 0 && n != nobody }
	return !id.Borrowed && usable(id.UID) && usable(id.GID)
}

// span is count ids from first.
type span struct{ first, count int }

func (s span) holds(id int) bool { return id >= s.first && id-s.first < s.count }

// Find returns the identity that this process's workloads get.
func Find() (Identity, error) {
	self := Identity{UID: os.Geteuid(), GID: os.Getegid()}
	if self.UID == 0 {
		var taken []span
		for _, file := range []string{"/etc/passwd", "/etc/group"} {
			taken = append(taken, spans(read(file), ":", 2, -1)...)
		}
		for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
			taken = append(taken, spans(read(file), ":", 1, 2)...)
		}
		uids, gids := spans(read("/proc/self/uid_map"), " ", 0, 2), spans(read("/proc/self/gid_map"), " ", 0, 2)
		if id, ok := unused(uids, gids, taken); ok {
			return Identity{UID: id, GID: id, Borrowed: true}, nil
		}
	}
	// Whatever a user namespace calls us, the kernel's files belong to the real root.
	var stat syscall.Stat_t
	if err := syscall.Stat("/proc/sys", &stat); err != nil {
		return Identity{}, &os.PathError{Op: "stat", Path: "/proc/sys", Err: err}
	}
	if int(stat.Uid) == self.UID && self.UID != nobody {
		return Identity{}, errors.New("this is the host's root in a user namespace that has no unused id, so a workload would own the host's files; " +
			"map a range of ids into the namespace, or run as an ordinary user")
	}
	return self, nil
}

// unused returns the highest id, up to the preferred one, that both maps hold and nobody has.
func unused(uids, gids, taken []span) (int, bool) {
	taken = append(taken, span{0, firstOrdinary}, span{nobody, 1}, span{noID, 1})
	// The highest free id is at the top of a map or just below something taken.
	candidates := []int{preferred}
	for _, s := range slices.Concat(uids, gids) {
		candidates = append(candidates, s.first+s.count-1)
	}
	for _, s := range taken {
		candidates = append(candidates, s.first-1)
	}
	slices.Sort(candidates)
	for _, id := range slices.Backward(candidates) {
		holds := func(s span) bool { return s.holds(id) }
		if id <= preferred && slices.ContainsFunc(uids, holds) && slices.ContainsFunc(gids, holds) && !slices.ContainsFunc(taken, holds) {
			return id, true
		}
	}
	return 0, false
}

// spans reads two columns of a table. With no count column, each line is one id.
func spans(table, separator string, firstColumn, countColumn int) []span {
	var found []span
	for line := range strings.Lines(table) {
		fields := strings.Split(strings.Join(strings.Fields(line), " "), separator)
		if len(fields) <= max(firstColumn, countColumn) {
			continue
		}
		count := "1"
		if countColumn >= 0 {
			count = fields[countColumn]
		}
		first, errFirst := strconv.ParseUint(fields[firstColumn], 10, 32)
		n, errCount := strconv.ParseUint(count, 10, 32)
		if errFirst == nil && errCount == nil {
			found = append(found, span{int(first), int(n)})
		}
	}
	return found
}

// read is empty for a file that this host lacks.
func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}
